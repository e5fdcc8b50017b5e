//! The output of programs, and the little in which two runs may differ.

use anyhow::{Result, bail, ensure};
use regex::Regex;
use std::{mem, sync::Mutex};

#[derive(Default)]
pub(crate) struct Transcript(Mutex<Vec<String>>);

/// Patterns, each with its replacement.
pub(crate) type Mask = &'static [(&'static str, &'static str)];

/// Nothing may differ.
pub(crate) const EXACT: &[Mask] = &[];
/// The runs read the same objects at different times.
pub(crate) const SAME_OBJECTS: &[Mask] = &[AGES];
/// Each run made objects of its own, in a namespace of its own.
pub(crate) const OWN_OBJECTS: &[Mask] = &[DEBUG_LOG, IDS, AGES];

/// Ages below 100 minutes, and the padding of columns, whose width follows from theirs.
const AGES: Mask = &[
    (r"(?m)(^|[ (])(\d+s|\dm\d+s|\d\d?m)\b", "$1<age>"),
    (r"(\S)  +", "$1  "),
];

const IDS: Mask = &[
    (r"\bns-\d{4}\b", "<namespace>"),
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<uid>"),
    (r#"(resourceVersion"?: )"\d+""#, "$1<version>"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?", "<time>"),
    (r"\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d", "<time>"),
    (r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}", "<time>"),
    (r"\b(LIVE|MERGED)-\d+", "$1"),
];

/// Some programs are asked for a debug log, only because it tells when they have begun to watch.
const DEBUG_LOG: Mask = &[(r"(?m)^(I\d{4} |level=DEBUG ).*\n", "")];

impl Transcript {
    pub(crate) fn record(&self, line: &str, output: &str) {
        let entry = format!("$ {line}\n{}", sort_helm_resources(output));
        self.0.lock().expect("no holder panics").push(entry);
    }

    /// Fails unless the same things were recorded in `cached`, and empties both.
    pub(crate) fn matches(&self, cached: &Self, masks: &[Mask]) -> Result<()> {
        let (direct, cached) = (self.take(masks)?, cached.take(masks)?);
        ensure!(!direct.is_empty(), "nothing was run");
        ensure!(direct.len() == cached.len(), "different commands were run");
        for (direct, cached) in direct.iter().zip(&cached) {
            if direct != cached {
                bail!("{}", first_difference(direct, cached));
            }
        }
        Ok(())
    }

    fn take(&self, masks: &[Mask]) -> Result<Vec<String>> {
        let mut entries = mem::take(&mut *self.0.lock().expect("no holder panics"));
        for (pattern, replacement) in masks.concat() {
            let pattern = Regex::new(pattern)?;
            for entry in &mut entries {
                *entry = pattern.replace_all(entry, replacement).into_owned();
            }
        }
        Ok(entries)
    }
}

/// `helm status` prints its tables in the order of a Go map, which is random.
fn sort_helm_resources(output: &str) -> String {
    let Some((head, tables)) = output.split_once("\nRESOURCES:\n") else {
        return output.to_owned();
    };
    let mut tables: Vec<_> = tables.split("\n\n").map(str::trim).collect();
    tables.sort_unstable();
    format!("{head}\n{}", tables.join("\n\n"))
}

fn first_difference(direct: &str, cached: &str) -> String {
    let pairs = direct.lines().zip(cached.lines());
    let same = pairs
        .take_while(|(direct, cached)| direct == cached)
        .count();
    let excerpt = |text: &str| {
        let lines: Vec<_> = text.lines().skip(same.saturating_sub(3)).take(10).collect();
        lines.join("\n")
    };
    let command = direct.lines().next().unwrap_or_default();
    let (direct, cached) = (excerpt(direct), excerpt(cached));
    format!("{command:.200}\ndiffers at line {same}.\n--- direct\n{direct}\n--- cached\n{cached}")
}

#[test]
fn masks_hide_ages_and_ids_but_no_other_cell() {
    let same = |direct: &str, cached: &str| {
        let transcripts = [direct, cached].map(|output| {
            let transcript = Transcript::default();
            transcript.record("kubectl get", output);
            transcript
        });
        transcripts[0].matches(&transcripts[1], OWN_OBJECTS).is_ok()
    };
    assert!(same("ns-0001  web  9s     x", "ns-0002  web  2m10s  x"));
    assert!(same(
        "LAST SEEN  TYPE\n4s  Normal",
        "LAST SEEN  TYPE\n5s  Normal"
    ));
    assert!(!same("web  1/2  9s", "web  2/2  9s"));
    assert!(!same("web  9s", "web  <unknown>"));
    assert!(!same("web  2 (11y ago)", "web  2 (9s ago)"));
    assert!(!same("cpu: 100m", "cpu: 200m"));
}
