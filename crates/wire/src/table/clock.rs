//! Which cells of a Table tell an age, and since when. Column types don't say: a built-in's Age is
//! a `string`, and a Role's `date` is absolute.

use crate::{GroupVersionResource, json::Node, json_path::JsonPath};
use jiff::Timestamp;
use std::ops::Range;

/// The clock of each column that has one.
#[derive(Debug)]
pub struct AgeColumns {
    columns: Vec<Option<AgeColumn>>,
    /// The integer by which this kind's printer sorts its rows.
    pub(super) ranked_by: Option<&'static str>,
}

#[derive(Debug)]
enum AgeColumn {
    /// The first of these timestamps that is set.
    Since(&'static [&'static str]),
    /// A CRD's column of type `date`.
    Custom(JsonPath),
    /// A job's duration, which runs until the job is complete.
    JobDuration,
    /// The time since a pod's last restart, as in `2 (5m ago)`.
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

/// The kinds whose printers have been checked against Kubernetes 1.34. A later kind may tell an
/// age in any column, as DeviceTaintRule does in `TimeAdded`.
const CHECKED_KINDS: &str = "apiservices certificatesigningrequests clusterrolebindings \
    clusterroles configmaps controllerrevisions cronjobs csidrivers csinodes csistoragecapacities \
    customresourcedefinitions daemonsets deployments deviceclasses endpoints endpointslices events \
    flowschemas horizontalpodautoscalers ingressclasses ingresses ipaddresses jobs leases \
    limitranges mutatingwebhookconfigurations namespaces networkpolicies nodes persistentvolumeclaims \
    persistentvolumes poddisruptionbudgets pods podtemplates priorityclasses \
    prioritylevelconfigurations replicasets replicationcontrollers resourceclaims \
    resourceclaimtemplates resourcequotas resourceslices rolebindings roles runtimeclasses secrets \
    serviceaccounts servicecidrs services statefulsets storageclasses validatingadmissionpolicies \
    validatingadmissionpolicybindings validatingwebhookconfigurations volumeattachments \
    volumeattributesclasses";

impl AgeColumns {
    /// Returns `None` for alpha versions and unknown kinds, whose printers have not been checked.
    pub fn built_in(resource: &GroupVersionResource, columns: &[String]) -> Option<Self> {
        let clock = |column: &String| match (resource.plural.as_str(), column.as_str()) {
            (_, "Age") => Some(AgeColumn::Since(CREATED)),
            ("pods", "Restarts") => Some(AgeColumn::PodRestarts),
            ("events", "First Seen") => Some(AgeColumn::Since(FIRST_SEEN)),
            ("events", "Last Seen") => Some(AgeColumn::Since(LAST_SEEN)),
            ("jobs", "Duration") => Some(AgeColumn::JobDuration),
            ("cronjobs", "Last Schedule") => Some(AgeColumn::Since(&["status.lastScheduleTime"])),
            _ => None,
        };
        // This kind's rows end in an age for which its printer declares no column.
        let extra = (resource.plural == "ipaddresses").then_some(Some(AgeColumn::Since(CREATED)));
        let is_checked = CHECKED_KINDS.split(' ').any(|it| it == resource.plural);
        (is_checked && !resource.version.contains("alpha")).then(|| Self {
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
                "date" => Some(AgeColumn::Custom(JsonPath::of_column(
                    &column.text("jsonPath")?,
                )?)),
                _ => None,
            });
        }
        if clocks.len() == 1 && columns == ["Name", "Age"] {
            clocks.push(Some(AgeColumn::Since(CREATED)));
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
            AgeColumn::Since(paths) => Some((whole, paths.iter().find_map(time)?)),
            AgeColumn::Custom(path) => Some((whole, timestamp(path.all(object).first()?)?)),
            AgeColumn::JobDuration if object.at("status.completionTime").is_some() => None,
            AgeColumn::JobDuration => Some((whole, time(&"status.startTime")?)),
            AgeColumn::PodRestarts => {
                let count_and_age = cell.strip_suffix(" ago)\"")?;
                let within = count_and_age.find('(')? + 1..count_and_age.len();
                Some((within, last_restart(object)?))
            }
        }
    }

    /// Whether the whole of each cell in this column is an age.
    pub(super) fn is_age(&self, column: usize) -> bool {
        let clock = self.columns.get(column).and_then(Option::as_ref);
        clock.is_some_and(|clock| !matches!(clock, AgeColumn::PodRestarts))
    }

    pub(super) fn rank(&self, object: &Node<'_>) -> i64 {
        self.ranked_by
            .and_then(|path| object.integer(path))
            .unwrap_or(0)
    }
}

/// Reads a time as Go's `time.Parse` reads RFC 3339, which also takes an hour of one digit, a
/// comma before the fraction, and a fraction of any length. Go's zero time stands for none.
fn timestamp(value: &Node<'_>) -> Option<Timestamp> {
    const GO_ZERO_TIME: i64 = -62_135_596_800;
    let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
    let text = value.string()?;
    let (date, rest) = text.split_once('T')?;
    let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let is_valid = shape(date) == "0000-00-00"
        && matches!(&*shape(clock), "0:00:00" | "00:00:00")
        && !clock.ends_with("60")
        && fraction.bytes().all(|it| it.is_ascii_digit())
        && matches!(&*shape(zone), "Z" | "+00:00" | "-00:00");
    let time: Timestamp = format!("{date}T{clock:0>8}.{fraction:.9}{zone}")
        .parse()
        .ok()?;
    (is_valid && time.as_second() != GO_ZERO_TIME).then_some(time)
}

/// While a pod initializes, its restarts are those of the init containers up to the one that it
/// waits for. After that they are those of its sidecars and containers. This follows `printPod` in
/// Kubernetes' `pkg/printers/internalversion/printers.go`.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_go_reads_them() {
        for (text, expected) in [
            ("2026-01-02T03:04:05,5Z", Some("2026-01-02T03:04:05.5Z")),
            (
                "2026-01-02T03:04:05.123456789999Z",
                Some("2026-01-02T03:04:05.123456789Z"),
            ),
            ("2026-01-02T3:04:05-01:00", Some("2026-01-02T04:04:05Z")),
            ("2026-01-02T03:04:05.Z", None),
            ("2026-01-02T03:04:60Z", None),
            ("2026-01-02t03:04:05z", None),
            ("2026-01-02T03:04:05+0100", None),
            ("0001-01-01T00:00:00.000Z", None),
        ] {
            let found = timestamp(&Node::new(&format!("{text:?}")));
            assert_eq!(
                found.map(|it| it.to_string()).as_deref(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn an_unknown_kind_has_no_clocks() {
        let rules = GroupVersionResource::new("resource.k8s.io", "v1", "devicetaintrules");
        assert!(AgeColumns::built_in(&rules, &["TimeAdded".into()]).is_none());
    }
}
