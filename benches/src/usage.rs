//! The CPU and memory that a process has used.

use anyhow::{Context, Result};
use informerd_tests::faults;
use nix::{time::clock_getcpuclockid, unistd::Pid};
use std::{fs, thread, time::Duration};

/// User and system time.
pub(crate) fn cpu(pid: u32) -> Result<Duration> {
    Ok(clock_getcpuclockid(Pid::from_raw(pid.cast_signed()))?
        .now()?
        .into())
}

/// Resident memory, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub(crate) now: f64,
    pub(crate) peak: f64,
}

impl Memory {
    pub(crate) fn of(pid: u32) -> Result<Self> {
        let memory = faults::Memory::of(pid)?;
        Ok(Self {
            now: memory.resident as f64,
            peak: memory.peak as f64,
        })
    }

    pub(crate) fn forget_peak(pid: u32) -> Result<()> {
        Ok(fs::write(format!("/proc/{pid}/clear_refs"), "5")?)
    }
}

/// The hardware, for the report.
pub(crate) fn machine() -> Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo").context("reading /proc/cpuinfo")?;
    let model = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "))
        .map_or(std::env::consts::ARCH, |(_, model)| model);
    let cores = thread::available_parallelism()?;
    Ok(format!("{cores} cores of {model}"))
}
