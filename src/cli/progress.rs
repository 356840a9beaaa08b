//! Long commands: a progress bar on a terminal, a clean stop at Ctrl-C, and a closing summary.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::open::WAITING;
use super::output::{counted, note, size};
use crate::convert::{Progress, Summary};
use crate::{Error, ErrorKind, Result, Stats, Store};

/// Fails once Ctrl-C has set `flag`.
pub(super) fn ensure_running(flag: &AtomicBool) -> Result<()> {
    if flag.load(Ordering::Relaxed) {
        return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
    }
    Ok(())
}

/// Shows that something is going on, until it is dropped. Draws only on a terminal.
pub(super) fn spinner(activity: &'static str) -> ProgressBar {
    let bar =
        ProgressBar::new_spinner().with_message(activity).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}

/// Shows a spinner, and a bar once `work` reports a total. Each report is a chance to stop.
pub(super) fn watch<T>(
    activity: &'static str,
    work: impl FnOnce(&mut dyn FnMut(Progress) -> Result<()>) -> Result<T>,
) -> Result<T> {
    let interrupted = crate::os::on_interrupt();
    let bar = spinner(activity);
    let (is_shown, mut length, mut has_waited) = (!bar.is_hidden(), 0, false);
    work(&mut |Progress { done, total, waiting }| {
        if waiting && !has_waited {
            bar.suspend(|| note(WAITING));
            has_waited = true;
        }
        if is_shown && total != length {
            let template = "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}  \
                            {decimal_bytes_per_sec}  {eta} left";
            bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style()));
            bar.set_length(total);
            length = total;
        }
        if is_shown {
            bar.set_position(done);
        }
        ensure_running(interrupted)
    })
}

/// Runs `work`, which reads all of `store` and reports each further count of bytes.
pub(super) fn walk<T>(
    activity: &'static str,
    store: &Store,
    with_tags: bool,
    work: impl FnOnce(&mut dyn FnMut(u64) -> Result<()>) -> Result<T>,
) -> Result<T> {
    // Damage may hide the size, and is for `work` to report.
    let size = |stats: Stats| stats.used_bytes + if with_tags { stats.tag_bytes } else { 0 };
    let (mut done, total) = (0_u64, store.stats().map_or(0, size));
    watch(activity, |report| {
        work(&mut |bytes| {
            done = done.saturating_add(bytes).min(total);
            report(Progress { done, total, waiting: false })
        })
    })
}

/// Runs a conversion, then lists what it skipped and says what it did, as "`verb` 3 `noun`s".
pub(super) fn convert(
    (activity, verb, noun): (&'static str, &str, &str),
    work: impl FnOnce(&mut dyn FnMut(Progress) -> Result<()>) -> Result<Summary>,
) -> Result<Summary> {
    let started = Instant::now();
    let summary = watch(activity, work)?;
    summary.skipped.iter().for_each(|skipped| note(format_args!("skipped {skipped}")));
    summary.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    let counts = [(summary.entries, noun), (summary.arrays, "array")];
    let counts = counts.iter().filter(|it| it.0 > 0).map(|&(count, noun)| counted(count, noun));
    let records = summary
        .records
        .iter()
        .map(|(path, len)| format!("{} named \"{path}\"", counted(*len, "record")));
    let parts: Vec<_> = counts.chain(records).collect();
    let what = if parts.is_empty() { counted(0, noun) } else { parts.join(" and ") };
    let skipped = match summary.skipped.len() {
        0 => String::new(),
        count => format!("; skipped {count}"),
    };
    let seconds = started.elapsed().as_secs_f64();
    note(format_args!("{verb} {what} ({}) in {seconds:.1} s{skipped}", size(summary.bytes)));
    Ok(summary)
}
