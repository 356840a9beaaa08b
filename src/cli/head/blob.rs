//! Text and bytes in one short line, with nothing in it that a terminal would act on.

use infer::MatcherType;

use crate::array::Excerpt;
use crate::cli::output::size;
use crate::error::Printable;

/// So much of a value is read: enough, as a rule, to reach an image's width and height.
pub(super) const READ_BYTES: u64 = 64 << 10;
const SHOWN_CHARS: usize = 100;
const SHOWN_BYTES: usize = 24;

/// A key, or the name of a field.
pub(super) fn name(bytes: &[u8]) -> String {
    let (shown, len) = match str::from_utf8(bytes) {
        Ok(_) if !bytes.contains(&0) => {
            let start = first_chars(bytes);
            (Printable(start).to_string(), start.len())
        }
        _ => (literal(bytes), SHOWN_BYTES),
    };
    if len < bytes.len() { shown + "..." } else { shown }
}

/// Text between two of `quote`.
pub(super) fn text(text: &Excerpt, quote: &str) -> String {
    let start = first_chars(&text.bytes);
    format!("{quote}{}{quote}{}", Printable(start), rest(start.len(), text))
}

/// Bytes of unknown meaning: text if they are UTF-8 without a zero, else a known kind of file,
/// else a literal.
pub(super) fn any(value: &Excerpt) -> String {
    let Excerpt { bytes, len } = value;
    let is_utf8 = match str::from_utf8(bytes) {
        Ok(_) => true,
        // The excerpt may end within a character.
        Err(error) => error.error_len().is_none() && (bytes.len() as u64) < *len,
    };
    if is_utf8 && !bytes.contains(&0) {
        return text(value, "\"");
    }
    if let Some(kind) = kind(bytes) {
        return format!("<{kind}, {}>", size(*len));
    }
    literal(bytes) + &rest(SHOWN_BYTES, value)
}

fn literal(bytes: &[u8]) -> String {
    format!("b\"{}\"", bytes[..bytes.len().min(SHOWN_BYTES)].escape_ascii())
}

/// A byte that is no part of a character counts as one.
fn first_chars(bytes: &[u8]) -> &[u8] {
    let widths = bytes.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().map(char::len_utf8).chain(chunk.invalid().iter().map(|_| 1))
    });
    &bytes[..widths.take(SHOWN_CHARS).sum()]
}

/// What follows `shown` bytes if that is not everything.
fn rest(shown: usize, all: &Excerpt) -> String {
    if (shown as u64) < all.len { format!("... ({})", size(all.len)) } else { String::new() }
}

fn kind(bytes: &[u8]) -> Option<String> {
    match bytes {
        // A protocol from 2 to 5, and then an opcode.
        [0x80, 2..=5, b'('..=b'}' | 0x81..=0x98, ..] => return Some("pickle".into()),
        _ if bytes.starts_with(b"\x93NUMPY") => return Some("NumPy npy file".into()),
        _ if bytes.starts_with(b"\x89HDF\r\n") => return Some("HDF5 file".into()),
        _ if bytes.starts_with(b"PAR1") => return Some("Parquet file".into()),
        _ => {}
    }
    let found = infer::get(bytes)?;
    let name = match found.extension() {
        "jpg" => "JPEG".into(),
        "tif" => "TIFF".into(),
        "webp" => "WebP".into(),
        "gz" => "gzip".into(),
        "zst" => "zstd".into(),
        "zip" => "zip".into(),
        other => other.to_uppercase(),
    };
    match found.matcher_type() {
        MatcherType::Image => Some(match imagesize::blob_size(bytes) {
            Ok(size) => format!("{name} image, {}x{}", size.width, size.height),
            Err(_) => format!("{name} image"),
        }),
        MatcherType::Audio => Some(name + " audio"),
        MatcherType::Video => Some(name + " video"),
        MatcherType::Archive | MatcherType::Book | MatcherType::Doc => Some(name + " file"),
        // The marks of programs and fonts are so short that plain numbers often have them.
        _ => None,
    }
}
