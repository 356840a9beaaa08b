//! Standard output and standard error, and numbers as people read them.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use crate::error::{Printable, acts_on_terminal};
use crate::{Error, Result};

/// How a command that ran to its end went. It has already said why, if not well.
#[derive(Clone, Copy)]
pub(super) enum Status {
    Done = 0,
    Failed = 1,
    BadUsage = 2,
}

/// Standard output, which remembers whether its reader has gone. A terminal is given only text.
pub(super) struct Output {
    stdout: BufWriter<Stdout>,
    is_terminal: bool,
    is_closed: bool,
}

impl Output {
    pub(super) fn new() -> Self {
        let stdout = BufWriter::with_capacity(1 << 16, io::stdout());
        Self { is_terminal: stdout.get_ref().is_terminal(), stdout, is_closed: false }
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
        self.json_text(&format!("{value:#}"))
    }

    pub(super) fn json_line(&mut self, value: &serde_json::Value) -> Result<()> {
        self.json_text(&value.to_string())
    }

    fn json_text(&mut self, text: &str) -> Result<()> {
        // What `serde_json` leaves unescaped can stand only in a string, and fits four digits.
        let escape = |c: char| match c {
            c if c != '\n' && acts_on_terminal(c) => format!("\\u{:04x}", u32::from(c)),
            c => c.to_string(),
        };
        let text: String = text.chars().map(escape).collect();
        let outcome = writeln!(self, "{text}");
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
        let outcome = if self.is_terminal {
            write_as_text(bytes, &mut self.stdout)
        } else {
            self.stdout.write(bytes)
        };
        self.watch(outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.stdout.flush();
        self.watch(outcome)
    }
}

/// Escapes all that a terminal would act on, but for tabs and the ends of lines.
fn write_as_text(bytes: &[u8], out: &mut impl Write) -> io::Result<usize> {
    for piece in bytes.split_inclusive(|byte| b"\t\n".contains(byte)) {
        let ending = [&b"\r\n"[..], b"\n", b"\t"].into_iter().find(|end| piece.ends_with(end));
        let (text, ending) = piece.split_at(piece.len() - ending.map_or(0, <[u8]>::len));
        write!(out, "{}", Printable(text))?;
        out.write_all(ending)?;
    }
    Ok(bytes.len())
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
