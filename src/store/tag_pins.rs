//! The commits that tags pin, as a writer carries them from one transaction to the next.
//!
//! They are those of the base's tags and of the durable commit's, since a crash can bring a
//! deleted tag back. The list is read again unless both roots prove that their tags are the same.

use std::sync::Arc;

use super::read::Catalog;
use crate::format::root::Root;
use crate::format::{Commit, NodePtr};
use crate::pager::{Pager, StoreFile};
use crate::{ErrorKind, Result};

/// Two commits of a store with the same proof have the same tags.
#[derive(Clone, Copy, PartialEq)]
enum Proof {
    Version(u64),
    Catalog(NodePtr),
}

impl Proof {
    fn of(root: &Root) -> Self {
        match root.tags.version {
            0 => Self::Catalog(root.catalog),
            version => Self::Version(version),
        }
    }
}

#[derive(Default)]
pub(super) struct TagPins {
    /// Of the roots whose tags `commits` lists. There are none until it has been read.
    proofs: Option<[Proof; 2]>,
    commits: Vec<Commit>,
}

impl TagPins {
    /// In order.
    pub(super) fn commits(&self) -> &[Commit] {
        &self.commits
    }

    pub(super) fn is_of(&self, roots: [&Root; 2]) -> bool {
        self.proofs == Some(roots.map(Proof::of))
    }

    /// Follows this writer's own durable commit `after`, which added one tag to those of `before`.
    pub(super) fn add(&mut self, commit: Commit, before: &Root, after: &Root) {
        if self.is_of([before; 2]) {
            self.commits.insert(self.commits.partition_point(|&other| other < commit), commit);
            self.proofs = Some([Proof::of(after); 2]);
        }
    }

    /// Reads the tags of two pinned commits, the later first. Returns false if they are damaged.
    pub(super) fn read(&mut self, file: &Arc<StoreFile>, roots: [&Root; 2]) -> Result<bool> {
        *self = Self::default();
        // A wrong list would lose data, so it is verified whatever the handle's options say.
        let pager = Pager::new(file, roots[0].id.number, file.len()?)?.strict();
        let proofs = roots.map(Proof::of);
        let mut commits = Vec::new();
        for root in &roots[..if proofs[0] == proofs[1] { 1 } else { 2 }] {
            let tags = match Catalog::of(&pager, root).tags() {
                Err(error) if matches!(error.kind(), ErrorKind::Corruption | ErrorKind::Io) => {
                    return Ok(false);
                }
                tags => tags?,
            };
            commits.extend(tags.iter().filter(|tag| !tag.dead).map(|tag| tag.root.id.number));
        }
        commits.sort();
        commits.dedup();
        *self = Self { proofs: Some(proofs), commits };
        Ok(true)
    }
}
