"""A pytest plugin for the first release's tests: those that today's package must fail, and why.

Only a test that expects the refusal of something that is supported today belongs here. Each one is
still run and must fail, so the list cannot outlive its reasons.
"""

import pytest

SUPERSEDED: dict[str, str] = {}


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    unknown = SUPERSEDED.keys() - {item.nodeid for item in items}
    if unknown:
        raise pytest.UsageError(f"the first release has no such tests: {sorted(unknown)}")
    for item in items:
        if item.nodeid in SUPERSEDED:
            item.add_marker(pytest.mark.xfail(reason=SUPERSEDED[item.nodeid], strict=True))
