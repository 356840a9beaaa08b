//! The next commit in the making: its dirty nodes, its space, and how they become a root.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::write_back::WriteBack;
use super::writer::Writer;
use crate::format::header::cut_short;
use crate::format::root::{CommitId, Root};
use crate::format::{BlobPtr, Commit, Extent, Node, NodeBuf, NodePtr, checksum, page_floor};
use crate::pager::{Pager, Uncommitted};
use crate::space::{Checkpoint, NOWHERE, Space};
use crate::store::handle::Handle;
use crate::store::options::{Durability, Safeguard};
use crate::store::read::walk::used_extents;
use crate::store::wait::Wait;
use crate::tree::{Pages, PagesMut};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(super) enum TagChange {
    /// On this commit.
    Added(Commit),
    Deleted,
}

/// How a step of a compaction differs from other transactions.
pub(super) struct Compacting {
    /// The part of the file that it writes to only if nothing before it is free.
    pub(super) avoided: Range<u64>,
    /// Whether it must leave the reserve, as a commit that grows the store does.
    pub(super) spares_reserve: bool,
}

pub(super) struct Workspace {
    /// Its limit is the file's length.
    pub(super) pager: Pager,
    /// The file's length when the transaction began.
    pub(super) first_len: u64,
    pub(super) space: Space,
    pub(super) id: CommitId,
    /// The end of the run of pages that the buffer is filling.
    pub(super) run_end: u64,
    /// Where the part of the run ends that is in the file for good.
    pub(super) flushed: u64,
    /// Where the part of the run starts that the disk has not been told to write.
    pub(super) write_back_from: u64,
    pub(super) written_bytes: u64,
    /// How much had been written when the map's pages were last let go.
    pub(super) shed_at: u64,
    pub(super) tag_change: Option<TagChange>,
    pub(super) compacting: Option<Compacting>,
    /// The pages that the commit adds to the reserve.
    pub(super) reserve: Extent,
    /// The free pages from here on have given up their blocks to this transaction's writes.
    pub(super) traded_from: u64,
    /// Whether `space` can still be rolled back to the base, or has become that of the new commit.
    space_is_sound: bool,
    pub(super) writer: Writer,
    /// Declared after the writer, so that it is dropped after the lock is released.
    pub(super) write_back: WriteBack,
}

impl Workspace {
    /// Nothing, if the time ran out.
    pub(super) fn begin(handle: &Arc<Handle>, wait: Wait) -> Result<Option<Self>> {
        let Some(mut writer) = Writer::acquire(handle, wait)? else { return Ok(None) };
        if writer.state.is_short_of_space {
            // What deferred commits have dropped is held for as long as a crash could undo them.
            writer.make_durable()?;
        }
        let (base, id, file_len) = (writer.base, writer.next_id()?, handle.file.len()?);
        if file_len < base.end {
            return Err(cut_short(file_len, base.end));
        }
        let pager = Pager::new(&handle.file, base.id.number, file_len)?;
        let mut space = writer.state.space.take().unwrap_or_default();
        if space.log_head() != base.space_log || space.log_is_lost() {
            // A wrong log would lose data, so it is verified whatever the handle's options say.
            let strict = pager.strict();
            match space.catch_up(base.space_log, base.end, |segment| strict.borrow_all(segment)) {
                Err(error) if error.kind() == ErrorKind::Corruption => {
                    space = Space::rebuild(used_extents(&strict, &base)?, base.end, id.number)?;
                }
                result => result?,
            }
        }
        let buffer = std::mem::take(&mut writer.state.spare_buffer);
        let pager = pager.writing(Uncommitted::new(buffer, writer.process));
        handle.local().wrote.store(true, Relaxed);
        let mut work = Self {
            pager,
            first_len: file_len,
            space,
            id,
            run_end: 0,
            flushed: 0,
            write_back_from: 0,
            written_bytes: 0,
            shed_at: 0,
            tag_change: None,
            compacting: None,
            reserve: Extent::default(),
            traded_from: u64::MAX,
            space_is_sound: false,
            write_back: WriteBack::new(handle, &base),
            writer,
        };
        work.reclaim()?;
        Ok(Some(work))
    }

    /// Frees what no pinned commit sees. The transaction has changed nothing yet.
    pub(super) fn reclaim(&mut self) -> Result<()> {
        self.space_is_sound = false;
        if let Some(pinned) = self.writer.pinned()? {
            self.space.reclaim(&pinned)?;
        }
        self.space_is_sound = true;
        Ok(())
    }

    /// Tells the space where this transaction may write. It keeps that from the last one until then,
    /// since changing it back and forth for each step of a compaction would be slow.
    #[inline]
    pub(super) fn steer(&mut self) {
        self.space.avoid(self.compacting.as_ref().map_or(NOWHERE, |step| step.avoided.clone()));
    }

    #[inline]
    pub(super) fn uncommitted(&self) -> &Uncommitted {
        self.pager.uncommitted.as_ref().expect("a workspace's pager has uncommitted data")
    }

    #[inline]
    pub(super) fn uncommitted_mut(&mut self) -> &mut Uncommitted {
        self.pager.uncommitted.as_mut().expect("a workspace's pager has uncommitted data")
    }

    /// Puts a tree's dirty nodes into the buffer, children first, and points `pointer` at the file.
    pub(super) fn write_tree(&mut self, pointer: &mut NodePtr) -> Result<()> {
        let Some(index) = pointer.dirty_index() else { return Ok(()) };
        if !self.uncommitted().node(index)?.is_leaf() {
            for position in 0..self.uncommitted().node(index)?.len() {
                let mut child = self.uncommitted().node(index)?.child(position)?;
                if child.dirty_index().is_some() {
                    self.write_tree(&mut child)?;
                    self.dirty(index).set_child(position, child);
                }
            }
        }
        let node = self.uncommitted_mut().remove(index).in_key_order()?;
        let page = node.node().0;
        *pointer = NodePtr {
            offset: self.write_page(page)?,
            birth: self.id.number,
            checksum: checksum(page),
            ..*pointer
        };
        Ok(())
    }

    /// Makes room for the log, and after it for the reserve. Only a commit that grows
    /// the store fails if the disk has none.
    fn keep_reserve(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.steer();
        let (end, missing) = (self.space.end(), self.missing_reserve());
        match self.ensure_final_len(end + self.space.room_for_segment(*checkpoint) + missing) {
            Err(error) if error.kind() == ErrorKind::DiskFull && !self.has_grown() => {
                let tail_bytes = page_floor(self.pager.limit()).saturating_sub(end);
                *checkpoint = self.space.affordable(*checkpoint, tail_bytes);
            }
            Ok(()) if self.writer.state.is_short_of_space => {
                self.writer.state.is_short_of_space = !self.has_grown();
            }
            outcome => outcome?,
        }
        let offset = end + self.space.room_for_segment(*checkpoint);
        let len = missing.min(page_floor(self.pager.limit()).saturating_sub(offset));
        self.reserve = Extent { offset, len };
        self.space.add_reserve(self.reserve, self.id.number)
    }

    /// What a tag sees does not come back, so dropping that counts only while half of the reserve is
    /// left. The other half is for deleting tags.
    fn has_grown(&self) -> bool {
        let deletes_tags = matches!(self.tag_change, Some(TagChange::Deleted));
        let newest_tag = self.writer.state.tags.commits().last().filter(|_| !deletes_tags);
        let newest_tag = newest_tag.filter(|_| self.spare_bytes() < self.space.reserve() / 2);
        self.compacting.as_ref().is_some_and(|step| step.spares_reserve)
            || self.space.has_grown(newest_tag.copied())
    }

    /// Commits trees that are wholly written.
    pub(super) fn commit(
        mut self,
        main: NodePtr,
        catalog: NodePtr,
        durability: Durability,
        mut checkpoint: Checkpoint,
    ) -> Result<()> {
        self.finish_page()?;
        let must_back_reserve = self.has_holes() && self.has_grown();
        self.keep_reserve(&mut checkpoint)?;
        self.space_is_sound = false;
        let segment = self.space.seal(self.id.number, checkpoint)?;
        let space_log = self.write_log_segment(&segment)?;
        self.space.logged(space_log);
        self.flush()?;
        self.ensure_len(self.space.end())?;
        match self.back_reserve() {
            Err(error) if error.kind() == ErrorKind::DiskFull && !must_back_reserve => {}
            outcome => outcome?,
        }

        let base = self.writer.base;
        let mut root = Root {
            end: self.space.end(),
            main,
            catalog,
            space_log,
            unsynced_bytes: base.unsynced_bytes.saturating_add(self.written_bytes),
            free_bytes: self.space.free_bytes() + self.reserve.len,
            held_bytes: self.space.held_bytes() - self.reserve.len,
            ..self.writer.successor(self.id)
        };
        match (self.tag_change, root.tags.version) {
            (None, _) | (Some(TagChange::Deleted), 0) => {}
            (_, 1..) if !self.writer.handle.tuning.keeps(Safeguard::VersionOfTheTags) => {}
            _ => root.tags.version = self.id.nonce | 1,
        }
        if durability == Durability::Deferred
            && root.unsynced_bytes <= self.writer.handle.tuning.unsynced_bytes
        {
            self.writer.publish_deferred(root)?;
        } else {
            self.writer.publish_durable(root)?;
            if let Some(TagChange::Added(commit)) = self.tag_change {
                self.writer.state.tags.add(commit, &base, &root);
            }
        }
        self.space_is_sound = true;
        Ok(())
    }

    /// Marks the transaction as failed, since an error may have left it half changed.
    pub(super) fn poison(&mut self, cause: &Error) {
        self.uncommitted_mut().poison(cause);
    }

    fn free(&mut self, extent: Extent, birth: Commit) -> Result<()> {
        if !extent.is_plausible() || birth > self.id.number {
            return Err(Error::corrupt(format!("a pointer to {extent} is malformed")));
        }
        if birth == self.id.number {
            return self.space.free(extent);
        }
        self.space.drop_committed(extent, birth);
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if self.writer.process.is_current() {
            let mut space = std::mem::take(&mut self.space);
            self.writer.state.space =
                (self.space_is_sound && space.roll_back().is_ok()).then_some(space);
            let mut buffer = std::mem::take(&mut self.uncommitted_mut().buffer);
            buffer.clear();
            self.writer.state.spare_buffer = buffer;
        }
    }
}

impl Pages for Workspace {
    #[inline]
    fn node(&self, pointer: NodePtr) -> Result<Node<'_>> {
        self.pager.node_to_change(pointer)
    }

    fn expect(&self, pointer: NodePtr) {
        self.pager.expect(pointer);
    }

    fn unverified(&self, pointer: NodePtr) -> &[u8] {
        self.pager.unverified(pointer)
    }
}

impl PagesMut for Workspace {
    #[inline]
    fn dirty(&mut self, index: usize) -> &mut NodeBuf {
        self.uncommitted_mut().node_mut(index)
    }

    fn add(&mut self, node: NodeBuf) -> usize {
        self.uncommitted_mut().add(node)
    }

    fn discard(&mut self, pointer: NodePtr) -> Result<()> {
        match pointer.dirty_index() {
            Some(index) => drop(self.uncommitted_mut().remove(index)),
            None => self.free(pointer.extent(), pointer.birth)?,
        }
        Ok(())
    }

    fn discard_blob(&mut self, pointer: BlobPtr) -> Result<()> {
        self.free(pointer.extent(), pointer.birth)
    }
}
