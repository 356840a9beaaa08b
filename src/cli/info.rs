//! `chunkwell info`: the file, its tables, and its arrays as a tree.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::open::AtTag;
use super::output::{Output, Status, aligned, counted, grouped, size};
use super::progress::spinner;
use super::source::{Source, Table, Tables};
use super::tag;
use crate::array::{Array, NodeKind};
use crate::convert::lmdb::LmdbFile;
use crate::error::Printable;
use crate::{Error, Result, Snapshot, Stats, Tag};

/// Show a store's size, tables, arrays, records and tags
#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The store or LMDB file to read
    store: PathBuf,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    at: AtTag,
}

pub(super) fn run(arguments: &Arguments, out: &mut Output) -> Result<Status> {
    match arguments.at.open_lmdb(&arguments.store)? {
        Some(file) => describe_lmdb(file, arguments.json, out),
        None => describe_store(arguments, out),
    }
    .map(|()| Status::Done)
}

/// The number of keys in each table. That of a database which cannot be read is unknown.
struct Counts {
    main: u64,
    named: Vec<(String, Option<u64>)>,
}

impl Counts {
    fn of(source: &Source) -> Result<Self> {
        let searching = spinner("counting");
        let Tables { main_len, names } = source.tables(usize::MAX)?;
        drop(searching);
        let count = |name: String| {
            let len = source.table_if_supported(&name)?.map(Table::len);
            Ok((name, len))
        };
        Ok(Self { main: main_len, named: names.into_iter().map(count).collect::<Result<_>>()? })
    }

    fn lines(&self) -> Vec<String> {
        let mut rows = vec![["table".to_owned(), "keys".to_owned()]];
        rows.extend(self.named.iter().map(|(name, len)| {
            [Printable(name.as_bytes()).to_string(), len.map_or("?".into(), grouped)]
        }));
        aligned(&rows, &[1])
    }

    fn to_json(&self) -> Value {
        self.named.iter().map(|(name, len)| json!({"name": name, "entries": len})).collect()
    }
}

/// Writes the overview, and each section that has more than its heading.
fn print(overview: &[[String; 2]], sections: &[Vec<String>], out: &mut Output) -> Result<()> {
    aligned(overview, &[]).iter().try_for_each(|line| out.line(line))?;
    for section in sections.iter().filter(|section| section.len() > 1) {
        [String::new()].iter().chain(section).try_for_each(|line| out.line(line))?;
    }
    Ok(())
}

fn describe_lmdb(file: LmdbFile, as_json: bool, out: &mut Output) -> Result<()> {
    let (path, format, commit) = (file.path().to_owned(), file.format(), file.transaction());
    let metadata =
        path.metadata().map_err(|error| Error::io("read its size", error).in_file(&path));
    let (file_bytes, map_bytes) = (metadata?.len(), file.map_size());
    let counts = Source::read_lmdb(file, Counts::of)?;
    if as_json {
        return out.json(&json!({
            "path": path.to_string_lossy(),
            "lmdb_format": format,
            "commit": commit,
            "file_bytes": file_bytes,
            "map_bytes": map_bytes,
            "entries": counts.main,
            "tables": counts.to_json(),
        }));
    }
    let overview = [
        ("file", Printable(path.as_os_str().as_encoded_bytes()).to_string()),
        ("format", format!("LMDB {}", if format == 1 { "0.9" } else { "1.0" })),
        ("commit", commit.to_string()),
        ("size", format!("{} (map size {})", size(file_bytes), size(map_bytes))),
        ("main table", counted(counts.main, "key")),
    ];
    print(&overview.map(|(name, value)| [name.to_owned(), value]), &[counts.lines()], out)
}

fn describe_store(arguments: &Arguments, out: &mut Output) -> Result<()> {
    let store = arguments.at.open(&arguments.store)?;
    // Before the snapshot, which would count among the commits that readers hold.
    let stats = store.stats()?;
    let snapshot = store.read()?;
    let (tags, counts) = (store.tags()?, Counts::of(&Source::Store(snapshot.clone()))?);
    if arguments.json {
        return out.json(&to_json(&stats, &snapshot, &counts, &tags)?);
    }
    let mut tree =
        vec![["array", "shape", "dtype", "chunks", "codec", "stored", "ratio"].map(String::from)];
    let records = lengths_of_records(&snapshot)?;
    list_group(&snapshot, &records, "", "", &mut tree)?;
    let mut tag_rows = vec![["tag", "commit", "time", "message"].map(String::from)];
    tag_rows.extend(tags.iter().map(tag::row));
    let mut overview = overview(&stats, &snapshot);
    if let Some(tag) = store.opened_at() {
        let shown = format!("{} (commit {})", Printable(tag.as_bytes()), snapshot.commit_number());
        overview.insert(overview.len() - 1, ["at tag".to_owned(), shown]);
    }
    print(&overview, &[counts.lines(), aligned(&tree, &[5, 6]), aligned(&tag_rows, &[])], out)
}

fn overview(stats: &Stats, snapshot: &Snapshot) -> Vec<[String; 2]> {
    let mut space = format!("{} used, {} free", size(stats.used_bytes), size(stats.free_bytes));
    if stats.held_bytes > 0 {
        space = format!("{space}, {} held for older commits", size(stats.held_bytes));
    }
    if stats.tags > 0 {
        space = format!("{space}; {} held only by tags", size(stats.tag_bytes));
    }
    let mut commit = stats.commit.to_string();
    if stats.durable_commit != stats.commit {
        commit = format!("{commit} (durable up to {})", stats.durable_commit);
    }
    if stats.rolled_back {
        commit += "; later commits that were never synced have been rolled back";
    }
    let rows = [
        ("store", Printable(snapshot.path().as_os_str().as_encoded_bytes()).to_string()),
        ("format", stats.format_version.to_string()),
        ("commit", commit),
        ("size", format!("{} ({space})", size(stats.file_bytes))),
        ("reads", format!("{} ({})", stats.io, stats.io_reason)),
        ("main table", counted(snapshot.len(), "key")),
    ];
    rows.into_iter().map(|(name, value)| [name.to_owned(), value]).collect()
}

/// Adds a row for each node below `group`. `stem` holds the lines of the groups around it.
fn list_group(
    snapshot: &Snapshot,
    records: &BTreeMap<String, u64>,
    group: &str,
    stem: &str,
    rows: &mut Vec<[String; 7]>,
) -> Result<()> {
    let children = snapshot.children(group)?;
    for (number, (name, kind)) in children.iter().enumerate() {
        let (branch, trunk) = match number + 1 == children.len() {
            _ if group.is_empty() => ("", ""),
            true => ("└─ ", "   "),
            false => ("├─ ", "│  "),
        };
        let label = format!("{stem}{branch}{}", Printable(name.as_bytes()));
        let path = format!("{group}/{name}");
        if *kind == NodeKind::Array {
            rows.push(array_row(label, &snapshot.array(&path)?)?);
        } else {
            let mut row = <[String; 7]>::default();
            row[0] = label + "/";
            row[1] = records.get(&path[1..]).map_or(String::new(), |&len| counted(len, "record"));
            rows.push(row);
            list_group(snapshot, records, &path, &format!("{stem}{trunk}"), rows)?;
        }
    }
    Ok(())
}

/// A group whose arrays are no longer equally long is shown as any other.
fn lengths_of_records(snapshot: &Snapshot) -> Result<BTreeMap<String, u64>> {
    let length = |name: String| snapshot.records(&name).ok().map(|it| (name, it.len()));
    Ok(snapshot.record_names()?.into_iter().filter_map(length).collect())
}

fn array_row(label: String, array: &Array) -> Result<[String; 7]> {
    let storage = array.storage()?;
    Ok([
        label,
        array.shape_in_words(),
        format!("{}{}", array.dtype(), if array.is_nullable() { " or null" } else { "" }),
        if array.is_packed() { "packed".into() } else { format!("{:?}", array.chunks()) },
        format!("{}{}", if array.shuffle() { "shuffle+" } else { "" }, array.codec()),
        size(storage.stored_bytes),
        storage.ratio().map_or("-".into(), |ratio| format!("{ratio:.2}")),
    ])
}

fn to_json(stats: &Stats, snapshot: &Snapshot, counts: &Counts, tags: &[Tag]) -> Result<Value> {
    let array = |name: &String| {
        let array = snapshot.array(name)?;
        let storage = array.storage()?;
        let rows = array.shape().first().map(|&rows| Some(rows));
        Ok(json!({
            "name": name,
            "shape": rows.into_iter().chain(array.row_shape()).collect::<Vec<_>>(),
            "packed": array.is_packed(),
            "nullable": array.is_nullable(),
            "dtype": array.dtype().to_string(),
            "chunks": array.chunks(),
            "blocks": array.blocks(),
            "codec": array.codec().to_string(),
            "shuffle": array.shuffle(),
            "dimension_names": array.dimension_names(),
            "stored_bytes": storage.stored_bytes,
            "ratio": storage.ratio(),
        }))
    };
    Ok(json!({
        "path": snapshot.path().to_string_lossy(),
        "format_version": stats.format_version,
        "commit": stats.commit,
        "durable_commit": stats.durable_commit,
        "io": stats.io.to_string(),
        "io_reason": stats.io_reason,
        "rolled_back": stats.rolled_back,
        "pinned_commits": stats.pinned_commits,
        "file_bytes": stats.file_bytes,
        "used_bytes": stats.used_bytes,
        "free_bytes": stats.free_bytes,
        "held_bytes": stats.held_bytes,
        "tag_bytes": stats.tag_bytes,
        "unsynced_bytes": stats.unsynced_bytes,
        "entries": snapshot.len(),
        "tables": counts.to_json(),
        "tags": tags.iter().map(tag::to_json).collect::<Vec<_>>(),
        "groups": snapshot.group_names()?,
        "records": lengths_of_records(snapshot)?,
        "arrays": snapshot.array_names()?.iter().map(array).collect::<Result<Vec<_>>>()?,
    }))
}
