//! The crate's sampler and datasets.

mod batches;
mod items;
mod order;
mod parts;
mod samples;

pub(crate) use batches::to_python;
pub(crate) use order::Order;
pub(crate) use samples::Samples;
