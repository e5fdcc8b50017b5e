//! The patch that brings a CRD to a definition, and leaves the rest of it alone.

use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

/// A merge patch that fails if `live` has changed since, or `None` if it already matches.
pub(super) fn patch(
    live: &CustomResourceDefinition,
    desired: &CustomResourceDefinition,
) -> Option<Value> {
    let mut spec = desired.spec.clone();
    spec.versions.clone_from(&live.spec.versions);
    for other in &mut spec.versions {
        other.storage = false;
    }
    for version in &desired.spec.versions {
        match spec.versions.iter_mut().find(|it| it.name == version.name) {
            Some(same) => same.clone_from(version),
            None => spec.versions.push(version.clone()),
        }
    }
    for (ours, theirs) in [
        (&mut spec.names.short_names, &live.spec.names.short_names),
        (&mut spec.names.categories, &live.spec.names.categories),
    ] {
        let all = theirs.iter().chain(&*ours).flatten();
        *ours = Some(all.unique().cloned().collect());
    }
    let mut patch = json!({
        "metadata": {
            "labels": desired.metadata.labels.clone().unwrap_or_default(),
            "annotations": desired.metadata.annotations.clone().unwrap_or_default(),
        },
        "spec": spec,
    });
    if contains(&as_stored(json!(live)), &as_stored(patch.clone())) {
        return None;
    }
    patch["metadata"]["resourceVersion"] = json!(live.metadata.resource_version);
    Some(patch)
}

/// Whether merging `part` into `whole` would change nothing.
fn contains(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(members) => members
            .iter()
            .all(|(key, part)| contains(&whole[key], part)),
        _ => whole == part,
    }
}

/// Without the settings that the apiserver leaves out when they are empty.
fn as_stored(mut crd: Value) -> Value {
    prune(&mut crd["spec"]);
    crd
}

fn prune(value: &mut Value) {
    /// Keys for which `false`, zero and empty say something.
    const MEANINGFUL: [&str; 6] = ["additional", "default", "enum", "example", "max", "min"];
    match value {
        Value::Array(items) => items.iter_mut().for_each(prune),
        Value::Object(members) => members.retain(|key, value| {
            let is_data = matches!(&**key, "default" | "enum" | "example");
            if !is_data {
                prune(value);
            }
            let is_empty = [json!(false), json!(0), json!(""), json!([])].contains(value);
            !is_empty
                || (key != "additionalPrinterColumns"
                    && MEANINGFUL.iter().any(|it| key.starts_with(it)))
        }),
        _ => {}
    }
}
