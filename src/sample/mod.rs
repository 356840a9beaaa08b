//! Shuffled, sharded and prefetched reading for training loops.
//!
//! A [`Sampler`] says which samples a process reads and in what order, a [`Dataset`] turns their
//! numbers into data, and a [`Loader`] does that ahead of time on background threads.
//! [`Composed`] makes subsets, concatenations, mixtures and windows of datasets, and reads shards.
//!
//! ```
//! use chunkwell::Store;
//! use chunkwell::sample::{Dataset, Loader, Records, Sampler};
//!
//! # let dir = tempfile::tempdir()?;
//! let store = Store::open_or_create(dir.path().join("data.cw"))?;
//! let mut txn = store.write()?;
//! for i in 0..100 {
//!     txn.put(format!("image-{i:03}"), [i; 64])?;
//! }
//! txn.commit()?;
//!
//! let data = Records::new(store.read()?);
//! for epoch in 0..2 {
//!     let order = Sampler::new(data.len()).seed(7).epoch(epoch).shard(0, 2)?;
//!     let mut seen = 0;
//!     for batch in Loader::options().batch_size(16).start(data.clone(), order.iter())? {
//!         seen += batch?.len();
//!     }
//!     assert_eq!(seen, 50);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Records`] are the keys and values of a table, and [`Rows`] the rows of one array. A
//! [`RecordSet`](crate::array::RecordSet) becomes a dataset as [`Columns`]:
//!
//! ```
//! use chunkwell::array::{RecordColumns, Schema};
//! use chunkwell::sample::{ColumnBatch, Columns, Loader};
//!
//! # let dir = tempfile::tempdir()?;
//! # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
//! let mut txn = store.write()?;
//! let rows = RecordColumns::new(2).text("caption", &["a cat", "a dog"]).values("label", &[3u8, 5]);
//! txn.create_records("train", &Schema::default())?.extend(&rows)?;
//! txn.commit()?;
//!
//! let data = Columns::from(&store.read()?.records("train")?.select(&["label", "caption"])?);
//! for batch in Loader::options().batch_size(2).start(data, [1, 0])? {
//!     let [ColumnBatch::Fixed(labels), ColumnBatch::Packed(captions)] = &batch?.columns[..] else {
//!         return Err("the columns have other types".into());
//!     };
//!     assert_eq!((labels[0], captions.row(0).as_str()?), (5, "a dog"));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffers;
mod columns;
mod composed;
mod dataset;
mod gather;
mod join;
pub(crate) mod keys;
mod kind;
mod loader;
mod mixture;
mod part;
mod permutation;
mod plan;
mod pooled;
mod sampler;
mod shards;
pub(crate) mod table;
mod windows;

pub use buffers::{Buffer, Buffers};
pub use columns::{Column, ColumnBatch, Columns, ColumnsBatch};
pub use composed::{Composed, MAX_NESTING};
pub use dataset::{Dataset, Rows, pair};
pub use keys::KeyChoice;
pub use loader::{Loader, LoaderOptions, LoaderStats, Transform};
#[doc(hidden)]
pub use loader::{Meter, Task, Ticket, Worker, Workload};
pub use sampler::{Indices, Sampler, Shuffle};
pub use table::Records;
#[doc(hidden)]
pub use {
    gather::{find_records, read_fixed, read_rows},
    kind::ColumnKind,
    part::Holds,
    plan::{Group, Plan},
    pooled::{Cells, Piece, Pooled, PooledBatch},
    shards::ShardFile,
    table::{Chosen, ForeignRecords},
};
