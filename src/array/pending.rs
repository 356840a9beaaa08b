//! A write transaction's open arrays and their changed blocks. A changed block stays decoded here,
//! standing in for the stored one, until the commit or until the budget is spent. Attributes that
//! are changed one at a time stay here too.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::codec::Codec;
use super::coder::Coder;
use super::errors::in_array;
use super::interrupt::Interrupt;
use super::json::Object;
use super::layout::Layout;
use super::origin::Origin;
use super::read::{BlockSource, PendingBlocks, Reader};
use super::row_block::{self, Finished, OpenBlock};
use crate::store::{Attachment, TreeId};
use crate::{Result, TableMut, WriteTxn, workers};

/// The most that one transaction's pending blocks may take, in all its arrays together.
const BUDGET_BYTES: usize = 128 << 20;
/// What a pending block costs beside its bytes and its key.
const ENTRY_BYTES: usize = 96;
/// About how much a worker encodes at a time.
pub(super) const JOB_BYTES: usize = 256 << 10;

pub(super) struct OpenArray {
    pub(super) tree: TreeId,
    /// Shared so that a call can hold it while it changes the pending blocks.
    pub(super) layout: Arc<Layout>,
    pub(super) pending: PendingBlocks,
    /// A packed array has this one block in place of pending ones.
    pub(super) open: Option<OpenBlock>,
}

pub(super) struct OpenAttributes {
    pub(super) object: Arc<Object>,
    /// Once they have changed: the catalog entry that the commit writes them to.
    pub(super) entry: Option<TreeId>,
}

#[derive(Default)]
pub(super) struct OpenArrays {
    /// A dropped array keeps its slot, empty and nameless, so that slots never move.
    pub(super) slots: Vec<OpenArray>,
    by_name: HashMap<String, usize>,
    bytes: usize,
    /// By the path of their array or group.
    pub(super) attributes: HashMap<String, OpenAttributes>,
}

fn cost(layout: &Layout) -> usize {
    layout.block_bytes + layout.key_len() + ENTRY_BYTES
}

impl OpenArrays {
    pub(super) fn slot(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(super) fn add(&mut self, tree: TreeId, layout: Layout) -> usize {
        self.by_name.insert(layout.name.clone(), self.slots.len());
        self.slots.push(OpenArray {
            tree,
            layout: Arc::new(layout),
            pending: PendingBlocks::new(),
            open: None,
        });
        self.slots.len() - 1
    }

    pub(super) fn forget(&mut self, name: &str) {
        self.attributes.remove(name);
        if let Some(slot) = self.by_name.remove(name) {
            let array = &mut self.slots[slot];
            array.open = None;
            self.bytes -= std::mem::take(&mut array.pending).len() * cost(&array.layout);
        }
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) {
        if let Some(open) = self.attributes.remove(from) {
            self.attributes.insert(to.to_owned(), open);
        }
        if let Some(slot) = self.by_name.remove(from) {
            to.clone_into(&mut Arc::make_mut(&mut self.slots[slot].layout).name);
            self.by_name.insert(to.to_owned(), slot);
        }
    }

    pub(super) fn has_room(&self, slot: usize) -> bool {
        self.bytes + cost(&self.slots[slot].layout) <= BUDGET_BYTES
    }

    /// Adds a block that is not pending yet.
    pub(super) fn keep(&mut self, slot: usize, key: &[u8], block: Vec<u8>) -> &mut [u8] {
        let array = &mut self.slots[slot];
        self.bytes += cost(&array.layout);
        array.pending.entry(key.to_vec()).or_insert(block)
    }

    pub(super) fn discard(&mut self, slot: usize, key: &[u8]) {
        let array = &mut self.slots[slot];
        if array.pending.remove(key).is_some() {
            self.bytes -= cost(&array.layout);
        }
    }

    /// Encodes and stores every pending block. A failure poisons the transaction.
    pub(super) fn flush(&mut self, txn: &mut WriteTxn, interrupt: Interrupt<'_>) -> Result<()> {
        self.bytes = 0;
        let mut coder = Coder::default();
        for array in &mut self.slots {
            let stored = if array.pending.is_empty() {
                array.close_block(txn)
            } else {
                array.flush(txn, &mut coder, interrupt)
            };
            if let Err(error) = stored {
                let error = in_array(error, &array.layout.name, txn.path());
                txn.poison(&error);
                return Err(error);
            }
        }
        Ok(())
    }
}

impl OpenArray {
    pub(super) fn reader<'a>(&'a self, txn: &'a WriteTxn, interrupt: Interrupt<'a>) -> Reader<'a> {
        let (origin, table) = (Origin::Txn(txn), txn.tree(self.tree));
        let (pending, open) = (Some(&self.pending), self.open.as_ref());
        Reader {
            layout: &self.layout,
            source: BlockSource { origin, table, pending, open, directory: None, interrupt },
        }
    }

    /// Stores the open block of a packed array.
    pub(super) fn close_block(&mut self, txn: &mut WriteTxn) -> Result<()> {
        let Some(block) = self.open.take().filter(|block| !block.rows.is_empty()) else {
            return Ok(());
        };
        row_block::store(&mut txn.tree_mut(self.tree), &self.layout, &[Finished::Shared(block)])
    }

    fn flush(
        &mut self,
        txn: &mut WriteTxn,
        coder: &mut Coder,
        interrupt: Interrupt<'_>,
    ) -> Result<()> {
        let (layout, pending) = (&self.layout, std::mem::take(&mut self.pending));
        let mut table = txn.tree_mut(self.tree);
        let threads = encoding_threads(layout, pending.len() * layout.block_bytes);
        if threads == 1 {
            return pending.into_iter().try_for_each(|(key, block)| {
                interrupt.check()?;
                store(&mut table, layout, &key, coder.encode(layout, block.into())?.as_deref())
            });
        }
        let blocks: Vec<_> = pending.iter().collect();
        let jobs: Vec<_> = blocks.chunks(JOB_BYTES.div_ceil(layout.block_bytes)).collect();
        let encode = |coder: &mut Coder, job: usize| {
            (jobs[job].iter())
                .map(|&(key, block)| Ok((key, coder.encode(layout, Cow::Borrowed(block))?)))
                .collect::<Result<Vec<_>>>()
        };
        workers::run_in_order(threads, jobs.len(), encode, |encoded| {
            interrupt.check()?;
            encoded
                .iter()
                .try_for_each(|(key, value)| store(&mut table, layout, key, value.as_deref()))
        })
    }
}

impl Attachment for OpenArrays {
    fn before_commit(mut self: Box<Self>, txn: &mut WriteTxn) -> Result<()> {
        for OpenAttributes { object, entry } in self.attributes.values() {
            if let Some(entry) = *entry {
                txn.set_metadata(entry, object.to_string().as_bytes());
            }
        }
        self.flush(txn, Interrupt::default())
    }
}

/// Without a codec there is nothing to do but write, which one thread does.
fn encoding_threads(layout: &Layout, bytes: usize) -> usize {
    if layout.codec == Codec::None { 1 } else { layout.codec.threads_for(bytes) }
}

/// Stores an encoded block, or removes one that has become all fill.
pub(super) fn store(
    table: &mut TableMut<'_>,
    layout: &Layout,
    key: &[u8],
    value: Option<&[u8]>,
) -> Result<()> {
    match value {
        None => table.delete(key).map(drop),
        Some(value) if layout.codec == Codec::None && !layout.is_variable() => {
            table.put_aligned(key, value)
        }
        Some(value) => table.put(key, value),
    }
}

/// Borrows a transaction's open arrays beside the transaction itself.
pub(super) fn with_open_arrays<T>(
    txn: &mut WriteTxn,
    call: impl FnOnce(&mut WriteTxn, &mut OpenArrays) -> Result<T>,
) -> Result<T> {
    txn.with_attachment(call)
}
