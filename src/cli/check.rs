//! `chunkwell check`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::keys::hex;
use super::open::{SALVAGE, open_to_examine};
use super::output::{Output, Status, counted, note, size};
use super::progress;
use crate::{Damage, Report, Result};

/// Verify every checksum and account for every byte
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read
    store: PathBuf,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let outcome = open_to_examine(&arguments.store, SALVAGE)
        .and_then(|store| progress::walk("checking", &store, |report| store.examine(report)));
    if let (Err(error), true) = (&outcome, arguments.json) {
        out.json(&json!({"ok": false, "error": error.to_string()}))?;
    }
    let report = outcome?;
    if arguments.json {
        out.json(&to_json(&report))?;
    } else {
        describe(&report, out)?;
    }
    if report.damage.is_empty() {
        return Ok(if report.rolled_back { Status::Failed } else { Status::Done });
    }
    out.finish()?;
    note("error: the store is damaged; `chunkwell copy --salvage` saves what is intact");
    Ok(Status::Failed)
}

fn describe(report: &Report, out: &mut Output) -> Result<()> {
    report.damage.iter().try_for_each(|damage| out.line(damage))?;
    if report.rolled_back {
        out.line(
            "commits that were never synced were incomplete or damaged, and have been rolled back",
        )?;
    }
    let verdict = match report.damage.len() + usize::from(report.rolled_back) {
        0 => "ok".to_owned(),
        problems => counted(problems as u64, "problem"),
    };
    let (values, bytes) = (counted(report.entries, "value"), size(report.value_bytes));
    out.line(format_args!("{verdict}: commit {}, {values}, {bytes}", report.commit))
}

fn to_json(report: &Report) -> Value {
    let damage = |damage: &Damage| {
        json!({
            "place": damage.place,
            "key": damage.key.as_deref().map(String::from_utf8_lossy),
            "key_hex": damage.key.as_deref().map(hex),
            "problem": damage.problem,
        })
    };
    json!({
        "ok": report.damage.is_empty() && !report.rolled_back,
        "commit": report.commit,
        "entries": report.entries,
        "nodes": report.nodes,
        "value_bytes": report.value_bytes,
        "rolled_back": report.rolled_back,
        "damage": report.damage.iter().map(damage).collect::<Vec<_>>(),
    })
}
