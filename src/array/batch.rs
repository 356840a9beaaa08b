//! Reads whole stored values in batches, through the pager's batched read.

use super::codec::Codec;
use super::coder::{Coder, ELEMENT_HEADER_BYTES, element_len};
use super::layout::{Layout, in_block};
use crate::pager::Access;
use crate::{Result, Value, workers};

/// A batch is looked up and read together. It has at most this many blocks and bytes.
pub(super) const BATCH_BLOCKS: usize = 256;
pub(super) const BATCH_BYTES: usize = 4 << 20;

/// Shows `visit` the position and the first `limit` bytes of each of `values`, in order.
fn read_many(
    values: &[Value<'_>],
    limit: u64,
    mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
) -> Result<()> {
    let Some(first) = values.first() else { return Ok(()) };
    let needs: Vec<_> = values.iter().map(|value| value.need(0..limit)).collect();
    first.pager.read_many(&needs, Access::Copy, |at, fetched| {
        let value = values[at];
        value
            .visit(0..value.len().min(limit), fetched, |bytes| visit(at, bytes))
            .flatten()
            .map_err(|error| in_block(error, value.key()))
    })
}

/// Hands `consume` the position and the decoded bytes of each of an array's `values`, in order.
pub(super) fn decode_many(
    layout: &Layout,
    values: &[Value<'_>],
    mut consume: impl FnMut(usize, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let bytes = (values.iter())
        .map(|value| layout.block_bytes.max(value.len() as usize))
        .fold(0, usize::saturating_add);
    let threads = layout.codec.threads_for(bytes);
    if threads == 1 {
        let mut coder = Coder::default();
        let decode = |at, stored: &[u8]| consume(at, coder.decode_owned(layout, stored)?);
        return read_many(values, u64::MAX, decode);
    }
    // Several jobs for each thread, so that they finish together.
    let size = values.len().div_ceil(bytes.div_ceil(BATCH_BYTES).max(threads * 4));
    let jobs: Vec<_> = values.chunks(size).collect();
    let decode = |coder: &mut Coder, job: usize| {
        let mut decoded = Vec::with_capacity(size);
        read_many(jobs[job], u64::MAX, |at, stored| {
            decoded.push((job * size + at, coder.decode_owned(layout, stored)?));
            Ok(())
        })?;
        Ok(decoded)
    };
    workers::run_in_order(threads, jobs.len(), decode, |decoded| {
        decoded.into_iter().try_for_each(|(at, block)| consume(at, block))
    })
}

/// The decoded lengths of variable-length elements. Only their headers are read, if they have any.
pub(super) fn element_lens(layout: &Layout, values: &[Value<'_>]) -> Result<Vec<u64>> {
    let mut lens: Vec<u64> = values.iter().map(Value::len).collect();
    if layout.codec != Codec::None {
        read_many(values, ELEMENT_HEADER_BYTES, |at, header| {
            lens[at] = element_len(layout, header, lens[at])?;
            Ok(())
        })?;
    }
    Ok(lens)
}
