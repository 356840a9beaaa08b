//! Requests for ranges of one object, through `object_store`.

mod aws;
mod client;
mod failure;
#[cfg(feature = "convert")]
mod list;
mod runtime;
mod service;
mod transport;

pub(super) use client::{Client, Head};
pub(super) use failure::replaced;
#[cfg(feature = "convert")]
pub(crate) use list::list;
pub(super) use runtime::{Task, Turn, spawn};
