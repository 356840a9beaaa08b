//! Tags: what they keep, what they cost, and what they refuse.

use std::fs;
use std::time::SystemTime;

use chunkwell::limits::{MAX_MESSAGE_LEN, MAX_NAME_LEN};
use chunkwell::testing::{Safeguard, Tuning};
use chunkwell::{Durability, ErrorKind, Options, Snapshot, Store, Verify};

use crate::support::{Fixture, bytes, key};

const VALUES: u64 = 20;
const VALUE_LEN: usize = 8192;

/// Replaces every value, durably.
pub(crate) fn write_version(store: &Store, version: u64) {
    let mut txn = store.write().unwrap();
    let mut table = txn.create_table("samples").unwrap();
    (0..VALUES).for_each(|i| table.put(key(i), bytes(version * VALUES + i, VALUE_LEN)).unwrap());
    txn.commit().unwrap();
}

pub(crate) fn holds_version(snapshot: &Snapshot, version: u64) -> bool {
    let holds = |i| {
        let value = snapshot.table("samples").and_then(|table| table.get(key(i)));
        value.is_ok_and(|value| value == Some(&bytes(version * VALUES + i, VALUE_LEN)))
    };
    (0..VALUES).all(holds)
}

/// Enough writing to reuse whatever is free.
pub(crate) fn churn(store: &Store) {
    (100..105).for_each(|version| write_version(store, version));
}

/// A store whose tags "v0", "v1" and so on have those versions.
pub(crate) fn tagged(options: Options, versions: u64) -> Fixture {
    let fixture = Fixture::with(options);
    for version in 0..versions {
        write_version(&fixture.store, version);
        fixture.store.tag(&format!("v{version}"), "").unwrap();
    }
    fixture
}

pub(crate) fn names(store: &Store) -> Vec<String> {
    store.tags().unwrap().into_iter().map(|tag| tag.name).collect()
}

/// The options without a safeguard, and then with all, each with whether it has them all.
fn without_and_with(safeguard: Safeguard) -> [(Options, bool); 2] {
    let options = |without| Store::options().tuning(Tuning { without, ..Tuning::default() });
    [(options(Some(safeguard)), false), (options(None), true)]
}

/// Flips a bit wherever the file has these bytes, and returns the file as it was.
fn damage(fixture: &Fixture, needle: &[u8]) -> Vec<u8> {
    let sound = fs::read(&fixture.path).unwrap();
    let mut damaged = sound.clone();
    for at in (0..sound.len()).filter(|&at| sound[at..].starts_with(needle)) {
        damaged[at] ^= 1;
    }
    assert!(damaged != sound);
    overwrite(fixture, &damaged);
    sound
}

fn overwrite(fixture: &Fixture, image: &[u8]) {
    let mut file = fs::OpenOptions::new().write(true).open(&fixture.path).unwrap();
    std::io::Write::write_all(&mut file, image).unwrap();
}

#[test]
fn a_tag_names_the_newest_commit_and_makes_it_durable() {
    let fixture = Fixture::new();
    fixture.commit(|txn| txn.put("key", "first").unwrap());
    let (store, began) = (&fixture.store, SystemTime::now());
    let (id, commit) = store.read().map(|snap| (snap.id(), snap.commit_number())).unwrap();
    let tag = store.tag("z", "the first\nof two").unwrap();
    assert_eq!((&tag.id, tag.commit, &tag.message[..]), (&id, commit, "the first\nof two"));
    assert!((began..=SystemTime::now()).contains(&tag.time) && !tag.dead);
    assert_eq!(store.stats().unwrap().unsynced_bytes, 0);

    fixture.commit(|txn| txn.put("key", "second").unwrap());
    let later = store.tag("a", "").unwrap();
    assert_ne!(later.id, id);
    let reopened = Store::open(&fixture.path).unwrap();
    assert_eq!(reopened.find_tag("z").unwrap(), tag);
    assert_eq!(reopened.tags().unwrap(), [tag, later]);
    let first = reopened.read_tag("z").unwrap();
    assert_eq!((first.id(), first.get("key").unwrap()), (id, Some(&b"first"[..])));
}

#[test]
fn a_tag_holds_only_what_has_changed_and_only_until_it_is_deleted() {
    let fixture = tagged(Store::options(), 1);
    let store = &fixture.store;
    assert!(store.check().unwrap().tag_bytes <= 4096);
    fixture.commit(|txn| assert!(txn.table("samples").unwrap().delete(key(3)).unwrap()));
    assert_eq!(store.check().unwrap().tag_bytes, VALUE_LEN as u64 + 2 * 4096);

    churn(store);
    let (report, len) = (store.check().unwrap(), fixture.file_len());
    assert_eq!((report.tags, report.tag_bytes), (1, VALUES * VALUE_LEN as u64 + 2 * 4096));
    assert!(holds_version(&store.read_tag("v0").unwrap(), 0));
    for round in 0..5 {
        store.delete_tag("v0").unwrap();
        store.tag("v0", "").unwrap();
        write_version(store, round);
    }
    assert!(fixture.file_len() <= len + len / 4, "the space of deleted tags is not reused");
}

#[test]
fn clearing_a_store_keeps_its_tags() {
    let fixture = tagged(Store::options(), 2);
    fixture.commit(|txn| txn.clear_all().unwrap());
    assert!(fixture.store.read().unwrap().table_names().unwrap().is_empty());
    churn(&fixture.store);
    assert!(holds_version(&fixture.store.read_tag("v1").unwrap(), 1));
    assert_eq!(names(&fixture.store), ["v0", "v1"]);
}

#[test]
fn a_store_opened_at_a_tag_stays_there_and_refuses_writes() {
    let fixture = tagged(Store::options(), 2);
    let old = Store::options().tag("v0").open(&fixture.path).unwrap();
    fixture.store.delete_tag("v0").unwrap();
    churn(&fixture.store);
    assert!(
        holds_version(&old.read().unwrap(), 0) && holds_version(&old.read_tag("v1").unwrap(), 1)
    );
    assert_eq!(names(&old), ["v1"]);
    assert_eq!(old.write().unwrap_err().kind(), ErrorKind::ReadOnly);
    assert_eq!(old.tag("more", "").unwrap_err().kind(), ErrorKind::ReadOnly);
    assert_eq!(old.check().unwrap().entries, VALUES);

    let path = fixture.dir.path().join("copy.cw");
    old.copy_to(&path).unwrap();
    let copy = Store::open(path).unwrap();
    assert!(holds_version(&copy.read().unwrap(), 0) && copy.tags().unwrap().is_empty());
}

#[test]
fn a_token_lasts_as_long_as_the_tag_and_never_leads_to_its_namesake() {
    let fixture = tagged(Store::options(), 1);
    let (store, token) = (&fixture.store, fixture.store.read_tag("v0").unwrap().token());
    churn(store);
    let held = Store::open(&fixture.path).unwrap().read_at(&token).unwrap();
    store.delete_tag("v0").unwrap();
    store.tag("v0", "").unwrap();
    churn(store);
    assert!(holds_version(&store.read_at(&token).unwrap(), 0));
    drop(held);
    assert_eq!(store.read_at(&token).unwrap_err().kind(), ErrorKind::Expired);
}

#[test]
fn an_unknown_or_duplicate_tag_is_refused_with_those_that_exist() {
    let fixture = Fixture::with(Store::options().durability(Durability::Deferred));
    let store = &fixture.store;
    assert!(store.read_tag("v1").unwrap_err().to_string().ends_with("the store has no tags"));
    store.tag("v1", "").unwrap();
    store.tag("red\x1b[31m", "").unwrap();
    let (commit, listing) = (store.stats().unwrap().commit, r#"tags are "v1", "red\u{1b}[31m""#);
    for (error, kind) in [
        (store.read_tag("v2").unwrap_err(), ErrorKind::NotFound),
        (store.find_tag(&"v".repeat(5000)).unwrap_err(), ErrorKind::NotFound),
        (store.delete_tag(&"v".repeat(5000)).unwrap_err(), ErrorKind::NotFound),
        (Store::options().tag("").open(&fixture.path).unwrap_err(), ErrorKind::NotFound),
        (store.tag("v1", "again").unwrap_err(), ErrorKind::AlreadyExists),
    ] {
        assert_eq!((error.kind(), error.path()), (kind, Some(&*fixture.path)));
        assert!(error.to_string().ends_with(listing), "{error}");
    }
    assert_eq!(store.stats().unwrap().commit, commit);
    (0..58).for_each(|number| drop(store.tag(&format!("t{number}"), "").unwrap()));
    assert!(store.read_tag("x").unwrap_err().to_string().ends_with("\"t57\", and 10 older ones"));
}

#[test]
fn names_and_messages_have_limits_and_a_refusal_changes_nothing() {
    let fixture = Fixture::new();
    let (name, message) = ("n".repeat(MAX_NAME_LEN), "m".repeat(MAX_MESSAGE_LEN));
    let before = fs::read(&fixture.path).unwrap();
    let refusal = |name: &str, message: &str| fixture.store.tag(name, message).unwrap_err().kind();
    assert_eq!(refusal("", ""), ErrorKind::InvalidInput);
    assert_eq!(refusal(&format!("{name}n"), ""), ErrorKind::TooLarge);
    assert_eq!(refusal("v1", &format!("{message}m")), ErrorKind::TooLarge);
    assert!(fs::read(&fixture.path).unwrap() == before);
    fixture.store.tag(&name, &message).unwrap();
    assert_eq!(fixture.store.find_tag(&name).unwrap().message, message);
    fixture.store.delete_tag(&name).unwrap();
}

#[test]
fn a_reader_of_a_deleted_tag_is_found_among_many_others() {
    for (options, is_safe) in without_and_with(Safeguard::SearchAfterTagsChange) {
        let fixture = tagged(options, 1);
        let (store, mut readers) = (&fixture.store, Vec::new());
        write_version(store, 1);
        // With so many, a writer no longer searches the old commits each time.
        for _ in 0..40 {
            readers.push(store.read().unwrap());
            fixture.commit(|txn| txn.put("key", "").unwrap());
        }
        let old = store.read_tag("v0").unwrap();
        Store::open(&fixture.path).unwrap().delete_tag("v0").unwrap();
        churn(store);
        assert_eq!(holds_version(&old, 0), is_safe);
    }
}

#[test]
fn a_writer_that_cannot_read_the_tags_reclaims_nothing() {
    for (options, is_safe) in without_and_with(Safeguard::NoReclaimingWithoutTags) {
        let fixture = tagged(Store::options(), 1);
        // Too long for a leaf, so that the rest of the catalog stays readable.
        let message = "a long message ".repeat(100);
        fixture.store.tag("long", &message).unwrap();
        write_version(&fixture.store, 1);
        damage(&fixture, message.as_bytes());
        let store = options.verify(Verify::Never).open(&fixture.path).unwrap();
        assert!(store.check().unwrap_err().to_string().contains("tag \"long\""));
        churn(&store);
        store.delete_tag("long").unwrap();
        assert_eq!(holds_version(&store.read_tag("v0").unwrap(), 0), is_safe);
        assert_eq!(store.check().is_ok(), is_safe);
        store.delete_tag("v0").unwrap();
    }
}

#[test]
fn a_check_names_each_tag_that_damage_hurts() {
    let fixture = tagged(Store::options(), 2);
    fixture.store.tag("also v1", "").unwrap();
    write_version(&fixture.store, 2);
    fixture.store.tag("v2", "").unwrap();
    let sound = damage(&fixture, &bytes(VALUES + 7, 64));

    let report = fixture.store.inspect().unwrap();
    let places: Vec<_> = report.damage.iter().map(|damage| &damage.place[..]).collect();
    assert_eq!(places, [r#"tag "v1", table "samples""#, r#"tag "also v1", table "samples""#]);
    assert_eq!((report.tags, &report.damage[0].key), (2, &Some(key(7).into_bytes())));
    let check_at = |tag| Store::options().tag(tag).open(&fixture.path).unwrap().check();
    assert!(check_at("v0").is_ok() && check_at("v1").is_err());
    overwrite(&fixture, &sound);
}

#[test]
fn a_check_notices_space_that_is_no_longer_kept_for_a_tag() {
    let [(careless, _), _] = without_and_with(Safeguard::TagsArePins);
    let fixture = Fixture::with(careless);
    fixture.commit(|txn| txn.put("large", bytes(0, 1 << 20)).unwrap());
    fixture.commit(|txn| txn.put("last", bytes(1, 1 << 20)).unwrap());
    fixture.store.tag("v0", "").unwrap();
    fixture.commit(|txn| assert!(txn.delete("large").unwrap()));
    fixture.store.sync().unwrap();
    fixture.commit(|txn| txn.put("small", "").unwrap());
    let report = fixture.store.inspect().unwrap();
    assert!(report.damage.iter().all(|damage| damage.place.starts_with("tag \"v0\"")));
    assert!(report.damage.last().unwrap().problem.contains("bytes are no longer kept for it"));
    fixture.store.delete_tag("v0").unwrap();
}
