//! Flipped bits, cut files, swapped and reverted pages: the right answer or a corruption error.

use std::path::{Path, PathBuf};

use chunkwell::{Damage, ErrorKind, Result, Snapshot, Store, Table, Verify};

use crate::is_long;
use crate::sim::{Case, Dice, GRID, Model, PAGE, SAMPLE, scratch};

/// A table's name, or none for the main table, and a key.
type Address = (Option<&'static str>, &'static [u8]);

fn entries() -> impl Iterator<Item = (Address, &'static [u8])> {
    let named = SAMPLE.model.tables.iter().map(|(name, entries)| (Some(&name[..]), entries));
    [(None, &SAMPLE.model.main)].into_iter().chain(named).flat_map(|(name, entries)| {
        entries.iter().map(move |(key, value)| ((name, &key[..]), &value[..]))
    })
}

fn table<'a>(snapshot: &'a Snapshot, name: Option<&str>) -> Result<Table<'a>> {
    name.map_or(Ok(snapshot.as_table()), |name| snapshot.table(name))
}

/// The answer, or nothing if the error is the one for damage.
#[track_caller]
fn unless_damaged<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Corruption, "{error}")).ok()
}

/// Reads every entry in several ways, and returns those that cannot be read.
fn unreadable(snapshot: &Snapshot) -> Vec<Address> {
    let (mut lost, mut copy) = (Vec::new(), Vec::new());
    for ((name, key), value) in entries() {
        let Some(table) = unless_damaged(table(snapshot, name)) else {
            lost.push((name, key));
            continue;
        };
        let tail = value.len().saturating_sub(9);
        if let Some(part) = unless_damaged(table.get_part(key, tail as u64..u64::MAX)) {
            assert_eq!(part, Some(&value[tail..]));
        }
        match unless_damaged(table.get(key)) {
            Some(found) => assert!(found == Some(value)),
            None => lost.push((name, key)),
        }
        if let Some(found) = unless_damaged(table.get_into(key, &mut copy)) {
            assert!(found && copy == value);
        }
    }
    assert_ne!(unless_damaged(SAMPLE.model.is_in(snapshot)), Some(false));
    lost
}

fn covers(damage: &Damage, (name, key): Address) -> bool {
    let place = name.map_or("the main table".to_owned(), |name| format!("table \"{name}\""));
    let from = damage.key.as_deref().unwrap_or_default();
    let is_node = damage.problem.contains("from this key on");
    (damage.place == place && (from == key || (is_node && from < key)))
        || (damage.place == "the catalog" && name.is_some())
}

/// Holds a damaged copy of the sample to every promise. Returns whether the damage was reported.
fn judge(dir: &Path, image: &[u8]) -> bool {
    let (path, copy) = (dir.join("damaged.cw"), dir.join("salvaged.cw"));
    std::fs::write(&path, image).unwrap();
    let opened = unless_damaged(Store::open(&path));
    let was_refused = opened.is_none();
    let forgiving = Store::options().allow_truncated(true);
    let Some(store) = opened.or_else(|| unless_damaged(forgiving.open(&path))) else {
        assert!(image.len() < 6 * PAGE, "only a file without a header is beyond salvage");
        return true;
    };
    let report = store.inspect().unwrap();
    let lost = unreadable(&store.read().unwrap());
    for &address in &lost {
        assert!(report.damage.iter().any(|damage| covers(damage, address)), "{report:?}");
    }
    if report.damage.is_empty() {
        assert!(!was_refused && SAMPLE.model.is_in(&store.read().unwrap()).unwrap());
        return false;
    }

    let listed = store.salvage_to(&copy).unwrap().damage;
    let saved = Store::open(&copy).unwrap();
    saved.check().unwrap();
    let saved = saved.read().unwrap();
    for (address @ (name, key), value) in entries() {
        let found = table(&saved, name).ok().and_then(|table| table.get(key).unwrap());
        if lost.contains(&address) {
            assert!(found.is_none() && listed.iter().any(|damage| covers(damage, address)));
        } else {
            assert!(found == Some(value), "salvage left an intact entry out");
        }
    }
    drop(saved);
    std::fs::remove_file(&copy).unwrap();

    if !was_refused {
        write_beside_damage(&store, &lost);
    }
    true
}

fn write_beside_damage(store: &Store, lost: &[Address]) {
    for round in 0..2 {
        unless_damaged(store.write().and_then(|mut txn| {
            txn.create_table("new")?.put([round], vec![round; 20_000])?;
            txn.commit()
        }));
    }
    let snapshot = Store::open(store.path()).unwrap().read().unwrap();
    for ((name, key), value) in entries().filter(|(address, _)| !lost.contains(address)) {
        let found = table(&snapshot, name).unwrap().get(key).unwrap();
        assert!(found == Some(value), "writing spread the damage");
    }
}

/// Judges the sample after each change, and expects some of them to matter.
fn judge_each<T: std::fmt::Debug>(cases: impl Iterator<Item = T>, harm: impl Fn(&mut Vec<u8>, &T)) {
    let (dir, mut files, mut reported) = (scratch(), 0, 0);
    for case in cases {
        let _case = Case(format!("{case:?}"));
        let mut image = SAMPLE.image.clone();
        harm(&mut image, &case);
        files += 1;
        reported += usize::from(judge(dir.path(), &image));
    }
    println!("{files} files, {reported} with damage to report");
    assert!(reported > files / 10);
}

fn pages() -> std::ops::Range<usize> {
    0..SAMPLE.image.len() / PAGE
}

#[test]
fn a_flipped_bit_anywhere_is_harmless_or_reported() {
    let is_in_header =
        |at: &usize| *at < 64 || (*at < 6 * PAGE && at % PAGE < 184 && at.is_multiple_of(4));
    let places =
        (0..SAMPLE.image.len()).filter(|at| is_long() || is_in_header(at) || at % 151 == 0);
    judge_each(places, |image, &at| image[at] ^= 1 << (at % 8));
}

#[test]
fn a_file_cut_anywhere_is_refused_and_can_be_salvaged() {
    let lengths = pages().flat_map(|page| [1, 70, 2000, PAGE].map(|len| page * PAGE + len));
    judge_each(lengths, |image, &len| image.truncate(len));
}

#[test]
fn swapped_pages_are_harmless_or_reported() {
    let pairs = pages().flat_map(|high| (0..high).map(move |low| (low, high)));
    judge_each(pairs.step_by(if is_long() { 1 } else { 5 }), |image, &(low, high)| {
        let (front, back) = image.split_at_mut(high * PAGE);
        front[low * PAGE..][..PAGE].swap_with_slice(&mut back[..PAGE]);
    });
}

#[test]
fn a_page_that_reverts_to_an_older_version_is_harmless_or_reported() {
    let cases = (0..SAMPLE.history.len()).flat_map(|age| pages().map(move |page| (age, page)));
    judge_each(cases, |image, &(age, page)| {
        let old = SAMPLE.history[age].get(page * PAGE..(page + 1) * PAGE);
        image[page * PAGE..][..PAGE].copy_from_slice(old.unwrap_or(&[0; PAGE]));
    });
}

#[test]
fn damage_in_many_places_is_all_reported() {
    judge_each(0..100, |image, &seed| {
        let mut dice = Dice::new(seed);
        for _ in 0..12 {
            let at = 2 * PAGE + dice.below(image.len() - 2 * PAGE - 64);
            dice.fill(&mut image[at..][..64]);
        }
    });
}

fn flip_in(image: &mut [u8], value: &[u8]) {
    image[image.windows(value.len()).position(|window| window == value).unwrap()] ^= 1;
}

fn file_of(dir: &tempfile::TempDir, image: &[u8]) -> PathBuf {
    let path = dir.path().join("store.cw");
    std::fs::write(&path, image).unwrap();
    path
}

#[test]
fn a_check_names_each_damaged_key_and_no_other() {
    let (dir, mut image) = (scratch(), SAMPLE.image.clone());
    let Model { main, tables, grid, .. } = &SAMPLE.model;
    flip_in(&mut image, &main[&b"two segments"[..]]);
    flip_in(&mut image, &tables["images"][&b"000"[..]]);
    flip_in(&mut image, &tables["images"][&b"004"[..]]);
    let store = Store::open(file_of(&dir, &image)).unwrap();
    let lines: Vec<_> = store.inspect().unwrap().damage.iter().map(Damage::to_string).collect();
    let named: Vec<_> = lines.iter().map(|line| line.split(": ").next().unwrap()).collect();
    assert_eq!(
        named,
        [
            r#"the main table, key "two segments""#,
            r#"table "images", key "000""#,
            r#"table "images", key "004""#
        ]
    );
    assert_eq!(store.read().unwrap().array(GRID).unwrap().read::<u16>(..).ok(), *grid);
    assert_eq!(
        store.copy_to(dir.path().join("copy.cw")).unwrap_err().kind(),
        ErrorKind::Corruption
    );
    assert!(!dir.path().join("copy.cw").exists());
}

#[test]
fn losing_both_roots_is_an_error_and_never_an_older_store() {
    let (dir, mut image) = (scratch(), SAMPLE.image.clone());
    image[PAGE..3 * PAGE].fill(0);
    assert_eq!(Store::open(file_of(&dir, &image)).unwrap_err().kind(), ErrorKind::Corruption);
}

#[test]
fn verifying_always_catches_damage_done_after_the_first_read() {
    let (dir, mut image) = (scratch(), SAMPLE.image.clone());
    let path = file_of(&dir, &image);
    let snapshot = Store::options().verify(Verify::Always).open(&path).unwrap().read().unwrap();
    assert!(SAMPLE.model.is_in(&snapshot).unwrap());
    flip_in(&mut image, &SAMPLE.model.main[&b"two segments"[..]]);
    crate::overwrite(&path, 0, &image);
    assert_eq!(snapshot.get("two segments").unwrap_err().kind(), ErrorKind::Corruption);
}
