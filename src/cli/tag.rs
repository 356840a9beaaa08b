//! `chunkwell tag`: lists, adds and deletes tags.

use std::path::PathBuf;
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::open::{Reading, open_to_write};
use super::output::{Output, Status, aligned, note};
use crate::error::Printable;
use crate::limits::check_tag;
use crate::{Result, Tag};

/// Name the newest commit, delete such a name, or list them
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read or change
    store: PathBuf,
    /// The tag to add or delete [default: list the tags, oldest first]
    name: Option<String>,
    /// A note to keep with the new tag
    #[arg(long, short, requires = "name", conflicts_with = "delete")]
    message: Option<String>,
    /// Delete the tag, so that the space that only it holds can be reused
    #[arg(long, short, requires = "name")]
    delete: bool,
    /// List the tags as a JSON array
    #[arg(long, conflicts_with = "name")]
    json: bool,
    #[command(flatten)]
    reading: Reading,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let Some(name) = &arguments.name else {
        let tags = arguments.reading.open(&arguments.store)?.tags()?;
        if arguments.json {
            out.json(&tags.iter().map(to_json).collect())?;
        } else {
            let rows: Vec<_> = tags.iter().map(row).collect();
            aligned(&rows, &[]).iter().try_for_each(|line| out.line(line))?;
        }
        return Ok(Status::Done);
    };
    let message = arguments.message.as_deref().unwrap_or_default();
    if !arguments.delete {
        check_tag(name, message)?;
    }
    let (store, mut txn) = open_to_write(&arguments.store)?;
    let done = if arguments.delete {
        txn.delete_tag(name)?;
        txn.commit()?;
        format!("deleted tag \"{name}\"")
    } else {
        let tag = txn.commit_tag(name, message, SystemTime::now())?;
        format!("tagged commit {} as \"{name}\"", tag.id)
    };
    store.close()?;
    note(done);
    Ok(Status::Done)
}

/// The name, the commit's id, the time and the message.
pub(super) fn row(tag: &Tag) -> [String; 4] {
    let text = |text: &str| Printable(text.as_bytes()).to_string();
    let id = if tag.dead { "dead".to_owned() } else { tag.id.clone() };
    [text(&tag.name), id, time(tag).to_string(), text(&tag.message)]
}

pub(super) fn to_json(tag: &Tag) -> Value {
    json!({
        "name": tag.name,
        "id": tag.id,
        "commit": tag.commit,
        // This form is ISO 8601.
        "time": format!("{:?}", time(tag)),
        "message": tag.message,
        "dead": tag.dead,
    })
}

/// In whole seconds.
fn time(tag: &Tag) -> DateTime<Utc> {
    let seconds = tag.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    DateTime::from_timestamp(seconds.cast_signed(), 0).unwrap_or_default()
}
