//! Setting a feature bit, and reading the bits again as each write begins.
//!
//! The first release looks for them only in page 0, of which there is one copy. So a bit goes into
//! the durable root first, from which the store opens if the write of page 0 is torn. The feature
//! is used only after that page has been synced.

use super::writer::Writer;
use crate::format::features::Features;
use crate::format::header::Identity;
use crate::format::root::{CommitId, Root};
use crate::store::options::Safeguard;
use crate::{Error, Result};

impl Writer {
    /// Fails if this version may not write the store. Says whether page 0 must be written.
    pub(super) fn read_features(&mut self) -> Result<bool> {
        let first_page = match self.file().identity() {
            Ok(identity) => Some(identity.features),
            Err(error) if !Identity::roots_stand_in(&error, self.slots.features()) => {
                return Err(error);
            }
            Err(_) => None,
        };
        self.features =
            first_page.unwrap_or_else(|| self.slots.features()).with(self.base.features);
        match self.features.refusal() {
            Some((kind, reason)) => Err(Error::new(kind, reason)),
            None => Ok(first_page != Some(self.features)),
        }
    }

    /// Gives the store these features, durably. It may take a commit, which changes no tree.
    pub(super) fn require(&mut self, features: Features) -> Result<()> {
        let tuning = self.handle.tuning;
        if !self.base.features.contains(features) && tuning.keeps(Safeguard::BitsInTheRootFirst) {
            let root = self.successor(self.next_id()?);
            self.publish_durable(Root { features: root.features.with(features), ..root })?;
        }
        self.features = self.features.with(features);
        // Even a page that shows them may not be on the disk: its writer may have been killed.
        let is_shown = self.file().identity().is_ok_and(|page| page.features.contains(features));
        let step =
            if is_shown { Safeguard::FirstPageWrittenAgain } else { Safeguard::FirstPageBeforeUse };
        if tuning.keeps(step) { self.write_first_page() } else { Ok(()) }
    }

    pub(super) fn write_first_page(&mut self) -> Result<()> {
        self.make_durable()?;
        self.sync_both_copies()?;
        let page = Identity { store_id: self.base.store_id, features: self.features }.encode();
        let written = self.file().data.write_all_at(&page, 0);
        written.map_err(|error| Error::io("write the header", error))?;
        self.sync()
    }

    /// The root of commit `id`, if that changed nothing in the base.
    pub(super) fn successor(&self, id: CommitId) -> Root {
        let mut root = Root { id, features: self.features, ..self.base };
        if self.features.contains(Features::TAGS) && !self.base.features.contains(Features::TAGS) {
            // The first release has written the base. That must stay known once the bit is back.
            root.tags.doubted_below = self.base.id.number;
        }
        root
    }
}
