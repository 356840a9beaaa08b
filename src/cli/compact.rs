//! `chunkwell compact`.

use std::path::PathBuf;

use super::open::open_to_write;
use super::output::{Output, Status, counted, note, size};
use super::progress::{ensure_running, spinner};
use crate::{Compaction, Result};

/// At most so many tags or commits are named.
const NAMED: usize = 8;
/// Less than this is not worth a remark.
const NEGLIGIBLE_BYTES: u64 = 64 << 10;

/// Give free space back to the disk, in place, while others read and write
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to shrink
    store: PathBuf,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let (store, txn) = open_to_write(&arguments.store)?;
    txn.abort();
    let (interrupted, bar) = (crate::os::on_interrupt(), spinner("compacting"));
    let done = store.compact_with(|so_far| {
        let (freed, moved) = (size(so_far.freed_bytes), size(so_far.moved_bytes));
        bar.set_message(format!("compacting: gave back {freed}, moved {moved}"));
        ensure_running(interrupted)
    })?;
    drop(bar);
    store.close()?;
    if arguments.json {
        out.json(&serde_json::json!({
            "freed_bytes": done.freed_bytes, "moved_bytes": done.moved_bytes,
            "file_bytes": done.file_bytes, "disk_bytes": done.disk_bytes,
            "tag_bytes": done.tag_bytes, "reader_bytes": done.reader_bytes,
            "blocked_bytes": done.blocked_bytes, "tags": done.tags, "readers": done.readers,
            "lacked_room": done.lacked_room,
        }))?;
    } else {
        describe(&done);
    }
    Ok(Status::Done)
}

fn describe(done: &Compaction) {
    let [freed, file, disk] = [done.freed_bytes, done.file_bytes, done.disk_bytes].map(size);
    note(format_args!("gave back {freed}; the file is {file} long and takes {disk} of the disk"));
    let tags = listed("tag", done.tags.iter().map(|name| format!("{name:?}")));
    let readers =
        format!("readers of {}", listed("commit", done.readers.iter().map(u64::to_string)));
    if done.tag_bytes > NEGLIGIBLE_BYTES {
        note(format_args!("{} of old data stays for {tags}", size(done.tag_bytes)));
    }
    if done.reader_bytes > NEGLIGIBLE_BYTES {
        let kept = size(done.reader_bytes);
        note(format_args!(
            "{kept} of old data stays for {readers}; compact again when they have ended"
        ));
    }
    if done.blocked_bytes > NEGLIGIBLE_BYTES {
        let who = match (done.tags.is_empty(), done.readers.is_empty()) {
            (false, true) => tags,
            (false, false) => format!("{tags} and {readers}"),
            (true, true) => "a reader that has ended since".to_owned(),
            (true, false) => readers,
        };
        let stuck = size(done.blocked_bytes);
        note(format_args!(
            "{stuck} of the file is free, before data that stays in place for {who}"
        ));
    }
    if cfg!(windows) {
        note(
            "Windows does not shorten a file that is in use; `chunkwell copy` makes a shorter one",
        );
    }
    if done.lacked_room {
        note("the disk is too full to move everything; make room and compact again");
    }
}

/// As in `tag "a"`, or `20 tags: "a", "b", ...`.
fn listed(noun: &str, names: impl ExactSizeIterator<Item = String>) -> String {
    let count = names.len();
    let first = names.take(NAMED).collect::<Vec<_>>().join(", ");
    match count {
        1 => format!("{noun} {first}"),
        ..=NAMED => format!("{noun}s {first}"),
        _ => format!("{} ({first}, ...)", counted(count as u64, noun)),
    }
}
