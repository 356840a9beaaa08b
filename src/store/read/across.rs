//! Lookups in many tables as one batch, so that their cache misses and disk reads overlap.

use super::table::Table;
use super::value::Value;
use crate::Result;
use crate::tree::{self, Before, ByKey, ByOrdinal, Probe};

type Found<'a> = Result<Vec<Option<Value<'a>>>>;

impl<'a> Table<'a> {
    /// As [`find_many`](Self::find_many), with a table for each key.
    pub(crate) fn find_across<'k>(
        lookups: impl Iterator<Item = (Self, &'k [u8])> + Clone,
    ) -> Found<'a> {
        find(lookups.map(|(table, key)| (table, ByKey(key))))
    }

    /// As [`find_nth_many`](Self::find_nth_many), with a table for each position.
    pub(crate) fn find_nth_across(lookups: impl Iterator<Item = (Self, u64)> + Clone) -> Found<'a> {
        find(lookups.map(|(table, index)| (table, ByOrdinal(index))))
    }

    /// As [`find_before_many`](Self::find_before_many), with a table for each key.
    pub(crate) fn find_before_across<const N: usize>(lookups: &[(Self, [u8; N])]) -> Found<'a> {
        let mut found = find(lookups.iter().map(|(table, key)| (*table, Before(key))))?;
        for ((table, key), found) in lookups.iter().zip(&mut found).filter(|it| it.1.is_none()) {
            *found = table.find_before_many(&[*key])?[0];
        }
        Ok(found)
    }
}

fn find<'a>(lookups: impl Iterator<Item = (Table<'a>, impl Probe)> + Clone) -> Found<'a> {
    let mut values = vec![None; lookups.clone().count()];
    let trees = lookups.clone().map(|(table, probe)| (table.pager, table.root, probe));
    let searched = tree::find_across(trees, |position, pager, cell| {
        values[position] = Some(Value::new(pager, cell)?);
        Ok(())
    });
    // One at a time, an error names its file.
    searched.map(|()| values).or_else(|error| {
        if error.path().is_some() || error.kind() == crate::ErrorKind::Interrupted {
            return Err(error);
        }
        lookups.map(|(table, probe)| table.find_one(probe)).collect()
    })
}
