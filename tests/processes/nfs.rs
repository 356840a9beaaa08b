//! The rules for NFS, on a local file that claims to be there.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::os::unix::fs::PermissionsExt;

use chunkwell::{Options, Store};

use crate::support::{Scene, overwrite, version_in};

thread_local! {
    static CLAIMS_NFS: Cell<bool> = const { Cell::new(false) };
}

/// Takes the place of the C library's function in this program.
#[unsafe(no_mangle)]
unsafe extern "C" fn fstatfs(descriptor: libc::c_int, facts: *mut libc::statfs) -> libc::c_int {
    // SAFETY: the caller gives room for one `statfs`, which has the kernel's layout.
    unsafe {
        let result = libc::syscall(libc::SYS_fstatfs, descriptor, facts);
        if result == 0 && CLAIMS_NFS.get() {
            (*facts).f_type = libc::NFS_SUPER_MAGIC;
        }
        result as libc::c_int
    }
}

#[test]
fn only_a_finished_file_or_the_option_spares_a_reader_its_locks() {
    let scene = Scene::new();
    let local = scene.store();
    overwrite(&local, 1);
    let is_pinned = |options: Options| {
        CLAIMS_NFS.set(true);
        let snapshot = options.open(&scene.path).unwrap().read().unwrap();
        CLAIMS_NFS.set(false);
        assert_eq!(version_in(&snapshot), 1);
        local.release();
        !local.stats().unwrap().pinned_commits.is_empty()
    };
    let reader = || Store::options().read_only(true);
    assert!(is_pinned(reader()));
    assert!(!is_pinned(reader().without_locks(true)));
    std::fs::set_permissions(&scene.path, PermissionsExt::from_mode(0o444)).unwrap();
    assert!(!is_pinned(reader()));
}
