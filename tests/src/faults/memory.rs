//! How much memory a process holds.

use anyhow::{Context, Result};

pub const MIB: u64 = 1 << 20;

/// A process's memory, in bytes.
pub struct Memory {
    pub resident: u64,
    pub peak: u64,
    /// The part of `resident` that is mapped from files: the program and its libraries.
    pub code: u64,
}

impl Memory {
    pub fn of(pid: u32) -> Result<Self> {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let field = |name: &str| {
            let line = status.lines().find_map(|line| line.strip_prefix(name));
            let kib = line.and_then(|line| line.trim().strip_suffix(" kB")?.parse::<u64>().ok());
            kib.map(|kib| kib * 1024).context("the process has exited")
        };
        Ok(Self {
            resident: field("VmRSS:")?,
            peak: field("VmHWM:")?,
            code: field("RssFile:")?,
        })
    }
}
