//! How much memory this process may use, as Linux's files tell it.

use std::fs;
use std::path::Path;

/// The machine's memory, or the lowest limit of the process's cgroup and those above it.
pub(crate) fn memory_limit() -> Option<u64> {
    limit_under(Path::new("/"))
}

fn limit_under(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let machine = read("proc/meminfo".as_ref());
    let machine = machine.split_whitespace().skip_while(|&word| word != "MemTotal:").nth(1);
    let mut limits: Vec<_> =
        machine.and_then(|kib| kib.parse::<u64>().ok()?.checked_mul(1024)).into_iter().collect();
    for line in read("proc/self/cgroup".as_ref()).lines() {
        let (mount, files, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", &["memory.max", "memory.high"][..], group),
            [_, controllers, group] if controllers.split(',').any(|one| one == "memory") => {
                ("sys/fs/cgroup/memory", &["memory.limit_in_bytes"][..], group)
            }
            _ => continue,
        };
        // A container may see its own group at the top, under a path that names the host's.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let limit = |file| read(&Path::new(mount).join(group).join(file)).trim().parse::<u64>();
            limits.extend(files.iter().flat_map(limit));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().ok()?;
        for (path, text) in
            [("proc/meminfo", "MemTotal:  1000 kB\nMemFree: 1 kB\n")].iter().chain(files)
        {
            fs::create_dir_all(root.path().join(path).parent()?).ok()?;
            fs::write(root.path().join(path), text).ok()?;
        }
        limit_under(root.path())
    }

    #[test]
    fn the_lowest_limit_counts() {
        let (v2, v1) = ("0::/job/step\n", "5:cpu:/\n4:memory:/docker/abc\n0::/\n");
        let max = ("sys/fs/cgroup/job/step/memory.max", "max\n");
        assert_eq!(limit_with(&[("proc/self/cgroup", v2), max]), Some(1_024_000));
        for (groups, file) in [
            (v2, "sys/fs/cgroup/job/memory.max"),
            (v2, "sys/fs/cgroup/job/step/memory.high"),
            (v1, "sys/fs/cgroup/memory/docker/abc/memory.limit_in_bytes"),
            (v1, "sys/fs/cgroup/memory/memory.limit_in_bytes"),
        ] {
            assert_eq!(
                limit_with(&[("proc/self/cgroup", groups), max, (file, "5000\n")]),
                Some(5000)
            );
        }
    }
}
