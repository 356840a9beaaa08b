//! One batched read from many files, each of which may have only a few of its needs.

use std::ops::Range;

use super::need::{Access, Fetched, Need, WINDOW};
use super::pages::Pager;
use super::residency::Content;
use crate::Result;

/// Calls `read` with the position of each of `needs`, in order. `files` cuts them into runs.
pub(crate) fn read_across(
    files: &[(&Pager, Range<usize>)],
    needs: &[Need],
    mut read: impl FnMut(usize, Fetched<'_>) -> Result<()>,
) -> Result<()> {
    // A file's own few requests would not keep the disk busy, so those of the next files go too.
    let weight =
        |run: &Range<usize>| needs[run.clone()].iter().map(|need| need.weight()).sum::<u64>();
    let (mut coming, mut ahead) = (files.iter(), 0);
    if let [(pager, _)] = files {
        return pager.read_many(needs, Access::Copy, read);
    }
    for (pager, run) in files {
        while ahead < WINDOW
            && let Some((pager, run)) = coming.next()
        {
            let (origin, weight) = (&pager.file.origin, weight(run));
            if origin.is_cold() && !origin.router.is_on() && weight <= WINDOW {
                let mut prefetch = origin.prefetch(Content::Values);
                needs[run.clone()].iter().for_each(|&need| prefetch.add(need));
            }
            ahead += weight;
        }
        ahead -= weight(run);
        pager.read_many(&needs[run.clone()], Access::Copy, |at, fetched| {
            read(run.start + at, fetched)
        })?;
    }
    Ok(())
}
