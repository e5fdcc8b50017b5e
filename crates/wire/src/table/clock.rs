//! Which cells of a Table tell an age, and since when. Column types don't say: a built-in's Age is
//! a `string`, and a Role's `date` is absolute.

use crate::{Resource, json::Node, json_path::JsonPath};
use jiff::Timestamp;
use std::ops::Range;

/// The clock of each column that has one.
#[derive(Debug)]
pub struct Clocks {
    columns: Vec<Option<Clock>>,
    /// The integer by which this kind's printer sorts its rows.
    pub(super) ranked_by: Option<&'static str>,
}

#[derive(Debug)]
enum Clock {
    /// The first of these timestamps that is set.
    Since(&'static [&'static str]),
    /// A CRD's column of type `date`.
    Custom(JsonPath),
    /// Runs until the job is complete.
    JobDuration,
    /// As in `2 (5m ago)`.
    PodRestarts,
}

const CREATED: &[&str] = &["metadata.creationTimestamp"];
const FIRST_SEEN: &[&str] = &["firstTimestamp", "deprecatedFirstTimestamp", "eventTime"];
const LAST_SEEN: &[&str] = &[
    "series.lastObservedTime",
    "lastTimestamp",
    "deprecatedLastTimestamp",
    "firstTimestamp",
    "deprecatedFirstTimestamp",
    "eventTime",
];

impl Clocks {
    /// Returns `None` for alpha kinds, whose printers have not been checked.
    pub fn built_in(resource: &Resource, columns: &[String]) -> Option<Self> {
        let clock = |column: &String| match (resource.plural.as_str(), column.as_str()) {
            (_, "Age") => Some(Clock::Since(CREATED)),
            ("pods", "Restarts") => Some(Clock::PodRestarts),
            ("events", "First Seen") => Some(Clock::Since(FIRST_SEEN)),
            ("events", "Last Seen") => Some(Clock::Since(LAST_SEEN)),
            ("jobs", "Duration") => Some(Clock::JobDuration),
            ("cronjobs", "Last Schedule") => Some(Clock::Since(&["status.lastScheduleTime"])),
            _ => None,
        };
        // This kind's rows end in an age for which its printer declares no column.
        let extra = (resource.plural == "ipaddresses").then_some(Some(Clock::Since(CREATED)));
        (!resource.version.contains("alpha")).then(|| Self {
            columns: columns.iter().map(clock).chain(extra).collect(),
            ranked_by: (resource.plural == "flowschemas").then_some("spec.matchingPrecedence"),
        })
    }

    /// From the entry of a CRD's `spec.versions`. Returns `None` if that doesn't describe these
    /// columns, or finds a date by a path that isn't understood.
    pub fn custom(version: &Node<'_>, columns: &[String]) -> Option<Self> {
        let mut clocks = vec![None];
        for (column, name) in version
            .each("additionalPrinterColumns")
            .zip(columns.get(1..)?)
        {
            column.text("name").filter(|it| it == name)?;
            clocks.push(match &*column.text("type")? {
                "date" => Some(Clock::Custom(JsonPath::of_column(
                    &column.text("jsonPath")?,
                )?)),
                _ => None,
            });
        }
        if clocks.len() == 1 && columns == ["Name", "Age"] {
            clocks.push(Some(Clock::Since(CREATED)));
        }
        (clocks.len() == columns.len()).then_some(Self {
            columns: clocks,
            ranked_by: None,
        })
    }

    /// Where the age lies in the JSON text of `cell`, and what it counts from. A cell without a
    /// timestamp says the same forever.
    pub(super) fn age_in(
        &self,
        column: usize,
        cell: &str,
        object: &Node<'_>,
    ) -> Option<(Range<usize>, Timestamp)> {
        let clock = self.columns.get(column)?.as_ref()?;
        let whole = 1..1 + cell.strip_prefix('"')?.strip_suffix('"')?.len();
        let time = |path: &&str| timestamp(object.at(path)?);
        match clock {
            Clock::Since(paths) => Some((whole, paths.iter().find_map(time)?)),
            Clock::Custom(path) => Some((whole, timestamp(path.all(object).first()?)?)),
            Clock::JobDuration if object.at("status.completionTime").is_some() => None,
            Clock::JobDuration => Some((whole, time(&"status.startTime")?)),
            Clock::PodRestarts => {
                let count_and_age = cell.strip_suffix(" ago)\"")?;
                let within = count_and_age.find('(')? + 1..count_and_age.len();
                Some((within, last_restart(object)?))
            }
        }
    }

    pub(super) fn rank(&self, object: &Node<'_>) -> i64 {
        self.ranked_by
            .and_then(|path| object.integer(path))
            .unwrap_or(0)
    }
}

/// Only strict RFC 3339 is a time to Go, and its zero time stands for none.
fn timestamp(value: &Node<'_>) -> Option<Timestamp> {
    let text = value.string()?;
    let shape = text.replace(|c: char| c.is_ascii_digit(), "0");
    let zone = shape.strip_prefix("0000-00-00T00:00:00")?;
    let zone = zone.trim_start_matches(['.', '0']);
    let strict = matches!(zone, "Z" | "+00:00" | "-00:00") && &text[17..19] != "60";
    text.parse()
        .ok()
        .filter(|_| strict && text != "0001-01-01T00:00:00Z")
}

/// While a pod initializes, its restarts are those of the init containers up to the one that it
/// waits for. After that they are those of its sidecars and containers.
fn last_restart(pod: &Node<'_>) -> Option<Timestamp> {
    let says = |node: &Node<'_>, path, value| node.text(path).is_some_and(|text| text == value);
    let restarted = |status: &Node<'_>| timestamp(status.at("lastState.terminated.finishedAt")?);
    let (mut any_init, mut sidecars, mut initializing) = (None, None, false);
    for status in pod.each("status.initContainerStatuses") {
        let sidecar = pod.each("spec.initContainers").any(|container| {
            container.text("name") == status.text("name")
                && says(container, "restartPolicy", "Always")
        });
        any_init = any_init.max(restarted(status));
        sidecars = sidecars.max(restarted(status).filter(|_| sidecar));
        let started = status.get("started").is_some_and(|it| it.raw() == "true");
        initializing =
            status.integer("state.terminated.exitCode") != Some(0) && !(sidecar && started);
        if initializing {
            break;
        }
    }
    let initialized = pod
        .each("status.conditions")
        .any(|it| says(it, "type", "Initialized") && says(it, "status", "True"));
    if initializing && !initialized {
        return any_init;
    }
    sidecars.max(
        pod.each("status.containerStatuses")
            .filter_map(restarted)
            .max(),
    )
}
