//! `chunkwell cache`.

use serde_json::{Value, json};

use super::output::{Output, Status, aligned, counted, note, size};
use crate::Result;
use crate::error::Printable;
use crate::remote::{Cache, CachedObject};

/// Show or clear what is cached of remote stores
#[derive(clap::Args)]
#[command(
    after_help = "CHUNKWELL_CACHE_DIR and CHUNKWELL_CACHE_SIZE set its folder and its limit."
)]
pub(super) struct Arguments {
    /// Delete what no program has open
    #[arg(long)]
    clear: bool,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let cache = Cache::open(None, None)?;
    let freed = arguments.clear.then(|| cache.clear()).transpose()?;
    let objects = cache.objects()?;
    let bytes: u64 = objects.iter().map(|object| object.cached_bytes).sum();
    if arguments.json {
        out.json(&json!({
            "folder": cache.folder().to_string_lossy(),
            "limit_bytes": cache.limit(),
            "cached_bytes": bytes,
            "freed_bytes": freed.unwrap_or(0),
            "objects": objects.iter().map(to_json).collect::<Vec<_>>(),
        }))?;
    } else if let Some(freed) = freed {
        let kept = match objects.len() as u64 {
            0 => String::new(),
            count => format!("; kept {} in use ({})", counted(count, "store"), size(bytes)),
        };
        note(format_args!("freed {}{kept}", size(freed)));
    } else {
        let folder = Printable(cache.folder().as_os_str().as_encoded_bytes());
        out.line(format_args!("{folder}: {} of at most {}", size(bytes), size(cache.limit())))?;
        if !objects.is_empty() {
            let mut rows = vec![["cached", "size", "in use", "store"].map(String::from)];
            rows.extend(objects.iter().map(row));
            out.line("")?;
            aligned(&rows, &[0, 1]).iter().try_for_each(|line| out.line(line))?;
        }
    }
    Ok(Status::Done)
}

fn row(object: &CachedObject) -> [String; 4] {
    let address = if object.address.is_empty() { "(damaged)" } else { &object.address };
    let in_use = if object.in_use { "yes" } else { "no" };
    let address = Printable(address.as_bytes()).to_string();
    [size(object.cached_bytes), size(object.object_bytes), in_use.into(), address]
}

fn to_json(object: &CachedObject) -> Value {
    json!({
        "address": object.address,
        "object_bytes": object.object_bytes,
        "cached_bytes": object.cached_bytes,
        "in_use": object.in_use,
    })
}
