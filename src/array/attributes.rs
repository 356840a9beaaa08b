//! JSON attributes of arrays and groups. The text is checked and then kept exactly as given, so
//! numbers and key order survive. It is stored apart, so opening an array never reads it.
//!
//! Calls on single attributes share one parsed copy, so that n of them take O(n) time.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

use super::errors::{invalid, too_large};
use super::json::{self, Object};
use super::origin::Origin;
use super::path::{missing, normalise};
use super::pending::{OpenArrays, OpenAttributes, with_open_arrays};
use crate::store::{Kind, TreeId};
use crate::{Error, Result, Snapshot, WriteTxn};

/// The most objects and lists that may lie inside one another in attributes, the outermost included.
pub const MAX_ATTRIBUTE_DEPTH: usize = 128;

/// How many parsed objects a handle keeps for its snapshots.
const RECENT_OBJECTS: usize = 4;

/// The catalog name of a path's attributes. The root's is one that no other path can have.
fn entry_name(path: &str) -> &str {
    if path.is_empty() { "/" } else { path }
}

fn check_depth(text: &str, outer: usize) -> Result<()> {
    match outer + json::depth(text) {
        ..=MAX_ATTRIBUTE_DEPTH => Ok(()),
        depth => Err(too_large(format!(
            "the attributes are nested {depth} deep, and the limit is {MAX_ATTRIBUTE_DEPTH}"
        ))),
    }
}

fn check(text: &str) -> Result<()> {
    json::check_object(text)
        .map_err(|reason| invalid(format!("the attributes are not a JSON object: {reason}")))?;
    check_depth(text, 0)
}

impl Origin<'_> {
    /// The normal form of a path that has an array or group.
    fn existing(self, path: &str) -> Result<&str> {
        let path = normalise(path)?;
        self.node_kind(path)?.map(|_| path).ok_or_else(|| missing("array or group", path))
    }

    pub(super) fn attributes(self, path: &str) -> Result<String> {
        self.call(|| {
            let path = self.existing(path)?;
            if let Self::Txn(txn) = self
                && let Some(arrays) = txn.attachment::<OpenArrays>()
                && let Some(OpenAttributes { object, entry: Some(_) }) = arrays.attributes.get(path)
            {
                return Ok(object.to_string());
            }
            let entry = self.catalog().get(Kind::ATTRIBUTES, entry_name(path))?;
            let text = str::from_utf8(entry.map_or(b"{}", |entry| entry.metadata));
            Ok(text.map_err(|_| Error::corrupt("some attributes are not UTF-8"))?.to_owned())
        })
    }

    fn parse_attributes(self, path: &str) -> Result<Arc<Object>> {
        let object = Object::parse(&self.attributes(path)?);
        self.call(|| Ok(Arc::new(object.map_err(|error| error.context("some attributes"))?)))
    }
}

impl Snapshot {
    /// The attributes of an array or group, for looking at single ones.
    #[doc(hidden)]
    pub fn parsed_attributes(&self, path: &str) -> Result<Arc<Object>> {
        type Key = (Vec<u8>, String);
        #[derive(Default)]
        struct Recent(Mutex<VecDeque<(Key, Arc<Object>)>>);

        let (recent, key) = (self.shared::<Recent>(), (self.token(), path.to_owned()));
        let recent = || recent.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, object)) = recent().iter().find(|(known, _)| *known == key) {
            return Ok(Arc::clone(object));
        }
        let object = Origin::Snapshot(self).parse_attributes(path)?;
        let mut recent = recent();
        recent.truncate(RECENT_OBJECTS - 1);
        recent.push_front((key, Arc::clone(&object)));
        Ok(object)
    }
}

impl WriteTxn {
    /// Replaces the attributes of an array or group with `json`, the text of a JSON object.
    /// It may hold bare `NaN`, `Infinity` and `-Infinity`, as Python writes them, and be nested
    /// at most [`MAX_ATTRIBUTE_DEPTH`] deep.
    ///
    /// ```
    /// # let dir = tempfile::tempdir().unwrap();
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// let mut txn = store.write()?;
    /// txn.create_group("train")?;
    /// txn.set_attributes("train", r#"{"missing": NaN}"#)?;
    /// assert_eq!(txn.attributes("train")?, r#"{"missing": NaN}"#);
    /// # Ok::<(), chunkwell::Error>(())
    /// ```
    pub fn set_attributes(&mut self, path: &str, json: &str) -> Result<()> {
        let origin = Origin::Txn(self);
        let path =
            origin.call(|| origin.existing(path).and_then(|path| check(json).map(|()| path)))?;
        with_open_arrays(self, |txn, arrays| {
            let entry = txn.attributes_entry(path)?;
            txn.set_metadata(entry, json.as_bytes());
            arrays.attributes.remove(path);
            Ok(())
        })
    }

    /// The attributes of an array or group, for looking at single ones.
    #[doc(hidden)]
    pub fn parsed_attributes(&mut self, path: &str) -> Result<Arc<Object>> {
        self.with_attributes(path, |_, open, _| Ok(Arc::clone(&open.object)))
    }

    /// Sets the attributes that the JSON object `json` names, and keeps the others.
    #[doc(hidden)]
    pub fn update_attributes(&mut self, path: &str, json: &str) -> Result<()> {
        let incoming = Origin::Txn(self).call(|| check(json).and_then(|()| Object::parse(json)))?;
        self.merge_attributes(path, &incoming, |_, _, _| Ok(true))
    }

    /// Adds the members of `incoming`. For a name that is there already, `replaces` is given the
    /// name, the present value and the new one. An error changes nothing.
    pub(crate) fn merge_attributes(
        &mut self,
        path: &str,
        incoming: &Object,
        replaces: impl Fn(&str, &str, &str) -> Result<bool>,
    ) -> Result<()> {
        self.with_attributes(path, |txn, open, path| {
            let mut changes = Vec::new();
            for (name, text) in incoming.entries() {
                check_depth(text, 1)?;
                if open
                    .object
                    .get(name)
                    .map_or(Ok(true), |present| replaces(name, present, text))?
                {
                    changes.push((name, text));
                }
            }
            open.entry = Some(txn.attributes_entry(path)?);
            for (name, text) in changes {
                Arc::make_mut(&mut open.object).insert(name, text);
            }
            Ok(())
        })
    }

    /// Deletes the attribute whose name is the JSON string `name`. Returns whether there was one.
    #[doc(hidden)]
    pub fn remove_attribute(&mut self, path: &str, name: &str) -> Result<bool> {
        self.with_attributes(path, |txn, open, path| {
            if open.object.get(name).is_none() {
                return Ok(false);
            }
            open.entry = Some(txn.attributes_entry(path)?);
            Ok(Arc::make_mut(&mut open.object).delete(name))
        })
    }

    /// Runs `call` on the parsed attributes at `path`, and gives it that path's normal form.
    fn with_attributes<T>(
        &mut self,
        path: &str,
        call: impl FnOnce(&mut Self, &mut OpenAttributes, &str) -> Result<T>,
    ) -> Result<T> {
        let path = Origin::Txn(self).call(|| normalise(path))?;
        with_open_arrays(self, |txn, arrays| {
            let open = match arrays.attributes.entry(path.to_owned()) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(place) => {
                    let object = Origin::Txn(txn).parse_attributes(path)?;
                    place.insert(OpenAttributes { object, entry: None })
                }
            };
            call(txn, open, path)
        })
    }

    fn attributes_entry(&mut self, path: &str) -> Result<TreeId> {
        match self.open_entry(Kind::ATTRIBUTES, entry_name(path))? {
            Some(entry) => Ok(entry),
            None => self.create_entry(Kind::ATTRIBUTES, entry_name(path), b"{}"),
        }
    }
}
