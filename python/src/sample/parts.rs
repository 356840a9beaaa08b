//! Opens the parts of a dataset: tables, arrays, records and LMDB files, now or as shards.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use chunkwell::array::{Field, FieldKind};
use chunkwell::convert::lmdb::{LmdbShard, is_lmdb};
use chunkwell::sample::{Chosen, Column, Columns, Composed, Holds, KeyChoice, Records, ShardFile};
use chunkwell::{Io, OwnedTable, Snapshot};
use pyo3::prelude::*;

use crate::array;
use crate::errors::{InvalidError, OrRaise};
use crate::interrupt::{Interrupt, interruptible};
use crate::origin::{parse_io, parse_verify};
use crate::records::RecordSet;
use crate::remote::Remote;
use crate::table::Table;

type Check<'a> = &'a dyn Fn() -> chunkwell::Result<()>;

/// `chunkwell._sources.Keys`.
#[derive(FromPyObject)]
#[pyo3(crate = "crate::derives")]
pub(super) struct Keys {
    prefix: Vec<u8>,
    pattern: Option<Vec<u8>>,
    listed: Option<Vec<Vec<u8>>>,
}

impl From<Keys> for KeyChoice {
    fn from(keys: Keys) -> Self {
        let listed = keys.listed.map(Self::List);
        listed.or(keys.pattern.map(Self::Pattern)).unwrap_or(Self::Prefix(keys.prefix))
    }
}

/// `chunkwell._sources.LmdbTable`.
#[derive(FromPyObject)]
#[pyo3(crate = "crate::derives")]
struct LmdbTable {
    path: PathBuf,
    token: Vec<u8>,
}

/// The columns of parts that stay open. Each table comes with its keys.
pub(super) fn hold(parts: Vec<(Bound<'_, PyAny>, Option<Keys>)>) -> PyResult<Columns> {
    let (mut columns, mut len) = (Vec::new(), 0);
    for (part, keys) in parts {
        let py = part.py();
        if let Ok(records) = part.cast::<RecordSet>() {
            let records = records.get().open(py)?;
            len = records.len();
            columns.extend(records.arrays().iter().cloned().map(Column::Rows));
        } else if let Some(keys) = keys.map(KeyChoice::from) {
            columns.push(if let Ok(table) = part.cast::<Table>() {
                let table = table.get().to_owned_table()?;
                Column::Records(interruptible(py, |it| {
                    Records::choose(table, &keys, &|| it.check())
                })?)
            } else {
                let LmdbTable { path, token } = part.extract()?;
                let shard = LmdbShard::new(&path, None, Io::Auto, Some(token));
                interruptible(py, |it| shard.open(&[keys], &|| it.check()))?.remove(0)
            });
        } else {
            columns.push(Column::Rows(
                part.cast::<array::Array>()?.get().open(py)?.get().array.clone(),
            ));
        }
    }
    side_by_side(columns, len).or_raise()
}

/// Records may have no columns, and then have `len` rows.
fn side_by_side(columns: Vec<Column>, len: u64) -> chunkwell::Result<Columns> {
    if columns.is_empty() {
        Ok(Columns::without_columns(len))
    } else {
        Columns::by_position(columns)
    }
}

/// What tells the last commit of an LMDB file from others. Nothing for any other file.
pub(super) fn lmdb_token(path: &std::path::Path) -> PyResult<Option<Vec<u8>>> {
    if !is_lmdb(path) {
        return Ok(None);
    }
    let shard = LmdbShard::new(path, None, Io::Auto, None);
    shard.open(&[], &|| Ok(())).or_raise_for_path()?;
    Ok(shard.token().map(<[u8]>::to_vec))
}

/// The fields of records or of a struct, and the column that says where that is not null.
#[derive(Clone, Default, IntoPyObject)]
pub(super) struct Fields(Vec<(String, Member)>, Option<usize>);

#[derive(Clone, IntoPyObject)]
enum Member {
    Column(Option<usize>),
    Struct(Fields),
}

impl Fields {
    pub(super) fn of(records: &chunkwell::array::RecordSet) -> Self {
        Self::within(&records.schema().fields, records.own_index())
    }

    fn within(fields: &[Field], valid: Option<usize>) -> Self {
        let member = |field: &Field| match &field.kind {
            FieldKind::Struct(inner) => Member::Struct(Self::within(inner, field.index())),
            _ => Member::Column(field.index()),
        };
        Self(fields.iter().map(|field| (field.name.clone(), member(field))).collect(), valid)
    }
}

/// `chunkwell._compose.Content`: what is read of each shard, and how it is opened.
#[derive(FromPyObject)]
#[pyo3(crate = "crate::derives")]
pub(super) struct Content {
    records: Option<String>,
    columns: Option<Vec<String>>,
    arrays: Vec<String>,
    table: Option<String>,
    keys: Vec<Keys>,
    verify: String,
    locks: bool,
    io: String,
    tag: Option<String>,
    remote: Remote,
}

/// A shard's token, its length, and whether it is an LMDB file.
pub(super) type Known = (Vec<u8>, u64, bool);

/// What a shard turned out to be, if it was opened.
pub(super) struct Found {
    pub(super) token: Vec<u8>,
    pub(super) is_lmdb: bool,
    pub(super) fields: Fields,
    pub(super) rolled_back: bool,
}

struct StoreShard {
    file: ShardFile,
    content: Content,
    choices: Vec<KeyChoice>,
    chosen: OnceLock<Vec<Chosen>>,
    fields: OnceLock<Fields>,
}

impl StoreShard {
    fn open(&self, check: Check<'_>) -> chunkwell::Result<(Columns, Holds)> {
        let (snapshot, holds) = self.file.open()?;
        let Content { records, columns, arrays, .. } = &self.content;
        let (arrays, len) = if let Some(name) = records {
            let all = snapshot.records(name)?;
            // A shard without rows may have no columns either.
            let columns = columns.as_ref().filter(|_| !all.is_empty());
            let records = columns.map_or_else(|| Ok(all.clone()), |names| all.select(names))?;
            let _ = self.fields.set(Fields::of(&records));
            (records.arrays().to_vec(), records.len())
        } else {
            (arrays.iter().map(|name| snapshot.array(name)).collect::<Result<_, _>>()?, 0)
        };
        let mut columns = self.tables(&snapshot, check)?;
        columns.extend(arrays.into_iter().map(Column::Rows));
        Ok((side_by_side(columns, len)?, holds))
    }

    fn tables(&self, snapshot: &Snapshot, check: Check<'_>) -> chunkwell::Result<Vec<Column>> {
        let main = || Ok(OwnedTable::from(snapshot.clone()));
        let table =
            self.content.table.as_ref().map_or_else(main, |name| snapshot.owned_table(name))?;
        if self.chosen.get().is_none() {
            let choose = |keys| Ok(Records::choose(table.clone(), keys, check)?.chosen().clone());
            let _ =
                self.chosen.set(self.choices.iter().map(choose).collect::<chunkwell::Result<_>>()?);
        }
        let records = |chosen: &Chosen| Records::with_chosen(table.clone(), chosen.clone());
        Ok(self.chosen.get().into_iter().flatten().map(records).map(Column::Records).collect())
    }
}

/// One shard. It is opened now, unless it is `known` from a pickle.
pub(super) fn shard(
    py: Python<'_>,
    path: &std::path::Path,
    mut content: Content,
    known: Option<Known>,
) -> PyResult<(Composed<Columns>, Found)> {
    let is_lmdb = known.as_ref().map_or_else(|| is_lmdb(path), |known| known.2);
    let (token, len) = known.map(|(token, len, _)| (token, len)).unzip();
    let choices: Vec<_> = content.keys.drain(..).map(KeyChoice::from).collect();
    let io = parse_io(&content.io)?;
    let mut found =
        Found { token: Vec::new(), is_lmdb, fields: Fields::default(), rolled_back: false };
    let data = if is_lmdb {
        if choices.is_empty() || content.tag.is_some() {
            let path = path.display();
            return Err(InvalidError::new_err(format!(
                "{path} is an LMDB file, which has no arrays, records or tags"
            )));
        }
        let shard = Arc::new(LmdbShard::new(path, content.table.as_deref(), io, token));
        let opener = shard.clone();
        let data = lazily(py, len, move |check| {
            Ok((
                Columns::by_position(opener.open(&choices, check)?)?,
                Holds { descriptors: 1, is_remote: false },
            ))
        })?;
        found.token = shard.token().unwrap_or_default().to_vec();
        data
    } else {
        let options = content.remote.options().without_locks(!content.locks).io(io);
        let options = content.tag.iter().fold(options, chunkwell::Options::tag);
        let file = ShardFile::new(path, &options.verify(parse_verify(&content.verify)?), token);
        let (chosen, fields) = Default::default();
        let shard = Arc::new(StoreShard { file, content, choices, chosen, fields });
        let opener = shard.clone();
        let data = lazily(py, len, move |check| opener.open(check))?;
        found.token = shard.file.token().unwrap_or_default().to_vec();
        found.fields = shard.fields.get().cloned().unwrap_or_default();
        found.rolled_back = shard.file.rolled_back();
        data
    };
    Ok((data, found))
}

/// Ctrl-C stops the search for keys in a shard that is opened now.
fn lazily(
    py: Python<'_>,
    len: Option<u64>,
    open: impl Fn(Check<'_>) -> chunkwell::Result<(Columns, Holds)> + Send + Sync + 'static,
) -> PyResult<Composed<Columns>> {
    let interrupt = Arc::new(Interrupt::new());
    let weak = Arc::downgrade(&interrupt);
    let open = move || open(&|| weak.upgrade().map_or(Ok(()), |interrupt| interrupt.check()));
    let made = py.detach(|| Composed::shard(len, open));
    Arc::into_inner(interrupt).unwrap_or_else(Interrupt::new).finish(made)
}
