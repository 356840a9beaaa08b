//! `import` of tar archives that are damaged, odd or too large. Python's tests compare sound ones
//! with `tarfile` and `webdataset`.

use std::io::Write;

use chunkwell::convert::{ImportOptions, import};
use chunkwell::{Error, ErrorKind};
use tar::{EntryType, Header};

use crate::shell::{Shell, noise};

const END: [u8; 1024] = [0; 1024];

fn header(name: &str, kind: u8, len: u64, change: impl FnOnce(&mut Header)) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(EntryType::new(kind));
    header.set_size(len);
    change(&mut header);
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn member(name: &str, kind: u8, data: &[u8]) -> Vec<u8> {
    let mut bytes = [&header(name, kind, data.len() as u64, |_| ()), data].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn file(name: &str, data: &[u8]) -> Vec<u8> {
    member(name, b'0', data)
}

fn pax(records: &[&str]) -> Vec<u8> {
    let record = |text: &&str| format!("{:03} {text}\n", text.len() + 5);
    member("pax", b'x', records.iter().map(record).collect::<String>().as_bytes())
}

fn archive(members: &[Vec<u8>]) -> Vec<u8> {
    [&members.concat()[..], &END].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_archive_that_is_cut_anywhere_is_refused() {
    let shell = Shell::new();
    let plain = archive(&[file("1.a", &noise(700, 0)), pax(&["path=2.a"]), file("x", b"two")]);
    let (gzipped, zstd) = (gzip(&plain), zstd::encode_all(&plain[..], 1).unwrap());
    let plain_cuts = (512..plain.len() - 512).step_by(256).map(|len| &plain[..len]);
    let cuts =
        [&gzipped, &zstd].map(|it| [10, 400, it.len() - 5, it.len() - 1].map(|len| &it[..len]));
    for cut in plain_cuts.chain(cuts.into_iter().flatten()) {
        shell.write("a.tar", cut);
        shell.says("import a.tar s.cw", 1, &["a.tar", "cut short"]);
        shell.says("import a.tar s.cw --samples", 1, &["a.tar", "cut short"]);
        assert_eq!(shell.names(), ["a.tar"]);
    }
}

#[test]
fn damage_and_false_sizes_are_refused_by_name() {
    let (first, second) = (file("1.a", b"one"), file("2.a", b"two"));
    let sound = archive(&[first.clone(), second.clone()]);
    let flipped = |mut bytes: Vec<u8>, from_end: usize| {
        let at = bytes.len() - from_end;
        bytes[at] ^= 1;
        bytes
    };
    let sparse = |len: &str, map: &str| {
        let records = [format!("GNU.sparse.size={len}"), format!("GNU.sparse.map={map}")];
        archive(&[pax(&[&records[0], &records[1]]), first.clone()])
    };
    let cases = [
        (flipped(sound.clone(), 2040), "header before byte 1536"),
        (flipped(gzip(&sound), 6), "checksum"),
        ([gzip(&sound), b"and some other bytes".to_vec()].concat(), "gzip header"),
        (archive(&[first.clone(), END.to_vec(), second.clone()]), "goes on at byte 2048"),
        ([&first[..], &vec![0; 5 << 20]].concat(), "incomplete"),
        (archive(&[header("1.a", b'0', 1 << 29, |_| ())]), "cut short"),
        (archive(&[header("1.a", b'0', 1 << 50, |_| ())]), "1024 times its size"),
        (archive(&[header("1.a", b'0', u64::MAX, |_| ())]), "not valid"),
        (archive(&[header("long", b'L', 1 << 30, |_| ())]), "16 MiB"),
        (archive(&[member("pax", b'x', b"99 path=a\n"), second]), "not valid"),
        (archive(&[pax(&["path=a"])]), "not valid"),
        (archive(&[member("1.a", b'M', b"rest")]), "another volume"),
        (sparse("1099511627776", "5,3"), "1024 times its size"),
        (sparse("7", "5,3"), "sparse"),
        (sparse("9", "5,2"), "sparse"),
        (sparse("9", "5,2,6,1"), "sparse"),
        (gzip(b"1,2,3\n"), "holds no tar"),
    ];
    let shell = Shell::new();
    for (bytes, cause) in cases {
        shell.write("a.tar", bytes);
        shell.says("import a.tar s.cw", 1, &[cause]);
        shell.says("import a.tar s.cw --samples", 1, &[cause]);
        assert_eq!(shell.names(), ["a.tar"]);
    }
}

#[test]
fn compression_is_told_by_content_and_every_member_of_it_is_read() {
    let plain = archive(&[file("PK.a", &noise(3000, 0)), file("PAR1.a", b"two")]);
    let forms = [
        ("plain.tar.gz", plain.clone()),
        ("gzipped.tar", gzip(&plain)),
        ("pieces", plain.chunks(700).flat_map(gzip).collect()),
        ("piped", [gzip(&plain), vec![0; 9000]].concat()),
        ("zstd", zstd::encode_all(&plain[..], 1).unwrap()),
    ];
    let shell = Shell::new();
    for (name, bytes) in forms {
        shell.write(name, bytes);
        shell.says(&format!("import {name} s.cw --name {name}"), 0, &["imported 2 keys"]);
        assert!(shell.run(&format!("get s.cw PK.a --table {name}")).stdout == noise(3000, 0));
    }
}

#[test]
fn joined_archives_are_read_whole_with_a_warning() {
    let mut first = file("1.a", b"one");
    first.resize(10_240, 0);
    let shell = Shell::new();
    shell.write("a.tar", archive(&[first, file("2.a", b"two")]));
    shell.says("import a.tar s.cw", 0, &["warning", "after its end", "2 keys"]);
}

#[test]
fn sparse_members_of_every_kind_get_their_zeros_back() {
    let data = noise(515, 0);
    let old = header("old", b'S', 515, |header| {
        let gnu = header.as_gnu_mut().unwrap();
        gnu.set_real_size(5000);
        gnu.sparse[0].set_offset(1024);
        gnu.sparse[0].set_length(512);
        gnu.set_is_extended(true);
    });
    let mut more = tar::GnuExtSparseHeader::new();
    more.sparse_mut()[0].set_offset(4096);
    more.sparse_mut()[0].set_length(3);
    let mut map = b"3\n1024\n512\n4096\n3\n5000\n0\n".to_vec();
    map.resize(512, 0);
    let runs = ["offset=1024", "numbytes=512", "offset=4096", "numbytes=3"];
    let sparse = |name: &str, records: &[&str], data: &[u8]| {
        let records: Vec<_> = records.iter().map(|it| format!("GNU.sparse.{it}")).collect();
        [pax(&records.iter().map(|it| &**it).collect::<Vec<_>>()), file(name, data)].concat()
    };
    let members = [
        [&old[..], more.as_bytes(), &file("", &data)[512..]].concat(),
        sparse("0.0", &[&["size=5000"], &runs[..]].concat(), &data),
        sparse("x", &["size=5000", "name=0.1", "map=1024,512,4096,3"], &data),
        sparse("y", &["major=1", "name=1.0", "realsize=5000"], &[map, data.clone()].concat()),
    ];
    let shell = Shell::new();
    shell.write("a.tar", archive(&members));
    shell.ok("import a.tar s.cw");
    let expected = [&[0; 1024], &data[..512], &[0; 2560], &data[512..], &[0; 901]].concat();
    assert_eq!(shell.ok("ls s.cw"), "0.0\n0.1\n1.0\nold\n");
    for key in ["0.0", "0.1", "1.0", "old"] {
        assert!(shell.run(&format!("get s.cw {key}")).stdout == expected, "{key}");
    }
}

#[test]
fn the_size_in_a_pax_record_overrules_the_header() {
    let unsized_file = [header("a", b'0', 0, |_| ()), file("", b"abc")[512..].to_vec()].concat();
    let shell = Shell::new();
    shell.write("a.tar", archive(&[pax(&["size=3"]), unsized_file, file("b", b"next")]));
    shell.ok("import a.tar s.cw");
    assert_eq!(shell.ok("get s.cw a") + &shell.ok("get s.cw b"), "abcnext");
}

#[test]
fn a_volumes_label_and_the_folders_of_an_incremental_backup_are_no_files() {
    let label = header("label", b'V', 0, |header| header.as_old_mut().size.fill(0));
    let shell = Shell::new();
    shell.write("a.tar", archive(&[label, member("d/", b'D', b"Ya\0\0"), file("d/a", b"1")]));
    shell.ok("import a.tar s.cw");
    assert_eq!(shell.ok("ls s.cw"), "d/a\n");
}

#[test]
fn no_name_or_link_leads_outside_even_through_unpack() {
    let shell = Shell::new();
    shell.write("secret", "mine");
    let link = |name, kind, target: &str| {
        header(name, kind, 0, |header| header.set_link_name_literal(target).unwrap())
    };
    let members = [
        file("../up", b"1"),
        file("a/../../up", b"2"),
        file("/rooted//x", b"3"),
        link("door", b'2', ".."),
        file("door/through", b"4"),
        link("stolen", b'1', "secret"),
        link("climbed", b'1', "../secret"),
        file("\x1b[2J/../x", b"5"),
    ];
    shell.write("a.tar", archive(&members));
    let skipped =
        ["\"../up\"", "\"a/../../up\"", "\"door\"", "\"stolen\"", "\"climbed\"", "\\u{1b}"];
    shell.says("import a.tar s.cw", 0, &skipped);
    assert_eq!(shell.ok("ls s.cw"), "door/through\nrooted/x\n");
    shell.ok("unpack s.cw out");
    assert_eq!(shell.tree("out").len(), 2);
    assert_eq!(shell.names(), ["a.tar", "out", "s.cw", "secret"]);
}

#[test]
fn dots_that_start_no_extensions_and_huge_samples_meet_a_limit() {
    let shell = Shell::new();
    let frames: Vec<_> = (0..1025).map(|at| file(&format!("frame.{at}.png"), b"")).collect();
    shell.write("a.tar", archive(&frames));
    shell.says("import a.tar s.cw --samples", 1, &["1024 different extensions"]);
    shell.write("a.tar", archive(&[header("1.a", b'0', (1 << 30) + 1, |_| ())]));
    shell.says("import a.tar s.cw --samples", 1, &["\"1.a\"", "limited to 1 GiB"]);
}

#[test]
fn progress_follows_the_file_and_stopping_leaves_nothing() {
    let shell = Shell::new();
    let bytes = gzip(&archive(&[file("1.a", &noise(200_000, 0)), file("2.a", b"two")]));
    shell.write("a.tar", &bytes);
    for samples in [false, true] {
        let (mut options, store) = (ImportOptions::default(), shell.path("s.cw"));
        options.samples = samples;
        for stop_at in 0.. {
            let mut seen = Vec::new();
            let outcome = import(shell.path("a.tar"), &store, &options, |progress| {
                seen.push(progress.done);
                let stop = Error::new(ErrorKind::Interrupted, "stop");
                if seen.len() > stop_at { Err(stop) } else { Ok(()) }
            });
            let Err(error) = outcome else {
                assert!(seen.is_sorted() && seen.iter().any(|done| (1..150_000).contains(done)));
                assert_eq!(seen[seen.len() - 2], bytes.len() as u64);
                break;
            };
            assert_eq!(
                (error.kind(), shell.names()),
                (ErrorKind::Interrupted, vec!["a.tar".into()])
            );
        }
        std::fs::remove_file(store).unwrap();
    }
}
