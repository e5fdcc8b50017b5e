//! What a process has used, from `/proc`.

use anyhow::{Context, Result};
use std::{fs, thread, time::Duration};

/// The unit of times in `/proc`, which Linux fixes whatever its own tick rate.
const TICK: Duration = Duration::from_millis(10);

/// User and system time. Unlike the finer `schedstat`, this includes threads that have exited.
pub(crate) fn cpu(pid: u32) -> Result<Duration> {
    let stat = read(&format!("/proc/{pid}/stat"))?;
    Ok(TICK * ticks(&stat).with_context(|| format!("no CPU times in {stat}"))?)
}

fn ticks(stat: &str) -> Option<u32> {
    // The program's name may hold spaces and parentheses.
    let (_, fields) = stat.rsplit_once(')')?;
    let mut times = fields.split_whitespace().skip(11).map(str::parse::<u32>);
    Some(times.next()?.ok()? + times.next()?.ok()?)
}

/// Resident memory, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub(crate) now: usize,
    pub(crate) peak: usize,
}

impl Memory {
    pub(crate) fn of(pid: u32) -> Result<Self> {
        let status = read(&format!("/proc/{pid}/status"))?;
        let bytes = |name| {
            let value = field(&status, name).with_context(|| format!("{pid} has no {name}"))?;
            anyhow::Ok(value.trim_end_matches(" kB").parse::<usize>()? * 1024)
        };
        Ok(Self {
            now: bytes("VmRSS")?,
            peak: bytes("VmHWM")?,
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_user_and_system_time_but_not_the_childrens() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 90 0 3 0 120 34 5000 6000 20 0 1 0 99";
        assert_eq!(ticks(stat), Some(154));
    }
}
