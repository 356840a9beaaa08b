//! Work that visits a whole commit: checking it, copying it, and proving a deferred one complete.

mod check;
mod copy;
mod draft;
mod survey;

pub use check::{Damage, Report};

pub(crate) use draft::Draft;
pub(super) use survey::{used_extents, verify_deferred};
