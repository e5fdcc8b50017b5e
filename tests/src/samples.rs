//! Small valid objects, and the set-up that most tests begin with.

use crate::{Client, eventually, unique};
use anyhow::Result;
use serde_json::{Value, json};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Creates a namespace with a unique name, and returns that.
pub async fn namespace(admin: &Client) -> Result<String> {
    let name = unique("ns");
    named_namespace(admin, &name).await?;
    Ok(name)
}

pub async fn named_namespace(admin: &Client, name: &str) -> Result<Value> {
    let namespace = json!({"metadata": {"name": name}});
    admin.create("/api/v1/namespaces", &namespace).await
}

pub fn config_map(name: &str, labels: Value) -> Value {
    json!({"metadata": {"name": name, "labels": labels}, "data": {"name": name}})
}

pub fn pod(name: &str, labels: Value) -> Value {
    json!({"metadata": {"name": name, "labels": labels}, "spec": pod_spec()})
}

/// A merge patch that changes any object.
pub fn change() -> Value {
    json!({"metadata": {"labels": {"change": unique("change")}}})
}

pub fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "example.test/main:1"}]})
}

/// A Deployment, or as well a ReplicaSet.
pub fn deployment(name: &str) -> Value {
    let labels = json!({"app": name});
    json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod_spec()},
        },
    })
}

pub fn job(name: &str) -> Value {
    let mut spec = pod_spec();
    spec["restartPolicy"] = "Never".into();
    json!({"metadata": {"name": name}, "spec": {"template": {"spec": spec}}})
}

/// A custom resource type, `Widget`, in an API group of its own. It takes any content, and can be
/// selected by `spec.color` (a string), `spec.size` (an integer) and `spec.shiny` (a boolean).
pub struct Widgets {
    pub group: String,
}

impl Widgets {
    /// Creates the CRD with this scope, `Namespaced` or `Cluster`, and waits until it is served.
    pub async fn install(admin: &Client, scope: &str) -> Result<Self> {
        let group = format!("{}.example.test", unique("group"));
        let widgets = Self { group };
        admin.create(CRDS, &widgets.definition(scope)).await?;
        // A plain list is refused until the apiserver's own cache of the type is up.
        let all = widgets.all();
        eventually("the CRD to be served", || admin.read(&all)).await?;
        Ok(widgets)
    }

    pub fn definition(&self, scope: &str) -> Value {
        let spec = json!({
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": {
                "color": {"type": "string"},
                "size": {"type": "integer"},
                "shiny": {"type": "boolean"},
            },
        });
        json!({
            "metadata": {"name": self.resource()},
            "spec": {
                "group": self.group,
                "scope": scope,
                "names": {"plural": "widgets", "kind": "Widget"},
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": true,
                        "properties": {"spec": spec},
                    }},
                    "selectableFields": [
                        {"jsonPath": ".spec.color"},
                        {"jsonPath": ".spec.size"},
                        {"jsonPath": ".spec.shiny"},
                    ],
                }],
            },
        })
    }

    /// The type's name, as `--resource` takes it.
    pub fn resource(&self) -> String {
        format!("widgets.{}", self.group)
    }

    /// The path of the whole collection.
    pub fn all(&self) -> String {
        format!("/apis/{}/v1/widgets", self.group)
    }

    /// The path of the collection in one namespace.
    pub fn within(&self, namespace: &str) -> String {
        format!("/apis/{}/v1/namespaces/{namespace}/widgets", self.group)
    }

    pub fn object(&self, name: &str, labels: Value, spec: Value) -> Value {
        json!({
            "apiVersion": format!("{}/v1", self.group),
            "kind": "Widget",
            "metadata": {"name": name, "labels": labels},
            "spec": spec,
        })
    }
}
