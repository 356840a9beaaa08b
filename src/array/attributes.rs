//! JSON attributes of arrays and groups. The text is checked and then kept exactly as given, so
//! numbers and key order survive. It is stored apart, so opening an array never reads it.

use super::hierarchy::{missing, normalise};
use super::invalid;
use super::non_finite::blank_non_finite;
use super::read::Origin;
use crate::store::Kind;
use crate::{Error, Result, WriteTxn};

/// The catalog name of a path's attributes. The root's is one that no other path can have.
fn entry_name(path: &str) -> &str {
    if path.is_empty() { "/" } else { path }
}

impl Origin<'_> {
    pub(super) fn attributes(self, path: &str) -> Result<String> {
        self.call(|| {
            let path = normalise(path)?;
            self.node_kind(path)?.ok_or_else(|| missing("array or group", path))?;
            let entry = self.catalog().get(Kind::ATTRIBUTES, entry_name(path))?;
            let text = str::from_utf8(entry.map_or(b"{}", |entry| entry.metadata));
            Ok(text.map_err(|_| Error::corrupt("some attributes are not UTF-8"))?.to_owned())
        })
    }
}

impl WriteTxn {
    /// Replaces the attributes of an array or group with `json`, the text of a JSON object.
    /// It may hold bare `NaN`, `Infinity` and `-Infinity`, as Python writes them.
    pub fn set_attributes(&mut self, path: &str, json: &str) -> Result<()> {
        let origin = Origin::Txn(self);
        let name = origin.call(|| {
            let path = normalise(path)?;
            origin.node_kind(path)?.ok_or_else(|| missing("array or group", path))?;
            check_object(json).map(|()| entry_name(path))
        })?;
        match self.open_entry(Kind::ATTRIBUTES, name)? {
            Some(entry) => self.set_metadata(entry, json.as_bytes()),
            None => drop(self.create_entry(Kind::ATTRIBUTES, name, json.as_bytes())?),
        }
        Ok(())
    }
}

fn check_object(json: &str) -> Result<()> {
    // A parser that skips a value checks its syntax but sets no limit on numbers or nesting.
    serde_json::from_str::<&serde_json::value::RawValue>(&blank_non_finite(json))
        .map_err(|error| invalid(format!("the attributes are not JSON: {error}")))?;
    if json.trim_start().starts_with('{') {
        return Ok(());
    }
    Err(invalid("the attributes must be a JSON object"))
}
