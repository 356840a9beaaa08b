//! How a caller names elements, and the check of that against a shape.

use std::borrow::Cow;
use std::ops::{Range, RangeFull};

use super::errors::invalid;
use super::memory::collected;
use crate::{Error, ErrorKind, Result};

/// What to select along one axis.
///
/// ```
/// use chunkwell::array::{ArraySpec, Select, Selection};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut x = txn.create_array("x", ArraySpec::new::<u8>(&[2, 3]))?;
/// x.write(.., &[1u8, 2, 3, 4, 5, 6])?;
/// let backwards = [Select::Index(1), Select::Step { start: 2, step: -1, count: 3 }];
/// assert_eq!(x.read::<u8>(Selection::axes(&backwards))?, [6, 5, 4]);
/// let corners = [Select::Points(&[0, 1]), Select::Points(&[0, 2])];
/// assert_eq!(x.read::<u8>(Selection::axes(&corners))?, [1, 6]);
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Select<'a> {
    /// The whole axis.
    All,
    /// One index. The result lacks this axis.
    Index(u64),
    /// A range, which must end within the axis. A reversed range is empty.
    Range(Range<u64>),
    /// Evenly spaced indices.
    Step {
        /// The first index.
        start: u64,
        /// The distance to the next: negative to go backwards, and never zero.
        step: i64,
        /// How many indices.
        count: u64,
    },
    /// Indices in any order, with repeats. In a write, the last of the repeats wins.
    List(&'a [u64]),
    /// The indices at which a mask as long as the axis is true.
    Mask(&'a [bool]),
    /// This axis's coordinate of each of some points. All the `Points` of a selection have one
    /// length and are walked together; they make one axis of the result, where the first stands.
    Points(&'a [u64]),
}

/// The elements that a call reads or writes, in C order. Axes left out at the end are whole.
///
/// Calls also take `..` for the whole array, and a slice of ranges for a box.
///
/// ```
/// use chunkwell::array::{ArraySpec, Select, Selection};
///
/// # let dir = tempfile::tempdir().unwrap();
/// # let store = chunkwell::Store::create(dir.path().join("data.cw"))?;
/// let mut txn = store.write()?;
/// let mut x = txn.create_array("x", ArraySpec::new::<u8>(&[2, 3]))?;
/// x.write(.., &[1u8, 2, 3, 4, 5, 6])?;
/// assert_eq!(x.read::<u8>(&[1..2, 0..2])?, [4, 5]);
/// assert_eq!(x.read::<u8>(Selection::axes(&[Select::All, Select::List(&[2, 0])]))?, [3, 1, 6, 4]);
/// # Ok::<(), chunkwell::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Selection<'a>(Form<'a>);

#[derive(Clone, Copy, Debug)]
enum Form<'a> {
    Box(&'a [Range<u64>]),
    Axes(&'a [Select<'a>]),
}

/// One axis of a selection, known to lie within the array.
pub(super) enum Resolved<'a> {
    Regular(Progression),
    /// Array axes that are walked together, each with its indices.
    Listed(Vec<(usize, Cow<'a, [u64]>)>),
}

/// Evenly spaced indices along an axis, from the lowest up.
#[derive(Clone, Copy)]
pub(super) struct Progression {
    pub(super) axis: usize,
    pub(super) lowest: u64,
    pub(super) step: u64,
    pub(super) count: u64,
    /// The result has them from the highest down.
    pub(super) reversed: bool,
    dropped: bool,
}

impl Resolved<'_> {
    pub(super) fn count(&self) -> u64 {
        match self {
            Self::Regular(progression) => progression.count,
            Self::Listed(axes) => axes[0].1.len() as u64,
        }
    }
}

/// Whole rows, known to lie within the array.
pub(super) enum RowSelection<'a> {
    Range(Range<u64>),
    List(Cow<'a, [u64]>),
}

impl<'a> RowSelection<'a> {
    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Range(rows) => rows.end - rows.start,
            Self::List(rows) => rows.len() as u64,
        }
    }

    pub(super) fn into_list(self) -> Result<Cow<'a, [u64]>> {
        match self {
            Self::Range(rows) => Ok(collected((rows.end - rows.start) as usize, rows)?.into()),
            Self::List(rows) => Ok(rows),
        }
    }
}

impl<'a> Selection<'a> {
    /// The rows, of `len`, that it selects. Fails if it says anything of the other axes.
    pub(super) fn whole_rows(self, len: u64) -> Result<RowSelection<'a>> {
        if matches!(self.0, Form::Box([_, _, ..]) | Form::Axes([_, _, ..])) {
            return Err(invalid("a packed array is read and written by whole rows"));
        }
        Ok(match self.resolve(&[len])?.swap_remove(0) {
            Resolved::Listed(mut axes) => RowSelection::List(axes.swap_remove(0).1),
            Resolved::Regular(Progression { lowest, step: 1, count, reversed: false, .. }) => {
                RowSelection::Range(lowest..lowest + count)
            }
            Resolved::Regular(Progression { lowest, step, count, reversed, .. }) => {
                let nth = |at| lowest + step * if reversed { count - 1 - at } else { at };
                RowSelection::List(collected(count as usize, (0..count).map(nth))?.into())
            }
        })
    }

    /// The rows, if it is nothing but a list of them.
    pub(super) fn rows(self) -> Option<&'a [u64]> {
        if let Form::Axes(&[Select::List(rows)]) = self.0 { Some(rows) } else { None }
    }

    /// The whole array.
    pub fn all() -> Self {
        Self(Form::Box(&[]))
    }

    /// A choice for each of the leading axes. Each acts by itself, except for [`Select::Points`].
    pub fn axes(axes: &'a [Select<'a>]) -> Self {
        Self(Form::Axes(axes))
    }

    /// The shape of the result.
    pub(super) fn shape(self, shape: &[u64]) -> Result<Vec<u64>> {
        let kept = |axis: &&Resolved<'_>| !matches!(axis, Resolved::Regular(p) if p.dropped);
        Ok(self.resolve(shape)?.iter().filter(kept).map(Resolved::count).collect())
    }

    pub(super) fn resolve(self, shape: &[u64]) -> Result<Vec<Resolved<'a>>> {
        let given = match self.0 {
            Form::Box(ranges) => ranges.len(),
            Form::Axes(axes) => axes.len(),
        };
        if given > shape.len() {
            let rank = shape.len();
            return Err(outside(format!(
                "the selection has {given} axes, but the array has {rank}"
            )));
        }
        let mut resolved = Vec::with_capacity(shape.len());
        let mut points_at = None;
        for (axis, &len) in shape.iter().enumerate() {
            let select = match self.0 {
                Form::Box(ranges) => ranges.get(axis).cloned().map(Select::Range),
                Form::Axes(axes) => axes.get(axis).cloned(),
            };
            let select = select.unwrap_or(Select::All);
            match (select.resolve(axis, len)?, &select) {
                (Resolved::Listed(mut more), Select::Points(indices)) => {
                    let at = *points_at.get_or_insert(resolved.len());
                    let Some(Resolved::Listed(axes)) = resolved.get_mut(at) else {
                        resolved.push(Resolved::Listed(more));
                        continue;
                    };
                    let (count, first) = (indices.len(), axes[0].1.len());
                    if count != first {
                        return Err(invalid(format!(
                            "axis {axis} has {count} points, but an earlier axis has {first}"
                        )));
                    }
                    axes.append(&mut more);
                }
                (other, _) => resolved.push(other),
            }
        }
        Ok(resolved)
    }
}

impl<'a> Select<'a> {
    pub(super) fn resolve(&self, axis: usize, len: u64) -> Result<Resolved<'a>> {
        let check = |index: i128| {
            u64::try_from(index).ok().filter(|&index| index < len).ok_or_else(|| {
                outside(format!("index {index} is outside axis {axis}, of length {len}"))
            })
        };
        let all =
            Progression { axis, lowest: 0, step: 1, count: len, reversed: false, dropped: false };
        Ok(Resolved::Regular(match *self {
            Self::All => all,
            Self::Index(index) => {
                Progression { lowest: check(index.into())?, count: 1, dropped: true, ..all }
            }
            Self::Range(Range { start, end }) if end > len => {
                return Err(outside(format!(
                    "the range {start}..{end} is outside axis {axis}, of length {len}"
                )));
            }
            Self::Range(Range { start, end }) => {
                Progression { lowest: start, count: end.saturating_sub(start), ..all }
            }
            Self::Step { step: 0, .. } => return Err(invalid("a step cannot be zero")),
            Self::Step { count: 0, .. } => Progression { count: 0, ..all },
            Self::Step { start, step, count } => {
                let first = check(start.into())?;
                let last = check(i128::from(first) + i128::from(step) * i128::from(count - 1))?;
                let (reversed, step) = (step < 0, if count == 1 { 1 } else { step.unsigned_abs() });
                Progression { lowest: first.min(last), step, count, reversed, ..all }
            }
            Self::List(indices) | Self::Points(indices) => {
                indices.iter().try_for_each(|&index| check(index.into()).map(drop))?;
                return Ok(Resolved::Listed(vec![(axis, indices.into())]));
            }
            Self::Mask(mask) if mask.len() as u64 != len => {
                let given = mask.len();
                return Err(outside(format!(
                    "the mask has length {given}, but axis {axis} has length {len}"
                )));
            }
            Self::Mask(mask) => {
                let count = mask.iter().filter(|&&is_selected| is_selected).count();
                let indices = collected(count, (0..len).filter(|&index| mask[index as usize]))?;
                return Ok(Resolved::Listed(vec![(axis, indices.into())]));
            }
        }))
    }
}

#[cold]
fn outside(message: String) -> Error {
    Error::new(ErrorKind::OutOfBounds, message)
}

impl From<RangeFull> for Selection<'_> {
    fn from(_: RangeFull) -> Self {
        Self::all()
    }
}

impl<'a> From<&'a [Range<u64>]> for Selection<'a> {
    fn from(ranges: &'a [Range<u64>]) -> Self {
        Self(Form::Box(ranges))
    }
}

impl<'a, const RANK: usize> From<&'a [Range<u64>; RANK]> for Selection<'a> {
    fn from(ranges: &'a [Range<u64>; RANK]) -> Self {
        Self(Form::Box(ranges))
    }
}

impl<'a> From<&'a Vec<Range<u64>>> for Selection<'a> {
    fn from(ranges: &'a Vec<Range<u64>>) -> Self {
        Self(Form::Box(ranges))
    }
}
