//! How commands name a table and spell keys.

use std::ffi::OsStr;
use std::fmt::Write;

use crate::error::Printable;
use crate::{Error, ErrorKind, Result};

#[derive(clap::Args)]
pub(super) struct Keys {
    /// Use this table instead of the main one
    #[arg(long, short, value_name = "NAME")]
    pub(super) table: Option<String>,
    /// Keys and prefixes are written in hexadecimal
    #[arg(long)]
    pub(super) hex: bool,
}

impl Keys {
    /// The key that an argument spells.
    pub(super) fn parse(&self, argument: &OsStr) -> Result<Vec<u8>> {
        let text = argument.as_encoded_bytes();
        if !self.hex {
            return Ok(text.to_vec());
        }
        let digit = |digit: u8| char::from(digit).to_digit(16);
        let byte = |pair: &[u8]| Some((digit(pair[0])? << 4 | digit(*pair.get(1)?)?) as u8);
        text.chunks(2).map(byte).collect::<Option<_>>().ok_or_else(|| {
            let message = format!("\"{}\" is not pairs of hexadecimal digits", Printable(text));
            Error::new(ErrorKind::InvalidInput, message)
        })
    }

    pub(super) fn not_found(&self, key: &[u8]) -> Error {
        let key = if self.hex { hex(key) } else { Printable(key).to_string() };
        let place =
            self.table.as_ref().map_or("the main table".into(), |name| format!("table {name:?}"));
        Error::new(ErrorKind::NotFound, format!("{place} has no key \"{key}\""))
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
