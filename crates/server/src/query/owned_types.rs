//! The types that an object is likely to own. Nothing in the API says this, and a tree has to know
//! it to start their caches, or to name those that it lacks.

use super::service::Call;
use informerd_cacher::QueriedType;
use informerd_wire::GroupVersionResource;

/// What operators commonly make for a custom resource, with all that those own in turn.
const OF_OPERATORS: &[&str] = &[
    "configmaps",
    "controllerrevisions.apps",
    "cronjobs.batch",
    "daemonsets.apps",
    "deployments.apps",
    "endpointslices.discovery.k8s.io",
    "jobs.batch",
    "persistentvolumeclaims",
    "pods",
    "replicasets.apps",
    "services",
    "statefulsets.apps",
];

/// A few providers have hundreds of types in one group, which one request should not start.
const MAX_OF_OWN_GROUP: usize = 16;

/// Those that the cluster serves, to any depth.
pub(super) fn owned_types(call: &Call<'_>, owner: &GroupVersionResource) -> Vec<QueriedType> {
    let served = |name: &str| {
        let types = name.parse().and_then(|arg| call.types_named(&arg));
        types.unwrap_or_default()
    };
    let names: &[&str] = match &*owner.qualified() {
        "cronjobs.batch" => &["jobs.batch", "pods"],
        "daemonsets.apps" => &["controllerrevisions.apps", "pods"],
        "deployments.apps" => &["replicasets.apps", "pods"],
        "jobs.batch" | "replicasets.apps" | "replicationcontrollers" => &["pods"],
        "services" => &["endpointslices.discovery.k8s.io"],
        "statefulsets.apps" => &["controllerrevisions.apps", "persistentvolumeclaims", "pods"],
        _ if owner.is_built_in() => &[],
        _ => OF_OPERATORS,
    };
    let mut types = Vec::from_iter(names.iter().copied().flat_map(served));
    if !owner.is_built_in() {
        let own_group = served(&format!("*.{}", owner.group));
        types.extend(own_group.into_iter().take(MAX_OF_OWN_GROUP));
    }
    types
}
