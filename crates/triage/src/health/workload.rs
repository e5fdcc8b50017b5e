//! The built-in kinds that make pods. Most of what goes wrong with them shows only in those pods.

use super::{Heed, PATIENCE, Sign, Signs, condition, is_true, text, unobserved};
use crate::{
    answer::State,
    kind::{self, Kind},
};
use informerd_wire::json::Node;

pub(super) fn replicas(kind: Kind<'_>, object: &Node<'_>) -> Signs {
    let count = |path| object.integer(path).unwrap_or(0);
    let [wanted, made, updated, ready] = match kind {
        kind::DAEMON_SET => [
            "status.desiredNumberScheduled",
            "status.currentNumberScheduled",
            "status.updatedNumberScheduled",
            "status.numberReady",
        ]
        .map(count),
        _ => {
            let wanted = object.integer("spec.replicas").unwrap_or(1);
            [
                wanted,
                count("status.replicas"),
                count("status.updatedReplicas"),
                count("status.readyReplicas"),
            ]
        }
    };
    let updates_all = !matches!(kind, kind::REPLICA_SET | kind::REPLICATION_CONTROLLER)
        && !is_true(object, "spec.paused")
        && text(object, "spec.updateStrategy.type") != "OnDelete"
        && count("spec.updateStrategy.rollingUpdate.partition") == 0;
    let unmade = condition(object, "ReplicaFailure", &["True"])
        .map(|it| Sign::of_condition(State::Failed, it));
    let stalled = condition(object, "Progressing", &["False"])
        .map(|it| Sign::of_condition(State::Failed, it));
    let unavailable = condition(object, "Available", &["False"])
        .map(|it| Sign::of_condition(State::Degraded, it));
    // While it has not been met, a Deployment's own deadline says how long is too long.
    let is_rolling = condition(object, "Progressing", &["True"])
        .is_some_and(|it| text(it, "reason") != "NewReplicaSetAvailable");
    let unavailable = unavailable
        .filter(|_| !is_rolling)
        .map(|it| it.after(PATIENCE));
    let busy = match () {
        () if updates_all && updated < wanted.min(made) => Some("Updating"),
        () if made != wanted => Some("Scaling"),
        () if ready < wanted => Some("Starting"),
        () => None,
    };
    let busy = busy.map(|reason| Sign::new(State::InProgress, reason, "", None));
    let signs = [unmade, stalled, unavailable, unobserved(object), busy];
    // These two kinds tell of pods that they can't make only in Events.
    let is_mute = matches!(kind, kind::STATEFUL_SET | kind::DAEMON_SET);
    Signs {
        heeds: (is_mute && made < wanted).then_some(Heed::THIRD),
        ..Signs::new(
            format!("{ready}/{wanted} ready"),
            signs.into_iter().flatten(),
        )
    }
}

pub(super) fn job(job: &Node<'_>) -> Signs {
    let is = |name| condition(job, name, &["True"]);
    if is("Complete").or(is("SuccessCriteriaMet")).is_some() {
        return Signs {
            is_over: true,
            ..Signs::new("Complete", [])
        };
    }
    if let Some(failed) = is("Failed").or(is("FailureTarget")) {
        return Signs {
            is_over: true,
            ..Signs::new("", [Sign::of_condition(State::Failed, failed)])
        };
    }
    if is_true(job, "spec.suspend") {
        return Signs::new("Suspended", []);
    }
    let has_no_pod = job.integer("status.active").unwrap_or(0) == 0;
    Signs {
        heeds: has_no_pod.then_some(Heed::THIRD),
        ..Signs::new("", [Sign::new(State::InProgress, "Running", "", None)])
    }
}

/// A CronJob tells of Jobs that it can't make only in Events.
pub(super) fn cron_job(cron_job: &Node<'_>) -> Signs {
    Signs {
        heeds: (!is_true(cron_job, "spec.suspend")).then_some(Heed::THIRD),
        ..Signs::default()
    }
}
