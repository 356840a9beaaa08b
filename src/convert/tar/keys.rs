//! Members as keys of a table.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use super::index::Index;
use super::members::{Importer, Member, Outcome, shown};
use super::reader::unreadable;
use crate::convert::destination::ensure_room;
use crate::convert::job::Meter;
use crate::convert::values::{equals_stream, put_stream, write_value};
use crate::error::Printable;
use crate::{Error, ErrorKind, Result, TableMut};

/// From this size on, a member is held against the disk's free space, and copied through a file.
const LARGE_BYTES: u64 = 16 << 20;
/// In place of a shard, for a key that the table had before.
const THE_STORE: u32 = u32::MAX;

pub(super) struct Keys<'a> {
    table: TableMut<'a>,
    paths: &'a [PathBuf],
    /// The store's.
    folder: &'a Path,
    was_empty: bool,
    /// The shard that gave each key.
    shards: Index,
}

impl<'a> Keys<'a> {
    pub(super) fn new(table: TableMut<'a>, paths: &'a [PathBuf], folder: &'a Path) -> Self {
        Self { was_empty: table.is_empty(), table, paths, folder, shards: Index::default() }
    }

    pub(super) fn len(&self) -> u64 {
        self.table.len()
    }
}

impl Importer for Keys<'_> {
    fn add(&mut self, member: Member<'_>, meter: &mut Meter<'_>) -> Result<Outcome> {
        let Member { name, shard, len, contents } = member;
        let is_old = !self.was_empty && self.table.contains(name)?;
        let earlier = self.shards.add(name, if is_old { THE_STORE } else { shard })?;
        let first = earlier.or(is_old.then_some(THE_STORE)).filter(|&first| first != shard);
        let present = if first.is_some() { self.table.find(name)? } else { None };
        let Some((first, present)) = first.zip(present) else {
            if len >= LARGE_BYTES {
                ensure_room(self.folder, len)?;
            }
            put_stream(&mut self.table, name, (contents, len), meter, &unreadable)?;
            // `tar --update` adds a new version of a file at the end.
            let replaced = Outcome::Skipped("a later member of that name takes its place");
            return Ok(if earlier.is_some() { replaced } else { Outcome::Taken });
        };
        if equals_stream(present, (contents, len), meter, &unreadable)? {
            return Ok(if first == THE_STORE { Outcome::Taken } else { Outcome::Repeated(first) });
        }
        let place = match first {
            THE_STORE => "the store".to_owned(),
            _ => shown(self.paths, first).to_string(),
        };
        let message = format!(
            "\"{}\" exists already in {place}, with other contents; \
             import the archive by itself, and name another table",
            Printable(name)
        );
        Err(Error::new(ErrorKind::AlreadyExists, message))
    }

    fn copy_of(
        &mut self,
        name: &[u8],
        meter: &mut Meter<'_>,
    ) -> Result<Option<(u64, Box<dyn Read>)>> {
        let Some(value) = self.shards.get(name).and(self.table.find(name)?) else {
            return Ok(None);
        };
        let mut copy = tempfile::spooled_tempfile_in(LARGE_BYTES as usize, self.folder);
        write_value(value, &mut copy, &mut |_| meter.poll())?;
        copy.rewind().map_err(|error| Error::io("read a temporary file", error))?;
        Ok(Some((value.len(), Box::new(copy))))
    }
}
