//! Fills etcd directly. Through the apiserver, a large cluster would take most of an hour.

use crate::{cluster::Cluster, pod};
use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{Client, ControlPlane};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::ops::Range;

/// etcd takes no more in one transaction.
const BATCH: usize = 128;

/// Both in base64.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    key: String,
    value: String,
}

impl Entry {
    pub(crate) fn new(key: &[u8], value: &[u8]) -> Self {
        Self {
            key: BASE64_STANDARD.encode(key),
            value: BASE64_STANDARD.encode(value),
        }
    }

    /// A ConfigMap with one value. `index` gives it its name and its uid.
    pub(crate) fn config_map(namespace: &str, index: usize, labels: Value, value: &str) -> Self {
        let name = format!("settings-{index:06}");
        let metadata = json!({
            "name": name,
            "namespace": namespace,
            "uid": format!("{index:032x}"),
            "creationTimestamp": "2025-01-01T00:00:00Z",
            "labels": labels,
        });
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": value}});
        let key = format!("/registry/configmaps/{namespace}/{name}");
        Self::new(key.as_bytes(), object.to_string().as_bytes())
    }

    fn renamed(&self, copy: u8) -> Result<Self> {
        let rename = |text| {
            BASE64_STANDARD
                .decode(text)
                .map(|it| pod::renamed(it, copy))
        };
        Ok(Self::new(&rename(&self.key)?, &rename(&self.value)?))
    }
}

pub(crate) async fn pods(control_plane: &ControlPlane) -> Result<Vec<Entry>> {
    #[derive(Deserialize)]
    struct Range {
        kvs: Vec<Entry>,
    }
    let Entry { key, value: end } = Entry::new(b"/registry/pods/", b"/registry/pods0");
    let range = client(control_plane)?
        .create("/v3/kv/range", &json!({"key": key, "range_end": end}))
        .await?;
    Ok(Range::deserialize(range)?.kvs)
}

/// Adds these `copies` of each of the `originals`, while the apiserver is down.
pub(crate) async fn copy_pods(
    cluster: &mut Cluster,
    originals: &[Entry],
    copies: Range<u8>,
) -> Result<()> {
    cluster.control_plane.stop_apiserver();
    let entries = copies.flat_map(|copy| originals.iter().map(move |it| it.renamed(copy)));
    put(&cluster.control_plane, entries).await?;
    cluster.restart().await
}

pub(crate) async fn put(
    control_plane: &ControlPlane,
    entries: impl Iterator<Item = Result<Entry>>,
) -> Result<()> {
    let client = &client(control_plane)?;
    let send = async |batch: Vec<Result<Entry>>| {
        let puts = batch
            .into_iter()
            .map(|entry| Ok(json!({"requestPut": entry?})));
        let transaction = json!({"success": puts.collect::<Result<Vec<_>>>()?});
        client.create("/v3/kv/txn", &transaction).await.map(drop)
    };
    stream::iter(entries)
        .chunks(BATCH)
        .map(&send)
        .buffer_unordered(2)
        .try_collect()
        .await
}

fn client(control_plane: &ControlPlane) -> Result<Client> {
    Client::builder(control_plane.etcd_url()).build()
}
