//! A caller's means to stop a long call.

use crate::Result;

#[derive(Clone, Copy, Default)]
pub(super) struct Interrupt<'a>(pub(super) Option<&'a (dyn Fn() -> Result<()> + Sync)>);

impl Interrupt<'_> {
    pub(super) fn check(self) -> Result<()> {
        self.0.map_or(Ok(()), |check| check())
    }

    /// Checks before every step of a call but the first, so that a short call pays nothing.
    #[inline]
    pub(super) fn before_step(self, step: usize) -> Result<()> {
        if step == 0 { Ok(()) } else { self.check() }
    }

    /// Sorts, and checks between parts that each take a fraction of a second.
    pub(super) fn sort<T: Ord>(self, items: &mut [T]) -> Result<()> {
        const PART: usize = 1 << 21;
        if self.0.is_none() || items.len() <= PART || items.is_sorted() {
            items.sort_unstable();
            return Ok(());
        }
        let (low, _, high) = items.select_nth_unstable(items.len() / 2);
        [low, high].into_iter().try_for_each(|half| self.check().and_then(|()| self.sort(half)))
    }
}
