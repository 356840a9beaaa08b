//! JSON objects as Python and editors write them: with bare `NaN`, or a byte-order mark.
//!
//! Members keep their order and their exact text, so attributes pass through unchanged.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::array::non_finite::{blank_non_finite, replace_non_finite};
use crate::{Error, Result};

/// An object's members: each name with its value's text.
#[derive(Clone, Debug, Default)]
pub(super) struct Object(Vec<(String, String)>);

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

    pub(super) fn parse(text: &str) -> Result<Self> {
        let strict = blank_non_finite(text);
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(&strict)
            .map_err(|error| Error::corrupt(format!("it is not a JSON object: {error}")))?;
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_by_key(|(_, value)| value.get().as_ptr());
        let original = |value: &RawValue| {
            let start = value.get().as_ptr().addr() - strict.as_ptr().addr();
            text[start..start + value.get().len()].to_owned()
        };
        Ok(Self(members.into_iter().map(|(name, value)| (name, original(value))).collect()))
    }

    pub(super) fn members(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, text)| (name.as_str(), text.as_str()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.members().find(|member| member.0 == name).map(|member| member.1)
    }

    /// A member's value, or null. Bare `NaN` and infinities come as strings.
    pub(super) fn value(&self, name: &str) -> Result<Value> {
        let text =
            replace_non_finite(self.text(name).unwrap_or("null"), |word| format!("{word:?}"));
        serde_json::from_str(&text)
            .map_err(|error| Error::corrupt(format!("{name:?} cannot be read: {error}")))
    }

    /// Whether the member has the same value in both objects, however it is spaced.
    pub(super) fn agrees_with(&self, other: &Self, name: &str) -> bool {
        self.text(name) == other.text(name)
            || matches!((self.value(name), other.value(name)), (Ok(a), Ok(b)) if a == b)
    }

    pub(super) fn set(&mut self, name: &str, text: impl fmt::Display) {
        match self.0.iter_mut().find(|member| member.0 == name) {
            Some(member) => member.1 = text.to_string(),
            None => self.0.push((name.to_owned(), text.to_string())),
        }
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.retain(|member| member.0 != name);
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (number, (name, text)) in self.members().enumerate() {
            write!(f, "{}{}: {text}", if number == 0 { "" } else { ", " }, Value::from(name))?;
        }
        f.write_str("}")
    }
}
