mod cgroup;

use super::Config;
use std::fs;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

impl Config {
    /// `None` if no limit is set and the machine doesn't tell its memory, which `validate` refuses.
    pub(crate) fn memory_limit(&self) -> Option<u64> {
        self.memory_limit.map(|it| it.0).or_else(default_limit)
    }
}

fn default_limit() -> Option<u64> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    // Without /proc the total is zero.
    let total = Some(system.total_memory()).filter(|total| *total > 0)?;
    let cgroup = cgroup::memory_limit(|file| fs::read_to_string(file).ok());
    let cgroup = cgroup.filter(|limit| *limit < total);
    Some(cgroup.map_or(total / 2, |limit| limit / 10 * 7))
}
