//! Finding the blobs that two versions of a table share under different keys.
//!
//! Deleting rows gives the later ones new keys, and keeps their order. So these are found by one
//! pass over each side, in flat memory. Missing one costs only a copy.

use std::collections::VecDeque;

use super::compare::Comparison;
use super::walk::Progress;
use crate::Result;
use crate::format::{BlobPtr, Commit, NodePtr, Payload};
use crate::pager::Pager;

pub(in crate::store) struct Moves<'a> {
    pagers: [&'a Pager; 2],
    commits: [Commit; 2],
    /// For each side: how far it has been compared, and its blobs that are yet to be paired.
    comparisons: [Comparison; 2],
    blobs: [VecDeque<(&'a [u8], BlobPtr)>; 2],
}

impl<'a> Moves<'a> {
    pub(in crate::store) fn new(
        pagers: [&'a Pager; 2],
        commits: [Commit; 2],
        roots: [NodePtr; 2],
    ) -> Self {
        let roots = if roots.contains(&NodePtr::EMPTY) { [NodePtr::EMPTY; 2] } else { roots };
        let comparisons = [roots; 2].map(Comparison::new);
        Self { pagers, commits, comparisons, blobs: Default::default() }
    }

    /// The next such blob's key in the old table and in the new one. Both ascend.
    pub(in crate::store) fn next(
        &mut self,
        progress: Progress<'_>,
    ) -> Result<Option<[&'a [u8]; 2]>> {
        // What the later commit has, and is as old as the earlier one, is in that one too.
        let later = usize::from(self.commits[0] < self.commits[1]);
        let Some((key, wanted)) = self.next_blob(later, progress)? else { return Ok(None) };
        while let Some((other, blob)) = self.next_blob(1 - later, progress)? {
            if blob == wanted {
                return Ok(Some(if later == 0 { [key, other] } else { [other, key] }));
            }
        }
        Ok(None)
    }

    /// A side's next blob that is as old as both commits, and that the other lacks at this key.
    fn next_blob(
        &mut self,
        side: usize,
        progress: Progress<'_>,
    ) -> Result<Option<(&'a [u8], BlobPtr)>> {
        while self.blobs[side].is_empty()
            && let Some(differences) = self.comparisons[side].step(self.pagers)?
        {
            progress(0)?;
            for value in differences.iter().filter_map(|difference| difference.sides[side]) {
                if let Payload::Blob(blob) = value.payload
                    && self.commits.iter().all(|&commit| blob.birth <= commit)
                {
                    self.blobs[side].push_back((value.key(), blob));
                }
            }
        }
        Ok(self.blobs[side].pop_front())
    }
}
