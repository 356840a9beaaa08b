//! The store through its public calls, in one process.
#![cfg(feature = "testing")]
#![allow(clippy::unwrap_used)]

mod model;
mod support;
