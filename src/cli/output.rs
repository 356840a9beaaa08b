//! Standard output and standard error, and numbers as people read them.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};

use crate::error::Printable;
use crate::{Error, Result};

/// Standard output, which remembers whether its reader has gone.
pub(super) struct Output {
    stdout: BufWriter<Stdout>,
    is_closed: bool,
}

impl Output {
    pub(super) fn new() -> Self {
        Self { stdout: BufWriter::with_capacity(1 << 16, io::stdout()), is_closed: false }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Writes a line with any control characters escaped. A closed pipe is no error here, so that
    /// a command's status does not depend on who reads its report.
    pub(super) fn line(&mut self, text: impl Display) -> Result<()> {
        let outcome = writeln!(self, "{}", Printable(text.to_string().as_bytes()));
        self.unless_closed(outcome)
    }

    pub(super) fn json(&mut self, value: &serde_json::Value) -> Result<()> {
        let outcome = writeln!(self, "{value:#}");
        self.unless_closed(outcome)
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let outcome = self.flush();
        self.unless_closed(outcome)
    }

    fn unless_closed(&self, outcome: io::Result<()>) -> Result<()> {
        if self.is_closed { Ok(()) } else { outcome.map_err(unwritable) }
    }

    fn watch<T>(&mut self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.stdout.write(bytes);
        self.watch(outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.stdout.flush();
        self.watch(outcome)
    }
}

pub(super) fn unwritable(error: io::Error) -> Error {
    Error::io("write to standard output", error)
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub(super) fn note(text: impl Display) {
    let line = format!("{}\n", Printable(text.to_string().as_bytes()));
    drop(io::stderr().write_all(line.as_bytes()));
}

/// A number with its thousands set apart.
pub(super) fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// "1 key", "2 keys".
pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub(super) fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// Lines whose cells line up: those in the columns `numeric` to the right, others to the left.
pub(super) fn aligned<const N: usize>(rows: &[[String; N]], numeric: &[usize]) -> Vec<String> {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let cell = |(column, text): (usize, &String)| {
        let gap = " ".repeat(widths[column] - text.chars().count());
        if numeric.contains(&column) { gap + text } else { text.clone() + &gap }
    };
    let line = |row: &[String; N]| row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}
