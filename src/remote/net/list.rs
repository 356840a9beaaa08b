//! Listing the objects of a bucket.

use std::path::Path;

use object_store::list::PaginatedListOptions;

use super::client::{Client, Retries};
use super::failure::{Next, next_after, unreachable};
use super::runtime::Task;
use super::transport::Witness;
use crate::remote::settings::Settings;
use crate::{Error, ErrorKind, Result};

/// The keys that start with `prefix` in the bucket of `address`. Unless it `is_deep`, it leaves out
/// those that have a further slash.
pub(crate) fn list(
    address: &Path,
    settings: &Settings,
    prefix: &str,
    is_deep: bool,
) -> Result<Vec<String>> {
    let (client, prefix) = (Client::new(address, &settings.storage_options)?, prefix.to_owned());
    Task::start(async move { keys(&client, &prefix, is_deep).await })?.wait()
}

async fn keys(client: &Client, prefix: &str, is_deep: bool) -> Result<Vec<String>> {
    let (mut keys, mut retries) = (Vec::new(), Retries::at_open(client));
    let delimiter = (!is_deep).then(|| "/".into());
    let mut options = PaginatedListOptions { delimiter, ..PaginatedListOptions::default() };
    loop {
        let Some(bucket) = client.connect()?.bucket else {
            let message = "a web server lists no files; give a list, or a range such as {000..099}";
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let witness = Witness::default();
        options.extensions.insert(witness.clone());
        let Ok(page) = bucket.list_paginated(Some(prefix), options.clone()).await else {
            let next = match next_after(witness.ending()) {
                Next::WithoutRanges | Next::TooShort => {
                    Next::Retry(unreachable("its list of objects cannot be read"))
                }
                next => next,
            };
            retries.after(next).await.map_err(|error| error.context("cannot list the bucket"))?;
            continue;
        };
        keys.extend(page.result.objects.into_iter().map(|object| object.location.into()));
        if page.page_token.is_none() || page.page_token == options.page_token {
            return Ok(keys);
        }
        (options.page_token, retries) = (page.page_token, Retries::at_open(client));
    }
}
