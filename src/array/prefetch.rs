//! Starts fetching the blocks that hold some rows of an array in a remote store.

use super::grid::{self, COORDINATE_BYTES};
use super::handle::Array;
use crate::{Result, Value};

impl Array {
    /// It waits only for the nodes that lead to the blocks. Rows past the end are left out.
    pub(crate) fn prefetch_rows(&self, rows: &[u64]) -> Result<()> {
        let (layout, table) = (self.layout(), self.table.as_table());
        if !table.pager.is_remote() || layout.shape.is_empty() {
            return Ok(());
        }
        let rows: Vec<_> = rows.iter().copied().filter(|&row| row < layout.shape[0]).collect();
        let key_of = |row: &u64| {
            let mut key = vec![0; layout.key_len()];
            grid::set_coordinate(&mut key[..COORDINATE_BYTES], 0, row / layout.blocks[0]);
            key
        };
        let blocks: Vec<_> = if self.is_packed() {
            self.reader().blocks_up_to(&rows)?.into_iter().flatten().collect()
        } else {
            let keys: Vec<_> = rows.iter().map(key_of).collect();
            // This fetches the nodes of all rows together.
            let first_blocks = table.find_many(&keys)?;
            if layout.shape[1..] == layout.blocks[1..] {
                first_blocks.into_iter().flatten().collect()
            } else {
                let of_row = |key: &Vec<u8>| table.prefix(&key[..COORDINATE_BYTES]).found();
                keys.iter().flat_map(of_row).collect::<Result<_>>()?
            }
        };
        Value::prefetch_remote(&blocks);
        Ok(())
    }
}
