//! Rows of results, printed as they come and kept as JSON.

use serde_json::{Value, json};

use super::{Sample, Settings};

/// How a run's sample becomes a figure.
#[derive(Clone, Copy)]
pub enum Unit {
    /// The time for each of this many operations.
    Nanos(usize),
    Micros(usize),
    Millis(usize),
    /// The rate of this many operations, or bytes.
    PerSecond(usize),
    MegabytesPerSecond(usize),
    MegabytesRead,
    MegabytesResident,
}

impl Unit {
    fn label(self) -> &'static str {
        match self {
            Self::Nanos(_) => "ns",
            Self::Micros(_) => "us",
            Self::Millis(_) => "ms",
            Self::PerSecond(_) => "/s",
            Self::MegabytesPerSecond(_) => "MB/s",
            Self::MegabytesRead => "MB read",
            Self::MegabytesResident => "MB resident",
        }
    }

    fn of(self, sample: &Sample) -> f64 {
        match self {
            Self::Nanos(count) => sample.seconds * 1e9 / count as f64,
            Self::Micros(count) => sample.seconds * 1e6 / count as f64,
            Self::Millis(count) => sample.seconds * 1e3 / count as f64,
            Self::PerSecond(count) => count as f64 / sample.seconds,
            Self::MegabytesPerSecond(bytes) => bytes as f64 / 1e6 / sample.seconds,
            Self::MegabytesRead => sample.bytes_read as f64 / 1e6,
            Self::MegabytesResident => sample.peak_memory_bytes as f64 / 1e6,
        }
    }
}

struct Figure {
    name: String,
    /// The lowest, median and highest.
    values: [f64; 3],
    median_run: Option<Sample>,
}

/// One kind of work. Chunkwell's figure comes first.
#[must_use]
pub struct Row {
    id: String,
    work: String,
    unit: &'static str,
    lower_is_better: bool,
    figures: Vec<Figure>,
    checks: Vec<(String, f64, bool)>,
}

impl Row {
    pub fn new(id: &str, work: &str, unit: Unit, samples: Vec<(String, Vec<Sample>)>) -> Self {
        let figures = samples.into_iter().map(|(name, mut runs)| {
            runs.sort_by(|a, b| unit.of(a).total_cmp(&unit.of(b)));
            let values = [0, runs.len() / 2, runs.len() - 1].map(|index| unit.of(&runs[index]));
            Figure { name, values, median_run: Some(runs[runs.len() / 2]) }
        });
        let lower_is_better = !matches!(unit, Unit::PerSecond(_) | Unit::MegabytesPerSecond(_));
        Self {
            lower_is_better,
            figures: figures.collect(),
            ..Self::exact(id, work, unit.label(), [])
        }
    }

    /// A row of figures that do not vary, such as sizes. Lower is better.
    pub fn exact<'a>(
        id: &str,
        work: &str,
        unit: &'static str,
        figures: impl IntoIterator<Item = (&'a str, f64)>,
    ) -> Self {
        let figures = figures.into_iter().map(|(name, value)| Figure {
            name: name.into(),
            values: [value; 3],
            median_run: None,
        });
        Self {
            id: id.into(),
            work: work.into(),
            unit,
            lower_is_better: true,
            figures: figures.collect(),
            checks: Vec::new(),
        }
    }

    /// Chunkwell's median.
    pub fn ours(&self) -> f64 {
        self.figures[0].values[1]
    }

    /// Chunkwell's median run.
    pub fn our_run(&self) -> Sample {
        self.figures[0].median_run.unwrap_or_default()
    }

    /// The median run of the contender of this name.
    pub fn run_of(&self, name: &str) -> Sample {
        self.figures.iter().find(|figure| figure.name == name).unwrap().median_run.unwrap()
    }

    /// How many times better Chunkwell is than the best of the others whose names start with `peer`.
    pub fn lead_over(&self, peer: &str) -> f64 {
        let peers = self.figures[1..].iter().filter(|figure| figure.name.starts_with(peer));
        let lead = |figure: &Figure| {
            if self.lower_is_better {
                figure.values[1] / self.ours()
            } else {
                self.ours() / figure.values[1]
            }
        };
        peers.map(lead).reduce(f64::min).expect("the peer was measured")
    }

    /// The target is to be `factor` times better than `peer`.
    pub fn beats(self, peer: &str, factor: f64) -> Self {
        let lead = self.lead_over(peer);
        self.check(&format!("{factor}x {peer}"), lead, lead >= factor)
    }

    /// The target is that `measured` does not exceed `limit`, which `what` follows in the text.
    pub fn at_most(self, limit: f64, what: &str, measured: impl FnOnce(&Self) -> f64) -> Self {
        let measured = measured(&self);
        self.check(&format!("at most {limit}{what}"), measured, measured <= limit)
    }

    pub fn check(mut self, target: &str, measured: f64, met: bool) -> Self {
        self.checks.push((target.into(), measured, met));
        self
    }

    fn to_json(&self) -> Value {
        let results = self.figures.iter().map(|Figure { name, values, median_run }| {
            let [low, value, high] = values.map(round);
            let mut result = json!({"name": name, "value": value, "low": low, "high": high});
            if let Some(run) = median_run {
                result["cpu_share"] = round(run.cpu_seconds / run.seconds).into();
                result["peak_memory_bytes"] = run.peak_memory_bytes.into();
                result["bytes_read"] = run.bytes_read.into();
                result["bytes_written"] = run.bytes_written.into();
            }
            result
        });
        let checks = self.checks.iter().map(|(target, measured, met)| json!({"target": target, "measured": round(*measured), "met": met}));
        json!({
            "id": self.id, "work": self.work, "unit": self.unit, "lower_is_better": self.lower_is_better,
            "results": results.collect::<Vec<_>>(), "checks": checks.collect::<Vec<_>>(),
        })
    }
}

/// To four significant digits.
fn round(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// The rows of one program.
pub struct Suite<'a> {
    settings: &'a Settings,
    name: &'static str,
    versions: Value,
    measured: Vec<String>,
}

impl<'a> Suite<'a> {
    pub fn new(settings: &'a Settings, name: &'static str, versions: &[(&str, &str)]) -> Self {
        Self { settings, name, versions: versions.iter().copied().collect(), measured: Vec::new() }
    }

    /// Prints a row and saves it, if it was asked for.
    #[expect(clippy::needless_pass_by_value, reason = "a row is built to be handed over")]
    pub fn add(&mut self, row: Row) {
        if !self.settings.wants(&[&row.id]) {
            return;
        }
        println!("{:<4} {} ({})", row.id, row.work, row.unit);
        for Figure { name, values, median_run } in &row.figures {
            let [low, median, high] = values.map(round);
            let cpu = median_run
                .map(|run| format!(", {:.0}% CPU", run.cpu_seconds / run.seconds * 100.0));
            println!(
                "       {name:<26} {median:>10}   ({low} to {high}{})",
                cpu.unwrap_or_default()
            );
        }
        for (target, measured, met) in &row.checks {
            println!(
                "     {} {target}: {}",
                if *met { "met   " } else { "MISSED" },
                round(*measured)
            );
        }
        let Some(path) = &self.settings.json else { return };
        let old: Value = std::fs::read(path).map_or(Value::Null, |bytes| {
            serde_json::from_slice(&bytes).expect("--json is a results file")
        });
        let mut rows = old["rows"].as_array().cloned().unwrap_or_default();
        if !self.measured.contains(&row.id) {
            rows.retain(|old| old["id"] != row.id);
            self.measured.push(row.id.clone());
        }
        rows.push(row.to_json());
        let results = json!({"suite": self.name, "versions": self.versions, "rows": rows});
        std::fs::write(path, format!("{results:#}\n")).expect("--json can be written");
    }
}
