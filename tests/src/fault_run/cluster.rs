//! The few objects that a fault run fights over, and the direct watch that records their history.

use super::record::{Change, Journal, Kind, Object, Record, Scope};
use crate::{Client, eventually, faults::Item, query, samples, version};
use anyhow::{Result, bail};
use fastrand::Rng;
use serde_json::{Value, json};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(super) const NAMESPACES: [&str; 2] = ["run-a", "run-b"];
const NAMES: [&str; 5] = ["ash", "birch", "cedar", "elm", "fir"];
const TIERS: [&str; 2] = ["front", "back"];
const CLOCK: &str = "/api/v1/namespaces/run-a";

#[derive(Clone)]
pub(super) struct Cluster {
    /// The apiserver that is never harmed.
    pub(super) direct: Client,
    pub(super) journal: Journal,
    widgets: Arc<samples::Widgets>,
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Scope {
    pub(super) fn random_object(rng: &mut Rng) -> Self {
        Self {
            namespace: Some(pick(rng, &NAMESPACES)),
            name: Some(pick(rng, &NAMES)),
            tier: None,
        }
    }

    pub(super) fn random_collection(rng: &mut Rng) -> Self {
        Self {
            namespace: rng.bool().then(|| pick(rng, &NAMESPACES)),
            name: (rng.u8(..5) == 0).then(|| pick(rng, &NAMES)),
            tier: (rng.u8(..3) == 0).then(|| random_tier(rng)),
        }
    }
}

pub(super) fn random_tier(rng: &mut Rng) -> &'static str {
    pick(rng, &TIERS)
}

impl Cluster {
    pub(super) async fn prepare(direct: Client, journal: Journal) -> Result<Self> {
        for namespace in NAMESPACES {
            samples::named_namespace(&direct, namespace).await?;
        }
        let widgets = Arc::new(samples::Widgets::install(&direct, "Namespaced").await?);
        Ok(Self {
            direct,
            journal,
            widgets,
        })
    }

    /// The value for `--resource`.
    pub(super) fn resources(&self) -> String {
        format!("configmaps,pods,{}", self.widgets.resource())
    }

    pub(super) fn collection(&self, kind: Kind, namespace: Option<&str>) -> String {
        let within = namespace
            .map(|name| format!("/namespaces/{name}"))
            .unwrap_or_default();
        match kind {
            Kind::ConfigMaps => format!("/api/v1{within}/configmaps"),
            Kind::Pods => format!("/api/v1{within}/pods"),
            Kind::Widgets => format!("/apis/{}/v1{within}/widgets", self.widgets.group),
        }
    }

    /// The path that lists `scope`.
    pub(super) fn selection(&self, kind: Kind, scope: &Scope) -> String {
        let mut path = self.collection(kind, scope.namespace);
        if let Some(name) = scope.name {
            path = query::fields(&path, &format!("metadata.name={name}"));
        }
        if let Some(tier) = scope.tier {
            path = query::labels(&path, &format!("tier={tier}"));
        }
        path
    }

    pub(super) fn object(&self, kind: Kind, name: &str) -> Value {
        match kind {
            Kind::ConfigMaps => samples::config_map(name, json!({})),
            Kind::Pods => samples::pod(name, json!({})),
            Kind::Widgets => self.widgets.object(name, json!({}), json!({"size": 1})),
        }
    }

    /// Starts from the present state, and returns the task that records every later change.
    pub(super) async fn reference_watch(
        &self,
        kind: Kind,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let all = self.collection(kind, None);
        let mut list = eventually("the first list", || self.direct.read(&all)).await?;
        let mut position = version(&list);
        for object in list["items"].as_array_mut().into_iter().flatten() {
            self.journal
                .add(Record::Truth(kind, change(object.take(), false)?));
        }
        let Self {
            direct, journal, ..
        } = self.clone();
        Ok(async move {
            loop {
                let path = format!("{all}?watch=1&resourceVersion={position}");
                let mut watch = eventually("the direct watch", || direct.watch(&path)).await?;
                while let Some(event) = watch.next().await? {
                    if event.kind == "ERROR" {
                        bail!("the true history has a gap: {}", event.object);
                    }
                    let change = change(event.object, event.kind == "DELETED")?;
                    position = change.version;
                    journal.add(Record::Truth(kind, change));
                }
            }
        })
    }

    /// Changes a type that is not cached, and returns the new version.
    pub(super) async fn tick(&self) -> Result<u64> {
        let sent = Instant::now();
        let version = version(&self.direct.patch(CLOCK, &fresh_annotation()).await?);
        self.journal.add(Record::Tick { sent, version });
        Ok(version)
    }

    pub(super) async fn keep_ticking(self) -> Result<()> {
        loop {
            self.tick().await?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Directly changes an object that no writer touches. Returns its path and new version.
    pub(super) async fn signal(&self, kind: Kind) -> Result<(String, u64)> {
        let collection = self.collection(kind, Some(NAMESPACES[0]));
        let path = format!("{collection}/signal");
        if self.direct.get(&path).await?.status == 404 {
            self.direct
                .create(&collection, &self.object(kind, "signal"))
                .await?;
        }
        let version = version(&self.direct.patch(&path, &fresh_annotation()).await?);
        Ok((path, version))
    }
}

fn fresh_annotation() -> Value {
    json!({"metadata": {"annotations": {"stamp": crate::unique("direct")}}})
}

fn change(object: Value, deleted: bool) -> Result<Change> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let tier = text(&object["metadata"]["labels"]["tier"]);
    let stamp = text(&object["metadata"]["annotations"]["stamp"]);
    let item = Item::from_json(object)?;
    Ok(Change {
        key: item.key.clone(),
        version: item.version,
        after: (!deleted).then_some(Object { item, tier, stamp }),
        seen: Instant::now(),
    })
}
