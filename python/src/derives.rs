//! PyO3 with the `intern!` of [`crate::once`] in place of its own. Whatever derives a conversion
//! for named fields needs `#[pyo3(crate = "crate::derives")]`.

pub(crate) use pyo3::*;

pub(crate) use crate::once::intern;
