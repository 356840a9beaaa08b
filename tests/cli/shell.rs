//! A temporary folder to run the command in.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use chunkwell::array::Array;
use chunkwell::{Snapshot, Store, WriteTxn};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_chunkwell");

pub(crate) struct Shell(tempfile::TempDir);

impl Shell {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in the folder itself, hidden ones too.
    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Every regular file below `folder`, with its contents.
    pub(crate) fn tree(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let root = self.path(folder);
        let entries = walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap);
        (entries.filter(|entry| entry.file_type().is_file()))
            .map(|file| {
                (file.path().strip_prefix(&root).unwrap().into(), fs::read(file.path()).unwrap())
            })
            .collect()
    }

    pub(crate) fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(args).current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a line of arguments, split at its spaces.
    pub(crate) fn run(&self, line: &str) -> Output {
        self.feed(line, b"")
    }

    pub(crate) fn feed(&self, line: &str, input: &[u8]) -> Output {
        let mut child = self.command(line.split_whitespace()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        child.wait_with_output().unwrap()
    }

    /// Runs a line, and presses Ctrl-C once it has put something in the folder.
    #[cfg(unix)]
    pub(crate) fn interrupt(&self, line: &str) -> Output {
        let before = self.names();
        let mut child = self.command(line.split_whitespace()).spawn().unwrap();
        while self.names() == before {
            assert!(child.try_wait().unwrap().is_none(), "{line} ended too soon");
            std::thread::yield_now();
        }
        let signal = format!("kill -INT {}", child.id());
        assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
        child.wait_with_output().unwrap()
    }

    /// Runs a line that must succeed, and gives its standard output.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    /// Runs a line that must end with `status` and say `words` on standard error.
    #[track_caller]
    pub(crate) fn says(&self, line: &str, status: i32, words: &[&str]) {
        let output = self.run(line);
        let said = text(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{line}: {said}");
        assert!(words.iter().all(|word| said.contains(word)), "{line}: {said}");
    }

    pub(crate) fn build(
        &self,
        store: &str,
        fill: impl FnOnce(&mut WriteTxn) -> chunkwell::Result<()>,
    ) {
        let store = Store::open_or_create(self.path(store)).unwrap();
        let mut txn = store.write().unwrap();
        fill(&mut txn).unwrap();
        txn.commit().unwrap();
    }

    /// Checks the store, and reads it.
    pub(crate) fn snapshot(&self, store: &str) -> Snapshot {
        let store = Store::options().read_only(true).open(self.path(store)).unwrap();
        store.check().unwrap();
        store.read().unwrap()
    }

    pub(crate) fn array(&self, store: &str, name: &str) -> Array {
        self.snapshot(store).array(name).unwrap()
    }
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Bytes without a pattern that could hide a misplaced one.
pub(crate) fn noise(len: usize, seed: u64) -> Vec<u8> {
    let word = |index: u64| xxhash_rust::xxh3::xxh3_64_with_seed(&index.to_le_bytes(), seed);
    (0..).flat_map(|index| word(index).to_le_bytes()).take(len).collect()
}
