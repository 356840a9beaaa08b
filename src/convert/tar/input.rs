//! The bytes of an archive, decompressed if its first bytes say so.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

const BUFFER_BYTES: usize = 64 << 10;
const GZIP: &[u8] = b"\x1f\x8b\x08";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

pub(super) fn is_compressed(start: &[u8]) -> bool {
    start.starts_with(GZIP) || start.starts_with(ZSTD)
}

/// The plain archive in `file`. What is read of that is added to `consumed`.
pub(super) fn decompressed<'a>(
    file: impl Read + 'a,
    consumed: &'a Cell<u64>,
) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, Counted(file, consumed));
    let decoder: Box<dyn Read> = match file.fill_buf()? {
        start if start.starts_with(GZIP) => Box::new(Gzip(Some(GzDecoder::new(file)))),
        start if start.starts_with(ZSTD) => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => return Ok(Box::new(file)),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, decoder)))
}

struct Counted<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&len| self.1.set(self.1.get() + len as u64))
    }
}

/// Every member of a gzip file. Unlike `MultiGzDecoder`, it accepts the zeros with which BSD's tar
/// pads what it writes to a pipe.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let len = member.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let rest = member.get_mut().fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                0 if rest.is_empty() => self.0 = None,
                0 => self.0 = self.0.take().map(|ended| GzDecoder::new(ended.into_inner())),
                zeros => member.get_mut().consume(zeros),
            }
        }
        Ok(0)
    }
}
