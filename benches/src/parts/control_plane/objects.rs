//! The objects around the pods. Clients discover them, and without its node and its owner the
//! controller manager would delete a pod.

use crate::{
    etcd::{self, Entry},
    pod::{PER_APP, PER_NODE, Pod},
};
use anyhow::Result;
use informerd_tests::{ControlPlane, text};
use serde_json::{Value, json};

pub(super) async fn add(control_plane: &ControlPlane, pods: &[Pod]) -> Result<()> {
    let nodes = pods[..pods.len() / PER_NODE].iter().map(node);
    let apps = pods.iter().step_by(PER_APP);
    let apps = apps.flat_map(|pod| [replica_set, service, endpoints, slice].map(|make| make(pod)));
    etcd::put(control_plane, nodes.chain(apps)).await
}

/// The Services, among them the apiserver's own.
pub(super) fn services(pods: &[Pod]) -> usize {
    pods.len() / PER_APP + 1
}

/// Adds what the apiserver would have. `folder` is the type's place in etcd.
fn entry(folder: &str, mut object: Value) -> Result<Entry> {
    let metadata = &mut object["metadata"];
    let name = text(&metadata["name"])?;
    let key = match metadata["namespace"].as_str() {
        Some(namespace) => format!("/registry/{folder}/{namespace}/{name}"),
        None => format!("/registry/{folder}/{name}"),
    };
    metadata["creationTimestamp"] = "2025-01-01T00:00:00Z".into();
    if metadata["uid"].is_null() {
        metadata["uid"] = format!("{:032x}", fastrand::u128(..)).into();
    }
    Ok(Entry::new(key.as_bytes(), object.to_string().as_bytes()))
}

fn node(pod: &Pod) -> Result<Entry> {
    let node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": pod.node},
        "status": {
            "capacity": {"cpu": "128", "memory": "512Gi", "pods": "110"},
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    entry("minions", node)
}

fn replica_set(pod: &Pod) -> Result<Entry> {
    let manifest = pod.manifest();
    let metadata = &manifest["metadata"];
    let (owner, labels) = (&metadata["ownerReferences"][0], &metadata["labels"]);
    let set = json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": owner["name"], "namespace": pod.namespace, "uid": owner["uid"]},
        "spec": {
            "replicas": PER_APP,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": manifest["spec"]},
        },
        "status": {
            "replicas": PER_APP,
            "fullyLabeledReplicas": PER_APP,
            "readyReplicas": PER_APP,
            "availableReplicas": PER_APP,
        },
    });
    entry("replicasets", set)
}

/// It has no selector, or the controllers would try for ever to make endpoints of the pods'
/// loopback addresses.
fn service(pod: &Pod) -> Result<Entry> {
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": pod.app.name, "namespace": pod.namespace},
        "spec": {"clusterIP": "None", "ports": ports()},
    });
    entry("services/specs", service)
}

fn endpoints(pod: &Pod) -> Result<Entry> {
    let addresses = Vec::from_iter(addresses().map(|address| json!({"ip": address})));
    let labels = json!({"endpointslice.kubernetes.io/skip-mirror": "true"});
    let endpoints = json!({
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": {"name": pod.app.name, "namespace": pod.namespace, "labels": labels},
        "subsets": [{"addresses": addresses, "ports": ports()}],
    });
    entry("services/endpoints", endpoints)
}

fn slice(pod: &Pod) -> Result<Entry> {
    let endpoints = Vec::from_iter(addresses().map(|address| json!({"addresses": [address]})));
    let labels = json!({"kubernetes.io/service-name": pod.app.name});
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": pod.app.name, "namespace": pod.namespace, "labels": labels},
        "addressType": "IPv4",
        "endpoints": endpoints,
        "ports": ports(),
    });
    entry("endpointslices", slice)
}

fn ports() -> Value {
    json!([{"name": "http", "port": 8080}])
}

/// Reserved for documentation. Nothing dials them.
fn addresses() -> impl Iterator<Item = String> {
    (1..=PER_APP).map(|host| format!("192.0.2.{host}"))
}
