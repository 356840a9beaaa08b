//! Subsets, concatenations and mixtures: a tree of maps from an index to an index, over parts.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::dataset::Dataset;
use super::kind::ColumnKind;
use super::mixture::{Mixture, apportion};
use super::part::Part;
use super::permutation::derive;
use crate::{Error, ErrorKind, Result};

/// How deep subsets, concatenations and mixtures may lie within each other.
pub const MAX_NESTING: usize = 64;

const MAX_LEN: u64 = i64::MAX as u64;

/// Up to so many parts, a concatenation takes in those of its operands, and gets no deeper.
const MOST_SPLICED: usize = 1 << 16;

/// Any subset, concatenation or mixture of datasets of one type: [`Columns`](super::Columns),
/// [`Records`](super::Records) or [`Rows`](super::Rows).
///
/// It is computed, not stored, and cheap to clone. A batch is one batched read for each part that
/// it touches. Its order is the same on every platform and in every release.
///
/// ```
/// use chunkwell::array::ArraySpec;
/// use chunkwell::sample::{Composed, Dataset, Rows};
///
/// # let dir = tempfile::tempdir()?;
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// txn.create_array("web", ArraySpec::new::<u8>(&[0]))?.append(&[0u8; 100])?;
/// txn.create_array("books", ArraySpec::new::<u8>(&[0]))?.append(&[1u8; 10])?;
/// txn.commit()?;
///
/// let open = |name| Rows::<u8>::new(store.read()?.array(name)?).map(Composed::new);
/// let (web, books) = (open("web")?, open("books")?);
/// let both = Composed::concat([web.slice(0..2)?, books.clone()])?;
/// assert_eq!(both.read(&[2, 1])?, [1, 0]);
///
/// let train = web.split(&[0.9, 0.1], 7)?.remove(0);
/// let mixed = Composed::mix([(train, 3.0), (books, 1.0)], Some(8), 7)?;
/// let epoch = mixed.at_epoch(2).read(&Vec::from_iter(0..8))?;
/// assert_eq!(epoch.iter().sum::<u8>(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Composed<D>(pub(super) Arc<Node<D>>);

pub(super) struct Node<D> {
    pub(super) len: u64,
    pub(super) step: Step<D>,
    depth: usize,
    /// How many epochs it takes until every sample has come, if they differ at all.
    cycle: Option<u64>,
    /// What all the parts can be read as, once a read has asked.
    pub(super) kinds: OnceLock<Option<Arc<[ColumnKind]>>>,
}

pub(super) enum Step<D> {
    Part(Part<D>),
    Stride {
        inner: Composed<D>,
        start: u64,
        step: i64,
    },
    List {
        inner: Composed<D>,
        indices: Box<[u64]>,
    },
    /// A run of a shuffled order.
    Shuffled {
        inner: Composed<D>,
        start: u64,
        seed: u64,
    },
    Epoch {
        inner: Composed<D>,
        epoch: u64,
    },
    Label {
        inner: Composed<D>,
        label: u32,
    },
    Concat {
        parts: Vec<Composed<D>>,
        starts: Vec<u64>,
    },
    Mix {
        parts: Vec<Composed<D>>,
        mixture: Mixture,
    },
}

impl<D> Step<D> {
    pub(super) fn inner(&self) -> &[Composed<D>] {
        match self {
            Self::Part(_) => &[],
            Self::Stride { inner, .. }
            | Self::List { inner, .. }
            | Self::Shuffled { inner, .. }
            | Self::Epoch { inner, .. }
            | Self::Label { inner, .. } => std::slice::from_ref(inner),
            Self::Concat { parts, .. } | Self::Mix { parts, .. } => parts,
        }
    }
}

impl<D: Dataset> Composed<D> {
    /// All of one dataset.
    pub fn new(part: D) -> Self {
        Self::of_part(part.len(), Part::Held(part))
    }
}

impl<D> Composed<D> {
    fn of(len: u64, step: Step<D>, depth: usize, cycle: Option<u64>) -> Self {
        Self(Arc::new(Node { len, step, depth, cycle, kinds: OnceLock::new() }))
    }

    pub(super) fn of_part(len: u64, part: Part<D>) -> Self {
        Self::of(len, Step::Part(part), 0, None)
    }

    /// One level above the datasets in `step`.
    fn above(len: u64, step: Step<D>, cycle: Option<u64>) -> Result<Self> {
        let depth = step.inner().iter().map(|inner| inner.0.depth + 1).max().unwrap_or(0);
        if depth > MAX_NESTING {
            let message = format!(
                "datasets nest at most {MAX_NESTING} deep; give all the parts to one concat or mix"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(Self::of(len, step, depth, cycle))
    }

    /// The samples of a range, which must end within the dataset. A reversed range is empty.
    pub fn slice(&self, range: Range<u64>) -> Result<Self> {
        self.stride(range.start, 1, range.end.saturating_sub(range.start))
    }

    /// `count` evenly spaced samples. A negative `step` goes backwards.
    #[doc(hidden)]
    pub fn stride(&self, start: u64, step: i64, count: u64) -> Result<Self> {
        if count > 0 {
            let count = total([count])?;
            self.check(start.into())?;
            self.check(i128::from(start) + i128::from(step) * i128::from(count - 1))?;
        }
        // A slice within one part of a concatenation skips the search for it.
        if let (Step::Concat { parts, starts }, 1, 1..) = (&self.0.step, step, count) {
            let at = starts.partition_point(|&first| first <= start) - 1;
            let (part, within) = (&parts[at], start - starts[at]);
            if count == part.0.len && within == 0 {
                return Ok(part.clone());
            } else if within + count <= part.0.len {
                return part.stride(within, 1, count);
            }
        }
        Self::above(count, Step::Stride { inner: self.clone(), start, step }, self.0.cycle)
    }

    /// The samples at `indices`, in that order and with any repeats.
    pub fn subset(&self, indices: impl IntoIterator<Item = u64>) -> Result<Self> {
        let indices: Box<[u64]> = indices.into_iter().collect();
        indices.iter().try_for_each(|&index| self.check(index.into()))?;
        Self::above(indices.len() as u64, Step::List { inner: self.clone(), indices }, self.0.cycle)
    }

    /// Shuffles the samples, and cuts them into parts in proportion to `weights`. Each sample is in
    /// exactly one part.
    pub fn split(&self, weights: &[f64], seed: u64) -> Result<Vec<Self>> {
        let (mut end, seed) = (0, derive(seed, u64::MAX));
        let part = |len| {
            end += len;
            let step = Step::Shuffled { inner: self.clone(), start: end - len, seed };
            Self::above(len, step, self.0.cycle)
        };
        apportion(self.0.len, weights)?.into_iter().map(part).collect()
    }

    /// The samples of `parts`, one part after another.
    pub fn concat(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut all = Vec::new();
        for part in parts {
            match &part.0.step {
                Step::Concat { parts, .. } if all.len() + parts.len() <= MOST_SPLICED => {
                    all.extend_from_slice(parts);
                }
                _ => all.push(part),
            }
        }
        if all.is_empty() {
            return Err(Error::new(ErrorKind::InvalidInput, "there is no dataset to concatenate"));
        }
        let len = total(all.iter().map(|part| part.0.len))?;
        let start = |end: &mut u64, part: &Self| Some(std::mem::replace(end, *end + part.0.len));
        let starts = all.iter().scan(0, start).collect();
        let cycle = all.iter().filter_map(|part| part.0.cycle).max();
        Self::above(len, Step::Concat { parts: all, starts }, cycle)
    }

    /// Draws `len` samples in each epoch from `sources`, which come with their relative weights.
    /// Without a length, it is that of all the sources that have weight.
    ///
    /// Each source gives exactly its share, in a shuffled order, and is used up before any of its
    /// samples repeats. The next [epoch](Self::at_epoch) goes on where this one stopped.
    pub fn mix(
        sources: impl IntoIterator<Item = (Self, f64)>,
        len: Option<u64>,
        seed: u64,
    ) -> Result<Self> {
        let (parts, weights): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
        let weighted = || (0..parts.len()).filter(|&at| weights[at] > 0.0);
        let len =
            len.map_or_else(|| total(weighted().map(|at| parts[at].0.len)), |len| total([len]))?;
        let counts = apportion(len, &weights)?;
        if let Some(at) = weighted().find(|&at| parts[at].0.len == 0) {
            let message = format!("source {at} of the mixture is empty; give it a weight of 0");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let shares = || parts.iter().zip(counts.iter().copied());
        let cycles = shares().filter(|share| share.1 > 0).map(|(part, count)| {
            part.0.len.saturating_mul(part.0.cycle.unwrap_or(1)).div_ceil(count)
        });
        let cycle = cycles.max().or(Some(1));
        let mixture = Mixture::new(shares().map(|(part, count)| (part.0.len, count)), seed);
        Self::above(len, Step::Mix { parts, mixture }, cycle)
    }

    /// How many samples each source of a mixture gives in an epoch. Nothing for other datasets.
    #[doc(hidden)]
    pub fn counts(&self) -> Option<Vec<u64>> {
        let Step::Mix { mixture, .. } = &self.0.step else { return None };
        Some(mixture.counts().collect())
    }

    /// The samples of one epoch, for good. Only mixtures have epochs, and are in the first, 0, unless
    /// told. One that is a source of another moves on each time that it is used up.
    #[must_use]
    pub fn at_epoch(&self, epoch: u64) -> Self {
        if self.0.cycle.is_none() {
            return self.clone();
        }
        Self::of(self.0.len, Step::Epoch { inner: self.clone(), epoch }, self.0.depth, None)
    }

    /// How many epochs it takes until its mixtures have given every sample of their sources, or
    /// nothing if all epochs are alike.
    #[doc(hidden)]
    pub fn epochs_to_cover(&self) -> Option<u64> {
        self.0.cycle
    }

    /// Adds to the [labels](super::Plan::labels) of these samples. For the binding.
    #[doc(hidden)]
    #[must_use]
    pub fn labelled(&self, label: u32) -> Self {
        Self::of(self.0.len, Step::Label { inner: self.clone(), label }, self.0.depth, self.0.cycle)
    }

    #[inline]
    pub(super) fn check(&self, index: i128) -> Result<()> {
        if (0..self.0.len.into()).contains(&index) {
            return Ok(());
        }
        let message = format!("index {index} is out of bounds for {} samples", self.0.len);
        Err(Error::new(ErrorKind::OutOfBounds, message))
    }
}

fn total(lengths: impl IntoIterator<Item = u64>) -> Result<u64> {
    let sum = lengths.into_iter().try_fold(0, u64::checked_add).filter(|&sum| sum <= MAX_LEN);
    sum.ok_or_else(|| {
        Error::new(ErrorKind::TooLarge, format!("a dataset has at most {MAX_LEN} samples"))
    })
}

impl<D> Clone for Composed<D> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<D> fmt::Debug for Composed<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match &self.0.step {
            Step::Part(_) => "one dataset".into(),
            Step::Stride { .. } | Step::List { .. } | Step::Shuffled { .. } => "a subset".into(),
            Step::Epoch { inner, .. } | Step::Label { inner, .. } => return inner.fmt(f),
            Step::Concat { parts, .. } => format!("a concatenation of {}", parts.len()),
            Step::Mix { parts, .. } => format!("a mixture of {}", parts.len()),
        };
        f.debug_struct("Composed")
            .field("kind", &kind)
            .field("len", &self.0.len)
            .finish_non_exhaustive()
    }
}
