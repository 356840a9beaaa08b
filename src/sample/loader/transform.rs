//! Work on each sample that runs on a loader's threads.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use super::worker::{Task, Worker};
use crate::sample::buffers::Buffers;
use crate::sample::dataset::Dataset;
use crate::{Error, Result};

/// Decodes or augments each sample of a batch `B`, and collates the results.
///
/// ```
/// use chunkwell::array::ArraySpec;
/// use chunkwell::sample::{Buffer, Buffers, Loader, Rows, Transform};
///
/// struct Invert;
///
/// impl Transform<Vec<u8>> for Invert {
///     type Sample = u8;
///     type Batch = Buffer;
///
///     fn sample(&self, batch: &Vec<u8>, at: usize) -> chunkwell::Result<u8> {
///         Ok(255 - batch[at])
///     }
///
///     fn sample_bytes(&self, _: &u8) -> u64 {
///         1
///     }
///
///     fn collate(&self, samples: Vec<u8>, buffers: &Buffers) -> chunkwell::Result<Buffer> {
///         let mut batch = buffers.take(samples.len())?;
///         batch.copy_from_slice(&samples);
///         Ok(batch)
///     }
/// }
///
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_array("x", ArraySpec::new::<u8>(&[0]))?.append(&[0u8, 1, 2])?;
/// txn.commit()?;
///
/// let data = Rows::<u8>::new(store.read()?.array("x")?)?;
/// let mut loader = Loader::options().batch_size(2).start_with(data, [2, 0], Invert)?;
/// assert_eq!(loader.next().transpose()?.as_deref(), Some(&[253, 255][..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Transform<B>: Send + Sync + 'static {
    /// What becomes of one sample.
    type Sample: Send + 'static;
    /// What the loader yields.
    type Batch: Send + 'static;

    /// Transforms the sample at place `at` of `batch`. An error gets the sample's index.
    fn sample(&self, batch: &B, at: usize) -> Result<Self::Sample>;

    /// The memory that a result takes, which counts against the loader's bound.
    fn sample_bytes(&self, sample: &Self::Sample) -> u64;

    /// Makes a batch of the results, which are in the order of their samples.
    fn collate(&self, samples: Vec<Self::Sample>, buffers: &Buffers) -> Result<Self::Batch>;
}

/// The results of a run, or the place of the sample that failed.
type Run<T> = thread::Result<Result<Vec<T>, (usize, Error)>>;

/// Does a worker's tasks until there are no more.
pub(super) fn serve<D: Dataset, X: Transform<D::Batch>>(
    mut worker: Worker<D, D::Batch, Run<X::Sample>, X::Batch>,
    transform: &X,
    batch_size: usize,
    buffers: &Buffers,
) {
    let bytes = |samples: &[X::Sample]| {
        samples.iter().map(|sample| transform.sample_bytes(sample)).fold(0, u64::saturating_add)
    };
    let mut is_first = true;
    let mut run = |worker: &Worker<_, _, _, _>, batch: &D::Batch, places: Range<usize>| {
        let samples = places.map(|at| transform.sample(batch, at).map_err(|error| (at, error)));
        let samples: Vec<_> = samples.collect::<Result<_, _>>()?;
        if std::mem::take(&mut is_first) {
            worker.grew((bytes(&samples) / samples.len() as u64).saturating_mul(batch_size as u64));
        }
        Ok(samples)
    };
    while let Some(task) = worker.task() {
        let made = match task {
            Task::Read(ticket, batch) => {
                worker.share(ticket, batch);
                continue;
            }
            Task::Transform(batch, places) => caught(|| run(&worker, &batch, places)),
        };
        let Some((ticket, _, runs)) = worker.made(made) else { continue };
        let outcome = caught(|| {
            let mut samples = Vec::with_capacity(ticket.indices.len());
            for run in runs {
                let named = |(at, error): (usize, Error)| {
                    error.context(format_args!("in the transform of sample {}", ticket.indices[at]))
                };
                samples.extend(run.unwrap_or_else(|it| panic::resume_unwind(it)).map_err(named)?);
            }
            worker.grew(bytes(&samples));
            transform.collate(samples, buffers)
        });
        worker.finish(ticket, outcome);
    }
}

fn caught<T>(work: impl FnOnce() -> T) -> thread::Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work))
}
