//! How commands name rows: numbers and ranges, in an argument or a file.

use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;

use crate::array::Select;
use crate::array::memory::collected;
use crate::{Error, ErrorKind, Result};

#[derive(clap::Args)]
pub(super) struct Rows {
    /// Delete only these rows, counted from 0: as in 3,17,100:200, where a range leaves out its end
    #[arg(long, value_name = "LIST")]
    rows: Option<String>,
    /// Delete only the rows listed in this file; "-" is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "rows")]
    rows_from: Option<PathBuf>,
}

/// Ranges, of which any may end where the rows do.
pub(super) struct RowList(Vec<(u64, Option<u64>)>);

impl Rows {
    /// Nothing, if no rows were named.
    pub(super) fn read(&self) -> Result<Option<RowList>> {
        let Some(path) = &self.rows_from else {
            return self.rows.as_deref().map(parse).transpose();
        };
        let mut text = String::new();
        let read = match path.to_str() {
            Some("-") => std::io::stdin().read_to_string(&mut text),
            _ => std::fs::File::open(path).and_then(|mut file| file.read_to_string(&mut text)),
        };
        read.map_err(|error| Error::io("read the list of rows", error))
            .and_then(|_| parse(text.trim_start_matches('\u{feff}')))
            .map(Some)
            .map_err(|error| error.in_file(path))
    }
}

fn parse(text: &str) -> Result<RowList> {
    let bound = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    let range = |item: &str| match item.split_once(':') {
        None => item.parse().ok().and_then(|row: u64| Some((row, Some(row.checked_add(1)?)))),
        // Two shell variables that are not set should not name every row.
        Some(("", "")) => None,
        Some((start, end)) => Some((bound(start)?.unwrap_or(0), bound(end)?)),
    };
    let parse = |item: &str| {
        range(item).filter(|&(start, end)| end.is_none_or(|end| start <= end)).ok_or_else(|| {
            let message =
                format!("{item:.40?} is neither a row's number nor a range such as 10:20");
            Error::new(ErrorKind::InvalidInput, message)
        })
    };
    let items = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty());
    items.map(parse).collect::<Result<_>>().map(RowList)
}

impl RowList {
    /// Calls `work` with the selection that it makes among `len` rows.
    pub(super) fn select<T>(
        &self,
        len: u64,
        work: impl FnOnce(&Select<'_>) -> Result<T>,
    ) -> Result<T> {
        let ranges = || self.0.iter().map(|&(start, end)| start..end.unwrap_or(len.max(start)));
        // The array says what is wrong with one that lies outside it.
        match ranges().find(|range| range.end > len || self.0.len() == 1) {
            Some(Range { start, end }) if end - start == 1 => work(&Select::Index(start)),
            Some(range) => work(&Select::Range(range)),
            None => {
                let count =
                    ranges().fold(0, |sum: u64, rows| sum.saturating_add(rows.end - rows.start));
                work(&Select::List(&collected(count as usize, ranges().flatten())?))
            }
        }
    }
}
