//! The forms of value that recur in metadata.

use serde_json::Value;

use super::errors::invalid;
use crate::Result;

pub(super) fn lengths(member: &str, list: &Value) -> Result<Vec<u64>> {
    let length = |len: &Value| len.as_i64().and_then(|len| u64::try_from(len).ok());
    (list.as_array().and_then(|list| list.iter().map(length).collect()))
        .ok_or_else(|| invalid(member, list))
}

/// The name and configuration of an extension, which may be written as a bare name.
pub(super) fn named<'a>(member: &str, extension: &'a Value) -> Result<(&'a str, &'a Value)> {
    let name = extension.as_str().or(extension["name"].as_str());
    Ok((name.ok_or_else(|| invalid(member, extension))?, &extension["configuration"]))
}
