"""The manual: the examples of every page run, and its links lead somewhere.

A page's examples run in order in an empty folder, which gets only the files that `GIVEN` names.
Pages that use an address run in `remote/test_commands.py`, and Rust examples are doc tests.
"""

import contextlib
import io
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from manual import FENCE, PAGES, ROOT, blocks, examples, needs_a_server, run, text
from PIL import Image

import chunkwell as cw
import lmdb

PICTURES = ["cat/1.jpg", "cat/2.jpg", "dog/1.jpg"]
COMMAND_PAGE = "docs/cli.md"
LOCAL_PAGES = [page for page in PAGES if examples(page) and not needs_a_server(page)]


def picture():
    Image.new("L", (30, 20)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def write_pictures(folder="images"):
    for name in PICTURES:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(picture())


def write_tar(path, number, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, contents in ((f"{number}.jpg", picture()), (f"{number}.cls", b"7")):
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))


def write_lmdb(path="train"):
    with lmdb.open(path) as env, env.begin(write=True) as txn:
        txn.cursor().putmulti((b"image-%09d" % i, b"jpeg") for i in range(300))


def write_store():
    cw.open("data.cw", "x").close()


def write_zarr(path):
    zarr.create_group(path).create_array("heat", data=np.ones((5, 4)))


def write_sources():
    write_pictures()
    write_lmdb("train.lmdb")
    write_zarr("weather.zarr")
    for number in range(2):
        write_tar(f"train-{number}.tar", number)
    for name in ("x", "y"):
        np.save(name, np.arange(5))
    with h5py.File("scans.h5", "w") as file:
        file["train/x"], file["train/y"] = np.ones((5, 4)), np.arange(5)
    Path("reviews.csv").write_text("text,stars\ngood,5\n")
    row = {"image": {"bytes": picture(), "path": None}, "caption": "a cat"}
    pq.write_table(pa.Table.from_pylist([row] * 40), "photos.parquet")


GIVEN = {
    "README.md": write_pictures,
    "docs/durability.md": write_store,
    "docs/importing.md": write_sources,
    "docs/lmdb.md": lambda: (write_lmdb(), write_store()),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in LOCAL_PAGES if page != COMMAND_PAGE])
def test_the_examples_of_a_page_run(page, tmp_path):
    if page in GIVEN:
        GIVEN[page]()
    run(examples(page), tmp_path)


def write_files_for_commands():
    write_sources()
    for folder in ("photos", "more-photos", "imagenet/train"):
        write_pictures(folder)
    Path("a.txt").write_text("a note")
    Path("bad.txt").write_text("1 2")
    Path("weather.zarr").rename("era5.zarr")
    np.save("labels", np.arange(5))
    write_tar("photos.tar.gz", 0, "w:gz")
    Path("shards").mkdir()
    shutil.copy("photos.parquet", "shards/train-0.parquet")
    for number in range(128):
        write_tar(f"shards/{number:03}.tar", number)
    for name in ("data.cw", "shard-0.cw", "shard-1.cw"):
        with cw.open(name, "x") as store:
            store.update({f"notes/{letter}": b"a note" for letter in "abc"})
            store.create_table("thumbnails")
            store.create_array("x", data=np.arange(5))
            store.create_records("train", {"label": np.arange(300)})


def test_the_examples_of_the_commands_run(tmp_path):
    """Each stands alone, so each gets the files anew."""
    assert COMMAND_PAGE in LOCAL_PAGES
    if not shutil.which("mdb_load"):
        pytest.skip("mdb_load is not installed")
    given = tmp_path / "given"
    given.mkdir()
    with contextlib.chdir(given):
        write_files_for_commands()
    for example in examples(COMMAND_PAGE):
        with contextlib.chdir(shutil.copytree(given, tmp_path / f"line-{example.line}")):
            if "chunkwell diff" in example.code:
                with cw.open("data.cw", "r+") as store:
                    store.tag("v1")
                    store.tag("v2")
            if "chunkwell export" in example.code:
                cw.convert.import_("era5.zarr", "weather.cw")
                cw.convert.import_(["train.lmdb", "y.npy"], "train.cw")
                Path("y.npy").unlink()
            run([example], ".")


def test_the_readme_trains_from_parquet_too(tmp_path):
    pq.write_table(pa.table({"image": [picture()] * 3, "label": [0, 0, 1]}), "images.parquet")
    (command,) = re.findall(r"`chunkwell (import [^`]*parquet[^`]*)`", text("README.md"))
    subprocess.run([sys.executable, "-m", "chunkwell", *command.split()], check=True)
    _, training = examples("README.md")
    assert run([training], tmp_path) == "torch.Size([3, 64, 64, 3]) torch.Size([3])\n" * 2


def test_the_page_on_arrays_appends_from_several_processes():
    (appending,) = [it.code for it in examples("docs/arrays.md") if "shared.cw" in it.code]
    running = [subprocess.Popen([sys.executable, "-c", appending]) for _ in range(3)]
    assert [process.wait() for process in running] == [0, 0, 0]
    with cw.open("shared.cw") as store:
        assert store.arrays["x"][...].sum() == 3000 * 256 and len(store.arrays["y"]) == 3000


@pytest.mark.parametrize("page", PAGES)
def test_no_example_escapes_the_tests(page):
    languages = {block.language for block in blocks(page)}
    assert languages <= {"python", "sh", "console", "rust", "text", "json"}
    assert ("rust" in languages) == (f'include_str!("../{page}")' in text("src/lib.rs"))


def prose(page):
    return FENCE.sub("", text(page))


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    names = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{name}-{names.count(name)}" if name in names else name
        names.append(name)


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_leads_somewhere(page):
    def is_sound(link):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if "://" not in link and not is_sound(link)] == []


def test_the_readme_lists_every_page():
    contents = text("README.md").partition("\n## Manual\n")[2]
    assert [page for page in PAGES[1:] if f"]({page})" not in contents] == []
