//! The figures of one run, the targets that they must meet, and their tables in Markdown.

use crate::{answers::PodsJson, load::Cost, server::Each, usage::Memory};
use std::{fmt, time::Duration};

const MB: usize = 1_000_000;

/// How many times less CPU than the apiserver informerd must use for each request.
const CPU_ADVANTAGE: f64 = 8.0;

/// informerd's resident memory may be this multiple of the pods' JSON, plus the allowance.
const MEMORY_FACTOR: f64 = 1.5;
const MEMORY_ALLOWANCE: usize = 30 * MB;

/// How many times its cost in shared mode a GET may have under `--auth caller`.
const CALLER_OVERHEAD: f64 = 1.15;

const MOMENTS: [&str; 2] = ["after sync", "after the load"];

pub(crate) struct Report {
    pub(crate) machine: String,
    pub(crate) rows: Vec<CpuRow>,
    /// Of a GET, in shared and in caller mode.
    pub(crate) by_mode: [Cost; 2],
    /// Shares of a core.
    pub(crate) idle: Each<f64>,
    pub(crate) pods: PodsJson,
    pub(crate) sync_time: Duration,
    /// At each of [`MOMENTS`].
    pub(crate) informerd: [Memory; 2],
    pub(crate) apiserver: [Memory; 2],
}

pub(crate) struct CpuRow {
    pub(crate) name: &'static str,
    /// Of the mean answer.
    pub(crate) bytes: usize,
    pub(crate) costs: Each<Cost>,
}

impl Report {
    /// A sentence for each target that informerd missed.
    pub(crate) fn misses(&self) -> Vec<String> {
        let mut misses = Vec::new();
        for CpuRow { name, costs, .. } in &self.rows {
            let [apiserver, informerd, _] = costs.map(Cost::micros_per_request);
            let advantage = apiserver / informerd;
            if advantage < CPU_ADVANTAGE {
                misses.push(format!(
                    "{name} takes {advantage:.2}x less CPU than on the apiserver, not {CPU_ADVANTAGE}x"
                ));
            }
        }
        for (moment, memory) in MOMENTS.iter().zip(self.informerd) {
            if memory.now > self.memory_target() {
                let (now, target) = (size(memory.now), size(self.memory_target()));
                misses.push(format!("resident memory {moment} is {now}, over {target}"));
            }
        }
        let [shared, caller] = self.by_mode.map(Cost::micros_per_request);
        if caller > shared * CALLER_OVERHEAD {
            misses.push(format!(
                "--auth caller makes a GET {:.2}x dearer, over {CALLER_OVERHEAD}x",
                caller / shared
            ));
        }
        misses
    }

    fn memory_target(&self) -> usize {
        (self.pods.bytes as f64 * MEMORY_FACTOR) as usize + MEMORY_ALLOWANCE
    }

    fn cpu_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Server CPU per request | Bytes | kube-apiserver and etcd, µs | informerd, µs \
             | nginx, µs | apiserver / informerd | informerd / nginx |\n\
             |---|--:|--:|--:|--:|--:|--:|"
        )?;
        for CpuRow { name, bytes, costs } in &self.rows {
            let micros = costs.map(Cost::micros_per_request);
            let [apiserver, informerd, nginx] = micros;
            let cells = micros.map(|micros| grouped(micros.round() as usize));
            let (bytes, cells) = (size(*bytes), cells.join(" | "));
            let (advantage, overhead) = (apiserver / informerd, informerd / nginx);
            writeln!(
                f,
                "| {name} | {bytes} | {cells} | {advantage:.1}x | {overhead:.2}x |"
            )?;
        }
        Ok(())
    }

    fn memory_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Resident memory | After sync | After the load | Peak |\n|---|--:|--:|--:|"
        )?;
        for (name, [synced, loaded]) in [
            ("informerd", self.informerd),
            ("kube-apiserver", self.apiserver),
        ] {
            let cells = [synced.now, loaded.now, loaded.peak].map(size);
            writeln!(f, "| {name} | {} |", cells.join(" | "))?;
        }
        let (target, allowance) = (size(self.memory_target()), MEMORY_ALLOWANCE / MB);
        writeln!(
            f,
            "| informerd's target: {MEMORY_FACTOR}x the JSON + {allowance} MB | {target} | {target} | |"
        )
    }

    fn facts(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pods = &self.pods;
        writeln!(
            f,
            "- {} pods are {} of JSON, {:.0}% of it managedFields.",
            grouped(pods.count),
            size(pods.bytes),
            100.0 * pods.managed_fields as f64 / pods.bytes as f64,
        )?;
        let [shared, caller] = self.by_mode.map(Cost::micros_per_request);
        writeln!(
            f,
            "- With a service account's token, a GET takes {shared:.1} µs in shared mode and {caller:.1} µs under `--auth caller`: {:.2}x.",
            caller / shared
        )?;
        let seconds = self.sync_time.as_secs_f64();
        writeln!(f, "- informerd was ready {seconds:.1} s after it started.")?;
        let [apiserver, informerd, nginx] = self.idle.map(|share| share * 100.0);
        writeln!(
            f,
            "- Idle CPU, taken off the figures: kube-apiserver and etcd {apiserver:.0}% of a core, \
             informerd {informerd:.0}%, nginx {nginx:.0}%."
        )?;
        writeln!(f, "- Measured on {}.", self.machine)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for section in [Self::cpu_table, Self::memory_table, Self::facts] {
            section(self, f)?;
            writeln!(f)?;
        }
        let misses = self.misses();
        if misses.is_empty() {
            return writeln!(f, "Every target is met.");
        }
        misses
            .iter()
            .try_for_each(|miss| writeln!(f, "- **Missed:** {miss}."))
    }
}

fn size(bytes: usize) -> String {
    match bytes {
        ..MB => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// With commas between the thousands.
fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run on 100 MB of pods, in which the apiserver took 8 s for 1,000 requests.
    fn report(requests_in_a_second: usize, resident: [usize; 2]) -> Report {
        let cost = |requests, seconds| Cost {
            requests,
            cpu: Duration::from_secs(seconds),
        };
        let memory = resident.map(|now| Memory { now, peak: now });
        Report {
            machine: String::new(),
            rows: vec![CpuRow {
                name: "GET",
                bytes: 8900,
                costs: [cost(1000, 8), cost(requests_in_a_second, 1), cost(500, 1)],
            }],
            by_mode: [cost(1000, 1); 2],
            idle: [0.0; 3],
            pods: PodsJson {
                count: 1,
                bytes: 100 * MB,
                managed_fields: 0,
            },
            sync_time: Duration::ZERO,
            informerd: memory,
            apiserver: memory,
        }
    }

    #[test]
    fn a_run_exactly_on_target_passes() {
        let text = report(1000, [180 * MB; 2]).to_string();
        let row = "| GET | 8.9 KB | 8,000 | 1,000 | 2,000 | 8.0x | 0.50x |";
        assert!(text.contains(row), "{text}");
        assert!(text.ends_with("Every target is met.\n"), "{text}");
    }

    #[test]
    fn each_target_can_be_missed_alone() {
        let mut slow_reviews = report(1000, [MB; 2]);
        slow_reviews.by_mode[1].requests = 860;
        for (report, cause) in [
            (slow_reviews, "1.16x dearer"),
            (report(999, [MB; 2]), "7.99x less CPU"),
            (report(1000, [181 * MB, MB]), "after sync"),
            (report(1000, [MB, 181 * MB]), "after the load"),
        ] {
            let misses = report.misses();
            assert!(
                matches!(&misses[..], [miss] if miss.contains(cause)),
                "{misses:?}"
            );
        }
    }
}
