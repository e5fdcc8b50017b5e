//! `/informerd/problems` and `/informerd/inspect`. No controller runs, so each status is written here.

mod access;
mod inspect;
mod problems;

use crate::support::{ask, owner_references};
use anyhow::Result;
use informerd_tests::{
    Client, eventually,
    fixture::Fixture,
    samples::{self, CRDS, Widgets},
    source::{Json, documents},
    wait_for,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::collections::HashMap;
use tokio::sync::OnceCell;

const GATEWAYS: &str = "gateway.networking.k8s.io";
const ROUTES: [&str; 5] = ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"];
const CLUSTER_SCOPED: [&str; 4] = ["Node", "PersistentVolume", "StorageClass", "DeviceClass"];

/// Values that the YAML of a test can name.
#[rustfmt::skip]
const WORDS: [(&str, &str); 8] = [
    ("$CRASHING", "{phase: Running, conditions: [{type: Ready, status: 'False'}], containerStatuses: [{name: main, restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}}]}"),
    ("$NO_IMAGE", "{phase: Pending, containerStatuses: [{name: main, state: {waiting: {reason: ErrImagePull}}}]}"),
    ("$EVICTED", "{phase: Failed, reason: Evicted, message: The node was low on memory}"),
    ("$RUNNING", "{phase: Running}"),
    ("$JOB_FAILED", "{startTime: $OLD, conditions: [{type: FailureTarget, status: 'True', reason: DeadlineExceeded}, {type: Failed, status: 'True', reason: DeadlineExceeded}]}"),
    ("$JOB_DONE", "{startTime: $OLD, completionTime: $OLD, conditions: [{type: SuccessCriteriaMet, status: 'True'}, {type: Complete, status: 'True'}]}"),
    ("$OLD", "'2020-01-01T00:00:00Z'"),
    ("$LATER", "'2099-01-01T00:00:00Z'"),
];

fn plural(kind: &str) -> String {
    match kind.to_lowercase() {
        it if it.ends_with('s') => it + "es",
        it => it.replace("policy", "policie") + "s",
    }
}

/// An API version, and the least that an object of this kind must have.
#[rustfmt::skip]
fn sample(kind: &str, name: &str) -> (String, Value) {
    let (version, object) = match kind {
        "Pod" => ("v1", samples::pod(name, json!({}))),
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => ("apps/v1", samples::deployment(name)),
        "Job" => ("batch/v1", samples::job(name)),
        "CronJob" => ("batch/v1", json!({"spec": {"schedule": "@daily", "jobTemplate": {"spec": samples::job(name)["spec"]}}})),
        "Service" => ("v1", json!({"spec": {"clusterIP": "None"}})),
        "PersistentVolumeClaim" => ("v1", json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})),
        "Event" => ("v1", json!({"type": "Warning", "count": 1, "lastTimestamp": format!("{:.0}", Timestamp::now())})),
        "Ingress" | "NetworkPolicy" => ("networking.k8s.io/v1", json!({})),
        "PodDisruptionBudget" => ("policy/v1", json!({})),
        "HorizontalPodAutoscaler" => ("autoscaling/v2", json!({"spec": {"maxReplicas": 2}})),
        "StorageClass" => ("storage.k8s.io/v1", json!({"provisioner": "example.test/none"})),
        "ResourceClaim" | "ResourceClaimTemplate" | "DeviceClass" => ("resource.k8s.io/v1", json!({"spec": {}})),
        _ if kind == "Gateway" || ROUTES.contains(&kind) => ("gateway.networking.k8s.io/v1", json!({})),
        _ => ("v1", json!({})),
    };
    (version.into(), object)
}

fn merge(into: &mut Value, from: &Value) {
    match from {
        Value::Object(members) => members
            .iter()
            .for_each(|(key, it)| merge(&mut into[key], it)),
        _ => into.clone_from(from),
    }
}

/// Creates a list of objects in its order. Each has `is: KIND/NAME`, and only the fields that
/// matter. `owner` and an Event's `about` name an earlier one, and `$NS` is the namespace.
async fn stage(fixture: &Fixture<'_>, yaml: &str) -> Result<()> {
    let yaml = yaml.replace("$NS", &fixture.namespace);
    let yaml = WORDS
        .iter()
        .fold(yaml, |it, (word, text)| it.replace(word, text));
    let mut made = HashMap::<String, Value>::new();
    for entry in documents(&yaml)?[0].items() {
        let (kind, name) = entry["is"].text().split_once('/').expect("KIND/NAME");
        let (mut version, mut object) = sample(kind, name);
        if kind == "Widget" {
            version = format!("{}/v1", fixture.widgets().await?.group);
        }
        merge(
            &mut object,
            &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}),
        );
        for (key, value) in entry.entries() {
            match &**key {
                "is" => {}
                "owner" => {
                    object["metadata"]["ownerReferences"] =
                        owner_references(&[&made[value.text()]]);
                    object["metadata"]["ownerReferences"][0]["controller"] = json!(true);
                }
                "about" => {
                    object["involvedObject"] = owner_references(&[&made[value.text()]])[0].take();
                    object["involvedObject"]["namespace"] =
                        made[value.text()]["metadata"]["namespace"].clone();
                }
                _ => merge(&mut object[key], value),
            }
        }
        let api = format!(
            "/{}/{version}",
            if version == "v1" { "api" } else { "apis" }
        );
        let collection = match CLUSTER_SCOPED.contains(&kind) {
            true => format!("{api}/{}", plural(kind)),
            false => fixture.path(&api, &plural(kind)),
        };
        let created = fixture.admin.create(&collection, &object).await?;
        if let Some(status) = object.get("status").filter(|_| kind != "Widget") {
            let path = format!("{collection}/{name}/status");
            fixture
                .admin
                .patch(&path, &json!({"status": status}))
                .await?;
        }
        made.insert(entry["is"].text().into(), created);
    }
    Ok(())
}

/// Gives the shared control plane the Gateway API's kinds, which take any content.
async fn install_gateways(admin: &Client) -> Result<()> {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let install = async || {
        let kinds = || ROUTES.into_iter().chain(["Gateway"]);
        for kind in kinds() {
            let mut definition = Widgets {
                group: GATEWAYS.into(),
            }
            .definition("Namespaced");
            definition["spec"]["names"] = json!({"kind": kind, "plural": plural(kind)});
            definition["metadata"] = json!({
                "name": format!("{}.{GATEWAYS}", plural(kind)),
                "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
            });
            admin.create(CRDS, &definition).await?;
        }
        for path in kinds().map(|it| format!("/apis/{GATEWAYS}/v1/{}", plural(it))) {
            eventually(&path, || admin.read(&path)).await?;
        }
        anyhow::Ok(())
    };
    INSTALLED.get_or_try_init(install).await.copied()
}

/// An answer for which no cache was still being filled.
async fn settled(client: &Client, query: &str) -> Result<Value> {
    eventually(query, || async {
        let answer = ask(client, query).await?;
        let passes = |it: &Value| matches!(it["reason"].text(), "syncing" | "stale" | "unproven");
        wait_for!(!answer["skipped"].items().iter().any(passes), "{answer:#}");
        Ok(answer)
    })
    .await
}

fn name(object: &Value) -> String {
    format!("{}/{}", object["kind"].text(), object["name"].text())
}

/// For each entry, its kind and name, and the strings under `keys`.
fn rows(list: &Value, keys: &[&str]) -> Vec<String> {
    let rest = crate::support::lines(list, keys);
    let row = |(it, rest)| format!("{} {rest}", name(it)).trim().to_owned();
    list.items().iter().zip(rest).map(row).collect()
}

/// The query that inspects `KIND/NAME`.
fn inspecting(fixture: &Fixture<'_>, object: &str) -> String {
    let (kind, name) = object.split_once('/').expect("KIND/NAME");
    let namespace = &fixture.namespace;
    format!(
        "inspect?type={}&name={name}&namespace={namespace}",
        plural(kind)
    )
}
