use super::*;
use serde_json::{Value, json};

/// Times are seconds after the object was created.
fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

/// The state and the reason at each of `seconds`.
fn over_time<const N: usize>(kind: Kind<'_>, mut object: Value, seconds: [i64; N]) -> [String; N] {
    object["metadata"]["creationTimestamp"] = json!(at(0));
    let signs = Signs::of(kind, &Node::new(&object.to_string()));
    seconds
        .map(|it| signs.health(at(it)))
        .map(|it| format!("{:?} {}", it.state, it.reason).trim().to_owned())
}

fn condition(of_type: &str, status: &str, reason: &str) -> Value {
    json!({"type": of_type, "status": status, "reason": reason, "lastTransitionTime": at(0)})
}

fn pod(mut container: Value, mut status: Value) -> Value {
    (container["name"], status["name"]) = (json!("main"), json!("main"));
    let ready = condition(
        "Ready",
        if status["ready"] == true {
            "True"
        } else {
            "False"
        },
        "",
    );
    json!({
        "spec": {"restartPolicy": "Always", "containers": [container]},
        "status": {"phase": "Running", "conditions": [ready], "containerStatuses": [status]},
    })
}

#[test]
fn a_crash_loop_shows_in_each_of_its_states_until_the_container_has_lasted() {
    let end = |reason| json!({"terminated": {"exitCode": 137, "reason": reason, "startedAt": at(90), "finishedAt": at(95)}});
    for (ended, reason) in [
        ("Error", "Failed CrashLoopBackOff"),
        ("OOMKilled", "Failed OOMKilled"),
    ] {
        let crashing = |state| {
            pod(
                json!({}),
                json!({"restartCount": 3, "ready": true, "state": state, "lastState": end(ended)}),
            )
        };
        for state in [
            json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            end(ended),
        ] {
            assert_eq!(over_time(kind::POD, crashing(state), [100]), [reason]);
        }
        let running = crashing(json!({"running": {"startedAt": at(100)}}));
        assert_eq!(
            over_time(kind::POD, running, [101, 200]),
            [reason, "Current"]
        );
    }
}

#[test]
fn a_container_gets_as_long_to_become_ready_as_its_probes_allow() {
    let status = |started| json!({"started": started, "state": {"running": {"startedAt": at(10)}}});
    let probes = json!({"readinessProbe": {"initialDelaySeconds": 60}, "startupProbe": {"failureThreshold": 30}});
    let states = ["InProgress ProbeFailed", "Degraded ProbeFailed"];
    assert_eq!(
        over_time(kind::POD, pod(probes.clone(), status(true)), [399, 400]),
        states
    );
    let mut relapsed = pod(probes.clone(), status(true));
    relapsed["status"]["conditions"][0]["lastTransitionTime"] = json!(at(1000));
    assert_eq!(over_time(kind::POD, relapsed, [1089, 1090]), states);
    assert_eq!(
        over_time(kind::POD, pod(probes, status(false)), [309, 310]),
        states
    );
}

#[test]
fn a_long_wait_for_one_step_does_not_count_against_the_next() {
    let scheduled =
        json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": at(3600)});
    let pending = json!({"status": {"phase": "Pending", "conditions": [scheduled]}});
    assert_eq!(
        over_time(kind::POD, pending, [4199, 4200]),
        ["InProgress Pending", "Degraded Pending"]
    );
    let gated = pod(
        json!({}),
        json!({"state": {"running": {"startedAt": at(300)}}}),
    );
    assert_eq!(
        over_time(kind::POD, gated, [359, 360]),
        ["InProgress NotReady", "Degraded NotReady"]
    );
}

#[test]
fn what_takes_a_while_becomes_a_problem_only_when_it_takes_too_long() {
    let unschedulable = json!({"status": {"phase": "Pending", "conditions": [condition("PodScheduled", "False", "Unschedulable")]}});
    let deleted = json!({"metadata": {"deletionTimestamp": at(0), "finalizers": ["a/b"]}});
    let reconciling = [
        condition("Ready", "False", "Creating"),
        condition("Reconciling", "True", "Busy"),
    ];
    for (kind, object, patience, early, late) in [
        (
            kind::POD,
            unschedulable,
            15,
            "InProgress Unschedulable",
            "Failed Unschedulable",
        ),
        (
            kind::POD,
            json!({"status": {"phase": "Pending"}}),
            600,
            "InProgress Pending",
            "Degraded Pending",
        ),
        (
            kind::CLAIM,
            json!({"status": {"phase": "Pending"}}),
            15,
            "InProgress Unbound",
            "Failed Unbound",
        ),
        (
            kind::SERVICE,
            deleted,
            600,
            "Terminating Terminating",
            "Degraded StuckTerminating",
        ),
        (
            ("a.example", "Thing"),
            json!({"status": {"conditions": reconciling}}),
            600,
            "InProgress Busy",
            "Degraded Creating",
        ),
    ] {
        assert_eq!(
            over_time(kind, object, [patience - 1, patience]),
            [early, late]
        );
    }
}

#[test]
fn workloads_and_other_kinds_are_judged_by_their_conditions() {
    let with = |conditions: &[Value]| json!({"spec": {"replicas": 2}, "status": {"replicas": 2, "conditions": conditions}});
    let unavailable = condition("Available", "False", "MinimumReplicasUnavailable");
    let thing = ("a.example", "Thing");
    for (kind, conditions, expected) in [
        (
            kind::DEPLOYMENT,
            vec![
                unavailable.clone(),
                condition("Progressing", "True", "ReplicaSetUpdated"),
            ],
            "InProgress Updating",
        ),
        (
            kind::DEPLOYMENT,
            vec![unavailable],
            "Degraded MinimumReplicasUnavailable",
        ),
        (
            kind::DEPLOYMENT,
            vec![condition(
                "Progressing",
                "False",
                "ProgressDeadlineExceeded",
            )],
            "Failed ProgressDeadlineExceeded",
        ),
        (
            kind::REPLICA_SET,
            vec![condition("ReplicaFailure", "True", "FailedCreate")],
            "Failed FailedCreate",
        ),
        (
            kind::JOB,
            vec![condition("Complete", "True", "")],
            "Current",
        ),
        (
            kind::JOB,
            vec![condition("Failed", "True", "BackoffLimitExceeded")],
            "Failed BackoffLimitExceeded",
        ),
        (
            kind::NODE,
            vec![condition("Ready", "Unknown", "NodeStatusUnknown")],
            "Failed NotReady",
        ),
        (
            kind::NODE,
            vec![
                condition("Ready", "True", ""),
                condition("DiskPressure", "True", ""),
            ],
            "Degraded DiskPressure",
        ),
        (thing, vec![], "Current"),
        (
            thing,
            vec![condition("Ready", "False", "BadInput")],
            "Degraded BadInput",
        ),
        (
            thing,
            vec![
                condition("Ready", "False", "Done"),
                condition("Complete", "True", ""),
            ],
            "Current",
        ),
        (
            thing,
            vec![
                condition("Ready", "False", ""),
                condition("Stalled", "True", "NoSource"),
            ],
            "Failed NoSource",
        ),
    ] {
        assert_eq!(
            over_time(kind, with(&conditions), [3600]),
            [expected],
            "{conditions:?}"
        );
    }
}

#[test]
fn a_pod_is_plainly_running_only_if_the_rules_find_nothing() {
    let end =
        |code| json!({"terminated": {"exitCode": code, "startedAt": at(0), "finishedAt": at(1)}});
    let running = json!({"running": {"startedAt": at(2)}});
    for (pointer, value, is_plain) in [
        ("/status/phase", json!("Running"), true),
        ("/status/phase", json!("Pending"), false),
        ("/status/conditions/0/status", json!("False"), false),
        ("/status/conditions/0/status", json!("Unknown"), false),
        (
            "/status/containerStatuses/0/state",
            json!({"waiting": {"reason": "ErrImagePull"}}),
            false,
        ),
        ("/status/containerStatuses/0/lastState", end(0), false),
        ("/status/initContainerStatuses/0/state", end(1), false),
        ("/metadata", json!({"deletionTimestamp": at(0)}), false),
    ] {
        let mut object = json!({"metadata": {"labels": {"phase": "Running"}}});
        let parts = pod(
            json!({}),
            json!({"ready": true, "restartCount": 2, "state": running, "lastState": {}}),
        );
        (object["spec"], object["status"]) = (parts["spec"].clone(), parts["status"].clone());
        object["status"]["initContainerStatuses"] = json!([{"state": end(0)}]);
        *object.pointer_mut(pointer).unwrap() = value;
        let [plain, pretty] = [object.to_string(), format!("{object:#}")];
        assert_eq!(pod::is_plainly_running(&plain), is_plain, "{plain}");
        // Indented text takes the long way.
        assert!(!pod::is_plainly_running(&pretty));
        let [quick, slow] = [&plain, &pretty].map(|it| Signs::of(kind::POD, &Node::new(it)));
        assert_eq!(slow.are_none(), is_plain, "{plain}");
        assert_eq!(quick, slow);
    }
}

#[test]
fn values_of_any_type_or_size_cause_no_panic() {
    for value in [
        json!(null),
        json!(i64::MAX),
        json!(i64::MIN),
        json!("é".repeat(999)),
        json!([[]]),
        json!(Timestamp::MAX),
    ] {
        let end = json!({"terminated": {"startedAt": Timestamp::MIN, "finishedAt": value, "message": value}});
        let status = json!({"restartCount": value, "state": {"running": {"startedAt": at(0)}}, "lastState": end});
        let probe =
            json!({"readinessProbe": {"periodSeconds": value, "initialDelaySeconds": value}});
        let [state] = over_time(kind::POD, pod(probe, status), [0]);
        assert!(
            state.starts_with("InProgress") || state.starts_with("Failed"),
            "{state}"
        );
    }
}

#[test]
fn a_container_that_is_killed_after_long_runs_shows_for_a_while() {
    for (ended, expected) in [
        ("OOMKilled", "Degraded OOMKilled"),
        ("Error", "Degraded Restarted"),
        ("Unknown", "Current"),
    ] {
        let last = json!({"terminated": {"exitCode": 137, "reason": ended, "startedAt": at(0), "finishedAt": at(720)}});
        let state = json!({"running": {"startedAt": at(720)}});
        let status = json!({"restartCount": 300, "ready": true, "state": state, "lastState": last});
        assert_eq!(
            over_time(kind::POD, pod(json!({}), status), [1319, 1320]),
            [expected, "Current"]
        );
    }
}

#[test]
fn only_a_jobs_init_containers_may_run_for_ever() {
    for (policy, late) in [("Always", "Degraded"), ("Never", "InProgress")] {
        let init = json!({"name": "wait", "state": {"running": {"startedAt": at(0)}}});
        let status = json!({"phase": "Pending", "initContainerStatuses": [init]});
        let pod = json!({"spec": {"restartPolicy": policy}, "status": status});
        assert_eq!(
            over_time(kind::POD, pod, [599, 600]),
            ["InProgress", late].map(|it| format!("{it} Initializing"))
        );
    }
}
