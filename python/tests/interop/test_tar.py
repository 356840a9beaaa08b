"""Imports of tar archives, held against what `tarfile` and `webdataset` read."""

import io
import os
import random
import tarfile
from pathlib import Path

import pytest
from webdataset import tariterators

import chunkwell as cw
from chunkwell.convert import import_

SAMPLES = Path(os.environ.get("CHUNKWELL_SAMPLES", "samples")) / "imports" / "tar"

pytestmark = pytest.mark.filterwarnings("error::chunkwell.Warning")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, members, mode="w", **options):
    """Each member is a name and its contents, or a name, a type and the target of a link."""
    with tarfile.open(path, mode, **options) as archive:
        for name, *rest in members.items() if isinstance(members, dict) else members:
            info, contents = tarfile.TarInfo(name), b""
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                info.size, contents = len(rest[0]), rest[0]
            archive.addfile(info, io.BytesIO(contents))
    return path


def files(path):
    with tarfile.open(path) as archive:
        found = [it for it in archive if it.isfile() or it.islnk()]
        return {os.fsencode(it.name): archive.extractfile(it).read() for it in found}


def their_samples(path):
    with open(path, "rb") as stream:
        members = tariterators.tar_file_expander([{"url": "", "stream": stream}])
        samples = list(tariterators.group_by_keys(members))
    return [{name: it[name] for name in it if name != "__url__"} for it in samples]


def rows(records, nulls=True):
    batch = records[:]
    found = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    return [{name: it for name, it in row.items() if nulls or it is not None} for row in found]


@pytest.mark.parametrize("name", ["mpdata.tar", "json.tar.gz", "256_ObjectCategories.tar"])
def test_public_archives(store, name):
    if not (SAMPLES / name).exists():
        pytest.skip(f"there is no sample {name}; set CHUNKWELL_SAMPLES")
    import_(SAMPLES / name, store)
    assert dict(store.items()) == files(SAMPLES / name)
    import_(SAMPLES / name, store, samples=True)
    assert rows(store.records(name.partition(".")[0])) == their_samples(SAMPLES / name)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_every_format_gives_the_files_that_tarfile_reads(store, form, mode):
    long = "d" * 120 + "/" + "n" * 90
    members = [("empty", b""), ("dir", tarfile.DIRTYPE, ""), (long, b"1"), ("żó\nłw.txt", b"2")]
    members += [("big", random.randbytes(3 << 20)), ("twin", tarfile.LNKTYPE, "big")]
    if form != tarfile.USTAR_FORMAT:
        members += [("e" * 1000, b"3"), ("long twin", tarfile.LNKTYPE, long)]
    if os.name == "posix":
        members += [("not-utf8-\udcff", b"4")]
    write("a", members, mode, format=form, pax_headers={"comment": "of the whole archive"})
    assert import_("a", store).entries == len(members) - 1
    assert dict(store.items()) == files("a")
    assert import_("a", store).entries == 0


@pytest.mark.parametrize("samples", [False, True])
def test_what_is_no_file_of_the_users_is_named(store, samples):
    odd = [("link.a", tarfile.SYMTYPE, "1.a"), ("pipe.a", tarfile.FIFOTYPE, "")]
    odd += [(name, b"") for name in ("./._1.a", "x/Thumbs.db", "__MACOSX/x/1.a", "n" * 1025)]
    odd += [(name, b"") for name in ("README", "x/.a.b", "__meta__/1.a", "1.__key__") if samples]
    write("a.tar", [(".", tarfile.DIRTYPE, ""), ("./1.a", b"1"), *odd])
    with pytest.warns(cw.Warning, match="link.a.*symbolic link"):
        summary = import_("a.tar", store, samples=samples)
    assert [name for name, _ in summary.skipped] == [it[0] for it in odd]
    if samples:
        assert rows(store.records("a")) == [{"__key__": "1", "a": b"1"}]
    else:
        assert dict(store.items()) == {b"1.a": b"1"}


def test_a_flood_of_litter_is_counted(store):
    write("a.tar", {f"._{i}.jpg": b"" for i in range(130)})
    with pytest.warns(cw.Warning):
        skipped = import_("a.tar", store).skipped
    assert len(skipped) == 100
    assert "30 more" in skipped[-1][1]


def test_the_later_version_of_an_updated_file_wins(store):
    write("a.tar", [("a", b"old"), ("b", b"same"), ("b", tarfile.LNKTYPE, "b"), ("a", b"new")])
    with pytest.warns(cw.Warning, match="'a'.*later member"):
        assert import_("a.tar", store, name="t").entries == 2
    assert dict(store.table("t").items()) == {b"a": b"new", b"b": b"same"}


def test_keys_that_clash_name_both_places(store):
    write("one.tar", {"LICENSE": b"same", "1.a": b"1"})
    write("two.tar", {"LICENSE": b"same", "2.a": b"2"})
    write("three.tar", {"3.a": b"3", "1.a": b"other"})
    with pytest.raises(cw.ExistsError, match=r'three.tar: "1.a" .* in one.tar'):
        import_(["one.tar", "two.tar", "three.tar"], store)
    assert len(store) == 0
    with pytest.warns(cw.Warning, match="LICENSE.*two.tar.*one.tar"):
        assert import_(["one.tar", "two.tar"], store).entries == 3
    with pytest.raises(cw.ExistsError, match="in the store"):
        import_("three.tar", store)
    assert list(store) == [b"1.a", b"2.a", b"LICENSE"]


def test_samples_are_split_as_webdataset_splits_them(store):
    names = ["v1.2/a.jpg", "v1.2/a.seg.png", "v1.2/a.cls", "b.JPG", "b.json", "c.", "c.5%"]
    write("a.tar", {name: b"7" * at for at, name in enumerate(names)})
    assert import_("a.tar", store, samples=True, name="train").records == {"train": 3}
    train = store.records("train")
    assert list(train.columns) == ["__key__", "jpg", "seg.png", "cls", "json", "", "5%"]
    assert rows(train, nulls=False) == their_samples("a.tar")
    assert (train[0]["jpg"], train[0]["json"], train[2]["jpg"]) == (b"", None, None)


@pytest.mark.parametrize("order", ["adjacent", "by extension", "shuffled"])
def test_members_find_their_sample_wherever_they_lie(store, order):
    rng = random.Random(0)
    expected = {f"{i:03}": {"jpg": rng.randbytes(rng.randrange(20_000))} for i in range(200)}
    for i, sample in enumerate(expected.values()):
        sample |= {"cls": b"%d" % i} | ({"txt": b"late"} if i > 150 and i % 2 else {})
    members = [(f"{key}.{it}", data) for key in expected for it, data in expected[key].items()]
    if order == "by extension":
        members.sort(key=lambda it: ["jpg", "cls", "txt"].index(it[0][4:]))
    elif order == "shuffled":
        rng.shuffle(members)
    os.mkdir("train")
    for number, start in [(2, 0), (10, 200), (11, 400)]:
        write(f"train/part-{number}.tar", members[start : start + 200])
    write("train/part-3.tar", {})
    import_("train", store, samples=True)
    keys = dict.fromkeys(name[:3] for name, _ in members)
    found = rows(store.records("train"), nulls=False)
    assert found == [{"__key__": key, **expected[key]} for key in keys]
    assert order != "adjacent" or not store.records("train")["cls"].nullable


@pytest.mark.parametrize("between", [0, 1 << 20], ids=["in one batch", "far apart"])
def test_samples_that_clash_name_both_shards(store, between):
    write("s0.tar", {"k.jpg": b"", "x.jpg": bytes(between), "y.jpg": b""})
    write("s1.tar", {"k.cls": b"1", "x.cls": bytes(between), "z.jpg": b""})
    write("s2.tar", {"k.cls": b"1"})
    write("s3.tar", {"k.jpg": b""})
    with pytest.raises(cw.ExistsError, match=r's2.tar: "k.cls" is in s1.tar'):
        import_("s{0..2}.tar", store, samples=True)
    with pytest.raises(cw.ExistsError, match=r's3.tar: "k.jpg" is in s0.tar'):
        import_("s[013].tar", store, samples=True)
    write("twice.tar", [("k.jpg", b""), ("x.jpg", bytes(between)), ("k.JPG", b"")])
    with pytest.raises(cw.ExistsError, match="twice"):
        import_("twice.tar", store, samples=True)
    assert not store.arrays


def test_hard_links_are_members_of_samples_too(store):
    big = random.randbytes(1 << 20)
    links = [("2.cls", tarfile.LNKTYPE, "./1.cls"), ("2.jpg", big), ("3.jpg", b"")]
    write("a.tar", [("1.cls", b"5"), *links, ("3.cls", tarfile.LNKTYPE, "2.jpg")])
    import_("a.tar", store, samples=True)
    assert store.records("a")["cls"][:].tolist() == [b"5", b"5", big]


def test_options_that_do_not_apply_are_refused(store):
    write("a.tar", {"1.a": b""})
    with pytest.raises(cw.InvalidError, match="codec"):
        import_("a.tar", store, codec="zstd")
    import_("a.tar", store, samples=True, codec="lz4")
    assert store.records("a")["a"].codec == "lz4"
    with pytest.raises(cw.ExistsError):
        import_("a.tar", store, samples=True)
