//! The objects of one type in one cluster, as a Table or as a plain list.

use super::scope::Scope;
use crate::instance::Client;
use anyhow::{Error, Result};
use informerd_cacher::ResourceArg;
use informerd_upstream::discovery::ApiResource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use std::collections::BTreeMap;

/// A type in one cluster, within one namespace or all.
pub(super) struct Collection {
    pub(super) api: ApiResource,
    pub(super) namespace: Option<String>,
}

#[derive(Deserialize)]
#[serde(from = "TableOrList")]
pub(super) struct Listing {
    pub(super) version: String,
    /// Empty for a plain list, and after the first event of a watch.
    pub(super) columns: Vec<Column>,
    pub(super) rows: Vec<Row>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Column {
    pub(super) name: String,
    #[serde(rename = "type", default)]
    value_type: String,
    /// `name` for the column that names the object.
    #[serde(default)]
    pub(super) format: String,
    #[serde(default)]
    pub(super) description: String,
    /// Above 0 for a column of `-o wide`.
    #[serde(default)]
    pub(super) priority: i32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Row {
    /// Empty in a plain list.
    pub(super) cells: Vec<Value>,
    /// The object or only its metadata, if that was asked for.
    #[serde(skip_serializing)]
    object: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) namespace: Option<String>,
    pub(super) labels: Option<BTreeMap<String, String>>,
    pub(super) resource_version: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TableOrList {
    metadata: Metadata,
    column_definitions: Option<Vec<Column>>,
    rows: Option<Vec<Row>>,
    items: Option<Vec<Box<RawValue>>>,
}

impl Collection {
    /// Each cluster has its own types, and its own versions of them.
    pub(super) async fn find(
        client: &Client,
        resource: &ResourceArg,
        scope: &Scope,
    ) -> Result<Self> {
        let api = resource
            .find(&client.catalog().await?)
            .map_err(Error::msg)?;
        let namespace = scope.namespace(client).filter(|_| api.namespaced);
        Ok(Self {
            namespace: namespace.map(str::to_owned),
            api,
        })
    }

    pub(super) fn path(&self) -> String {
        self.api.resource.collection_path(self.namespace.as_deref())
    }
}

impl From<TableOrList> for Listing {
    fn from(list: TableOrList) -> Self {
        let items = list.items.into_iter().flatten().map(Row::of_object);
        Self {
            version: list.metadata.resource_version,
            columns: list.column_definitions.unwrap_or_default(),
            rows: list.rows.into_iter().flatten().chain(items).collect(),
        }
    }
}

impl Row {
    pub(super) fn of_object(object: Box<RawValue>) -> Self {
        Self {
            cells: Vec::new(),
            object: Some(object),
        }
    }

    /// The JSON of the object.
    pub(super) fn object(&self) -> &str {
        self.object.as_deref().map_or("{}", RawValue::get)
    }

    pub(super) fn metadata(&self) -> serde_json::Result<Metadata> {
        #[derive(Deserialize)]
        struct Object {
            #[serde(default)]
            metadata: Metadata,
        }
        serde_json::from_str(self.object()).map(|it: Object| it.metadata)
    }
}
