//! The members of an archive, in the v7, ustar, GNU and pax formats.
//!
//! The `tar` crate reads a header's fields. The walk is ours, because that crate's takes a cut for
//! the end, holds long names of any size, and misreads pax's sparse files and names with a newline.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use tar::{GnuExtSparseHeader, Header};

use super::extensions::{Extensions, number};
use super::input::{decompressed, is_compressed};
use super::sparse::{Map, Run, damaged_map};
use crate::convert::dense::{read_error, read_exactly};
use crate::convert::job::Meter;
use crate::{Error, ErrorKind, Result};

const BLOCK: u64 = 512;
/// Most programs pad an archive to a multiple of this, after the two zero blocks that end it.
const RECORD: u64 = 20 * BLOCK;
/// The most that describes one member: its long names, attributes and map.
const MAX_HEADER_BYTES: u64 = 16 << 20;
/// More zeros than this are no padding, but a part of the file that was never written.
const MAX_PADDING_BYTES: u64 = 4 << 20;

/// Whether a file that has `len` bytes, and begins with `start`, is an archive.
pub(in crate::convert) fn is_tar(start: &[u8], len: u64, file: impl Read) -> bool {
    let (consumed, mut inner) = (Cell::new(0), Vec::new());
    let (start, len) = if is_compressed(start) {
        let read = decompressed(file, &consumed)
            .and_then(|plain| plain.take(RECORD + 1).read_to_end(&mut inner));
        // The import will name the damage.
        let Ok(len) = read else { return true };
        (&inner[..], len as u64)
    } else {
        (start, len)
    };
    let is_empty = matches!(len, 1024 | RECORD) && start.iter().all(|&byte| byte == 0);
    is_empty || start.first_chunk().is_some_and(is_header)
}

/// Some old programs summed the bytes as signed numbers.
fn is_header(block: &[u8; BLOCK as usize]) -> bool {
    let sum = |value: fn(u8) -> i32| {
        let sum = |bytes: &[u8]| bytes.iter().map(|&byte| value(byte)).sum::<i32>();
        (sum(block) - sum(&block[148..156]) + 8 * i32::from(b' ')).cast_unsigned()
    };
    let stored = Header::from_byte_slice(block).cksum();
    stored.is_ok_and(|it| it == sum(i32::from) || it == sum(|byte| byte.cast_signed().into()))
}

pub(super) struct Entry {
    pub(super) name: Vec<u8>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    /// Of this length. The reader now yields its contents.
    File(u64),
    /// Another name for an earlier member.
    HardLink(Vec<u8>),
    /// Something that has no contents to keep, and why.
    Special(&'static str),
}

pub(super) struct Reader<R> {
    source: R,
    position: u64,
    next_header: u64,
    /// What is left of the present member.
    runs: VecDeque<Run>,
    /// Oddities that may be damage.
    pub(super) doubts: Vec<String>,
}

fn cut_short() -> Error {
    Error::corrupt("the archive is cut short")
}

pub(super) fn unreadable(error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { cut_short() } else { read_error(error) }
}

impl<R: BufRead> Reader<R> {
    pub(super) fn new(source: R) -> Self {
        Self { source, position: 0, next_header: 0, runs: VecDeque::new(), doubts: Vec::new() }
    }

    /// The next member that is no folder.
    pub(super) fn next(&mut self, meter: &mut Meter<'_>) -> Result<Option<Entry>> {
        let (mut extensions, mut first) = (Extensions::default(), self.next_header);
        loop {
            self.skip_to_header(meter)?;
            let (mut header, is_announced) = (Header::new_old(), self.position > first);
            if !self.read_header(&mut header, !is_announced)? {
                return Ok(None);
            }
            first = if is_announced { first } else { self.position - BLOCK };
            let flag = header.entry_type().as_byte();
            let is_extension = matches!(flag, b'L' | b'K' | b'x' | b'X');
            let own = extensions.stored.filter(|_| !is_extension && flag != b'g');
            let stored = match flag {
                // These have no data, whatever size they state.
                b'1'..=b'6' | b'V' => 0,
                _ => own.map_or_else(|| header.entry_size(), Ok).map_err(|_| self.damaged())?,
            };
            if flag == b'S' {
                self.read_gnu_map(&header, &mut extensions, first)?;
            }
            let end =
                stored.checked_next_multiple_of(BLOCK).and_then(|it| it.checked_add(self.position));
            self.next_header = end.ok_or_else(|| self.damaged())?;
            if is_extension {
                ensure_short(self.next_header - first)?;
                self.read_extension(flag, stored, &mut extensions)?;
            } else if flag == b'g' && is_announced {
                ensure_short(self.next_header - first)?;
            } else if let Some(entry) =
                self.entry(&header, stored, std::mem::take(&mut extensions))?
            {
                return Ok(Some(entry));
            } else {
                first = self.next_header;
            }
        }
    }

    fn entry(
        &mut self,
        header: &Header,
        mut stored: u64,
        more: Extensions,
    ) -> Result<Option<Entry>> {
        let name = more.sparse_name.or(more.name).unwrap_or_else(|| header.path_bytes().into());
        let link = || more.link.or_else(|| header.link_name_bytes().map(Vec::from));
        let kind = match header.entry_type().as_byte() {
            // Folders, the label of a volume, and what pax says of the whole archive.
            b'5' | b'D' | b'V' | b'g' => return Ok(None),
            b'0' if name.ends_with(b"/") && stored == 0 => return Ok(None),
            b'0' | b'7' | b'S' => {
                let mut map = more.map;
                if more.map_is_in_data {
                    let start = self.position;
                    map = self.read_pax_map()?;
                    stored = stored.checked_sub(self.position - start).ok_or_else(damaged_map)?;
                }
                self.runs.clear();
                match more.sparse_len {
                    Some(len) => self.runs = map.runs(len, stored)?,
                    None => self.runs.push_back(Run { hole: 0, data: stored }),
                }
                Kind::File(more.sparse_len.unwrap_or(stored))
            }
            b'1' => Kind::HardLink(link().unwrap_or_default()),
            b'2' => Kind::Special("it is a symbolic link"),
            b'3' | b'4' | b'6' => Kind::Special("it is a device or pipe"),
            b'M' => {
                let message = "it continues another volume; extract them together with tar";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            _ => Kind::Special("its type of member is unknown"),
        };
        Ok(Some(Entry { name, kind }))
    }

    fn damaged(&self) -> Error {
        let at = self.position;
        Error::corrupt(format!("the archive is damaged: the header before byte {at} is not valid"))
    }

    fn skip_to_header(&mut self, meter: &mut Meter<'_>) -> Result<()> {
        loop {
            meter.poll()?;
            let left = self.next_header - self.position;
            if left == 0 {
                return Ok(());
            }
            let len = left.min(self.source.fill_buf().map_err(unreadable)?.len() as u64);
            if len == 0 {
                return Err(cut_short());
            }
            self.source.consume(len as usize);
            self.position += len;
        }
    }

    fn read_block(&mut self, block: &mut [u8; BLOCK as usize]) -> Result<()> {
        self.position += BLOCK;
        self.source.read_exact(block).map_err(unreadable)
    }

    /// False at the end of the file. Archives that were joined with `cat` are read as one.
    fn read_header(&mut self, header: &mut Header, may_end: bool) -> Result<bool> {
        let start = self.position;
        self.read_block(header.as_mut_bytes())?;
        while may_end && *header.as_bytes() == [0; BLOCK as usize] {
            let zeros = self.position - start;
            if zeros > MAX_PADDING_BYTES {
                let message = format!("the archive is incomplete: zeros follow byte {start}");
                return Err(Error::corrupt(message));
            }
            // This is also where a decompressor verifies its checksum.
            if self.source.fill_buf().map_err(unreadable)?.is_empty() {
                if zeros > RECORD + BLOCK {
                    self.doubts.push(format!("ends with {zeros} zeros, and may be incomplete"));
                }
                return Ok(false);
            }
            self.read_block(header.as_mut_bytes())?;
        }
        let (at, zeros) = (self.position - BLOCK, self.position - BLOCK - start);
        if zeros > 0 && (zeros == BLOCK || !at.is_multiple_of(RECORD)) {
            return Err(Error::corrupt(format!(
                "the archive is damaged: it ends at byte {start}, and goes on at byte {at}; \
                 if it was joined from several, import those"
            )));
        }
        if zeros > 0 && self.doubts.is_empty() {
            self.doubts
                .push(format!("goes on after its end at byte {start}: it is joined, or damaged"));
        }
        if is_header(header.as_bytes()) { Ok(true) } else { Err(self.damaged()) }
    }

    fn read_extension(&mut self, flag: u8, len: u64, extensions: &mut Extensions) -> Result<()> {
        let mut text = Vec::new();
        read_exactly(&mut self.source, len, &mut text)?;
        self.position += len;
        let name = || text.split(|&byte| byte == 0).next().map(Vec::from);
        match flag {
            b'L' => extensions.name = name(),
            b'K' => extensions.link = name(),
            _ => extensions.add_pax(&text).ok_or_else(|| self.damaged())?,
        }
        Ok(())
    }

    fn read_gnu_map(&mut self, header: &Header, into: &mut Extensions, first: u64) -> Result<()> {
        let header = header.as_gnu().ok_or_else(damaged_map)?;
        into.sparse_len = Some(header.real_size().map_err(|_| damaged_map())?);
        into.map.add_gnu(&header.sparse)?;
        let (mut goes_on, mut more) = (header.is_extended(), GnuExtSparseHeader::new());
        while goes_on {
            ensure_short(self.position - first)?;
            self.read_block(more.as_mut_bytes())?;
            into.map.add_gnu(more.sparse())?;
            goes_on = more.is_extended();
        }
        Ok(())
    }

    /// The number of runs and then the map, a number to a line, in whole blocks.
    fn read_pax_map(&mut self) -> Result<Map> {
        let (mut numbers, mut line, start) = (Vec::new(), Vec::new(), self.position);
        loop {
            ensure_short(self.position - start)?;
            let mut block = [0; BLOCK as usize];
            self.read_block(&mut block)?;
            for byte in block {
                if byte != b'\n' {
                    line.push(byte);
                    continue;
                }
                numbers.push(number(&line).ok_or_else(damaged_map)?);
                line.clear();
                if numbers.len() as u64 > numbers[0].saturating_mul(2) {
                    return Ok(Map(numbers.split_off(1)));
                }
            }
        }
    }
}

impl<R: BufRead> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(run) = self.runs.front_mut().filter(|_| !buffer.is_empty()) {
            let room = buffer.len() as u64;
            if run.hole > 0 {
                let len = room.min(run.hole);
                buffer[..len as usize].fill(0);
                run.hole -= len;
                return Ok(len as usize);
            }
            if run.data > 0 {
                let len = self.source.read(&mut buffer[..room.min(run.data) as usize])?;
                (run.data, self.position) = (run.data - len as u64, self.position + len as u64);
                return if len > 0 { Ok(len) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
            }
            self.runs.pop_front();
        }
        Ok(0)
    }
}

fn ensure_short(header_bytes: u64) -> Result<()> {
    if header_bytes <= MAX_HEADER_BYTES {
        return Ok(());
    }
    Err(Error::new(ErrorKind::TooLarge, "the headers of a member are limited to 16 MiB"))
}
