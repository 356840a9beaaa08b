//! Requests for ranges of one object, through `object_store`.

mod aws;
mod client;
mod failure;
mod runtime;
mod service;
mod transport;

pub(super) use client::{Client, Head, Version};
pub(super) use failure::replaced;
pub(super) use runtime::{run, spawn};
