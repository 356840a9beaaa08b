//! Reads composed [`Columns`]. Rows of a fixed width go from each store straight to their places in
//! one buffer.

use std::ops::DerefMut;
use std::sync::Arc;

use super::buffers::{Buffer, Buffers};
use super::columns::{Column, ColumnBatch, Columns, ColumnsBatch};
use super::composed::{Composed, Step};
use super::dataset::Dataset;
use super::gather::{column_bytes, find_records, read_fixed, read_rows, read_rows_in_place};
use super::join::{Order, unlike};
use super::kind::ColumnKind;
use super::plan::Plan;
use super::table::copy_records;
use super::windows::Windows;
use crate::array::Array;
use crate::array::memory::zeroed;
use crate::{Error, ErrorKind, Result};

/// One column of a batch. For the binding.
#[derive(Debug)]
pub enum Cells<B = Buffer> {
    /// Rows of a fixed width.
    Fixed(B),
    /// Anything else.
    Other(ColumnBatch),
}

impl Composed<Columns> {
    /// Windows of `size` rows of one array, or of several that follow each other. Window `i` starts
    /// at row `i * stride`, and rows that fill no whole window at the end are left out.
    ///
    /// ```
    /// use chunkwell::array::ArraySpec;
    /// use chunkwell::sample::{Column, ColumnBatch, Columns, Composed, Dataset};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
    /// let mut txn = store.write()?;
    /// txn.create_array("tokens", ArraySpec::new::<u8>(&[0]))?.append(&[0u8, 1, 2, 3, 4, 5])?;
    /// txn.commit()?;
    ///
    /// let tokens = Columns::new([Column::Rows(store.read()?.array("tokens")?)])?;
    /// let windows = Composed::new(tokens).windows(3, 2)?;
    /// assert_eq!(windows.len(), 2);
    /// assert_eq!(windows.read(&[1])?.columns, [ColumnBatch::Fixed(vec![2, 3, 4])]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn windows(&self, size: u64, stride: u64) -> Result<Self> {
        let invalid = |message| Error::new(ErrorKind::InvalidInput, message);
        if size == 0 || stride == 0 {
            return Err(invalid("the size and the stride of windows must be at least 1"));
        }
        let kind = match self.kinds()?.map(AsRef::as_ref) {
            Some([kind]) if self.epochs_to_cover().is_none() && !self.has_windows() => {
                kind.clone().windows(size)
            }
            _ => None,
        };
        let kind = kind.ok_or_else(|| {
            invalid(
                "windows are cut from the rows of one array, or of several with one type and \
                 row shape, and not from tables, records, windows or mixtures",
            )
        })?;
        let len = self.len().checked_sub(size).map_or(0, |rest| rest / stride + 1);
        let windows = Windows { source: self.clone(), array: only_array, size, stride, len, kind };
        Columns::new([Column::Windows(Box::new(windows))]).map(Self::new)
    }

    fn has_windows(&self) -> bool {
        self.as_part().is_some_and(|part| matches!(part.columns(), [Column::Windows(_)]))
            || self.0.step.inner().iter().any(Self::has_windows)
    }

    /// What the columns of all parts can be read as, unless they differ. The first call opens
    /// every shard.
    #[doc(hidden)]
    pub fn kinds(&self) -> Result<Option<&Arc<[ColumnKind]>>> {
        if let Some(kinds) = self.0.kinds.get() {
            return Ok(kinds.as_ref());
        }
        let mut united = match &self.0.step {
            Step::Part(part) => Some(part.lease()?.kinds.clone()),
            step => step.inner()[0].kinds()?.cloned(),
        };
        for inner in self.0.step.inner().iter().skip(1) {
            united = united.zip(inner.kinds()?).and_then(|(a, b)| {
                let columns = a.iter().zip(b.iter()).map(|(a, b)| a.unite(b));
                if a == *b {
                    Some(b.clone())
                } else {
                    (a.len() == b.len()).then(|| columns.collect())?
                }
            });
        }
        Ok(self.0.kinds.get_or_init(|| united).as_ref())
    }
}

fn only_array(part: &Columns) -> &Array {
    let [Column::Rows(array)] = part.columns() else {
        unreachable!("`windows` has checked the parts")
    };
    array
}

/// Reads the `len` samples of a plan whose parts can all be read as `kinds`.
fn read_alike<B: DerefMut<Target = [u8]>>(
    plan: &Plan<'_, Columns>,
    len: usize,
    kinds: &[ColumnKind],
    allocate: impl Fn(usize) -> Result<B>,
) -> Result<Vec<Cells<B>>> {
    let buffer =
        |kind: &ColumnKind| kind.sample_bytes().map(|bytes| allocate(bytes.saturating_mul(len)));
    let mut buffers =
        kinds.iter().map(|kind| buffer(kind).transpose()).collect::<Result<Vec<_>>>()?;
    let (mut order, mut batches) = (Order::new(len)?, vec![Vec::new(); kinds.len()]);
    let mut placed: Vec<_> = kinds.iter().map(|_| None).collect();
    for wave in plan.waves() {
        let wave = wave?;
        let is_whole = wave.iter().map(|group| group.rows.len()).sum::<usize>() == len;
        for group in &wave {
            group.part().check_keys(group.rows)?;
            order.add(group.places);
        }
        for (column, (kind, buffer)) in kinds.iter().zip(&mut buffers).enumerate() {
            if let Some(buffer) = buffer {
                read_fixed(&wave, column, |_, at| at, &mut (&mut **buffer).into(), &|| Ok(()))?;
                continue;
            }
            let batches = &mut batches[column];
            if let ColumnKind::Packed { window: None, row_shape, .. } = kind {
                if is_whole
                    && let Some(rows) = read_rows_in_place(&wave, column)?
                    && rows.row_shape() == row_shape
                {
                    placed[column] = Some(Cells::Other(ColumnBatch::Packed(rows)));
                    continue;
                }
                batches.extend(
                    read_rows(&wave, column, None, &|| Ok(()))?
                        .into_iter()
                        .map(ColumnBatch::Packed),
                );
            } else if let Some(found) = find_records(&wave, column, &|| Ok(()))? {
                batches.push(ColumnBatch::Records(copy_records(&found)?));
            } else {
                for group in &wave {
                    batches.push(group.part().columns()[column].read(group.rows)?);
                }
            }
        }
    }
    let read =
        buffers.into_iter().zip(placed).map(|(buffer, rows)| buffer.map(Cells::Fixed).or(rows));
    let cells = kinds.iter().zip(read).zip(batches).map(|((kind, cells), batches)| {
        cells.map_or_else(|| order.join_column(kind, batches).map(Cells::Other), Ok)
    });
    cells.collect()
}

/// All parts must have the same types and shapes, except that a column which is packed in some
/// is read as packed from all.
impl Dataset for Composed<Columns> {
    type Batch = ColumnsBatch;

    fn len(&self) -> u64 {
        self.0.len
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        let Some(kinds) = self.kinds()? else { return self.plan(indices)?.batch_bytes() };
        let fixed =
            kinds.iter().filter_map(ColumnKind::sample_bytes).fold(0, usize::saturating_add);
        let mut total = fixed.saturating_mul(indices.len()) as u64;
        let others: Vec<_> =
            (0..kinds.len()).filter(|&at| kinds[at].sample_bytes().is_none()).collect();
        if !others.is_empty() {
            for wave in self.plan(indices)?.waves() {
                let wave = wave?;
                for &column in &others {
                    total = total.saturating_add(column_bytes(&wave, column)?);
                }
            }
        }
        Ok(total)
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.plan(indices)?.prefetch()
    }

    fn read(&self, indices: &[u64]) -> Result<ColumnsBatch> {
        let kinds = self.kinds()?.ok_or_else(unlike)?;
        let cells = read_alike(&self.plan(indices)?, indices.len(), kinds, zeroed)?;
        let columns = cells.into_iter().map(|cells| match cells {
            Cells::Fixed(bytes) => ColumnBatch::Fixed(bytes),
            Cells::Other(batch) => batch,
        });
        Ok(ColumnsBatch { indices: indices.to_vec(), columns: columns.collect() })
    }
}

/// Composed columns whose parts may differ, read into a loader's buffers. For the binding.
#[derive(Clone, Debug)]
pub struct Pooled(pub Composed<Columns>);

/// A batch of [`Pooled`].
#[derive(Debug)]
pub struct PooledBatch {
    /// The samples' numbers.
    pub indices: Vec<u64>,
    /// See [`Plan::labels`].
    pub labels: Vec<u32>,
    /// One for the whole batch, or one for each part if they differ.
    pub pieces: Vec<Piece>,
}

/// Samples of a batch that are alike.
#[derive(Debug)]
pub struct Piece {
    /// Where they belong in the batch.
    pub places: Vec<usize>,
    /// What each column is.
    pub kinds: Arc<[ColumnKind]>,
    /// What each column holds.
    pub columns: Vec<Cells>,
}

impl Dataset for Pooled {
    type Batch = PooledBatch;

    fn len(&self) -> u64 {
        self.0.len()
    }

    fn batch_bytes(&self, indices: &[u64]) -> Result<u64> {
        self.0.batch_bytes(indices)
    }

    fn prefetch(&self, indices: &[u64]) -> Result<()> {
        self.0.prefetch(indices)
    }

    fn read(&self, indices: &[u64]) -> Result<PooledBatch> {
        self.read_with(indices, &Buffers::default())
    }

    fn read_with(&self, indices: &[u64], buffers: &Buffers) -> Result<PooledBatch> {
        self.read_plan(&self.0.plan(indices)?, indices, buffers)
    }
}

impl Pooled {
    /// Reads what its dataset has planned for `indices`.
    pub fn read_plan(
        &self,
        plan: &Plan<'_, Columns>,
        indices: &[u64],
        buffers: &Buffers,
    ) -> Result<PooledBatch> {
        let mut pieces = Vec::new();
        if let Some(kinds) = self.0.kinds()?.cloned() {
            let columns = read_alike(plan, indices.len(), &kinds, |len| buffers.take(len))?;
            pieces.push(Piece { places: (0..indices.len()).collect(), kinds, columns });
        } else {
            plan.for_each(|group| {
                let columns =
                    group.part().read(group.rows)?.columns.into_iter().map(|batch| match batch {
                        ColumnBatch::Fixed(bytes) => Cells::Fixed(bytes.into()),
                        batch => Cells::Other(batch),
                    });
                let (places, kinds) = (group.places.to_vec(), group.part().kinds.clone());
                pieces.push(Piece { places, kinds, columns: columns.collect() });
                Ok(())
            })?;
        }
        Ok(PooledBatch { indices: indices.to_vec(), labels: plan.labels().to_vec(), pieces })
    }
}
