//! The kinds behind the presets: a CRD where one is needed, and a sample of each.

use crate::{Client, eventually, samples::CRDS};
use anyhow::{Context, Result};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Release {
    /// 1.24.
    Old,
    New,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Api {
    preset: String,
    api_version: String,
    only: Option<Release>,
    #[serde(default)]
    built_in: bool,
    kinds: Vec<Kind>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kind {
    #[serde(skip)]
    pub preset: String,
    #[serde(skip)]
    pub api_version: String,
    #[serde(skip)]
    built_in: bool,
    pub kind: String,
    pub plural: String,
    cluster: bool,
    /// Whether the kind has a status subresource.
    status: bool,
    columns: Vec<Value>,
    sample: Value,
    /// A value of each of the preset's indexes that finds the sample.
    pub indexes: BTreeMap<String, String>,
}

/// The kinds that `release` can serve.
pub fn kinds(release: Release) -> Result<Vec<Kind>> {
    let apis: Vec<Api> = serde_saphyr::from_str(include_str!("families.yaml"))?;
    let served = apis
        .iter()
        .filter(|api| api.only.is_none_or(|it| it == release));
    let kinds = served.flat_map(|api| {
        api.kinds.iter().map(|kind| Kind {
            preset: api.preset.clone(),
            api_version: api.api_version.clone(),
            built_in: api.built_in,
            ..kind.clone()
        })
    });
    Ok(kinds.collect())
}

/// The first kind of this name.
pub fn kind(name: &str) -> Result<Kind> {
    let found = kinds(Release::New)?.into_iter().find(|it| it.kind == name);
    found.with_context(|| format!("no family has {name}"))
}

impl Kind {
    /// The path of the kind's objects in `namespace`, or with `None` in all namespaces.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let Self {
            api_version,
            plural,
            ..
        } = self;
        match namespace.filter(|_| !self.cluster) {
            Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
            None => format!("/{root}/{api_version}/{plural}"),
        }
    }

    /// `None` for a built-in.
    pub fn definition(&self) -> Option<Value> {
        let (group, version) = self
            .api_version
            .split_once('/')
            .filter(|_| !self.built_in)?;
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        Some(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{}.{group}", self.plural),
                "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
            },
            "spec": {
                "group": group,
                "scope": if self.cluster { "Cluster" } else { "Namespaced" },
                "names": {"plural": self.plural, "kind": self.kind},
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                    "subresources": self.status.then(|| json!({"status": {}})),
                    "additionalPrinterColumns": self.columns,
                }],
            },
        }))
    }

    /// Creates the kind's CRD, if one is needed and missing, and waits until the kind is served.
    pub async fn install(&self, admin: &Client) -> Result<()> {
        if let Some(definition) = self.definition() {
            let response = admin.send(Method::POST, CRDS, Some(&definition)).await?;
            if response.status != 409 {
                response.success()?;
            }
        }
        let all = self.collection(None);
        eventually("the type to be served", || admin.read(&all))
            .await
            .map(drop)
    }

    /// Creates the sample with the label `sample=NAME`, and returns its path.
    pub async fn create(&self, admin: &Client, namespace: &str, name: &str) -> Result<String> {
        let mut object = self.sample.clone();
        object["apiVersion"] = json!(self.api_version);
        object["kind"] = json!(self.kind);
        object["metadata"]["name"] = json!(name);
        object["metadata"]["labels"]["sample"] = json!(name);
        let collection = self.collection(Some(namespace));
        admin.create(&collection, &object).await?;
        let path = format!("{collection}/{name}");
        if let Some(status) = object.get("status").filter(|_| self.status) {
            admin
                .patch(&format!("{path}/status"), &json!({"status": status}))
                .await?;
        }
        Ok(path)
    }
}
