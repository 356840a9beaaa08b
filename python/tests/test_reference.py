"""The reference is what the docstrings say now, and it leaves out no public name."""

import importlib
import inspect
import re
import runpy
from pathlib import Path

import pytest

import chunkwell as cw

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts/reference.py"))


@pytest.fixture(scope="module")
def reference():
    return SCRIPT["Reference"]()


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_page_is_up_to_date(reference):
    page = SCRIPT["PAGE"].read_text(encoding="utf-8")
    assert page == reference.text, "run python/scripts/reference.py"


def test_each_link_leads_to_one_heading(reference):
    headings = re.findall(r"^#+ (.*)", reference.text, re.MULTILINE)
    anchors = [re.sub(r"[`.,]", "", it).lower().replace(" ", "-") for it in headings]
    assert {anchors.count(it) for it in re.findall(r"\]\(#(.*?)\)", reference.text)} == {1}


def test_every_public_name_is_there_with_a_docstring(reference):
    """It finds the names in the running package, and so checks the script's reading of it too."""
    modules = {f"{it}.": importlib.import_module(f"chunkwell.{it}") for it in ("convert", "zarr")}
    exported = {
        prefix + name: getattr(module, name)
        for prefix, module in {"": cw, **modules}.items()
        for name in public(module.__all__)
    }
    documented = {name for name, item in reference.shown.items() if item.docstring}
    missing = {*exported, "Warning"} - documented
    for path, cls in exported.items():
        if not inspect.isclass(cls):
            continue
        # What a class shares with `Mapping`, `int` or zarr's store is documented there.
        foreign = [it for it in cls.__mro__ if not it.__module__.startswith("chunkwell")]
        assigned = reference.package[path].all_members
        names = public([*dir(cls), *assigned]) - {name for it in foreign for name in dir(it)}
        owners = [path, "Table", "_store.Root"] if issubclass(cls, cw.Table) else [path]
        missing |= {
            f"{path}.{name}"
            for name in names
            if not any(f"{owner}.{name}" in documented for owner in owners)
        }
    assert not missing


def test_the_package_shows_nothing_but_its_exports():
    zarr = importlib.import_module("chunkwell.zarr")
    assert public(vars(cw)) - {"Warning", "convert", "lmdb", "zarr"} == public(cw.__all__)
    assert public(vars(zarr)) == set(zarr.__all__)
