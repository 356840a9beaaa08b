//! Time, memory and disk traffic of one run, as Linux counts them for this process.

use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

/// One run of one contender.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub seconds: f64,
    /// Of all threads, in the program and in the kernel.
    pub cpu_seconds: f64,
    /// How far the resident size rose, mapped file pages included.
    pub peak_memory_bytes: u64,
    /// From and to the disk, not the page cache.
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Sample {
    /// Runs that followed one another, as one.
    pub fn sum(runs: &[Self]) -> Self {
        runs.iter().fold(Self::default(), |all, run| Self {
            seconds: all.seconds + run.seconds,
            cpu_seconds: all.cpu_seconds + run.cpu_seconds,
            peak_memory_bytes: all.peak_memory_bytes.max(run.peak_memory_bytes),
            bytes_read: all.bytes_read + run.bytes_read,
            bytes_written: all.bytes_written + run.bytes_written,
        })
    }
}

fn cpu_seconds() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn counter(file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(Path::new("/proc/self").join(file)).unwrap_or_default();
    text.lines()
        .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
        .unwrap_or(0)
}

pub fn measure(work: impl FnOnce()) -> Sample {
    // This resets the process's record of its peak resident size.
    let _ = fs::write("/proc/self/clear_refs", "5");
    let resident = counter("status", "VmRSS:");
    let (read, written) = (counter("io", "read_bytes:"), counter("io", "write_bytes:"));
    let (cpu, start) = (cpu_seconds(), Instant::now());
    work();
    Sample {
        seconds: start.elapsed().as_secs_f64(),
        cpu_seconds: cpu_seconds() - cpu,
        peak_memory_bytes: counter("status", "VmHWM:").saturating_sub(resident) * 1024,
        bytes_read: counter("io", "read_bytes:") - read,
        bytes_written: counter("io", "write_bytes:") - written,
    }
}

/// Measures work on data that is meant to be in memory, after `warm_up` has brought it there.
///
/// A run that had to read from the disk after all, because the system dropped pages, is repeated.
pub fn measure_warm(mut warm_up: impl FnMut(), mut work: impl FnMut()) -> Sample {
    let runs = (0..20).map(|_| (warm_up(), measure(&mut work)).1);
    runs.into_iter().find(|sample| sample.bytes_read == 0).expect("the data fits in memory")
}

/// Uses and frees memory, for the page cache to take next. A virtual machine's host may have taken
/// free memory back, and whoever touched it first would be timed on the host's page faults.
pub fn touch_memory(bytes: usize) {
    std::hint::black_box(vec![1_u8; bytes + bytes / 4]);
}

/// Drops a file, or every file in a folder, from the page cache. Nothing may have it mapped.
pub fn drop_from_cache(path: &Path) {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .for_each(|entry| drop_from_cache(&entry.unwrap().path()));
    }
    let file = File::open(path).unwrap();
    file.sync_data().unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
}
