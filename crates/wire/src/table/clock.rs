//! Which cells of a Table tell an age, and since when. Column types don't say: a built-in's Age is
//! a `string`, and a Role's `date` is absolute.

use super::{age::timestamp, learner::Learner};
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
    /// Any column of a kind whose printer has not been checked.
    Learned(Box<Learner>),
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

/// The kinds whose printers have been checked against Kubernetes 1.37. A later kind may tell an
/// age in any column.
const CHECKED_KINDS: &str = "apiservices certificatesigningrequests clusterrolebindings \
    clusterroles clustertrustbundles configmaps controllerrevisions cronjobs csidrivers csinodes \
    csistoragecapacities customresourcedefinitions daemonsets deployments deviceclasses \
    devicetaintrules endpoints endpointslices events flowschemas horizontalpodautoscalers \
    ingressclasses ingresses ipaddresses jobs leases limitranges mutatingadmissionpolicies \
    mutatingadmissionpolicybindings mutatingwebhookconfigurations namespaces networkpolicies nodes \
    persistentvolumeclaims persistentvolumes podcertificaterequests poddisruptionbudgets podgroups \
    pods podtemplates priorityclasses prioritylevelconfigurations replicasets \
    replicationcontrollers resourceclaims resourceclaimtemplates resourcequotas resourceslices \
    rolebindings roles runtimeclasses secrets serviceaccounts servicecidrs services statefulsets \
    storageclasses storageversionmigrations validatingadmissionpolicies \
    validatingadmissionpolicybindings validatingwebhookconfigurations volumeattachments \
    volumeattributesclasses workloads";

impl AgeColumns {
    /// Returns `None` for alpha versions and unknown kinds, whose printers have not been checked.
    pub fn built_in(resource: &GroupVersionResource, columns: &[String]) -> Option<Self> {
        let clock = |column: &String| match (resource.plural.as_str(), column.as_str()) {
            (_, "Age") => Some(AgeColumn::Since(CREATED)),
            ("pods", "Restarts") => Some(AgeColumn::PodRestarts),
            ("events", "First Seen") => Some(AgeColumn::Since(FIRST_SEEN)),
            ("events", "Last Seen") => Some(AgeColumn::Since(LAST_SEEN)),
            ("devicetaintrules", "TimeAdded") => Some(AgeColumn::Since(&["spec.taint.timeAdded"])),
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

    /// Learns the clocks from upstream's rows. One more clock is for any cells beyond the columns.
    pub fn learned(columns: &[String]) -> Self {
        let names = columns.iter().map(String::as_str).chain([""]);
        let clock = |name| Some(AgeColumn::Learned(Box::new(Learner::new(name))));
        Self {
            columns: names.map(clock).collect(),
            ranked_by: None,
        }
    }

    pub(super) fn learners(&self) -> impl Iterator<Item = &Learner> {
        self.columns.iter().map_while(|clock| match clock {
            Some(AgeColumn::Learned(learner)) => Some(&**learner),
            _ => None,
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
        let Some(clock) = self.columns.get(column) else {
            return self
                .learners()
                .last()?
                .age_in(cell, object, Timestamp::now());
        };
        let clock = clock.as_ref()?;
        let whole = 1..1 + cell.strip_prefix('"')?.strip_suffix('"')?.len();
        let time = |path: &&str| timestamp(object.at(path)?);
        match clock {
            AgeColumn::Learned(learner) => learner.age_in(cell, object, Timestamp::now()),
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
        clock.is_some_and(|clock| match clock {
            AgeColumn::Learned(learner) => learner.tells_ages(),
            clock => !matches!(clock, AgeColumn::PodRestarts),
        })
    }

    pub(super) fn rank(&self, object: &Node<'_>) -> i64 {
        self.ranked_by
            .and_then(|path| object.integer(path))
            .unwrap_or(0)
    }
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
    fn only_a_checked_kind_has_clocks_of_its_own() {
        let clocks = |version, plural| {
            let resource = GroupVersionResource::new("resource.k8s.io", version, plural);
            AgeColumns::built_in(&resource, &["TimeAdded".into()])
        };
        assert!(clocks("v1", "devicetaintrules").unwrap().is_age(0));
        assert!(clocks("v1alpha3", "devicetaintrules").is_none());
        assert!(clocks("v1", "novelties").is_none());
    }
}
