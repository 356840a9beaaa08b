//! `chunkwell bench`: what this disk does with a store, beside the same work on a plain file.
//!
//! Everything happens in a folder of its own, which goes at the end, also after Ctrl-C. Only
//! those files are dropped from the cache. Each measurement stops after a fixed time.

mod arrays;
mod blobs;
mod rig;

use std::path::PathBuf;

use serde_json::json;

use super::output::{Output, Status, aligned, grouped, size};
use super::progress;
use crate::convert::destination::{ensure_room, staging_folder};
use crate::{Error, Result};
use rig::{Rig, Row};

/// Measure this disk with this store, in under a minute
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A folder on the disk to measure
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The most data to write to a file, in megabytes; two such files exist at a time
    #[arg(long, value_name = "MB", default_value_t = 1000, value_parser = 1..=1_000_000)]
    size: i64,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let interrupted = crate::os::on_interrupt();
    let bytes = arguments.size.unsigned_abs() * 1_000_000;
    let folder = staging_folder(&arguments.dir.join("chunkwell-bench"))?;
    ensure_room(&arguments.dir, bytes * 21 / 10).map_err(|error| {
        error.leading_to(crate::ErrorKind::DiskFull, "or pass a smaller --size")
    })?;
    let mut rig = Rig::new(folder.path(), interrupted, progress::spinner("measuring"));
    let value_bytes = blobs::measure(&mut rig, bytes)?;
    let array_bytes = arrays::measure(&mut rig, value_bytes / 4)?;
    let rows = rig.into_rows();
    std::fs::remove_dir_all(folder.path())
        .map_err(|error| Error::io("remove the files", error).in_file(&arguments.dir))?;

    if arguments.json {
        let row = |row: &Row| json!({"id": row.id, "work": row.work, "unit": row.unit, "chunkwell": row.store, "chunkwell_direct": row.direct, "plain_file": row.plain});
        out.json(&json!({
            "version": env!("CARGO_PKG_VERSION"),
            "dir": arguments.dir.to_string_lossy(),
            "value_bytes": value_bytes,
            "array_bytes": array_bytes,
            "results": rows.iter().map(row).collect::<Vec<_>>(),
        }))?;
        return Ok(Status::Done);
    }
    let (values, array) = (size(value_bytes), size(array_bytes));
    out.line(format_args!(
        "{values} in values of 110 kB, and {array} in an array with rows of 1 kB."
    ))?;
    out.line("")?;
    let mut table = vec![["", "Chunkwell", "direct", "plain file", "", "ratio"].map(String::from)];
    table.extend(rows.iter().map(|row| {
        let [store, plain] = [row.store, row.plain].map(rounded);
        let direct = row.direct.map(rounded).unwrap_or_default();
        [
            row.work.into(),
            store,
            direct,
            plain,
            row.unit.into(),
            format!("{:.2}", row.store / row.plain),
        ]
    }));
    let legend = [
        "",
        "Higher is better. Cold reads come from the disk, and warm ones from memory.",
        "Direct reads go past the page cache, as those of a store larger than memory do.",
        "The plain file has no keys, checksums or transactions: it shows what the disk allows.",
    ];
    aligned(&table, &[1, 2, 3, 5])
        .iter()
        .map(String::as_str)
        .chain(legend)
        .try_for_each(|line| out.line(line))?;
    Ok(Status::Done)
}

#[expect(clippy::cast_sign_loss, reason = "a rate is not negative")]
fn rounded(rate: f64) -> String {
    if rate < 10.0 { format!("{rate:.1}") } else { grouped(rate.round() as u64) }
}
