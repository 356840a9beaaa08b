//! The lengths of the units of time.

use super::dtype::TimeUnit;

pub(crate) const DAY_NANOS: i128 = 86_400 * SECOND_NANOS;
pub(crate) const SECOND_NANOS: i128 = 1_000_000_000;

/// The nanoseconds in a unit that has a whole and constant number of them.
pub(crate) fn nanos_in(unit: TimeUnit) -> Option<i128> {
    Some(match unit {
        TimeUnit::Week => 7 * DAY_NANOS,
        TimeUnit::Day => DAY_NANOS,
        TimeUnit::Hour => 3600 * SECOND_NANOS,
        TimeUnit::Minute => 60 * SECOND_NANOS,
        TimeUnit::Second => SECOND_NANOS,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
        _ => return None,
    })
}
