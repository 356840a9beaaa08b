//! Worker processes, which are this program again, running the same test in another role.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use chunkwell::{Durability, Snapshot, Store};
use tempfile::TempDir;

/// Sets a worker's own lines apart from those of the test harness.
const MARK: &str = "worker says ";
const VALUES: u8 = 40;

/// A folder for one test. Tests take turns, or a child of one would inherit the locks of another.
pub(crate) struct Scene {
    pub(crate) path: PathBuf,
    pub(crate) dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Scene {
    pub(crate) fn new() -> Self {
        Self::under(&std::env::temp_dir())
    }

    /// On a tmpfs, since the usual folder may lie on a container's overlay.
    #[cfg(target_os = "linux")]
    pub(crate) fn in_memory() -> Self {
        Self::under(Path::new("/dev/shm"))
    }

    fn under(parent: &Path) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let dir = tempfile::tempdir_in(parent).unwrap();
        Self { path: dir.path().join("store.cw"), dir, _turn: turn }
    }

    pub(crate) fn store(&self) -> Store {
        Store::open_or_create(&self.path).unwrap()
    }
}

/// What a worker was started for.
pub(crate) struct Job {
    pub(crate) role: String,
    pub(crate) path: PathBuf,
}

impl Job {
    pub(crate) fn given() -> Option<Self> {
        let role = std::env::var("CHUNKWELL_WORKER_ROLE").ok()?;
        Some(Self { role, path: std::env::var_os("CHUNKWELL_WORKER_PATH")?.into() })
    }

    pub(crate) fn store(&self) -> Store {
        Store::open_or_create(&self.path).unwrap()
    }
}

pub(crate) fn say(what: impl std::fmt::Display) {
    std::io::stdout().write_all(format!("{MARK}{what}\n").as_bytes()).unwrap();
}

/// Waits in a worker until [`Worker::resume`] is called or the test has ended.
pub(crate) fn pause() {
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

pub(crate) struct Worker {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Worker {
    pub(crate) fn spawn<Test: Fn()>(_test: Test, role: &str, path: &Path) -> Self {
        let (_program, test) = std::any::type_name::<Test>().split_once("::").unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([test, "--exact", "--nocapture"])
            .env("CHUNKWELL_WORKER_ROLE", role)
            .env("CHUNKWELL_WORKER_PATH", path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The next thing that the worker says, or nothing once it has ended.
    pub(crate) fn listen(&mut self) -> Option<String> {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once(MARK)?.1.to_owned()))
    }

    #[track_caller]
    pub(crate) fn expect(&mut self, what: &str) {
        assert_eq!(self.listen().as_deref(), Some(what));
    }

    pub(crate) fn resume(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Ends the worker with no chance to clean up. It must not have failed before that.
    pub(crate) fn kill(&mut self) {
        // Waiting would close the worker's input, and so resume any child that it has left.
        let input = self.child.stdin.take();
        self.child.kill().unwrap();
        let status = self.child.wait().unwrap();
        self.child.stdin = input;
        // On Windows a killed process ends with the code 1.
        assert_eq!(status.code(), cfg!(windows).then_some(1), "the worker had ended already");
    }

    pub(crate) fn finish(mut self) {
        assert!(self.child.wait().unwrap().success(), "the worker failed");
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn value(version: u8, key: u8) -> Vec<u8> {
    [version, key].repeat(100 * usize::from(key))
}

/// Replaces every value with one of this version.
pub(crate) fn overwrite(store: &Store, version: u8) {
    let mut txn = store.write().unwrap();
    (0..VALUES).for_each(|key| txn.put([key], value(version, key)).unwrap());
    txn.commit().unwrap();
}

/// The version of the values, which must all be whole and of the same one.
pub(crate) fn version_in(snapshot: &Snapshot) -> u8 {
    let version = snapshot.get([1]).unwrap().unwrap()[0];
    for key in 0..VALUES {
        assert!(snapshot.get([key]).unwrap() == Some(&value(version, key)), "value {key} differs");
    }
    version
}

pub(crate) fn number(bytes: Option<&[u8]>) -> u64 {
    bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes.first_chunk().unwrap()))
}

/// Adds one to a counter, in a commit of its own.
pub(crate) fn increment(store: &Store, durability: Durability) {
    let mut txn = store.write().unwrap();
    let count = number(txn.get("counter").unwrap());
    txn.put("counter", (count + 1).to_le_bytes()).unwrap();
    txn.commit_with(durability).unwrap();
}

/// With no reader left, overwriting everything again and again needs no more room than now.
pub(crate) fn assert_space_is_reused(store: &Store) {
    store.release();
    let before = store.stats().unwrap();
    assert!(before.pinned_commits.is_empty(), "{before:?}");
    (0..20).for_each(|version| overwrite(store, version));
    let after = store.stats().unwrap();
    assert!(after.file_bytes <= before.file_bytes, "{before:?} became {after:?}");
    assert!(after.held_bytes < 2 * after.used_bytes, "{after:?}");
    store.check().unwrap();
}
