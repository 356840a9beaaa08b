//! JSON objects as Python writes them: with bare `NaN`, `Infinity` and `-Infinity`, and names that
//! may hold lone surrogates. Strict parsers refuse both.

use std::collections::HashMap;
use std::fmt;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Error, Result};

/// An object whose members keep their order and the exact text of their values.
/// Names are given as JSON strings, with their quotes. Each call on one member takes constant time.
#[derive(Clone, Debug, Default)]
pub struct Object {
    /// For each name: its place in the order, and its value.
    members: HashMap<String, (u64, String)>,
    inserted: u64,
}

impl Object {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        check_object(text)
            .map_err(|reason| Error::corrupt(format!("it is not a JSON object: {reason}")))?;
        let (mut object, mut name, mut start) = (Self::default(), None, 0);
        for (at, mark, _) in punctuation(text).filter(|&(.., depth)| depth == 1) {
            let part = text[start..at].trim();
            start = at + 1;
            if mark == b':' {
                name = Some(part);
            } else if let Some(name) = name.take() {
                object.insert(name, part);
            }
        }
        Ok(object)
    }

    /// The number of members.
    pub fn count(&self) -> usize {
        self.members.len()
    }

    /// The text of a member's value.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.members.get(&canonical(name)).map(|(_, text)| text.as_str())
    }

    /// A name that is there already keeps its place.
    pub(crate) fn insert(&mut self, name: &str, text: &str) {
        self.inserted += 1;
        let member = self.members.entry(canonical(name)).or_insert((self.inserted, String::new()));
        text.clone_into(&mut member.1);
    }

    pub(crate) fn delete(&mut self, name: &str) -> bool {
        self.members.remove(&canonical(name)).is_some()
    }

    /// Each name with the text of its value, in order.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_unstable_by_key(|(_, (place, _))| place);
        members.into_iter().map(|(name, (_, text))| (name.as_str(), text.as_str()))
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (number, (name, text)) in self.entries().enumerate() {
            write!(f, "{}{name}: {text}", if number == 0 { "" } else { ", " })?;
        }
        f.write_str("}")
    }
}

/// One spelling for a JSON string, whichever of its characters were escaped.
fn canonical(name: &str) -> String {
    let decoded = name.contains('\\').then(|| serde_json::from_str::<Value>(name).ok()).flatten();
    decoded.map_or_else(|| name.to_owned(), |name| name.to_string())
}

/// Says why `text` is not a JSON object, if it is not.
pub(super) fn check_object(text: &str) -> Result<(), String> {
    // A parser that skips a value checks its syntax but sets no limit on numbers or nesting.
    let strict = replace_non_finite(text, |word| format!("[{}]", " ".repeat(word.len() - 2)));
    serde_json::from_str::<&RawValue>(&strict).map_err(|error| error.to_string())?;
    if text.trim_start().starts_with('{') { Ok(()) } else { Err("it must begin with \"{\"".into()) }
}

/// How many objects and lists lie inside one another, at the deepest place.
pub(super) fn depth(text: &str) -> usize {
    punctuation(text).map(|(.., depth)| depth).max().unwrap_or(0)
}

/// Each bracket, comma and colon outside a string: its position, itself, and the depth of the
/// object or list that it belongs to.
fn punctuation(text: &str) -> impl Iterator<Item = (usize, u8, usize)> {
    let mut open = 0usize;
    outside_strings(text).filter_map(move |(at, byte)| {
        open += usize::from(matches!(byte, b'{' | b'['));
        let depth = open;
        open = open.saturating_sub(usize::from(matches!(byte, b'}' | b']')));
        b"{}[],:".contains(&byte).then_some((at, byte, depth))
    })
}

fn outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut escaped) = (false, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        in_string ^= byte == b'"' && !escaped;
        escaped = in_string && byte == b'\\' && !escaped;
        !in_string
    })
}

/// Replaces `NaN`, `Infinity` and `-Infinity` wherever they stand outside a string.
pub(crate) fn replace_non_finite(text: &str, stand_in: impl Fn(&str) -> String) -> String {
    let (mut out, mut done) = (String::with_capacity(text.len()), 0);
    for (at, _) in outside_strings(text).filter(|(_, byte)| b"NI-".contains(byte)) {
        let words = ["NaN", "Infinity", "-Infinity"];
        if at >= done
            && let Some(word) = words.into_iter().find(|word| text[at..].starts_with(word))
        {
            out.extend([&text[done..at], &stand_in(word)]);
            done = at + word.len();
        }
    }
    out + &text[done..]
}
