//! Stores on FUSE, through bindfs.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use chunkwell::Store;

use crate::support::{Scene, assert_space_is_reused, overwrite, version_in};
use crate::unix::{Signal, fork, keep_mounts_private};

struct Server(Child);

impl Server {
    /// Nothing, if bindfs is missing or may not mount.
    fn start(options: &[&str], source: &Path, mount: &Path) -> Option<Self> {
        let outside = mount.metadata().unwrap().dev();
        let mut bindfs = Command::new("bindfs");
        let mut server = Self(bindfs.arg("-f").args(options).args([source, mount]).spawn().ok()?);
        while mount.metadata().ok()?.dev() == outside {
            server.0.try_wait().unwrap().is_none().then_some(())?;
            std::thread::sleep(Duration::from_millis(5));
        }
        Some(server)
    }

    fn bytes_read(&self) -> u64 {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", self.0.id())).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Runs `body` in a child, with the path of a store on a mount that only the child sees.
fn on_fuse(options: &[&str], body: impl FnOnce(&Path, &Server)) {
    let scene = Scene::new();
    let [source, mount] = ["source", "mount"].map(|name| scene.dir.path().join(name));
    std::fs::create_dir(&source).and(std::fs::create_dir(&mount)).unwrap();
    let child = fork(|| {
        match keep_mounts_private().then(|| Server::start(options, &source, &mount)).flatten() {
            Some(server) => body(&mount.join("store.cw"), &server),
            None => crate::skip::skip("this user cannot run `bindfs`"),
        }
    });
    child.finish();
}

#[test]
fn forked_workers_read_a_finished_file_from_the_cache() {
    on_fuse(&[], |path, server| {
        let store = Store::create(path).unwrap();
        let mut txn = store.write().unwrap();
        txn.put("key", vec![7; 4 << 20]).unwrap();
        txn.commit().unwrap();
        store.close().unwrap();
        for without_locks in [false, true] {
            let options = Store::options().read_only(true).without_locks(without_locks);
            let store = options.open(path).unwrap();
            let read_all = || {
                let snapshot = store.read().unwrap();
                assert!(snapshot.get("key").unwrap().unwrap().iter().all(|&byte| byte == 7));
            };
            let epochs = [(); 3].map(|()| {
                let before = server.bytes_read();
                fork(read_all).finish();
                store.stats().unwrap();
                (server.bytes_read() - before) >> 20
            });
            assert_eq!(epochs, [4, 0, 0], "MiB read in each epoch");
        }
    });
}

#[test]
fn a_pin_that_the_server_keeps_ends_with_its_last_holder() {
    on_fuse(&["--multithreaded", "--enable-lock-forwarding"], |path, _| {
        let (store, overwritten) = (Store::create(path).unwrap(), &Signal::new());
        overwrite(&store, 1);
        let snapshot = Store::open(path).unwrap().read().unwrap();
        let child = fork(move || {
            overwritten.wait();
            assert_eq!(version_in(&snapshot), 1);
        });
        (2..8).for_each(|version| overwrite(&store, version));
        assert_eq!(store.stats().unwrap().pinned_commits, [1]);
        overwritten.send();
        child.finish();
        assert_space_is_reused(&store);
    });
}
