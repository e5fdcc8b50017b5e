//! The memory limit of this process's cgroup. `sysinfo` reads only that of the mount's root, which
//! misses systemd's `MemoryMax=` and any container in the host's cgroup namespace.

use std::path::{Path, PathBuf};

const V1_MOUNT: &str = "/sys/fs/cgroup/memory";
const V2_MOUNT: &str = "/sys/fs/cgroup";

/// The files that may hold a limit, from the process's own cgroup upwards. `read` gives the text of
/// a file.
pub(super) fn limit_files(read: impl Fn(&Path) -> Option<String>) -> Vec<PathBuf> {
    let cgroups = read("/proc/self/cgroup".as_ref()).unwrap_or_default();
    let mounts = read("/proc/self/mountinfo".as_ref()).unwrap_or_default();
    let files_of = |line: &str| {
        let (_, line) = line.split_once(':')?;
        let (controllers, path) = line.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (V2_MOUNT, "memory.max"),
            _ if controllers.split(',').any(|it| it == "memory") => {
                (V1_MOUNT, "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let own = Path::new(path).strip_prefix(root_of(mount, &mounts));
        let folders = own.unwrap_or("".as_ref()).ancestors();
        let files = folders.map(|folder| Path::new(mount).join(folder).join(file));
        // Version 1 also tells of the limits above a container's root, such as its pod's.
        let stat = (mount == V1_MOUNT).then(|| Path::new(mount).join("memory.stat"));
        Some(Vec::from_iter(files.chain(stat)))
    };
    cgroups.lines().filter_map(files_of).flatten().collect()
}

/// The lowest limit that `files` hold now.
pub(super) fn lowest_limit(
    files: &[PathBuf],
    read: impl Fn(&Path) -> Option<String>,
) -> Option<u64> {
    let limit = |line: &str| {
        let number = line.trim_start_matches("hierarchical_memory_limit");
        number.trim().parse().ok()
    };
    let texts = files.iter().filter_map(|file| read(file));
    texts.filter_map(|it| it.lines().find_map(limit)).min()
}

/// The cgroup that is mounted at `mount`, by the fields 4 and 5 of `mountinfo`.
fn root_of<'a>(mount: &str, mounts: &'a str) -> &'a str {
    let root = |line: &'a str| {
        let mut fields = line.split(' ').skip(3);
        fields.next().filter(|_| fields.next() == Some(mount))
    };
    mounts.lines().rev().find_map(root).unwrap_or("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names of `files` are relative to /sys/fs/cgroup.
    fn limit(cgroups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<u64> {
        let read = |path: &Path| match path.to_str()? {
            "/proc/self/cgroup" => Some(cgroups.into()),
            "/proc/self/mountinfo" => Some(mounts.into()),
            _ => {
                let mut files = files.iter();
                let file = files.find(|(name, _)| Path::new(V2_MOUNT).join(name) == path)?;
                Some(format!("{}\n", file.1))
            }
        };
        lowest_limit(&limit_files(read), read)
    }

    #[test]
    fn version_2_has_the_lowest_limit_from_its_own_cgroup_upwards() {
        let files = [
            ("a/memory.max", "300"),
            ("a/b/memory.max", "200"),
            ("a/b/c/memory.max", "max"),
            ("a/b/other/memory.max", "100"),
        ];
        assert_eq!(limit("0::/a/b/c\n", "", &files), Some(200));
        assert_eq!(limit("0::/elsewhere\n", "", &files), None);
        assert_eq!(limit("0::/\n", "", &[("memory.max", "400")]), Some(400));
    }

    #[test]
    fn version_1_is_found_below_the_root_of_its_mount() {
        let cgroups = "5:cpu:/x\n4:memory:/pod/container/unit\n0::/\n";
        let on_host = [("memory/pod/memory.limit_in_bytes", "300")];
        assert_eq!(limit(cgroups, "", &on_host), Some(300));

        let mounts = "40 36 0:36 /pod/container /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory";
        let own = ("memory/unit/memory.limit_in_bytes", "200");
        assert_eq!(limit(cgroups, mounts, &[own]), Some(200));
        let of_pod = ("memory/memory.stat", "rss 1\nhierarchical_memory_limit 100");
        assert_eq!(limit(cgroups, mounts, &[own, of_pod]), Some(100));
    }
}
