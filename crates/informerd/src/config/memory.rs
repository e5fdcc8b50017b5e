mod cgroup;

use super::Config;
use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

impl Config {
    /// `None` if no limit is set and the machine doesn't tell its memory, which `validate` refuses.
    /// The default changes when the pod is resized.
    pub(crate) fn memory_limit(&self) -> Option<u64> {
        self.memory_limit.map(|it| it.0).or_else(default_limit)
    }
}

fn default_limit() -> Option<u64> {
    static MACHINE: LazyLock<u64> = LazyLock::new(|| {
        let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        System::new_with_specifics(ram).total_memory()
    });
    static FILES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| cgroup::limit_files(read));
    // Without /proc the total is zero.
    let total = Some(*MACHINE).filter(|total| *total > 0)?;
    let cgroup = cgroup::lowest_limit(&FILES, read).filter(|limit| *limit < total);
    Some(cgroup.map_or(total / 2, |limit| limit / 10 * 7))
}

fn read(file: &Path) -> Option<String> {
    fs::read_to_string(file).ok()
}
