//! Nodes, claims and volumes.

use super::{Heed, MINUTE, PATIENCE, Sign, Signs, condition, is_true, text, time};
use crate::answer::State;
use informerd_wire::json::Node;

const PRESSURES: [&str; 4] = [
    "MemoryPressure",
    "DiskPressure",
    "PIDPressure",
    "NetworkUnavailable",
];

pub(super) fn node(node: &Node<'_>) -> Signs {
    let created = time(node, "metadata.creationTimestamp");
    let named = |state, reason, it: &Node<'_>| {
        Sign::new(
            state,
            reason,
            &text(it, "message"),
            time(it, "lastTransitionTime"),
        )
    };
    let not_ready = condition(node, "Ready", &["False", "Unknown"]).map(|it| {
        let sign = named(State::Failed, "NotReady", it);
        // A new node is not ready until its network is.
        let is_joining = sign
            .health
            .since
            .zip(created)
            .is_some_and(|(since, created)| since <= created)
            && text(it, "reason") == "KubeletNotReady";
        if is_joining {
            sign.after(2 * MINUTE)
        } else {
            sign
        }
    });
    let pressures = PRESSURES.iter().filter_map(|name| {
        Some(named(
            State::Degraded,
            name,
            condition(node, name, &["True"])?,
        ))
    });
    let summary = if is_true(node, "spec.unschedulable") {
        "cordoned"
    } else {
        ""
    };
    Signs::new(summary, not_ready.into_iter().chain(pressures))
}

pub(super) fn claim(claim: &Node<'_>) -> Signs {
    let created = time(claim, "metadata.creationTimestamp");
    let pending = |state, message: &str| Sign::new(state, "Unbound", message, created);
    let provisioner = claim
        .at("metadata.annotations")
        .and_then(|it| it.get("volume.kubernetes.io/storage-provisioner")?.string());
    let sign = match (&*text(claim, "status.phase"), provisioner) {
        ("Bound", _) => return Signs::new("Bound", []),
        ("Lost", _) => {
            return Signs::new(
                "",
                [Sign::new(State::Failed, "Lost", "its volume is gone", None)],
            );
        }
        (_, Some(provisioner)) => pending(
            State::Degraded,
            &format!("{provisioner} has made no volume for it"),
        )
        .after(PATIENCE),
        _ if text(claim, "spec.storageClassName").is_empty() => pending(
            State::Failed,
            "no volume fits it, and it has no storage class",
        )
        .after(MINUTE / 4),
        // Its class may bind only once a pod uses it.
        _ => pending(State::InProgress, "it has no volume yet"),
    };
    Signs {
        heeds: Some(Heed::after(created, MINUTE / 4, 1)),
        ..Signs::new("", [sign])
    }
}

pub(super) fn volume(volume: &Node<'_>) -> Signs {
    let since = time(volume, "status.lastPhaseTransitionTime");
    match &*text(volume, "status.phase") {
        "Failed" => Signs::new(
            "",
            [Sign::new(
                State::Failed,
                "Failed",
                &text(volume, "status.message"),
                since,
            )],
        ),
        phase => Signs::new(phase, []),
    }
}
