//! Which bytes of the file are free, and which are held back for whom.
//!
//! Every byte of the data area is in use, *held* or *free*. An extent born in commit *b* and
//! dropped in commit *d* is held while some pinned commit *p* has *b* <= *p* < *d*. Only whole free
//! pages are handed out, so a write never shares a page with committed data.

mod free;
mod held;
mod log;
mod reserve;
mod state;
mod survey;

pub(crate) use free::NOWHERE;
pub(crate) use held::Held;
pub(crate) use log::Checkpoint;
pub(crate) use state::Space;
