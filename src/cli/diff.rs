//! `chunkwell diff`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::keys::hex;
use super::open::Reading;
use super::output::{Output, Status, aligned, grouped, note};
use crate::array::NodeKind;
use crate::error::Printable;
use crate::{Change, ChangeKind, Diff, Result, Subject};

/// Show what has changed from one tag to another, or to the newest commit
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read
    store: PathBuf,
    /// The tag to start from
    a: String,
    /// The tag to compare it with, instead of the newest commit
    b: Option<String>,
    /// List every change instead of counting them
    #[arg(long, short)]
    details: bool,
    /// Write JSON: one object, or with --details a line for each change
    #[arg(long)]
    json: bool,
    /// Write keys in hexadecimal
    #[arg(long, requires = "details")]
    hex: bool,
    #[command(flatten)]
    reading: Reading,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let diff =
        arguments.reading.open(&arguments.store)?.diff(&arguments.a, arguments.b.as_deref())?;
    if !arguments.details {
        return summarise(diff, arguments.json, out).map(|()| Status::Done);
    }
    for change in diff {
        let change = change?;
        if arguments.json {
            out.json_line(&to_json(&change, arguments.hex))?;
        } else {
            out.line(format_args!(
                "{:7}  {}",
                change.change,
                detail(&change.subject, arguments.hex)
            ))?;
        }
        if out.is_closed() {
            break;
        }
    }
    Ok(Status::Done)
}

/// Changes of one kind of subject in one place, which follow each other.
struct Tally {
    first: Change,
    /// Added, removed and changed.
    counts: [u64; 3],
}

fn summarise(diff: Diff, as_json: bool, out: &mut Output) -> Result<()> {
    let mut tallies: Vec<Tally> = Vec::new();
    for change in diff {
        let change = change?;
        let mut counts = [0; 3];
        counts[change.change as usize] = if let Subject::Rows { rows, .. } = &change.subject {
            rows.end - rows.start
        } else {
            1
        };
        match tallies.last_mut() {
            Some(tally) if counts_with(&tally.first.subject, &change.subject) => {
                tally.counts[change.change as usize] += counts[change.change as usize];
            }
            _ => tallies.push(Tally { first: change, counts }),
        }
    }
    if as_json {
        let object = |Tally { first, counts: [added, removed, changed] }: &Tally| {
            let mut object = place_as_json(&first.subject);
            for (name, count) in [("added", added), ("removed", removed), ("changed", changed)] {
                object[name] = json!(count);
            }
            object
        };
        return out.json(&json!({"changes": tallies.iter().map(object).collect::<Vec<_>>()}));
    }
    if tallies.is_empty() {
        note("there are no differences");
    }
    let row = |Tally { first, counts }: &Tally| {
        let counted = |noun: &str| {
            let kinds = [ChangeKind::Added, ChangeKind::Removed, ChangeKind::Changed];
            let parts = counts.iter().zip(kinds).filter(|(count, _)| **count > 0);
            let parts: Vec<_> = parts.map(|(&n, kind)| format!("{} {kind}", grouped(n))).collect();
            format!("{noun}: {}", parts.join(", "))
        };
        let what = match &first.subject {
            Subject::Key { .. } => counted("keys"),
            Subject::Rows { .. } => counted("rows"),
            Subject::Attribute { .. } => counted("attributes"),
            subject => format!("{}{}", first.change, properties(subject)),
        };
        [place(&first.subject), what]
    };
    aligned(&tallies.iter().map(row).collect::<Vec<_>>(), &[])
        .iter()
        .try_for_each(|it| out.line(it))
}

fn counts_with(a: &Subject, b: &Subject) -> bool {
    match (a, b) {
        (Subject::Key { table: a, .. }, Subject::Key { table: b, .. }) => a == b,
        (Subject::Rows { array: a, .. }, Subject::Rows { array: b, .. })
        | (Subject::Attribute { path: a, .. }, Subject::Attribute { path: b, .. }) => a == b,
        _ => false,
    }
}

/// What a subject is, or lies in: a noun and a name, which only the main table lacks.
fn owner(subject: &Subject) -> (&'static str, Option<&str>) {
    match subject {
        Subject::Key { table, .. } => ("table", table.as_deref()),
        Subject::Table(name) => ("table", Some(name)),
        Subject::Array { path, .. }
        | Subject::Rows { array: path, .. }
        | Subject::Attribute { owner: NodeKind::Array, path, .. } => ("array", Some(path)),
        Subject::Group(path) | Subject::Attribute { path, .. } => ("group", Some(path)),
        Subject::Entry { name, .. } => ("entry", Some(name)),
    }
}

fn place(subject: &Subject) -> String {
    match owner(subject) {
        (_, None) => "main table".to_owned(),
        ("group", Some("")) => "root group".to_owned(),
        (noun, Some(name)) => format!("{noun} \"{}\"", Printable(name.as_bytes())),
    }
}

fn properties(subject: &Subject) -> String {
    match subject {
        Subject::Array { properties, .. } if !properties.is_empty() => {
            format!(" ({})", properties.join(", "))
        }
        _ => String::new(),
    }
}

fn detail(subject: &Subject, in_hex: bool) -> String {
    let part = match subject {
        Subject::Key { key, .. } if in_hex => format!(", key {}", hex(key)),
        Subject::Key { key, .. } => format!(", key \"{}\"", Printable(key)),
        Subject::Rows { rows, .. } if rows.end - rows.start == 1 => format!(", row {}", rows.start),
        Subject::Rows { rows, .. } => format!(", rows {} to {}", rows.start, rows.end - 1),
        Subject::Attribute { name, .. } => format!(", attribute \"{name}\""),
        subject => properties(subject),
    };
    place(subject) + &part
}

fn place_as_json(subject: &Subject) -> Value {
    let (noun, name) = owner(subject);
    let mut object = json!({"kind": subject.noun(), noun: name});
    if let Subject::Array { properties, .. } = subject {
        object["properties"] = json!(properties);
    }
    object
}

fn to_json(Change { change, subject }: &Change, in_hex: bool) -> Value {
    let mut object = place_as_json(subject);
    object["change"] = json!(change.to_string());
    match subject {
        Subject::Key { key, .. } => match str::from_utf8(key) {
            Ok(text) if !in_hex => object["key"] = json!(text),
            _ => object["key_hex"] = json!(hex(key)),
        },
        Subject::Rows { rows, .. } => {
            object["rows"] = json!({"start": rows.start, "stop": rows.end});
        }
        Subject::Attribute { name, .. } => object["attribute"] = json!(name),
        _ => {}
    }
    object
}
