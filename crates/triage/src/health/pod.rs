use super::{Heed, MINUTE, PATIENCE, Sign, Signs, condition, is_true, text, time};
use crate::answer::State;
use informerd_wire::json::Node;
use jiff::{SignedDuration, Timestamp};
use memchr::memmem::Finder;
use std::sync::LazyLock;

/// kstatus gives the scheduler this long.
const SCHEDULING: SignedDuration = SignedDuration::from_secs(15);
/// The kubelet forgets a container's crashes once it has run for this long.
const STABLE_RUN: SignedDuration = SignedDuration::from_mins(10);
const BENIGN_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// One container of a pod.
struct Container<'n, 'a> {
    pod: &'n Node<'a>,
    status: &'n Node<'a>,
    is_init: bool,
}

/// Tells nearly all pods from those that [`signs`] must read, since a search of the text is much
/// quicker than parsing it. Within a string a quote is escaped, so no value can pass for a key.
pub(super) fn is_plainly_running(pod: &str) -> bool {
    static FINDERS: LazyLock<[Finder<'_>; 3]> = LazyLock::new(|| {
        [r#","status":{"#, r#""deletionTimestamp""#, r#""exitCode":"#].map(Finder::new)
    });
    const DOUBTS: [&str; 4] = [
        r#""False""#,
        r#""Unknown""#,
        r#""waiting""#,
        r#""lastState":{""#,
    ];
    let [status, deletion, exit] = &*FINDERS;
    let Some((head, status)) = status.find(pod.as_bytes()).map(|at| pod.split_at(at)) else {
        return false;
    };
    let is_success = |at: usize| status[at + exit.needle().len()..].starts_with('0');
    status.contains(r#""phase":"Running""#)
        && !DOUBTS.iter().any(|it| status.contains(it))
        && exit.find_iter(status.as_bytes()).all(is_success)
        && deletion.find(head.as_bytes()).is_none()
}

pub(super) fn signs(pod: &Node<'_>) -> Signs {
    let phase = text(pod, "status.phase");
    let containers = Vec::from_iter(
        [
            ("status.initContainerStatuses", true),
            ("status.containerStatuses", false),
        ]
        .into_iter()
        .flat_map(|(path, is_init)| {
            pod.each(path).map(move |status| Container {
                pod,
                status,
                is_init,
            })
        }),
    );
    let not_ready = condition(pod, "Ready", &["False", "Unknown"]);
    let created = time(pod, "metadata.creationTimestamp");
    let since = not_ready.and_then(|it| time(it, "lastTransitionTime"));
    match &*phase {
        "Succeeded" => {
            return Signs {
                is_over: true,
                ..Signs::new("Completed", [])
            };
        }
        "Failed" => {
            return Signs {
                is_over: true,
                ..Signs::new("", [failed(pod, &containers, since)])
            };
        }
        _ => {}
    }
    let mut signs = Signs::new("", containers.iter().filter_map(|it| it.fault(since)));
    if let Some(unscheduled) = condition(pod, "PodScheduled", &["False"]) {
        signs.signs.push(match &*text(unscheduled, "reason") {
            "SchedulingGated" => Sign::of_condition(State::InProgress, unscheduled),
            _ => Sign::of_condition(State::Failed, unscheduled).after(SCHEDULING),
        });
    } else if phase != "Running" {
        let is_working = containers
            .iter()
            .any(|it| it.status.at("state.running").is_some());
        // The wait for a node or for init containers doesn't count against the next step.
        let steps = ["PodScheduled", "Initialized"].map(|it| condition(pod, it, &["True"]));
        let steps = steps.into_iter().flatten();
        let waits_since = steps
            .map(|it| time(it, "lastTransitionTime"))
            .fold(created, Ord::max);
        if is_working {
            // A Job's init containers may run for as long as they like.
            if text(pod, "spec.restartPolicy") == "Always" {
                let message = "its init containers have not finished";
                let stuck = Sign::new(State::Degraded, "Initializing", message, waits_since);
                signs.signs.push(stuck.after(PATIENCE));
            }
            signs
                .signs
                .push(Sign::new(State::InProgress, "Initializing", "", created));
        } else {
            let message = "its containers have not started";
            signs
                .signs
                .push(Sign::new(State::Degraded, "Pending", message, waits_since).after(PATIENCE));
        }
        signs.heeds = Some(Heed::after(waits_since, SCHEDULING, 3));
    } else if let Some(not_ready) = not_ready {
        let probed = containers.iter().filter_map(|it| it.unready(since));
        let unexplained = Sign::new(
            State::Degraded,
            "NotReady",
            &text(not_ready, "message"),
            containers
                .iter()
                .map(Container::started)
                .fold(since, Ord::max),
        );
        signs.signs.push(
            probed
                .min_by_key(|it| it.from)
                .unwrap_or(unexplained.after(MINUTE)),
        );
    } else {
        signs.summary = phase;
    }
    signs
}

fn failed(pod: &Node<'_>, containers: &[Container<'_, '_>], since: Option<Timestamp>) -> Sign {
    let ended = containers.iter().find_map(|it| {
        let end = it
            .status
            .at("state.terminated")
            .filter(|it| it.integer("exitCode") != Some(0))?;
        Some((
            text(end, "reason"),
            it.describe_end(end),
            time(end, "finishedAt"),
        ))
    });
    match (pod.text("status.reason"), ended) {
        (None, Some((reason, message, ended))) => {
            Sign::new(State::Failed, &reason, &message, ended.or(since))
        }
        (reason, _) => Sign::new(
            State::Failed,
            &reason.unwrap_or("Failed".into()),
            &text(pod, "status.message"),
            since,
        ),
    }
}

impl<'n, 'a> Container<'n, 'a> {
    fn name(&self) -> String {
        text(self.status, "name")
    }

    fn started(&self) -> Option<Timestamp> {
        time(self.status, "state.running.startedAt")
    }

    fn spec(&self) -> Option<&'n Node<'a>> {
        let mut all = self.pod.each(if self.is_init {
            "spec.initContainers"
        } else {
            "spec.containers"
        });
        all.find(|it| it.text("name") == self.status.text("name"))
    }

    /// A container that crashes goes round three states, and each of them must show that.
    fn fault(&self, since: Option<Timestamp>) -> Option<Sign> {
        let state = self.status.get("state")?;
        let (restarts, last) = (
            self.status.integer("restartCount").unwrap_or(0),
            self.status.at("lastState.terminated"),
        );
        if let Some(waiting) = state.get("waiting") {
            return match &*text(waiting, "reason") {
                reason if reason.is_empty() || BENIGN_WAITS.contains(&reason) => None,
                "CrashLoopBackOff" => Some(self.crashing(last, restarts, since)),
                reason => {
                    let cause = waiting
                        .text("message")
                        .unwrap_or_else(|| text(self.status, "image").into());
                    Some(Sign::new(
                        State::Failed,
                        reason,
                        &format!("container {}: {cause}", self.name()),
                        since,
                    ))
                }
            };
        }
        if let Some(end) = state.get("terminated") {
            let has_failed = end.integer("exitCode") != Some(0);
            return (has_failed || (restarts > 1 && self.never_ends()))
                .then(|| self.crashing(Some(end), restarts, since));
        }
        let last = last.filter(|_| restarts > 1)?;
        let ran = time(last, "finishedAt")?.duration_since(time(last, "startedAt")?);
        let started = time(state, "running.startedAt")?;
        let mut sign = self.crashing(Some(last), restarts, since);
        if ran < STABLE_RUN {
            sign.until = started.checked_add(ran.checked_add(MINUTE)?).ok();
            return Some(sign);
        }
        // After a long run the kubelet doesn't back off. A node's restart has the reason `Unknown`.
        sign.health.state = State::Degraded;
        sign.health.since = time(last, "finishedAt");
        sign.until = started.checked_add(STABLE_RUN).ok();
        if sign.health.reason == "CrashLoopBackOff" {
            sign.health.reason = "Restarted".into();
        }
        (last.integer("exitCode") != Some(0) && text(last, "reason") != "Unknown").then_some(sign)
    }

    /// Whether it is started again even after it has succeeded.
    fn never_ends(&self) -> bool {
        let own = self.spec().and_then(|it| it.text("restartPolicy"));
        let of_pod = || {
            self.pod
                .text("spec.restartPolicy")
                .filter(|_| !self.is_init)
        };
        own.or_else(of_pod).is_some_and(|it| it == "Always")
    }

    fn crashing(&self, end: Option<&Node<'_>>, restarts: i64, since: Option<Timestamp>) -> Sign {
        let reason = match end.map(|it| text(it, "reason")).as_deref() {
            Some("OOMKilled") => "OOMKilled",
            _ if restarts == 0 && end.is_some() && self.status.at("state.terminated").is_some() => {
                "Error"
            }
            _ => "CrashLoopBackOff",
        };
        let end = end.map_or_else(
            || format!("container {} keeps ending", self.name()),
            |it| self.describe_end(it),
        );
        Sign::new(
            State::Failed,
            reason,
            &format!("{end}; {restarts} restarts"),
            since,
        )
    }

    fn describe_end(&self, end: &Node<'_>) -> String {
        let name = self.name();
        if text(end, "reason") == "OOMKilled" {
            let limit = self
                .spec()
                .and_then(|it| it.text("resources.limits.memory"));
            let limit = limit
                .map(|it| format!(", at its limit of {it}"))
                .unwrap_or_default();
            return format!("container {name} was killed for want of memory{limit}");
        }
        let said = end
            .text("message")
            .map(|it| format!(": {}", it.trim_end()))
            .unwrap_or_default();
        format!(
            "container {name} exited with {}{said}",
            end.integer("exitCode").unwrap_or_default()
        )
    }

    /// A running container gets as long to become ready as its own probes allow.
    fn unready(&self, since: Option<Timestamp>) -> Option<Sign> {
        let started = self.started().filter(|_| !is_true(self.status, "ready"))?;
        let spec = self.spec()?;
        let startup = spec
            .get("startupProbe")
            .filter(|_| !is_true(self.status, "started"));
        let (name, probe) = startup
            .map(|it| ("startup", it))
            .or_else(|| Some(("readiness", spec.get("readinessProbe")?)))?;
        let allowance = |probe: &Node<'_>| {
            let number = |key, default| probe.integer(key).unwrap_or(default);
            let tries = number("periodSeconds", 10).saturating_mul(number("failureThreshold", 3));
            SignedDuration::from_secs(number("initialDelaySeconds", 0).saturating_add(tries))
        };
        let message = format!("container {} fails its {name} probe", self.name());
        let sign = Sign::new(
            State::Degraded,
            "ProbeFailed",
            &message,
            since.max(Some(started)),
        );
        // Nothing says when the startup probe passed, so one that has never been ready gets both times.
        let passed = spec
            .get("startupProbe")
            .filter(|_| startup.is_none() && since <= Some(started));
        let allowed = allowance(probe).saturating_add(passed.map(allowance).unwrap_or_default());
        Some(sign.after(allowed.max(SCHEDULING)))
    }
}
