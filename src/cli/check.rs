//! `chunkwell check`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::keys::hex;
use super::open::{AtTag, SALVAGE};
use super::output::{Output, Status, counted, note, size};
use super::progress;
use crate::{Damage, Report, Result};

/// Verify every checksum and tag, and account for every byte
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store to read
    store: PathBuf,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let outcome = arguments
        .at
        .open_to_examine(&arguments.store, SALVAGE)
        .and_then(|store| progress::walk("checking", &store, true, |report| store.examine(report)));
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
        return Ok(if problems(&report) == 0 { Status::Done } else { Status::Failed });
    }
    out.finish()?;
    note("error: the store is damaged; `chunkwell copy --salvage` saves what is intact");
    Ok(Status::Failed)
}

fn problems(report: &Report) -> usize {
    report.damage.len() + usize::from(report.rolled_back) + report.dead_tags.len()
}

fn describe(report: &Report, out: &mut Output) -> Result<()> {
    report.damage.iter().try_for_each(|damage| out.line(damage))?;
    report.warnings.iter().try_for_each(|warning| out.line(warning))?;
    if report.rolled_back {
        out.line(
            "commits that were never synced were incomplete or damaged, and have been rolled back",
        )?;
    }
    let verdict = match problems(report) {
        0 => "ok".to_owned(),
        problems => counted(problems as u64, "problem"),
    };
    let (values, bytes) = (counted(report.entries, "value"), size(report.value_bytes));
    let tags = match report.tags {
        0 => String::new(),
        tags => format!("; {} holding {} more", counted(tags, "tag"), size(report.tag_bytes)),
    };
    out.line(format_args!("{verdict}: commit {}, {values}, {bytes}{tags}", report.commit))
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
        "ok": problems(report) == 0,
        "commit": report.commit,
        "entries": report.entries,
        "nodes": report.nodes,
        "value_bytes": report.value_bytes,
        "rolled_back": report.rolled_back,
        "tags": report.tags,
        "tag_bytes": report.tag_bytes,
        "dead_tags": report.dead_tags,
        "warnings": report.warnings,
        "damage": report.damage.iter().map(damage).collect::<Vec<_>>(),
    })
}
