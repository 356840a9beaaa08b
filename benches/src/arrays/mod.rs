//! Rows A1 and A3 to A8: arrays beside zarrs, on the same disk, with the page cache warm.
//!
//! zarrs syncs every file that it writes, so Chunkwell's commits here are durable too.

mod changing;
mod peers;
mod reading;

use crate::harness::{Settings, Suite};

/// Measures the rows that `settings` asks for.
pub fn run(settings: &Settings) {
    let mut suite = Suite::new(settings, "arrays", &[("zarrs", zarrs::version::version_str())]);
    let rows = [
        ("A1", reading::one_row as fn(&Settings, &mut Suite<'_>)),
        ("A3", changing::one_row),
        ("A4", changing::append_and_shrink),
        ("A5", reading::raw_batch),
        ("A6", reading::compressed_batch),
        ("A7", reading::whole_array),
        ("A8", changing::create_and_delete),
    ];
    for (id, measure) in rows {
        if settings.wants(&[id]) {
            measure(settings, &mut suite);
        }
    }
}

/// Standard normal numbers rounded to two decimals, which zstd about halves.
fn rounded_normals(count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut normal = || {
        let radius = (-2.0 * (1.0 - random.f32()).ln()).sqrt();
        radius * (std::f32::consts::TAU * random.f32()).cos()
    };
    (0..count).map(|_| (normal() * 100.0).round() / 100.0).collect()
}

/// Other rows in each round, so that no cache is rewarded for remembering them.
fn random_rows(count: usize, rows: usize, round: u32) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(u64::from(round) + 1);
    (0..count).map(|_| random.u64(..rows as u64)).collect()
}
