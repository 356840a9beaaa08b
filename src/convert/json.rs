//! JSON objects as Python and editors write them: with bare `NaN`, or a byte-order mark.
//!
//! Members keep their order and their exact text, so attributes pass through unchanged.

use std::fmt;

use serde_json::Value;

pub(super) use crate::array::json::Object;
use crate::array::json::replace_non_finite;
use crate::{Error, Result};

impl Object {
    /// Reads a file's bytes: UTF-8, or UTF-16 after a byte-order mark.
    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
            char::decode_utf16(rest.as_chunks().0.iter().copied().map(unit))
                .collect::<Result<String, _>>()
                .ok()
        };
        let text = match bytes {
            [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
            [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
        };
        Self::parse(&text.ok_or_else(|| Error::corrupt("it is not UTF-8 text; save it as UTF-8"))?)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        self.entries().map(|(name, _)| serde_json::from_str(name).unwrap_or_else(|_| name.into()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(&quoted(name))
    }

    /// A member's value, or null. Bare `NaN` and infinities come as strings.
    pub(super) fn value(&self, name: &str) -> Result<Value> {
        serde_json::from_str(&replace_non_finite(self.text(name).unwrap_or("null"), quoted))
            .map_err(|error| Error::corrupt(format!("{name:?} cannot be read: {error}")))
    }

    pub(super) fn set(&mut self, name: &str, text: impl fmt::Display) {
        self.insert(&quoted(name), &text.to_string());
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.delete(&quoted(name));
    }
}

fn quoted(name: &str) -> String {
    Value::from(name).to_string()
}

/// Whether two texts hold the same value, however they are spaced.
pub(super) fn agree(a: &str, b: &str) -> bool {
    // A parser rounds integers beyond 64 bits, so their digits are compared as text.
    fn long_numbers(text: &str) -> Vec<&str> {
        let digits = text.split(|c: char| !c.is_ascii_digit());
        let mut long: Vec<_> = digits.filter(|digits| digits.len() >= 19).collect();
        long.sort_unstable();
        long
    }
    // Bare `NaN` is not the string "NaN".
    let parse = |text| {
        let marked = replace_non_finite(text, |word| format!("{{\"\\u0000\": \"{word}\"}}"));
        serde_json::from_str::<Value>(&marked).ok()
    };
    a == b || long_numbers(a) == long_numbers(b) && parse(a).is_some_and(|a| Some(a) == parse(b))
}
