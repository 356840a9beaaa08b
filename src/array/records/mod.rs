//! Records: a group whose arrays are equally long. Each array is a column, and each subgroup a
//! struct. Where a struct is null, so is everything in it, so a column read alone is never wrong.

mod append;
mod batch;
mod catalog;
mod columns;
mod fit;
mod migrate;
mod names;
mod read;
mod schema;
mod write;

pub use batch::{FieldValues, RecordBatch};
pub use columns::RecordColumns;
pub use names::escape_name;
pub use read::{RecordSet, RecordSetRef};
pub use schema::{Field, FieldKind, MAX_COLUMNS, MAX_FIELD_DEPTH, Schema};
pub use write::RecordSetMut;
