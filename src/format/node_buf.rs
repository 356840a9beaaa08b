//! A node in memory that can be changed. It keeps the layout of the file, so it is read by the
//! same code and written as it stands. Its cells have no gaps, and its unused bytes are zero.

use super::node::{
    CELL_OVERHEAD, COUNT, HEADS, LEVEL, LOWEST_CELL, MAX_CELL, NODE_LEN, PREFIX, PREFIX_LEN, head,
    malformed,
};
use super::{Cell, Node, NodePtr};
use crate::Result;
use crate::limits::MAX_KEY_LEN;

pub(crate) struct NodeBuf {
    page: Box<[u8; NODE_LEN]>,
    /// Where the next insert would go if keys were ascending, and how many in a row have gone so.
    next_ascending: usize,
    ascending_run: u8,
    /// Whether the cells lie in key order, from the page's end down.
    is_ordered: bool,
}

pub(crate) fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl NodeBuf {
    /// The room for cells.
    pub(crate) const CAPACITY: usize = NODE_LEN - HEADS;

    /// Lays out `cells`, which may come from a damaged node. A branch's first key is left out.
    pub(crate) fn build(level: u16, cells: &[Cell<'_>]) -> Result<Self> {
        let page = bytemuck::zeroed_box();
        let mut node =
            Self { page, next_ascending: usize::MAX, ascending_run: 0, is_ordered: true };
        let first_keyed = usize::from(level > 0);
        let prefix = match cells.get(first_keyed..) {
            Some([first, .., last]) => &first.key[..common_prefix_len(first.key, last.key)],
            Some([only]) => only.key,
            _ => &[],
        };
        let slots = HEADS + cells.len() * 4;
        let mut lowest = NODE_LEN;
        for (index, cell) in cells.iter().enumerate() {
            let cell = if index < first_keyed { Cell { key: &[], ..*cell } } else { *cell };
            let fits =
                cell.size() <= MAX_CELL && slots + cells.len() * 2 + body_len(&cell) <= lowest;
            if !fits || cell.key.len() > MAX_KEY_LEN {
                return Err(malformed());
            }
            lowest -= body_len(&cell);
            node.write_cell(lowest, &cell);
            node.write(HEADS + index * 4, &head(cell.key, prefix.len()).to_le_bytes());
            node.set_field(slots + index * 2, lowest);
        }
        node.set_field(LEVEL, level.into());
        node.set_field(COUNT, cells.len());
        node.set_field(PREFIX_LEN, prefix.len());
        node.set_field(LOWEST_CELL, lowest);
        node.write(PREFIX, &prefix[..prefix.len().min(HEADS - PREFIX)]);
        Ok(node)
    }

    #[inline]
    pub(crate) fn node(&self) -> Node<'_> {
        Node(&self.page)
    }

    /// The same node with its cells in key order, so that a search can guess where one lies.
    pub(crate) fn in_key_order(self) -> Result<Self> {
        if self.is_ordered {
            Ok(self)
        } else {
            Self::build(self.node().level(), &self.node().cells()?)
        }
    }

    /// Whether inserting at `index` would go on from a run of ascending inserts.
    pub(crate) fn continues_run(&self, index: usize) -> bool {
        index == self.next_ascending && self.ascending_run >= 2
    }

    /// Inserts a cell, unless there is no room. In a branch, `index` is at least 1.
    pub(crate) fn try_insert(&mut self, index: usize, cell: Cell<'_>) -> Result<bool> {
        let node = self.node();
        if node.used() + cell.size() > Self::CAPACITY {
            return Ok(false);
        }
        let run =
            if index == self.next_ascending { self.ascending_run.saturating_add(1) } else { 0 };
        let (len, prefix) = (node.len(), node.prefix()?);
        if len > node.first_keyed() && cell.key.starts_with(prefix) {
            let (head, lowest) =
                (head(cell.key, prefix.len()), node.field(LOWEST_CELL) - body_len(&cell));
            let (head_at, slot_at) = (HEADS + index * 4, HEADS + len * 4 + index * 2);
            self.page.copy_within(slot_at..HEADS + len * 6, slot_at + 6);
            self.page.copy_within(head_at..slot_at, head_at + 4);
            self.write(head_at, &head.to_le_bytes());
            self.set_field(slot_at + 4, lowest);
            self.write_cell(lowest, &cell);
            self.set_field(COUNT, len + 1);
            self.set_field(LOWEST_CELL, lowest);
            self.is_ordered &= index == len;
        } else {
            // The prefix changes, and every head with it.
            let mut cells = node.cells()?;
            cells.insert(index, cell);
            *self = Self::build(node.level(), &cells)?;
        }
        (self.next_ascending, self.ascending_run) = (index + 1, run);
        Ok(true)
    }

    /// Overwrites the cell at `index` with one of the same key, unless their sizes differ.
    #[inline]
    pub(crate) fn try_overwrite(&mut self, index: usize, cell: Cell<'_>) -> Result<bool> {
        let same_size = self.node().cell(index)?.size() == cell.size();
        if same_size {
            self.write_cell(self.cell_offset(index), &cell);
        }
        Ok(same_size)
    }

    /// Repoints a child that has been read with [`Node::child`].
    #[inline]
    pub(crate) fn set_child(&mut self, index: usize, child: NodePtr) {
        let at = self.cell_offset(index);
        self.write(at + 4 + self.node().field(at), &child.encode());
    }

    pub(crate) fn remove(&mut self, range: std::ops::Range<usize>) -> Result<()> {
        let mut cells = self.node().cells()?;
        cells.drain(range);
        *self = Self::build(self.node().level(), &cells)?;
        Ok(())
    }

    #[inline]
    fn cell_offset(&self, index: usize) -> usize {
        self.node().field(HEADS + self.node().len() * 4 + index * 2)
    }

    #[inline]
    fn write_cell(&mut self, at: usize, cell: &Cell<'_>) {
        self.set_field(at, cell.key.len());
        self.set_field(at + 2, cell.payload.len() | usize::from(cell.flags));
        self.write(at + 4, cell.key);
        self.write(at + 4 + cell.key.len(), cell.payload);
    }

    #[inline]
    fn set_field(&mut self, at: usize, value: usize) {
        self.write(at, &(value as u16).to_le_bytes());
    }

    #[inline]
    fn write(&mut self, at: usize, bytes: &[u8]) {
        self.page[at..at + bytes.len()].copy_from_slice(bytes);
    }
}

/// A cell's size without its head and offset.
fn body_len(cell: &Cell<'_>) -> usize {
    cell.size() - (CELL_OVERHEAD - 4)
}
