//! The public handles for reading.

use std::sync::Arc;

use super::directory::Directory;
use super::interrupt::Interrupt;
use super::layout::Layout;
use super::origin::Origin;
use super::read::{BlockSource, Reader};
use crate::{OwnedTable, Result, Snapshot};

/// An array as one snapshot sees it. It keeps the snapshot alive, and is cheap to clone.
///
/// ```
/// use chunkwell::array::ArraySpec;
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_array("x", ArraySpec::new::<u8>(&[3, 2]))?.write(.., &[1u8, 2, 3, 4, 5, 6])?;
/// txn.commit()?;
///
/// let x = store.read()?.array("x")?;
/// assert_eq!(x.read::<u8>(&[0..3, 1..2])?, [2, 4, 6]);
/// assert_eq!(x.take::<u8>(&[2, 0])?, [5, 6, 1, 2]);
/// assert_eq!(x.view::<u8>(&[1..2])?, [3, 4]); // No copy.
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone)]
pub struct Array {
    pub(super) table: OwnedTable,
    pub(super) layout: Arc<Layout>,
    pub(super) directory: Arc<Directory>,
}

impl Array {
    /// The snapshot that the array belongs to.
    pub fn snapshot(&self) -> &Snapshot {
        self.table.snapshot()
    }

    #[inline]
    pub(super) fn reader(&self) -> Reader<'_> {
        let (origin, table) = (Origin::Snapshot(self.snapshot()), self.table.as_table());
        let directory = Some(&*self.directory);
        Reader {
            layout: &self.layout,
            source: BlockSource { directory, ..BlockSource::new(origin, table) },
        }
    }

    #[inline]
    pub(super) fn layout(&self) -> &Layout {
        &self.layout
    }
}

/// An array borrowed for reading, from an [`Array`] or from a write transaction.
///
/// ```
/// use chunkwell::array::{ArrayRef, ArraySpec};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_array("x", ArraySpec::new::<u32>(&[0]))?.append(&[1u32, 2, 3])?;
///
/// let sum = |x: ArrayRef<'_>| x.read::<u32>(..).map(|all| all.iter().sum::<u32>());
/// assert_eq!(sum(txn.read_array("x")?)?, 6);
/// txn.commit()?;
/// assert_eq!(sum(store.read()?.array("x")?.as_array_ref())?, 6);
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone)]
pub struct ArrayRef<'a> {
    pub(super) layout: Held<'a>,
    pub(super) source: BlockSource<'a>,
}

#[derive(Clone)]
pub(super) enum Held<'a> {
    Borrowed(&'a Layout),
    Owned(Arc<Layout>),
}

impl<'a> ArrayRef<'a> {
    /// Makes long reads call `check` on the calling thread, about once for each MiB or 256 blocks.
    /// An error from it ends the read; one of the kind `Interrupted` is returned unchanged.
    #[must_use]
    pub fn with_interrupt(mut self, check: &'a (dyn Fn() -> Result<()> + Sync)) -> Self {
        self.source.interrupt = Interrupt(Some(check));
        self
    }

    #[inline]
    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { layout: self.layout(), source: self.source }
    }

    #[inline]
    pub(super) fn layout(&self) -> &Layout {
        match &self.layout {
            Held::Borrowed(layout) => layout,
            Held::Owned(layout) => layout,
        }
    }
}
