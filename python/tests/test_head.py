"""`chunkwell head`, and the commands that look into an LMDB file."""

import gzip
import io
import json
import os
import pickle
import re
import subprocess
import sys
import unicodedata
import wave
import zipfile
from pathlib import Path

import manual
import numpy as np
import pytest
from PIL import Image

import chunkwell as cw
import lmdb

COMMAND = [sys.executable, "-m", "chunkwell"]


def run(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def head(store, *arguments):
    """The lines that are shown, with single spaces between their cells."""
    return [" ".join(line.split()) for line in run("head", store.path, *arguments).splitlines()]


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def picture(kind):
    return written(lambda file: Image.new("RGB", (30, 20)).save(file, kind))


def write_wav(file):
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(100))


def write_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a", "b")


def known_blobs():
    images = {f"{it} image, 30x20": picture(it) for it in ("JPEG", "PNG", "GIF", "WebP", "TIFF")}
    return images | {
        "WAV audio": written(write_wav),
        "FLAC audio": b"fLaC\0\0\0\x22" + bytes(34),
        "MP3 audio": b"ID3\4\0\0" + bytes(40),
        "MP4 video": b"\0\0\0\x18ftypisom" + bytes(40),
        "NumPy npy file": written(lambda file: np.save(file, np.arange(3))),
        "zip file": written(write_zip),
        "gzip file": gzip.compress(b"a"),
        "zstd file": b"\x28\xb5\x2f\xfd\x20\0\1\0\0",
        "pickle": pickle.dumps({"secret": 1}),
    }


def test_a_known_blob_is_shown_by_its_kind_and_size(store):
    blobs = known_blobs()
    store.update(blobs)
    lines = head(store, "-n", 99)
    assert lines[0] == f"main table: {len(blobs)} keys"
    for line, (kind, blob) in zip(lines[1:], sorted(blobs.items()), strict=True):
        size = f"{len(blob)} B" if len(blob) < 1000 else f"{len(blob) / 1000:.2f} kB"
        assert line == f"{kind} <{kind}, {size}>"


def test_a_blob_that_is_cut_anywhere_is_still_shown(store):
    cuts = [blob[:end] for blob in known_blobs().values() for end in range(200)]
    store.update({b"%04d" % i: cut for i, cut in enumerate(cuts)})
    assert len(head(store, "-n", 10**15)) == 1 + len(cuts)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("猫 и مرحبا".encode(), '"猫 и مرحبا"'),
        (b"BMW and GIF are words", '"BMW and GIF are words"'),
        ("猫".encode() * 30_000, f'"{"猫" * 100}"... (90.00 kB)'),
        (b"", '""'),
        (np.int32(640).tobytes(), r'b"\x80\x02\x00\x00"'),
        (b"\xfe" * 25, 'b"' + r"\xfe" * 24 + '"... (25 B)'),
    ],
    ids=["scripts", "like-magic", "long", "empty", "like-pickle", "bytes"],
)
def test_text_is_text_and_a_cut_shows(store, value, shown):
    store["k"] = value
    assert head(store)[1] == f"k {shown}"


def test_a_key_is_cut_too(store):
    store.update({"k" * 101: b"", b"\xff" * 25: b""})
    assert head(store)[1:] == ["k" * 100 + '... ""', 'b"' + r"\xff" * 24 + '"... ""']


def test_no_control_character_is_shown_raw(store):
    text = "a\x1b[2J\r\x7f\x9b\u061c\u200f\u2028\u202e\u2066b"
    store[text] = text.encode()
    store.create_table(text)[text] = text.encode()
    store.create_array("x" + text, data=np.array([text]))
    store.create_records("r" + text, [{text: {text: text}}])
    shown = subprocess.check_output([*COMMAND, "head", store.path]).decode()
    assert shown.count(r"a\u{1b}[2J\r\u{7f}\u{9b}\u{61c}\u{200f}\u{2028}\u{202e}\u{2066}b") == 11
    assert not [c for c in shown if c != "\n" and unicodedata.category(c) in ("Cc", "Cf", "Zl")]


ROWS = {
    "scalar": (np.array(1.5), "1.5"),
    "bools": (np.array([[True, False]]), "[true, false]"),
    "halves": (np.array([[1, np.nan]], "f2"), "[1.0, NaN]"),
    "cube": (np.arange(12).reshape(1, 2, 2, 3), "[0, 1, 2, 3, 4, 5, 6, 7, ...] (shape [2, 2, 3])"),
    "hollow": (np.zeros((1, 0, 2)), "[] (shape [0, 2])"),
    "complex": (np.array([1 - 2j]), "1.0-2.0j"),
    "times": (np.array([["1969-05-01T10:00", "NaT"]], "M8[ms]"), "[1969-05-01T10:00:00, NaT]"),
    "months": (np.array(["1969-05"], "M8[M]"), "1969-05-01"),
    "spans": (np.array([3], "m8[10s]"), "30 s"),
    "fixed": (np.array([["né", "a"]], "U4"), '["né", "a"]'),
    "padded": (np.array([b"ab"], "S4"), '"ab"'),
    "words": (
        np.array([["a", "", "c" * 99, "d"]], "T"),
        f'["a", "", "{"c" * 99}", ...] (shape [4])',
    ),
}


@pytest.mark.parametrize("codec", [None, "zstd"])
@pytest.mark.parametrize("names", [sorted(ROWS)[:6], sorted(ROWS)[6:]])
def test_a_row_of_any_dtype_is_shown_in_short(store, codec, names):
    for name in names:
        store.create_array(name, data=ROWS[name][0], codec=codec)
    lines = head(store)
    assert lines[1::3] == [f"0 {ROWS[name][1]}" for name in names]
    assert head(store, "--array", names[1]) == lines[3:5]


@pytest.mark.parametrize("codec", [None, "zstd"])
def test_ragged_rows_have_their_own_shapes(store, codec):
    one = store.create_array("one", shape=(0, None), dtype="u4", codec=codec)
    one.append([[1, 2], [], np.arange(100_000)])
    two = store.create_array("two", shape=(0, None, None), dtype="u1", codec=codec)
    two.append([[[1], [2]], np.ones((300, 400), "u1")])
    assert head(store) == [
        "array one: uint32, shape [3, ?]",
        "0 [1, 2]",
        "1 []",
        "2 [0, 1, 2, 3, 4, 5, 6, 7, ...] (shape [100000])",
        "",
        "array two: uint8, shape [2, ?, ?]",
        "0 [1, 2] (shape [2, 1])",
        "1 [1, 1, 1, 1, 1, 1, 1, 1, ...] (shape [300, 400])",
    ]


def test_records_are_shown_by_field(store):
    rows = [
        {"text": "null", "source": {"url": None, "page": 3}},
        {"text": None, "source": None},
        {"text": "not shown", "source": None},
    ]
    store.create_records("train", rows)
    assert head(store, "-n", 2) == [
        "records train: 3 rows",
        '0 text "null"',
        "source/url null",
        "source/page 3",
        "1 text null",
        "source null",
    ]


def test_without_a_choice_the_output_is_bounded(store):
    assert head(store) == []
    with store.write() as txn:
        for i in range(2000):
            txn.create_array(f"a{i:04}", shape=(100,), dtype="u1")
        txn.create_records("wide", {f"c{i}": np.arange(9) for i in range(500)})
    lines = head(store)
    assert len(lines) < 300 and "10 of 2,000 arrays" in lines[-1]
    assert sum("--records shows every field" in line for line in lines) == 5
    assert len(head(store, "--records", "wide", "-n", 1)) == 501


def test_a_choice_and_a_tag(store):
    store.create_table("t").update({"a": b"1", "b1": b"old", "c": b"3"})
    store.tag("v1")
    store.table("t")["b1"] = b"new"
    assert head(store, "-t", "t", "-p", "62", "--hex", "--tag", "v1")[1:] == ['6231 "old"']
    for option in ("--table", "--array", "--records"):
        assert "absent" in run("head", store.path, option, "absent", status=1)
    assert "cannot be used" in run("head", store.path, "-t", "t", "--array", "x", status=2)


def test_only_the_start_of_a_value_or_row_is_read(tmp_path):
    """Damage further on goes unnoticed, though `check` finds it in each."""
    mark = b"the middle of it"
    long = b"a" * 500_000 + mark + b"a" * 500_000
    with cw.open(path := tmp_path / "long.cw", "x") as store:
        store["value"] = long
        store.create_array("elements", data=[long])
        store.create_array("packed", data=[long], packed=True)
        store.create_array("ragged", shape=(0, None), dtype="u1").append(
            [np.frombuffer(long, "u1")]
        )
        store.create_array("dense", data=np.frombuffer(long, "u1")[None])
        store.create_array("huge", shape=(2, 1 << 40), dtype="u1")
    before = run("head", path)
    path.write_bytes(path.read_bytes().replace(mark, mark.upper()))
    assert run("head", path) == before and before.count("(1.00 MB)") == 3
    report = subprocess.run([*COMMAND, "check", path, "--json"], capture_output=True).stdout
    assert len(json.loads(report)["damage"]) >= 5


def test_a_closed_pipe_ends_it_quietly(store):
    store.create_array("endless", shape=(1 << 50,), dtype="u1")
    line = [*COMMAND, "head", store.path, "-n", str(1 << 50)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.close()
        assert job.stderr.read() == b"" and job.wait() == 0


def test_the_manual_shows_what_is_printed(store):
    store["notes/a"] = "Photos from Kraków".encode()
    row = {"image": picture("PNG"), "label": 3, "source": {"url": None}}
    store.create_records("train", [row])
    store.create_array("x", data=np.zeros((1, 28, 28), "u1"))
    (shown,) = [it.code for it in manual.blocks("docs/cli.md") if "main table:" in it.code]
    sizeless = re.compile(r"\d+ B>")
    assert sizeless.sub("", run("head", store.path)) == sizeless.sub("", shown)


@pytest.fixture(params=["file", "folder"])
def old(request, tmp_path):
    """An LMDB file beside which nothing may appear, and which may not change."""
    path = tmp_path / "old.lmdb"
    with lmdb.open(str(path), subdir=request.param == "folder", max_dbs=2, lock=False) as env:
        labels, twice = env.open_db(b"labels"), env.open_db(b"twice", dupsort=True)
        with env.begin(write=True) as txn:
            txn.cursor().putmulti((b"sample-%03d" % i, b"value") for i in range(137))
            txn.put(b"long", b"0123456789" * 250_000, db=labels)
            txn.put(b"key", b"value", db=twice)

    def files():
        return {it: it.read_bytes() for it in tmp_path.rglob("*") if it.is_file()}

    before = files()
    yield path
    assert files() == before


def test_an_lmdb_file_can_be_looked_at_without_an_import(old):
    assert re.search(r"main table +137 keys\n\ntable +keys\nlabels +1\ntwice +\?", run("info", old))
    info = json.loads(run("info", old, "--json"))
    assert info["entries"] == 137 and Path(info["path"]).stat().st_size == info["file_bytes"]
    assert info["tables"] == [{"name": "labels", "entries": 1}, {"name": "twice", "entries": None}]
    assert run("ls", old).split() == [f"sample-{i:03}" for i in range(137)]
    assert run("ls", old, "--long", "--prefix", "sample-007") == "5\tsample-007\n"
    assert run("get", old, "long", "--table", "labels") == "0123456789" * 250_000
    assert run("head", old, "-n", 1).splitlines() == [
        "main table: 137 keys",
        '  sample-000  "value"',
        "",
        "table labels: 1 key",
        f'  long  "{"0123456789" * 10}"... (2.50 MB)',
    ]


def test_what_an_lmdb_file_lacks_is_refused(old):
    for command, *rest in (["info"], ["ls"], ["get", "key"], ["head"]):
        assert "--tag is only for" in run(command, old, *rest, "--tag", "v1", status=1)
    for option in ("--array", "--records", "--storage-option"):
        assert f"{option} is only for" in run("head", old, option, "a=b", status=1)
    assert 'no database "absent"' in run("ls", old, "-t", "absent", status=1)
    assert "dupsort" in run("ls", old, "-t", "twice", status=1)
    assert 'no key "labels"' in run("get", old, "labels", status=1)


def test_other_commands_say_to_import_an_lmdb_file(old, tmp_path):
    new = tmp_path / "new"
    lines = [["check"], ["copy", new], ["tag"], ["rm", "a"], ["put", "a", os.devnull], ["compact"]]
    for command, *rest in [*lines, ["export", new], ["unpack", new], ["diff", "v1"]]:
        assert "`chunkwell import`" in run(command, old, *rest, status=1)


def test_a_commit_to_an_lmdb_file_meanwhile_is_an_error(tmp_path):
    with lmdb.open(str(tmp_path), lock=False) as env:
        with env.begin(write=True) as txn:
            txn.put(b"long", bytes(4 << 20))
        line = [*COMMAND, "get", tmp_path, "long"]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
            job.stdout.read(1)
            with env.begin(write=True) as txn:
                txn.put(b"other", b"")
            assert b"an LMDB writer changed it" in job.communicate()[1] and job.returncode == 1
