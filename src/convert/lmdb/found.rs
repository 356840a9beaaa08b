//! A value that has been found, in a store or in an LMDB file, but not read.

use std::mem::discriminant;

use super::record::Record;
use crate::os::OutBuf;
use crate::pager::{Access, Need};
use crate::{Result, Value};

/// The value shown for a table's name: as long as LMDB's record of a database.
const NAME_VALUE: &[u8] = &[0; 48];

/// What a [`Tree`](super::Tree) has for a key.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    /// A value of a store.
    Value(Value<'a>),
    /// A value of an LMDB file.
    Record(Record<'a>),
    /// The stand-in for a table, among the keys of a store's main table.
    Name,
}

impl<'a> Found<'a> {
    /// The value's length in bytes.
    #[inline]
    pub fn value_len(&self) -> u64 {
        match self {
            Self::Value(value) => value.len(),
            Self::Record(record) => record.value_len(),
            Self::Name => NAME_VALUE.len() as u64,
        }
    }

    /// Whether reading the value is unlikely to wait for the disk or for a checksum.
    #[inline]
    pub fn is_warm(&self) -> bool {
        match self {
            Self::Value(value) => value.is_warm(),
            Self::Record(record) => record.is_warm(),
            Self::Name => true,
        }
    }

    /// Borrows the value.
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8]> {
        match self {
            Self::Value(value) => value.bytes(),
            Self::Record(record) => record.bytes(),
            Self::Name => Ok(NAME_VALUE),
        }
    }

    /// Fills `out`, which is as long as the value. An error from `check` stops a long read.
    #[inline]
    pub fn read_all(&self, mut out: OutBuf<'_>, check: impl FnMut() -> Result<()>) -> Result<()> {
        match self {
            Self::Value(value) => return value.read_all(out, check),
            Self::Record(record) => return record.read_all(out, check),
            Self::Name => out.copy_from(NAME_VALUE),
        }
        Ok(())
    }

    /// The same for many values of one tree, as a batch.
    pub fn read_many(
        found: &[Self],
        mut outs: &mut [OutBuf<'_>],
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        assert_eq!(found.len(), outs.len());
        for run in found.chunk_by(|a, b| discriminant(a) == discriminant(b)) {
            let (these, later) = outs.split_at_mut(run.len());
            match run[0] {
                Self::Value(_) => Value::read_many(&values(run), these, &mut check)?,
                Self::Record(_) => Record::read_many(&records(run), these, &mut check)?,
                Self::Name => these.iter_mut().for_each(|out| out.copy_from(NAME_VALUE)),
            }
            outs = later;
        }
        Ok(())
    }

    /// Reads many values of one tree as a batch, so that borrowing them will not wait.
    pub fn load_many(found: &[Self], mut check: impl FnMut() -> Result<()>) -> Result<()> {
        Record::visit_many(&records(found), Access::Borrow, |_, _| check())?;
        let values = values(found);
        let Some(first) = values.first() else { return Ok(()) };
        let needs: Vec<_> = values.iter().map(Value::need_all).collect();
        first.pager.read_many(&needs, Access::Borrow, |at, fetched| {
            values[at].borrow(0..values[at].len(), fetched).and_then(|_| check())
        })
    }

    /// Fills `out` with the bytes from `offset` on, which the value must have.
    #[cfg(feature = "cli")]
    pub(crate) fn read_part(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Value(value) => return value.read_into(offset, out),
            Self::Record(record) => return record.read_part(offset, out.into()),
            Self::Name => out.copy_from_slice(&NAME_VALUE[offset as usize..][..out.len()]),
        }
        Ok(())
    }

    /// What the value needs from the file first, given that it is about to be asked for.
    #[inline]
    pub(super) fn need(&self) -> Need {
        match self {
            Self::Value(value) => value.need_all(),
            Self::Record(record) => record.need(0..record.value_len()),
            Self::Name => Need::NOTHING,
        }
    }
}

fn values<'a>(found: &[Found<'a>]) -> Vec<Value<'a>> {
    let value = |found: &Found<'a>| if let Found::Value(it) = found { Some(*it) } else { None };
    found.iter().filter_map(value).collect()
}

fn records<'a>(found: &[Found<'a>]) -> Vec<Record<'a>> {
    let record = |found: &Found<'a>| if let Found::Record(it) = found { Some(*it) } else { None };
    found.iter().filter_map(record).collect()
}
