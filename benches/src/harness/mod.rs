//! The method: contenders take turns, each figure is a median, and every row is held to its target.

mod measure;
mod report;

use std::path::PathBuf;

use clap::Parser;
pub use measure::{Sample, drop_from_cache, measure, measure_warm, touch_memory};
pub use report::{Row, Suite, Unit};

/// Measures Chunkwell beside its peers.
#[derive(Clone, Parser)]
pub struct Settings {
    /// A folder on the disk to measure.
    #[arg(long, default_value_os_t = std::env::temp_dir())]
    pub dir: PathBuf,
    /// The size of the data; 1 is the size that the targets are set for.
    #[arg(long, default_value_t = 1.0)]
    pub scale: f64,
    /// How many times each contender runs.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// The rows to measure, such as S1,S4. All by default.
    #[arg(long, value_delimiter = ',')]
    pub only: Vec<String>,
    /// A file to keep the results in. Rows that are not measured again stay in it.
    #[arg(long)]
    pub json: Option<PathBuf>,
}

impl Settings {
    /// Whether any of these rows is to be measured.
    pub fn wants(&self, ids: &[&str]) -> bool {
        self.only.is_empty() || self.only.iter().any(|id| ids.contains(&id.as_str()))
    }

    /// A full-size count, scaled.
    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale) as usize).max(1)
    }

    /// A folder that is removed when it is dropped.
    pub fn scratch(&self) -> tempfile::TempDir {
        tempfile::Builder::new()
            .prefix("chunkwell-bench-")
            .tempdir_in(&self.dir)
            .expect("--dir is a writable folder")
    }

    /// Runs each named contender once a round, by its index and the round's, starting with another each time.
    pub fn alternate(
        &self,
        names: &[&str],
        mut run: impl FnMut(usize, u32) -> Sample,
    ) -> Vec<(String, Vec<Sample>)> {
        let mut samples: Vec<_> = names.iter().map(|&name| (name.to_owned(), Vec::new())).collect();
        for round in 0..self.rounds {
            for turn in 0..names.len() {
                let index = (turn + round as usize) % names.len();
                samples[index].1.push(run(index, round));
            }
        }
        samples
    }
}
