//! The few Python literals that an `.npy` header is made of.

use crate::{Error, Result};

const MAX_DEPTH: usize = 64;

#[derive(Debug, PartialEq)]
pub(super) enum Literal<'a> {
    /// What stands between the quotes, with its escapes left as they are.
    Text(&'a str),
    Integer(u64),
    Bool(bool),
    /// A list or a tuple.
    Sequence(Vec<Literal<'a>>),
}

pub(super) struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Reads one literal that fills `text`.
    pub(super) fn whole(text: &'a str) -> Result<Literal<'a>> {
        let mut parser = Self { rest: text };
        let literal = parser.literal(0)?;
        parser.end().map(|()| literal)
    }

    /// Reads a dictionary that fills `text`: each key with the text of its value.
    pub(super) fn dictionary(text: &'a str) -> Result<Vec<(Literal<'a>, &'a str)>> {
        let mut parser = Self { rest: text };
        parser.expect("{")?;
        let members = parser.items("}", |parser| {
            let key = parser.literal(0)?;
            parser.expect(":")?;
            let from = parser.rest;
            parser.literal(0)?;
            Ok((key, from[..from.len() - parser.rest.len()].trim()))
        })?;
        parser.end().map(|()| members)
    }

    fn literal(&mut self, depth: usize) -> Result<Literal<'a>> {
        for (open, close) in [("(", ")"), ("[", "]")] {
            if depth < MAX_DEPTH && self.accept(open) {
                return self
                    .items(close, |parser| parser.literal(depth + 1))
                    .map(Literal::Sequence);
            }
        }
        for (word, value) in [("True", true), ("False", false)] {
            if self.accept(word) {
                return Ok(Literal::Bool(value));
            }
        }
        // Python 2 wrote u'text' and 5L.
        self.accept("u");
        for (opening, quote) in [("'", '\''), ("\"", '"')] {
            if self.accept(opening) {
                return self.text(quote);
            }
        }
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &self.rest[..self.rest.len() - rest.len()];
        let number = digits.parse().map_err(|_| self.unexpected())?;
        self.rest = rest.strip_prefix('L').unwrap_or(rest);
        Ok(Literal::Integer(number))
    }

    fn text(&mut self, quote: char) -> Result<Literal<'a>> {
        let mut escaped = false;
        let closes = |c: char| {
            let closes = c == quote && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        let (text, rest) = self.rest.split_once(closes).ok_or_else(|| self.unexpected())?;
        self.rest = rest;
        Ok(Literal::Text(text))
    }

    fn items<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(close) {
            items.push(item(self)?);
            if !self.accept(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn accept(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn end(&self) -> Result<()> {
        if self.rest.trim().is_empty() { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> Error {
        let place: String = self.rest.chars().take(24).collect();
        Error::corrupt(format!("the header cannot be read at {:?}", place.trim_end()))
    }
}
