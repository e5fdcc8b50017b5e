//! The CPU and memory that a process has used.

use anyhow::{Context, Result};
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
        let status = read(&format!("/proc/{pid}/status"))?;
        let bytes = |name| {
            let value = field(&status, name).with_context(|| format!("{pid} has no {name}"))?;
            anyhow::Ok(value.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
        };
        Ok(Self {
            now: bytes("VmRSS")?,
            peak: bytes("VmHWM")?,
        })
    }

    pub(crate) fn forget_peak(pid: u32) -> Result<()> {
        Ok(fs::write(format!("/proc/{pid}/clear_refs"), "5")?)
    }
}

/// The hardware, for the report.
pub(crate) fn machine() -> Result<String> {
    let info = read("/proc/cpuinfo")?;
    let model = field(&info, "model name").unwrap_or(std::env::consts::ARCH);
    let cores = thread::available_parallelism()?;
    Ok(format!("{cores} cores of {model}"))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    Some(fields.find(|(key, _)| key.trim() == name)?.1.trim())
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("reading {path}"))
}
