"""Which files `pack` takes, and how it labels them."""

import subprocess
import sys

import pytest

import chunkwell as cw
from chunkwell.convert import pack

pytestmark = pytest.mark.filterwarnings("error::chunkwell.Warning")

TREE = ["1.jpg", "cat/2.jpg", "cat/notes.txt", "cat/old/3.png", "notes.txt", "old/4.jpg", "x/old"]


@pytest.fixture
def folder(tmp_path):
    def fill(names):
        for name in names:
            path = tmp_path / "photos" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(name.encode())
        return tmp_path / "photos"

    return fill


@pytest.mark.parametrize(
    ("pattern", "fits"),
    [
        ("*.txt", ["cat/notes.txt", "notes.txt"]),
        ("*.{png,txt}", ["cat/notes.txt", "cat/old/3.png", "notes.txt"]),
        ("/notes.txt", ["notes.txt"]),
        ("./*.jpg", ["1.jpg"]),
        ("cat/*.jpg", ["cat/2.jpg"]),
        ("cat/**/[0-9].*", ["cat/2.jpg", "cat/old/3.png"]),
        ("old", ["cat/old/3.png", "old/4.jpg", "x/old"]),
        ("old/", ["cat/old/3.png", "old/4.jpg"]),
        ("cat/old", ["cat/old/3.png"]),
    ],
)
def test_a_pattern_includes_or_excludes_the_same_files(store, folder, pattern, fits):
    pack(folder(TREE), store, table="in", include=pattern, strict=True)
    pack(folder(TREE), store, table="out", exclude=[pattern], strict=True)
    assert [key.decode() for key in store.table("in")] == fits
    assert [key.decode() for key in store.table("out")] == [it for it in TREE if it not in fits]


def test_exclude_wins_and_an_idle_or_invalid_pattern_is_named(store, folder):
    with pytest.warns(cw.Warning, match=r'"\*.JPG" includes nothing'):
        pack(folder(TREE), store, include=["*.jpg", "*.JPG"], exclude="cat")
    assert list(store) == [b"1.jpg", b"old/4.jpg"]
    with pytest.raises(cw.InvalidError, match=r'"\[a" is not valid'):
        pack(folder(TREE), store, exclude="[a")


def test_litter_is_packed_as_ever_but_not_in_silence(store, folder):
    litter = [".DS_Store", "cat/._1.jpg", "cat/Thumbs.db", "desktop.ini"]
    with pytest.warns(cw.Warning, match=r'".DS_Store", "cat/._1.jpg", .* and 1 more'):
        summary = pack(folder(["cat/1.jpg", *litter]), store, strict=True)
    assert (summary.entries, len(summary.warnings)) == (5, 1)
    assert pack(folder([]), store, table="clean", exclude=[".*", "*.{db,ini}"]).entries == 1


def test_labels_and_rows_are_in_the_order_of_image_folder(store, folder):
    # By class, then by folder, then by name, each as Python sorts text.
    paths = ["10/a.png", "2/b.JPG", "Zebra/10.jpg", "Zebra/9.jpg", "cat/z.jpg", "cat/a/y.jpg"]
    paths += ["cat/a-b/x.jpg", "cat/a/b/w.jpg", "cat-big/1.jpg", "żółw/1.jpg"]
    others = ["README.md", "cat/._z.jpg", "cat/notes.txt", ".git/1.jpg", "__MACOSX/cat/1.jpg"]
    photos = folder(paths + others)
    (photos / "dog").mkdir()
    (photos / "2/b.JPG").write_bytes(bytes(5 << 20))
    with pytest.warns(cw.Warning):
        summary = pack(photos, store, labels=True)
    assert summary.records == {"photos": len(paths)}
    assert [name for name, _ in summary.skipped] == sorted([*others, "dog"])
    records = store.records("photos")
    classes = records["label"].attrs["classes"]
    assert classes == ["10", "2", "Zebra", "cat", "cat-big", "dog", "żółw"]
    assert list(records.columns) == ["image", "label", "path"]
    assert records["label"].dtype == "int64"
    for at, path in enumerate(paths):
        label = classes.index(path.partition("/")[0])
        assert records[at] == {"image": (photos / path).read_bytes(), "label": label, "path": path}


def test_labels_take_other_files_when_asked_or_when_there_are_no_images(store, folder):
    pack(folder(["no/1.wav", "yes/1.wav"]), store, labels=True, name="a/b", prefix="in/")
    assert store.records("a/b")["path"][:].tolist() == ["in/no/1.wav", "in/yes/1.wav"]
    photos = folder(["no/cover.png", "tmp/2.wav"])
    pack(photos, store, labels=True, include="*.wav", exclude="tmp")
    assert store.records("photos")["label"][:].tolist() == [0, 1]
    with pytest.raises(cw.ExistsError):
        pack(photos, store, labels=True, include="*")


def test_labels_warn_of_splits_taken_for_classes(store, folder):
    with pytest.warns(cw.Warning, match="named like splits"):
        pack(folder(["train/cat/1.jpg", "val/cat/2.jpg"]), store, labels=True)
    assert store.records("photos")["label"].attrs["classes"] == ["train", "val"]


def test_labels_refuse_what_they_cannot_do(store, folder):
    with pytest.raises(cw.InvalidError, match="a folder for each class"):
        pack(folder(["1.jpg"]), store, labels=True)
    photos = folder(["cat/1.jpg"])
    for options in [{"strict": True}, {"table": "t"}, {"on_conflict": "keep"}]:
        with pytest.raises(cw.InvalidError):
            pack(photos, store, labels=True, **options)
    with pytest.raises(cw.InvalidError, match="labels"):
        pack(photos, store, name="train")
    assert (len(store), len(store.arrays)) == (0, 0)


def test_the_command_has_the_same_options(folder, tmp_path):
    photos = folder(["cat/1.jpg", "cat/2.jpg", "dog/1.jpg", "dog/1.png", "dog/.DS_Store"])
    options = ["--labels", "--name", "train", "--include", "*.jpg", "--exclude", "2.*"]
    command = [sys.executable, "-m", "chunkwell", "pack", photos, tmp_path / "out.cw", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr.startswith('packed 2 records named "train"')
    with cw.open(tmp_path / "out.cw") as store:
        assert store.records("train")[1] == {"image": b"dog/1.jpg", "label": 1, "path": "dog/1.jpg"}
