//! `chunkwell head`. It reads the start of what it shows, and decodes nothing.

mod blob;
mod row;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use super::keys::{Keys, hex};
use super::open::AtTag;
use super::output::{Output, Status, aligned, counted, grouped, note};
use super::source::{Source, Table, Tables};
use crate::array::{Array, Excerpt, Field, FieldKind, RecordSet};
use crate::{ErrorKind, Result, Snapshot};

/// Without a choice, so many tables are shown, and as many arrays and sets of records.
const SHOWN_OF_A_KIND: usize = 10;
/// And so many fields of each record.
const SHOWN_FIELDS: usize = 40;
/// The names of LMDB's databases are sought among so many keys.
const SEARCHED_KEYS: usize = 4096;
/// So many keys are lined up at a time.
const PAGE_LINES: usize = 100;

/// Show the first few samples, readably
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("node").args(["array", "records"]).conflicts_with_all(["table", "prefix", "hex"]))]
pub(super) struct Arguments {
    /// The store or LMDB file to read
    store: PathBuf,
    /// How many samples to show of each table, array and set of records
    #[arg(long, short = 'n', value_name = "N", default_value_t = 5)]
    count: u64,
    /// Show only this array
    #[arg(long, value_name = "NAME")]
    array: Option<String>,
    /// Show only these records, or this group of equally long arrays
    #[arg(long, value_name = "NAME")]
    records: Option<String>,
    /// Show only the keys that start with this
    #[arg(long, short)]
    prefix: Option<OsString>,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    let Arguments { store, count, array, records, prefix, keys, at } = arguments;
    let mut head = Head { out, count: *count, hex: keys.hex, is_blank: true };
    Source::read(store, at, |source| {
        if let Some(name) = array {
            head.array(&source.snapshot_for("--array")?.array(name)?)
        } else if let Some(name) = records {
            head.records(&source.snapshot_for("--records")?.records(name)?, usize::MAX)
        } else if keys.table.is_some() || prefix.is_some() {
            let name = keys.table.as_deref();
            let table = source.table(name)?;
            let len = if name.is_some() { table.len() } else { main_len(source)? };
            head.table(name, table, len, &keys.parse(prefix.as_deref().unwrap_or_default())?)
        } else {
            head.everything(source)
        }
    })?;
    Ok(Status::Done)
}

fn main_len(source: &Source) -> Result<u64> {
    Ok(source.tables(SEARCHED_KEYS)?.main_len)
}

struct Head<'a> {
    out: &'a mut Output,
    count: u64,
    hex: bool,
    is_blank: bool,
}

impl Head<'_> {
    fn everything(&mut self, source: &Source) -> Result<()> {
        let Tables { main_len, names } = source.tables(SEARCHED_KEYS)?;
        let main = source.table(None)?;
        if main_len > 0 {
            self.table(None, main, main_len, b"")?;
        }
        for name in names.iter().take(SHOWN_OF_A_KIND) {
            if let Some(table) = source.table_if_supported(name)? {
                self.table(Some(name), table, table.len(), b"")?;
            }
        }
        self.left_out(names.len(), "tables", "--table")?;
        match source {
            Source::Store(snapshot) => self.records_and_arrays(snapshot)?,
            Source::Lmdb(_) if main.len() > SEARCHED_KEYS as u64 => self.title(&format!(
                "`chunkwell info` lists any named databases beyond the first {} keys",
                grouped(SEARCHED_KEYS as u64)
            ))?,
            Source::Lmdb(_) => {}
        }
        if self.is_blank && names.is_empty() {
            note("it is empty: there are no keys, arrays or records");
        }
        Ok(())
    }

    fn records_and_arrays(&mut self, snapshot: &Snapshot) -> Result<()> {
        let mut sets = BTreeSet::new();
        for name in snapshot.record_names()? {
            if sets.len() < SHOWN_OF_A_KIND {
                match snapshot.records(&name) {
                    // Its arrays are no longer equally long, so they are shown as any others.
                    Err(error) if error.kind() == ErrorKind::InvalidInput => continue,
                    records => self.records(&records?, SHOWN_FIELDS)?,
                }
            }
            sets.insert(name);
        }
        self.left_out(sets.len(), "sets of records", "--records")?;
        let mut arrays = snapshot.array_names()?;
        arrays.retain(|path| !path.match_indices('/').any(|(end, _)| sets.contains(&path[..end])));
        for name in arrays.iter().take(SHOWN_OF_A_KIND) {
            self.array(&snapshot.array(name)?)?;
        }
        self.left_out(arrays.len(), "arrays", "--array")
    }

    fn left_out(&mut self, all: usize, what: &str, option: &str) -> Result<()> {
        if all <= SHOWN_OF_A_KIND {
            return Ok(());
        }
        self.title(&format!(
            "... {SHOWN_OF_A_KIND} of {} {what} are shown; `chunkwell info` lists all, and \
             {option} chooses one",
            grouped(all as u64)
        ))
    }

    fn title(&mut self, text: &str) -> Result<()> {
        if !std::mem::take(&mut self.is_blank) {
            self.out.line("")?;
        }
        self.out.line(text)
    }

    fn lines<const N: usize>(&mut self, rows: &[[String; N]]) -> Result<()> {
        aligned(rows, &[]).iter().try_for_each(|line| self.out.line(format_args!("  {line}")))
    }

    fn table(
        &mut self,
        name: Option<&str>,
        table: Table<'_>,
        len: u64,
        prefix: &[u8],
    ) -> Result<()> {
        let name = name.map_or("main table".into(), |name| format!("table {name}"));
        self.title(&format!("{name}: {}", counted(len, "key")))?;
        let as_hex = self.hex;
        let line = |key: &[u8]| {
            let value = table.value_of(key)?;
            let len = value.value_len();
            let mut bytes = vec![0; len.min(blob::READ_BYTES) as usize];
            value.read_part(0, &mut bytes)?;
            Ok([
                if as_hex { hex(key) } else { blob::name(key) },
                blob::any(&Excerpt { bytes, len }),
            ])
        };
        let mut lines = table.keys(prefix)?.take(self.count as usize).map(|key| line(key?));
        while !self.out.is_closed() {
            match &lines.by_ref().take(PAGE_LINES).collect::<Result<Vec<_>>>()?[..] {
                [] => break,
                page => self.lines(page)?,
            }
        }
        Ok(())
    }

    fn array(&mut self, array: &Array) -> Result<()> {
        let (name, shape) = (array.name(), array.shape_in_words());
        self.title(&format!("array {name}: {}, shape {shape}", array.dtype()))?;
        self.rows(array.len(), |number, row| Ok(vec![[number, row::describe(array, row)?]]))
    }

    fn records(&mut self, records: &RecordSet, most_fields: usize) -> Result<()> {
        self.title(&format!("records {}: {}", records.name(), counted(records.len(), "row")))?;
        self.rows(records.len(), |mut number, row| {
            let (mut lines, mut waiting) = (Vec::new(), inside("", &records.schema().fields));
            while let Some((name, field)) = waiting.pop() {
                if lines.len() == most_fields {
                    lines.push([String::new(), "...".into(), "--records shows every field".into()]);
                    break;
                }
                let array = field.index().map(|index| &records.arrays()[index]);
                let shown = match (&field.kind, array) {
                    (FieldKind::Column { .. }, Some(array)) => row::describe(array, row)?,
                    (_, Some(valid)) if valid.take_rows(&[row])?.bytes() == [0] => "null".into(),
                    _ if field.fields().is_empty() => "{}".into(),
                    _ => {
                        waiting.extend(inside(&format!("{name}/"), field.fields()));
                        continue;
                    }
                };
                lines.push([std::mem::take(&mut number), name, shown]);
            }
            Ok(lines)
        })
    }

    /// Shows the first of `len` rows. `describe` gets each one's number as text too.
    fn rows<const N: usize>(
        &mut self,
        len: u64,
        describe: impl Fn(String, u64) -> Result<Vec<[String; N]>>,
    ) -> Result<()> {
        let count = len.min(self.count);
        let width = count.saturating_sub(1).to_string().len();
        for row in 0..count {
            if self.out.is_closed() {
                break;
            }
            self.lines(&describe(format!("{row:width$}"), row)?)?;
        }
        Ok(())
    }
}

/// The fields with their paths, the last one first.
fn inside<'a>(path: &str, fields: &'a [Field]) -> Vec<(String, &'a Field)> {
    let named = |field: &'a Field| (format!("{path}{}", blob::name(field.name.as_bytes())), field);
    fields.iter().rev().map(named).collect()
}
