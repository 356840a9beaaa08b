"""A pytest plugin that fails the run if a test or a module is skipped for an unlisted reason."""

import pytest

EXPECTED = (
    # Other programs' files, which are not part of the project.
    "there is no sample",
    # CI has none. A stand-in tests the same logic.
    "there is no GPU",
)


def _fail_if_skipped(report: pytest.TestReport | pytest.CollectReport) -> None:
    if report.skipped and not hasattr(report, "wasxfail"):
        assert isinstance(report.longrepr, tuple)
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(EXPECTED):
            report.outcome = "failed"
            report.longrepr = f"skipped, though CHUNKWELL_NO_SKIPS is set: {reason}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    _fail_if_skipped(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    report = yield
    _fail_if_skipped(report)
    return report
