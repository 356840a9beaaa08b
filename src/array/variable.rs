//! Reads variable-length elements. Each is a block of its own, so a short label sits in a leaf of
//! the tree, an encoded image is an extent, and neither costs more than its own bytes.

use super::codec::Coder;
use super::element::copied;
use super::layout::in_block;
use super::plan::{Piece, Plan};
use super::read::{BATCH_BLOCKS, Reader};
use super::{DType, Selection, out_of_memory};
use crate::{Error, Result, Value, workers};

impl Reader<'_> {
    pub(super) fn read_text(self, selection: Selection<'_>) -> Result<Vec<String>> {
        if self.layout.dtype != DType::Text {
            return Err(self.layout.mismatch(DType::Text));
        }
        let text =
            |bytes| String::from_utf8(bytes).map_err(|_| Error::corrupt("an element is not UTF-8"));
        self.read_elements(selection)?.into_iter().map(text).collect()
    }

    pub(super) fn read_elements(self, selection: Selection<'_>) -> Result<Vec<Vec<u8>>> {
        self.layout.expect_variable()?;
        let plan = Plan::new(self.layout, selection)?;
        let mut elements = Vec::new();
        elements
            .try_reserve_exact(plan.bytes)
            .map_err(|_| out_of_memory(plan.bytes as u128 * size_of::<Vec<u8>>() as u128))?;
        elements.resize(plan.bytes, Vec::new());
        for number in 0..plan.batch_count(BATCH_BLOCKS) {
            if number > 0 {
                self.check_interrupt()?;
            }
            let batch = plan.batch(number, BATCH_BLOCKS);
            self.read_element_batch(&batch.pieces().collect::<Vec<_>>(), &mut elements)?;
        }
        Ok(elements)
    }

    fn read_element_batch(self, pieces: &[Piece<'_>], elements: &mut [Vec<u8>]) -> Result<()> {
        let layout = self.layout;
        let keys: Vec<&[u8]> = pieces.iter().map(|piece| piece.key).collect();
        let values = self.source.table.find_many(&keys)?;
        values.iter().flatten().for_each(Value::prefetch);
        let bytes =
            values.iter().flatten().fold(0, |sum: u64, value| sum.saturating_add(value.len()));

        let decode = |coder: &mut Coder, index: usize| {
            let element = match values[index] {
                Some(value) => value.bytes().and_then(|stored| coder.decode_owned(layout, stored)),
                None => copied(&layout.fill),
            };
            Ok((index, element.map_err(|error| in_block(error, keys[index]))?))
        };
        let place = |(index, element): (usize, Vec<u8>)| {
            // An element that is selected more than once is copied to all its places but the last.
            let (mut last, mut outcome) = (None, Ok(()));
            pieces[index].for_each_run(|_, position, _| {
                if let Some(earlier) = last.replace(position)
                    && outcome.is_ok()
                {
                    outcome = copied(&element).map(|copy| elements[earlier] = copy);
                }
            });
            if let Some(last) = last {
                elements[last] = element;
            }
            outcome
        };
        let threads = layout.codec.threads_for(bytes as usize);
        workers::run_in_order(threads, pieces.len(), decode, place)
    }
}
