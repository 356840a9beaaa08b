//! Hands the files of many archives to an importer, under clean names, and lists the rest.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use super::input::decompressed;
use super::reader::{Entry, Kind, Reader, unreadable};
use crate::convert::job::{Meter, Summary};
use crate::convert::litter::{LITTER, is_litter};
use crate::error::Printable;
use crate::{Error, ErrorKind, Result};

/// An archive may expand to this many times its size, and by `FREE_BYTES` more.
const MAX_RATIO: u64 = 1024;
const FREE_BYTES: u64 = 1 << 30;
/// How many members are listed for one reason before the rest are only counted.
const MAX_LISTED: u64 = 100;

const NO_TARGET: &str = "it is a hard link to a member that was not imported";

/// What becomes of members.
pub(super) trait Importer {
    fn add(&mut self, member: Member<'_>, meter: &mut Meter<'_>) -> Result<Outcome>;

    /// The length of the earlier member `name`, and a copy of its contents.
    fn copy_of(
        &mut self,
        name: &[u8],
        meter: &mut Meter<'_>,
    ) -> Result<Option<(u64, Box<dyn Read>)>>;
}

pub(super) struct Member<'a> {
    pub(super) name: &'a [u8],
    /// The place of its archive among them all.
    pub(super) shard: u32,
    pub(super) len: u64,
    pub(super) contents: &'a mut dyn Read,
}

pub(super) enum Outcome {
    Taken,
    Skipped(&'static str),
    /// It was left out because the shard with this number has the same.
    Repeated(u32),
}

/// The shards of an import, and what has been made of them.
pub(super) struct Walk<'a> {
    paths: &'a [PathBuf],
    summary: Summary,
    /// For each reason: how many members it has left out, and the last of them that is listed.
    counts: BTreeMap<&'static str, (u64, usize)>,
}

impl<'a> Walk<'a> {
    pub(super) fn run(
        paths: &'a [PathBuf],
        importer: &mut dyn Importer,
        meter: &mut Meter<'_>,
    ) -> Result<Summary> {
        let mut walk = Self { paths, summary: Summary::default(), counts: BTreeMap::new() };
        for (shard, path) in (0..).zip(paths) {
            let mut read = || {
                let file = File::open(path).map_err(unreadable)?;
                let len = file.metadata().map_err(unreadable)?.len();
                walk.read_shard((file, len), shard, importer, meter)
            };
            read().map_err(|error| error.in_file(path))?;
        }
        for &(count, last) in walk.counts.values().filter(|(count, _)| *count > MAX_LISTED) {
            let reason = &mut walk.summary.skipped[last].reason;
            *reason = format!("{reason} (and {} more like it)", count - MAX_LISTED);
        }
        Ok(walk.summary)
    }

    fn read_shard(
        &mut self,
        (file, file_len): (impl Read, u64),
        shard: u32,
        importer: &mut dyn Importer,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        // Progress is counted in the file's own bytes, whatever they expand to.
        let consumed = Cell::new(0);
        let mut report = |_| meter.advance(consumed.take());
        let meter = &mut Meter::new(&mut report);
        let mut reader = Reader::new(decompressed(file, &consumed).map_err(unreadable)?);
        let mut room = file_len.saturating_mul(MAX_RATIO).saturating_add(FREE_BYTES);
        while let Some(Entry { name, kind }) = reader.next(meter)? {
            let take = || {
                if let Kind::File(len) = kind {
                    room = room.checked_sub(len).ok_or_else(expands_too_far)?;
                }
                let name = &match cleaned(&name) {
                    Ok(name) => name,
                    Err(reason) => return Ok(Outcome::Skipped(reason)),
                };
                let mut copy;
                let (len, contents): (u64, &mut dyn Read) = match kind {
                    Kind::HardLink(target) => {
                        let target = cleaned(&target).unwrap_or_default();
                        // Tar writes this for a file that it was given twice.
                        if target == *name {
                            return Ok(Outcome::Taken);
                        }
                        let Some(found) = importer.copy_of(&target, meter)? else {
                            return Ok(Outcome::Skipped(NO_TARGET));
                        };
                        copy = found;
                        room = room.checked_sub(copy.0).ok_or_else(expands_too_far)?;
                        (copy.0, &mut copy.1)
                    }
                    Kind::File(len) => (len, &mut reader),
                    Kind::Special(reason) => return Ok(Outcome::Skipped(reason)),
                };
                self.summary.bytes += len;
                importer.add(Member { name, shard, len, contents }, meter)
            };
            let in_member = |error: Error| match error.kind() {
                ErrorKind::Corruption | ErrorKind::TooLarge if error.path().is_none() => {
                    error.context(format_args!("member \"{}\"", Printable(&name)))
                }
                _ => error,
            };
            match take().map_err(in_member)? {
                Outcome::Taken => {}
                Outcome::Skipped(reason) => self.skip(&name, shard, reason, ""),
                Outcome::Repeated(first) => {
                    let first = format!(" as in {}", shown(self.paths, first));
                    self.skip(&name, shard, "it is the same", &first);
                }
            }
        }
        let doubts =
            reader.doubts.iter().map(|doubt| format!("{} {doubt}", shown(self.paths, shard)));
        self.summary.warnings.extend(doubts);
        meter.poll()
    }

    fn skip(&mut self, name: &[u8], shard: u32, reason: &'static str, more: &str) {
        let (count, last) = self.counts.entry(reason).or_default();
        *count += 1;
        if *count <= MAX_LISTED {
            *last = self.summary.skipped.len();
            let name = &name[..name.len().min(4096)];
            match self.paths {
                [_] => self.summary.skip(name, format_args!("{reason}{more}")),
                _ => self
                    .summary
                    .skip(name, format_args!("in {}, {reason}{more}", shown(self.paths, shard))),
            }
        }
    }
}

/// A shard's path, for a message.
pub(super) fn shown(paths: &[PathBuf], shard: u32) -> Printable<'_> {
    Printable(paths[shard as usize].as_os_str().as_encoded_bytes())
}

fn expands_too_far() -> Error {
    let message = format!("an archive may expand to 1 GiB more than {MAX_RATIO} times its size");
    Error::new(ErrorKind::TooLarge, message)
}

/// The name without empty or "." parts, as extracting it gives it, or why it is left out.
fn cleaned(name: &[u8]) -> Result<Vec<u8>, &'static str> {
    let mut clean = Vec::with_capacity(name.len());
    for part in name.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b".")) {
        if part == b".." {
            return Err("its name has \"..\" as a part, and may lead outside the archive");
        }
        clean.extend_from_slice(if clean.is_empty() { b"" } else { b"/" });
        clean.extend_from_slice(part);
    }
    match clean.len() {
        0 => Err("it has no name"),
        len if len > crate::limits::MAX_KEY_LEN => Err("its name has more than 1,024 bytes"),
        _ if is_litter(&clean) => Err(LITTER),
        _ => Ok(clean),
    }
}

/// Reads the start of each member of an archive, and counts the bytes.
#[cfg(feature = "testing")]
pub(in crate::convert) fn read_in_memory(bytes: &[u8]) -> Result<u64> {
    struct Count(u64);
    impl Importer for Count {
        fn add(&mut self, member: Member<'_>, _: &mut Meter<'_>) -> Result<Outcome> {
            assert!(
                member.name.split(|&byte| byte == b'/').all(|it| !matches!(it, b"" | b"." | b".."))
            );
            let start = &mut member.contents.take(1 << 16);
            let len = std::io::copy(start, &mut std::io::sink()).map_err(unreadable)?;
            assert_eq!(len, member.len.min(1 << 16));
            self.0 += len;
            Ok(Outcome::Taken)
        }

        fn copy_of(&mut self, _: &[u8], _: &mut Meter<'_>) -> Result<Option<(u64, Box<dyn Read>)>> {
            Ok(None)
        }
    }
    super::reader::is_tar(bytes, bytes.len() as u64, bytes);
    let (paths, mut count) = (&[PathBuf::new()], Count(0));
    let mut walk = Walk { paths, summary: Summary::default(), counts: BTreeMap::new() };
    walk.read_shard((bytes, bytes.len() as u64), 0, &mut count, &mut Meter::new(&mut |_| Ok(())))?;
    Ok(count.0)
}
