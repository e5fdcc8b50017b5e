//! A client that writes at random.

use super::{
    CLIENT_TIMEOUT,
    cluster::{Cluster, pick, random_tier},
    reader::Reader,
    record::{Effect, Kind, Observation, Record, Scope, Write},
};
use crate::{Client, query, unique, version};
use anyhow::Result;
use fastrand::Rng;
use http::Method;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

pub(super) struct Writer {
    pub(super) cluster: Cluster,
    pub(super) client: Client,
    /// Reads back each write, if they go through informerd. Only those are recorded.
    pub(super) reader: Option<Reader>,
    pub(super) rng: Rng,
}

/// A request, and how to tell from its answer what it did.
struct Plan {
    method: Method,
    path: String,
    body: Option<Value>,
    /// The uid of the pod that it evicts, which the answer doesn't say.
    evicts: Option<String>,
}

impl Writer {
    pub(super) async fn run(mut self) -> Result<()> {
        loop {
            let kind = pick(&mut self.rng, &Kind::ALL);
            let scope = Scope::random_object(&mut self.rng);
            self.write(kind, &scope).await?;
            if let Some(reader) = &mut self.reader {
                reader.read_object(kind, scope).await?;
            }
            sleep(Duration::from_millis(self.rng.u64(..120))).await;
        }
    }

    async fn write(&mut self, kind: Kind, scope: &Scope) -> Result<()> {
        let (namespace, name) = scope.namespace.zip(scope.name).unwrap_or_default();
        let stamp = unique("stamp");
        let plan = self.plan(kind, namespace, name, &stamp).await?;
        let answer = self
            .client
            .send(plan.method.clone(), &plan.path, plan.body.as_ref());
        let Ok(Ok(response)) = timeout(CLIENT_TIMEOUT, answer).await else {
            return Ok(());
        };
        let returned = Instant::now();

        let key = format!("{namespace}/{name}");
        let effects = match plan.evicts {
            _ if response.status.is_server_error() => vec![(key, Effect::Perhaps(stamp))],
            _ if !response.status.is_success() => Vec::new(),
            Some(uid) => vec![(key, Effect::Removal(uid))],
            None => effects(namespace, &response.json()?),
        };
        for (key, effect) in effects.into_iter().filter(|_| self.reader.is_some()) {
            let write = Observation::Write(Write {
                key,
                effect,
                returned,
            });
            self.cluster.journal.add(Record::Observed(kind, write));
        }
        Ok(())
    }

    async fn plan(&mut self, kind: Kind, namespace: &str, name: &str, stamp: &str) -> Result<Plan> {
        let collection = self.cluster.collection(kind, Some(namespace));
        let path = format!("{collection}/{name}");
        let tier = random_tier(&mut self.rng);
        let plan = |method, path, body| Plan {
            method,
            path,
            body,
            evicts: None,
        };
        let marked = |mut object: Value| {
            object["metadata"]["labels"]["tier"] = tier.into();
            object["metadata"]["annotations"]["stamp"] = stamp.into();
            Some(object)
        };

        let current = self.cluster.direct.get(&path).await?;
        if current.status == 404 {
            let mut object = self.cluster.object(kind, name);
            // Only these names get finalizers, so that other deletions are known to be final.
            if name == "ash" {
                object["metadata"]["finalizers"] = json!(["example.test/hold"]);
            }
            return Ok(plan(Method::POST, collection, marked(object)));
        }
        let mut current = current.success()?.json()?;
        if name == "ash" && !current["metadata"]["deletionTimestamp"].is_null() {
            let release = json!({"metadata": {"finalizers": null}});
            return Ok(plan(Method::PATCH, path, Some(release)));
        }
        Ok(match self.rng.u8(..20) {
            0 => {
                let chosen = query::labels(&collection, &format!("tier={tier}"));
                plan(
                    Method::DELETE,
                    query::fields(&chosen, "metadata.name!=ash"),
                    None,
                )
            }
            1..=3 if kind == Kind::Pods && name != "ash" => {
                let uid = current["metadata"]["uid"].as_str();
                let eviction = json!({
                    "apiVersion": "policy/v1",
                    "kind": "Eviction",
                    "metadata": {"name": name},
                    "deleteOptions": {"preconditions": {"uid": uid}},
                });
                Plan {
                    evicts: uid.map(str::to_owned),
                    ..plan(Method::POST, format!("{path}/eviction"), Some(eviction))
                }
            }
            1..=5 => plan(Method::DELETE, path, None),
            6 => {
                current["metadata"]["resourceVersion"] = "1".into();
                plan(Method::PUT, path, marked(current))
            }
            7..=10 => plan(Method::PUT, path, marked(current)),
            _ => plan(Method::PATCH, path, marked(json!({}))),
        })
    }
}

/// The effects of a successful write, by key, going by its answer.
fn effects(namespace: &str, answer: &Value) -> Vec<(String, Effect)> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let key = |identity: &Value| format!("{namespace}/{}", text(&identity["name"]));
    let removal = |identity: &Value| (key(identity), Effect::Removal(text(&identity["uid"])));
    let metadata = &answer["metadata"];
    if let Some(items) = answer["items"].as_array() {
        items
            .iter()
            .map(|item| removal(&item["metadata"]))
            .collect()
    } else if answer["kind"] == "Status" {
        vec![removal(&answer["details"])]
    } else if metadata["deletionGracePeriodSeconds"] == 0 && metadata["finalizers"].is_null() {
        vec![removal(metadata)]
    } else if metadata["name"].is_string() {
        vec![(key(metadata), Effect::Version(version(answer)))]
    } else {
        Vec::new()
    }
}
