//! Imports point one way: in the crate, in the binding and in the Python package.
//!
//! An import is followed through re-exports to the file that defines the item. It then counts as an
//! arrow between two entries of the folder that holds both files, where the folder's own `mod.rs`
//! or `__init__.py` is the entry `mod`. No folder's arrows may form a cycle, and none may lead to a
//! higher layer. Unit tests may import anything.
#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// Entries of a folder, from the top layer down.
type Layers = &'static [&'static [&'static str]];

const CRATE: Layers = &[
    &["mod"],
    &["cli"],
    &["convert"],
    &["sample", "arrow"],
    &["diff"],
    &["array"],
    &["store"],
    &["pager"],
    &["remote"],
    &["tree", "space", "format"],
    &["os", "wait", "workers"],
    &["address", "error", "limits", "natural"],
];
const STORE: Layers = &[&["mod"], &["admin"], &["write"], &["read"], &["pin", "options"]];

/// The parts of a module's path, from the root of its crate or package.
type Module = Vec<String>;
type Sources = Vec<(Module, String)>;

/// For each folder, the arrows between its entries, each with an import that makes it.
#[derive(Default)]
struct Graph(BTreeMap<String, BTreeMap<(String, String), String>>);

impl Graph {
    fn add(&mut self, from: &[String], to: &[String]) {
        if from != to {
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            let entry = |module: &[String]| module.get(shared).map_or("mod".into(), String::clone);
            let example = format!("/{} imports from /{}", from.join("/"), to.join("/"));
            let arrows = self.0.entry(from[..shared].join("/")).or_default();
            arrows.entry((entry(from), entry(to))).or_insert(example);
        }
    }

    /// The imports in `folder` that lead to a higher layer.
    fn upward(&self, folder: &str, layers: Layers) -> Vec<String> {
        let depth = |entry: &str| layers.iter().position(|layer| layer.contains(&entry));
        let rises = |from, to| depth(from).zip(depth(to)).is_some_and(|(from, to)| to < from);
        let arrows = self.0[folder].iter().filter(|((from, to), _)| rises(from, to));
        arrows.map(|(_, example)| example.clone()).collect()
    }

    /// The imports that lie on a cycle.
    fn cyclic(&self) -> Vec<String> {
        let mut found = Vec::new();
        for arrows in self.0.values() {
            for ((from, to), example) in arrows {
                let (mut reached, mut waiting) = (BTreeSet::new(), vec![to]);
                while let Some(entry) = waiting.pop() {
                    let next = arrows.keys().filter(|arrow| arrow.0 == *entry);
                    waiting.extend(next.map(|arrow| &arrow.1).filter(|to| reached.insert(*to)));
                }
                found.extend(reached.contains(from).then(|| example.clone()));
            }
        }
        found
    }
}

fn sources(root: &str, extensions: &[&str]) -> Sources {
    fn visit(folder: &Path, module: &[String], extensions: &[&str], found: &mut Sources) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let mut module = module.to_vec();
            match path.file_stem().unwrap().to_str().unwrap() {
                name if name == "main" || name.ends_with("tests") => continue,
                "lib" | "mod" | "__init__" => {}
                // `os` gives the one that it compiles this name.
                "unix" | "windows" if module == ["os"] => module.push("sys".into()),
                name => module.push(name.into()),
            }
            if path.is_dir() {
                visit(&path, &module, extensions, found);
            } else if path.extension().is_some_and(|it| extensions.iter().any(|one| it == *one)) {
                found.push((module, fs::read_to_string(path).unwrap()));
            }
        }
    }
    let mut found = Vec::new();
    visit(&Path::new(env!("CARGO_MANIFEST_DIR")).join(root), &[], extensions, &mut found);
    found
}

/// The paths that one Rust module mentions.
#[derive(Default)]
struct Mentions {
    /// Each `use`, after the name that it brings into scope.
    imported: Vec<(String, Vec<String>)>,
    in_code: Vec<Vec<String>>,
}

impl Mentions {
    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let is = |at: usize, text: &str| match tokens.get(at) {
            Some(TokenTree::Ident(word)) => word == text,
            Some(TokenTree::Punct(mark)) => text.starts_with(mark.as_char()),
            _ => false,
        };
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            match token {
                // `use<..>` lists what a return type captures.
                _ if is(at, "use") && !is(at + 1, "<") => {
                    let end = (at..tokens.len()).find(|&end| is(end, ";")).unwrap();
                    self.scan_use(&[], &tokens[at + 1..end]);
                    at = end;
                }
                // `pub(in crate::store)` names a scope.
                _ if is(at, "in") && at == 0 => return,
                _ if is(at, "mod") && is(at + 1, "tests") => at += 2,
                _ if is(at, "mod") || is(at, "fn") => at += 1,
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Ident(first) if at == 0 || !is(at - 1, ".") => {
                    let mut path = vec![first.to_string()];
                    while is(at + 1, ":")
                        && is(at + 2, ":")
                        && let Some(TokenTree::Ident(part)) = tokens.get(at + 3)
                    {
                        path.push(part.to_string());
                        at += 3;
                    }
                    // A lone name in lower case is a variable, unless it is called.
                    let is_called = matches!(tokens.get(at + 1), Some(TokenTree::Group(_)));
                    if path.len() > 1 || is_called || path[0].starts_with(char::is_uppercase) {
                        self.in_code.push(path);
                    }
                }
                _ => {}
            }
            at += 1;
        }
    }

    fn scan_use(&mut self, prefix: &[String], tokens: &[TokenTree]) {
        let is_comma = |token: &_| matches!(token, TokenTree::Punct(mark) if mark.as_char() == ',');
        for tree in tokens.split(is_comma).filter(|tree| !tree.is_empty()) {
            let words = tree.iter().filter(|token| matches!(token, TokenTree::Ident(_)));
            let mut path = prefix.to_vec();
            path.extend(words.map(ToString::to_string).filter(|word| word != "self"));
            if let Some(TokenTree::Group(group)) = tree.last() {
                self.scan_use(&path, &group.stream().into_iter().collect::<Vec<_>>());
            } else {
                let name = path.last().unwrap().clone();
                path.truncate(path.iter().position(|word| word == "as").unwrap_or(path.len()));
                self.imported.push((name, path));
            }
        }
    }
}

/// The module that defines what `path` means in `module`. That is `module` itself if it is nothing
/// else in this crate.
fn resolve(modules: &BTreeMap<Module, Mentions>, module: &[String], path: &[String]) -> Module {
    let Some((first, rest)) = path.split_first() else { return module.to_vec() };
    let child = [module, &path[..1]].concat();
    let mut imported = modules[module].imported.iter();
    match first.as_str() {
        "crate" => resolve(modules, &[], rest),
        "super" => resolve(modules, &module[..module.len().saturating_sub(1)], rest),
        "self" => resolve(modules, module, rest),
        _ if modules.contains_key(&child) => resolve(modules, &child, rest),
        _ => match imported.find(|(name, source)| name == first && source[0] != *first) {
            Some((_, source)) => resolve(modules, module, &[source, rest].concat()),
            None => module.to_vec(),
        },
    }
}

fn rust_graph(sources: Sources) -> Graph {
    let mut modules = BTreeMap::<Module, Mentions>::new();
    for (module, text) in sources {
        modules.entry(module).or_default().scan(text.parse().unwrap());
    }
    let mut graph = Graph::default();
    for (module, mentions) in &modules {
        let target = |path: &Vec<String>| resolve(&modules, module, path);
        // A parent that only passes its children's items on does not depend on them.
        // Nor does a child that imports its parent's name depend on it before it uses an item.
        let names_a_parent =
            |path: &Module| target(path).last() == path.last() && module.starts_with(&target(path));
        let imported = mentions.imported.iter().map(|(_, path)| path);
        let imported = imported.filter(|path| !names_a_parent(path)).map(target);
        let imported = imported.filter(|target| !target.starts_with(module));
        imported.chain(mentions.in_code.iter().map(target)).for_each(|to| graph.add(module, &to));
    }
    graph
}

/// Counts imports inside functions and under `TYPE_CHECKING` too.
fn python_graph(sources: &Sources) -> Graph {
    let mut graph = Graph::default();
    for (module, text) in sources {
        let mut lines = text.lines().map(|line| line.split('#').next().unwrap().trim());
        while let Some(line) = lines.next() {
            assert!(!line.starts_with("from ."), "write {line:?} as an absolute import");
            let (package, mut names) = match line.split_once("import ") {
                Some(("", names)) => (String::new(), names.to_owned()),
                Some((start, names)) if start.starts_with("from chunkwell") => {
                    (format!("{}.", start["from ".len()..].trim()), names.to_owned())
                }
                _ => continue,
            };
            if names == "(" {
                names = lines.by_ref().take_while(|line| *line != ")").collect();
            }
            for name in names.split(',').filter_map(|name| name.split_whitespace().next()) {
                let mut path: Module =
                    (package.clone() + name).split('.').map(Into::into).collect();
                if path.remove(0) == "chunkwell" {
                    while !sources.iter().any(|(known, _)| *known == path) {
                        path.pop();
                    }
                    graph.add(module, &path);
                }
            }
        }
    }
    graph
}

#[track_caller]
fn assert_none(imports: &[String]) {
    assert!(imports.is_empty(), "these imports break the rule:\n  {}", imports.join("\n  "));
}

#[test]
fn imports_point_one_way_in_the_crate() {
    let sources = sources("src", &["rs"]);
    for (module, _) in &sources {
        let top = module.first().map_or("mod", String::as_str);
        assert!(CRATE.concat().contains(&top), "add `{top}` to the layers in this file");
    }
    let graph = rust_graph(sources);
    let upward = [graph.upward("", CRATE), graph.upward("store", STORE)].concat();
    assert_none(&[upward, graph.cyclic()].concat());
}

#[test]
fn imports_point_one_way_in_the_binding() {
    assert_none(&rust_graph(sources("python/src", &["rs"])).cyclic());
}

#[test]
fn imports_point_one_way_in_the_python_package() {
    let graph = python_graph(&sources("python/chunkwell", &["py", "pyi"]));
    assert_none(&graph.cyclic());
}

fn planted(files: &[(&str, &str)]) -> Sources {
    let module = |path: &str| path.split_terminator('/').map(Into::into).collect();
    files.iter().map(|(path, text)| (module(path), (*text).to_owned())).collect()
}

#[test]
fn a_planted_import_is_found_however_rust_spells_it() {
    let with = |reading| {
        rust_graph(planted(&[
            ("", "pub use store::{Txn as WriteTxn};"),
            ("store", "pub use write::Txn;"),
            ("store/write", "use super::read::Table; pub struct Txn;"),
            ("store/read", reading),
        ]))
    };
    for reading in [
        "use crate::{Error, WriteTxn};",
        "use super::write::*;",
        "use crate::store::{self as up}; fn f(_: &up::Txn) {}",
        "fn f() { crate::store::write::begin() }",
        "macro_rules! m { () => { $crate::WriteTxn } }",
    ] {
        let graph = with(reading);
        assert_eq!(graph.upward("store", STORE), ["/store/read imports from /store/write"]);
        assert!(graph.cyclic().len() >= 2, "{reading}");
    }
    let harmless = with(
        "/// [`crate::WriteTxn`]\npub(in crate::store) struct Table; mod tests { use crate::WriteTxn; }",
    );
    assert_none(&[harmless.upward("store", STORE), harmless.cyclic()].concat());
}

#[test]
fn a_planted_import_is_found_however_python_spells_it() {
    let cycle_with = |text| {
        let files = [("", ""), ("a", "from chunkwell.b import B"), ("b", text)];
        python_graph(&planted(&files)).cyclic().len()
    };
    assert_eq!(cycle_with("import os, chunkwell.a as a"), 2);
    assert_eq!(cycle_with("def f():\n    from chunkwell.a import A"), 2);
    assert_eq!(cycle_with("from chunkwell import (\n    Error,\n    a,\n)"), 2);
    assert_eq!(cycle_with("import a  # not chunkwell.a"), 0);
}
