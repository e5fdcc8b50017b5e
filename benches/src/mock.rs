//! A mock of an apiserver with more pods than this machine could give a real one.
//!
//! It stands in front of a real apiserver, and answers only the list and the watch of all pods
//! itself. Its pods and their Table rows are copies of the real ones, made as they are sent. It has
//! no streaming lists and no bookmarks, and must not be written while it is listed.

use crate::fixture::ALL_PODS;
use anyhow::{Context, Result};
use bytes::Bytes;
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use informerd_tests::{
    Client, ControlPlane, Credentials, Kubeconfig,
    server::{Body, Server, body, json_response},
};
use jiff::Timestamp;
use memchr::memmem;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::{sync::watch, time::sleep};

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
/// The version of each pod before the first event.
const LISTED: usize = 1_000_000;
/// A prime, so that the events visit every pod, in a scattered order.
const STRIDE: usize = 7919;

pub(crate) struct Mock {
    server: Server,
    pods: Arc<Pods>,
}

/// What an event changes in its pod.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Update {
    OnlyTheVersion,
    /// What the kubelet reports when a container has started again.
    Restart,
}

struct Pods {
    real: Client,
    update: Update,
    columns: Box<RawValue>,
    originals: Vec<String>,
    count: usize,
    nodes: usize,
    revision: watch::Sender<usize>,
}

impl Mock {
    pub(crate) async fn start(
        plane: &ControlPlane,
        count: usize,
        nodes: usize,
        update: Update,
    ) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Table {
            column_definitions: Box<RawValue>,
            rows: Vec<Box<RawValue>>,
        }
        let (real, path) = (plane.admin(), format!("{ALL_PODS}?includeObject=Object"));
        let table = real.with_header("accept", TABLE).get(&path).await?;
        let table: Table = serde_json::from_str(&table.success()?.text())?;
        let pods = Arc::new(Pods {
            real,
            update,
            columns: table.column_definitions,
            originals: table.rows.iter().map(|row| row.get().into()).collect(),
            count,
            nodes,
            revision: watch::Sender::new(LISTED),
        });
        let served = pods.clone();
        let server = Server::start(move |request| served.clone().answer(request)).await?;
        Ok(Self { server, pods })
    }

    pub(crate) fn kubeconfig(&self, plane: &ControlPlane) -> Kubeconfig {
        Kubeconfig {
            server: format!("https://127.0.0.1:{}", self.server.port),
            ca: Some(self.server.ca.clone()),
            ..plane.kubeconfig(Credentials::Token("unchecked".into()))
        }
    }

    pub(crate) fn revision(&self) -> usize {
        *self.pods.revision.borrow()
    }

    /// Modifies that many pods.
    pub(crate) fn write(&self, count: usize) {
        self.pods.revision.send_modify(|it| *it += count);
    }

    /// The row of a pod that has not been written, with its object.
    pub(crate) fn listed_row(&self, index: usize) -> String {
        self.pods.row(index, LISTED)
    }
}

pub(crate) fn node(index: usize) -> String {
    format!("worker-{index:04}")
}

impl Pods {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let pairs = request.uri().query().unwrap_or_default().split('&');
        let query = HashMap::<_, _>::from_iter(pairs.filter_map(|pair| pair.split_once('=')));
        let number = |name| query.get(name).and_then(|it| it.parse::<usize>().ok());
        let is_for_pods = request.uri().path().ends_with("/pods");
        if is_for_pods && query.contains_key("sendInitialEvents") {
            let status = json!({"kind": "Status", "apiVersion": "v1", "code": 422});
            return json_response(422, &status);
        }
        if request.uri().path() != ALL_PODS {
            return self.forward(request, is_for_pods).await;
        }
        let answer = match query.contains_key("watch") {
            true => self.watch(
                number("resourceVersion").context("no version")?,
                number("timeoutSeconds").context("no timeout")?,
            ),
            false => self.page(
                number("continue").unwrap_or(0),
                number("limit").context("no limit")?,
            ),
        };
        let response = Response::builder().header(header::CONTENT_TYPE, "application/json");
        Ok(response.body(answer)?)
    }

    /// The empty lists by which informerd probes the pods get the mock's revision.
    async fn forward(
        &self,
        request: Request<Incoming>,
        is_for_pods: bool,
    ) -> Result<Response<Body>> {
        let (head, sent) = request.into_parts();
        let mut real = self.real.clone();
        for name in ["accept", "content-type"] {
            if let Some(value) = head.headers.get(name) {
                real = real.with_header(name, value.to_str()?);
            }
        }
        let path = head.uri.path_and_query().context("no path")?.as_str();
        let is_probe = is_for_pods && head.method == Method::GET && !path.contains("watch=");
        let sent = sent.collect().await?.to_bytes();
        let response = real.open(head.method, path, sent).await?;
        if !is_probe {
            return Ok(response.map(|it| it.map_err(Into::into).boxed_unsync()));
        }
        let (mut head, list) = response.into_parts();
        head.headers.remove(header::CONTENT_LENGTH);
        let list = String::from_utf8(list.collect().await?.to_bytes().into())?;
        let list = with_version(&list, *self.revision.borrow());
        Ok(Response::from_parts(head, body(list)))
    }

    fn page(&self, start: usize, limit: usize) -> Body {
        let revision = *self.revision.borrow();
        let mut versions = vec![LISTED; self.count];
        for version in LISTED.max(revision - self.count) + 1..=revision {
            versions[version * STRIDE % self.count] = version;
        }
        let end = self.count.min(start + limit);
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        if end < self.count {
            metadata["continue"] = end.to_string().into();
            metadata["remainingItemCount"] = (self.count - end).into();
        }
        let rows = Vec::from_iter((start..end).map(|index| self.row(index, versions[index])));
        body(self.table(&metadata, true, &rows.join(",")))
    }

    fn watch(self: Arc<Self>, from: usize, seconds: usize) -> Body {
        let events = stream::iter(from + 1..).then(move |version| {
            let pods = self.clone();
            async move {
                let mut revision = pods.revision.subscribe();
                revision.wait_for(|it| *it >= version).await?;
                let row = pods.row(version * STRIDE % pods.count, version);
                let metadata = json!({"resourceVersion": version.to_string()});
                // Only the first event of a watch has the columns.
                let table = pods.table(&metadata, version == from + 1, &row);
                let event = format!("{{\"type\":\"MODIFIED\",\"object\":{table}}}\n");
                anyhow::Ok(Frame::data(Bytes::from(event)))
            }
        });
        let timeout = sleep(Duration::from_secs(seconds as u64));
        StreamBody::new(events.take_until(timeout)).boxed_unsync()
    }

    fn table(&self, metadata: &serde_json::Value, has_columns: bool, rows: &str) -> String {
        let columns = match has_columns {
            true => self.columns.get(),
            false => "null",
        };
        format!(
            r#"{{"kind":"Table","apiVersion":"meta.k8s.io/v1","metadata":{metadata},"columnDefinitions":{columns},"rows":[{rows}]}}"#
        )
    }

    /// Each copy of the originals has namespaces and apps of its own, and sorts after the one before.
    fn row(&self, index: usize, version: usize) -> String {
        let copy = index / self.originals.len();
        let original = &self.originals[index % self.originals.len()];
        let mut row = original.replace("team-", &format!("team{copy:03}-"));
        row = row.replace(r#""app":""#, &format!(r#""app":"{copy}-"#));
        if let Some(old) = original.find("worker-") {
            let new = node(index % self.nodes);
            row = row.replace(&original[old..old + new.len()], &new);
        }
        if self.update == Update::Restart && version > LISTED {
            restart(&mut row, version, (version - LISTED).div_ceil(self.count));
        }
        with_version(&row, version)
    }
}

/// Gives a pod's first container a new ID and count of restarts, and the pod four new times.
fn restart(row: &mut String, version: usize, restarts: usize) {
    let mut random = Rng::with_seed(version as u64);
    let id = format!("{:032x}{:032x}", random.u128(..), random.u128(..));
    let [started, ready] = [0, random.i64(2..30)]
        .map(|delay| Timestamp::constant(1_760_000_000 + version as i64 + delay, 0).to_string());
    for (key, skipped, value) in [
        ("containerd://", 0, &id),
        (r#""startedAt":""#, 0, &started),
        // These are the conditions Ready and ContainersReady, and the kubelet's managed fields.
        (r#""lastTransitionTime":""#, 2, &ready),
        (r#""lastTransitionTime":""#, 3, &ready),
        (r#""time":""#, 1, &ready),
    ] {
        let at = memmem::find_iter(row.as_bytes(), key).nth(skipped);
        let at = at.expect("each pod is running") + key.len();
        row.replace_range(at..at + value.len(), value);
    }
    let count = format!(r#""restartCount":{restarts}"#);
    *row = row.replacen(r#""restartCount":0"#, &count, 1);
}

/// Replaces the first resourceVersion in `json`.
fn with_version(json: &str, version: usize) -> String {
    const KEY: &str = r#""resourceVersion":""#;
    let Some((before, after)) = json.split_once(KEY) else {
        return json.into();
    };
    let after = after.trim_start_matches(|it: char| it.is_ascii_digit());
    format!("{before}{KEY}{version}{after}")
}
