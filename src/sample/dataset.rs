//! Numbered samples in one fixed snapshot: the trait, an array's rows, and pairs.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::buffers::Buffers;
use crate::array::{Array, Element};
use crate::{Error, ErrorKind, Result};

/// Samples numbered from zero, which are read a batch at a time.
///
/// A tuple of two datasets is a dataset of pairs, as long as the shorter of the two. Make it with
/// [`pair`], which refuses unequal lengths.
///
/// ```
/// use chunkwell::sample::{Dataset, Loader};
///
/// struct Squares;
///
/// impl Dataset for Squares {
///     type Batch = Vec<u64>;
///
///     fn len(&self) -> u64 {
///         100
///     }
///
///     fn batch_bytes(&self, indices: &[u64]) -> chunkwell::Result<u64> {
///         Ok(8 * indices.len() as u64)
///     }
///
///     fn read(&self, indices: &[u64]) -> chunkwell::Result<Vec<u64>> {
///         Ok(indices.iter().map(|i| i * i).collect())
///     }
/// }
///
/// let mut loader = Loader::options().batch_size(2).start(Squares, [9, 4])?;
/// assert_eq!(loader.next().transpose()?, Some(vec![81, 16]));
/// # Ok::<(), chunkwell::Error>(())
/// ```
pub trait Dataset: Send + Sync + 'static {
    /// The samples of one read.
    type Batch: Send + 'static;

    /// The number of samples.
    fn len(&self) -> u64;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that [`read`](Self::read) would return, found without reading the samples.
    fn batch_bytes(&self, indices: &[u64]) -> Result<u64>;

    /// Starts fetching these samples, if they are in a [remote](crate::remote) store. A
    /// [`Loader`](super::Loader) that has had to wait for the network calls it for coming batches.
    fn prefetch(&self, _indices: &[u64]) -> Result<()> {
        Ok(())
    }

    /// The samples at `indices`, in that order.
    fn read(&self, indices: &[u64]) -> Result<Self::Batch>;

    /// The same, for a [`Loader`](super::Loader), which offers memory that it reuses.
    fn read_with(&self, indices: &[u64], _buffers: &Buffers) -> Result<Self::Batch> {
        self.read(indices)
    }
}

/// Lets several loaders share one dataset.
impl<D: Dataset + ?Sized> Dataset for Arc<D> {
    type Batch = D::Batch;

    fn len(&self) -> u64 {
        D::len(self)
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        D::batch_bytes(self, indices)
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        D::prefetch(self, indices)
    }

    fn read(&self, indices: &[u64]) -> Result<D::Batch> {
        D::read(self, indices)
    }

    fn read_with(&self, indices: &[u64], buffers: &Buffers) -> Result<D::Batch> {
        D::read_with(self, indices, buffers)
    }
}

/// The rows of an array of `T`. A batch is the rows' elements, one row after another.
///
/// ```
/// use chunkwell::array::ArraySpec;
/// use chunkwell::sample::{Dataset, Rows};
///
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_array("x", ArraySpec::new::<u8>(&[0, 2]))?.append(&[1u8, 2, 3, 4])?;
/// txn.commit()?;
///
/// let rows = Rows::<u8>::new(store.read()?.array("x")?)?;
/// assert_eq!(rows.read(&[1, 0])?, [3, 4, 1, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Rows<T> {
    array: Array,
    element: PhantomData<fn() -> T>,
}

impl<T: Element> Rows<T> {
    /// The rows along the first axis. Fails unless the array holds `T`.
    pub fn new(array: Array) -> Result<Self> {
        array.take::<T>(&[])?;
        Ok(Self { array, element: PhantomData })
    }
}

impl<T: Element + Send + 'static> Dataset for Rows<T> {
    type Batch = Vec<T>;

    fn len(&self) -> u64 {
        self.array.len()
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        Ok(self.array.row_bytes().unwrap_or(usize::MAX).saturating_mul(indices.len()) as u64)
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.array.prefetch_rows(indices)
    }

    fn read(&self, indices: &[u64]) -> Result<Vec<T>> {
        self.array.take(indices)
    }
}

impl<T> fmt::Debug for Rows<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("array", &self.array).finish_non_exhaustive()
    }
}

/// Two datasets as one of pairs. Fails unless they are equally long.
///
/// Samples are paired by position. [`Columns`](super::Columns) also compares the keys of tables.
///
/// ```
/// use chunkwell::array::ArraySpec;
/// use chunkwell::sample::{Records, Rows, pair};
///
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.put("cat", "meow")?;
/// txn.create_array("labels", ArraySpec::new::<u8>(&[0]))?.append(&[0u8, 1])?;
/// txn.commit()?;
///
/// let snap = store.read()?;
/// let labels = Rows::<u8>::new(snap.array("labels")?)?;
/// assert!(pair(Records::new(snap), labels).is_err(), "one image has two labels");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn pair<A: Dataset, B: Dataset>(first: A, second: B) -> Result<(A, B)> {
    common_len(&[first.len(), second.len()]).map(|_| (first, second))
}

/// The length that all parts of a dataset must have.
pub(super) fn common_len(lengths: &[u64]) -> Result<u64> {
    let message = match lengths {
        [first, rest @ ..] if rest.iter().all(|len| len == first) => return Ok(*first),
        [] => "a dataset needs at least one table or array".to_owned(),
        _ => format!("the parts of a dataset must be equally long, not {lengths:?}"),
    };
    Err(Error::new(ErrorKind::InvalidInput, message))
}

impl<A: Dataset, B: Dataset> Dataset for (A, B) {
    type Batch = (A::Batch, B::Batch);

    fn len(&self) -> u64 {
        self.0.len().min(self.1.len())
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        Ok(self.0.batch_bytes(indices)?.saturating_add(self.1.batch_bytes(indices)?))
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.0.prefetch(indices).and_then(|()| self.1.prefetch(indices))
    }

    fn read(&self, indices: &[u64]) -> Result<Self::Batch> {
        Ok((self.0.read(indices)?, self.1.read(indices)?))
    }

    fn read_with(&self, indices: &[u64], buffers: &Buffers) -> Result<Self::Batch> {
        Ok((self.0.read_with(indices, buffers)?, self.1.read_with(indices, buffers)?))
    }
}
