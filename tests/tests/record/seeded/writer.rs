//! Random writes, and the events that the apiserver's own watch has for them.

use crate::support::noise;
use anyhow::Result;
use fastrand::Rng;
use informerd_tests::{
    Client, Watch,
    samples::{self, Widgets},
    text, version,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// So few that they come back after a deletion.
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// How informerd stood when a write was made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sight {
    Seen,
    /// It was in the caches shortly before a kill.
    MaybeLost,
    /// It was made as a fault began or ended.
    Unsure,
    Unseen,
}

#[derive(Debug)]
pub(super) struct Written {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) version: u64,
    pub(super) sight: Sight,
    pub(super) sent: Timestamp,
    /// When the caches were next known to be current.
    pub(super) settled: Option<Timestamp>,
}

pub(super) struct Collection {
    pub(super) path: String,
    pub(super) resource: String,
    pub(super) namespace: String,
    pub(super) written: Vec<Written>,
    names: BTreeSet<&'static str>,
    watch: Watch,
}

pub(super) struct Writer {
    admin: Client,
    widgets: Widgets,
    random: Rng,
    /// Each type in one namespace, and then in the other.
    pub(super) collections: Vec<Collection>,
    /// The last time at which the record is known to have been written.
    saved: Timestamp,
}

impl Writer {
    pub(super) async fn new(
        admin: Client,
        namespaces: &[String; 2],
        widgets: Widgets,
        random: Rng,
    ) -> Result<Self> {
        let mut collections = Vec::new();
        for resource in ["configmaps", "pods", &widgets.resource()] {
            for namespace in namespaces {
                let path = match resource.contains('.') {
                    true => widgets.within(namespace),
                    false => format!("/api/v1/namespaces/{namespace}/{resource}"),
                };
                collections.push(Collection {
                    watch: admin.watch(&format!("{path}?watch=true")).await?,
                    path,
                    resource: resource.into(),
                    namespace: namespace.clone(),
                    written: Vec::new(),
                    names: BTreeSet::new(),
                });
            }
        }
        Ok(Self {
            admin,
            widgets,
            random,
            collections,
            saved: Timestamp::now(),
        })
    }

    pub(super) fn paths(&self) -> Vec<String> {
        self.collections.iter().map(|it| it.path.clone()).collect()
    }

    pub(super) async fn write(&mut self, count: usize, sight: Sight) -> Result<()> {
        for _ in 0..count {
            let index = self.random.usize(..self.collections.len());
            let name = NAMES[self.random.usize(..NAMES.len())];
            let collection = &mut self.collections[index];
            let object = match &*collection.resource {
                _ if collection.names.contains(name) => self.random.bool().then(samples::change),
                "configmaps" => Some(samples::config_map(name, json!({}))),
                "pods" => Some(samples::pod(name, json!({}))),
                _ => Some(self.widgets.object(name, json!({}), json!({"size": 1}))),
            };
            collection.write(&self.admin, name, object, sight).await?;
        }
        Ok(())
    }

    /// Adds 300 KB to the record, and nothing to the cluster.
    pub(super) async fn write_ballast(&mut self) -> Result<()> {
        let object = json!({"metadata": {"name": "ballast"}, "data": {"noise": noise(400_000)}});
        for object in [Some(object), None] {
            let written = self.collections[0].write(&self.admin, "ballast", object, Sight::Seen);
            written.await?;
        }
        Ok(())
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Written> {
        self.collections.iter_mut().flat_map(|it| &mut it.written)
    }

    /// Notes that the caches have all that was written.
    pub(super) fn settled(&mut self) {
        let now = Timestamp::now();
        for written in self.all().filter(|it| it.settled.is_none()) {
            written.settled = Some(now);
        }
    }

    /// Notes that the record has all that was written.
    pub(super) fn saved(&mut self) {
        self.saved = Timestamp::now();
    }

    pub(super) fn killed(&mut self) {
        let saved = self.saved;
        let unsaved = self.all().filter(|it| it.sent > saved);
        for written in unsaved.filter(|it| it.sight == Sight::Seen) {
            written.sight = Sight::MaybeLost;
        }
    }
}

impl Collection {
    /// Creates, patches or, without an `object`, deletes.
    async fn write(
        &mut self,
        admin: &Client,
        name: &'static str,
        object: Option<Value>,
        sight: Sight,
    ) -> Result<()> {
        let (path, sent) = (format!("{}/{name}", self.path), Timestamp::now());
        match &object {
            Some(object) if self.names.insert(name) => admin.create(&self.path, object).await?,
            Some(patch) => admin.patch(&path, patch).await?,
            None => {
                self.names.remove(name);
                admin.delete(&path).await?
            }
        };
        // A pod is modified on its way out.
        loop {
            let event = self.watch.event().await?;
            let is_last = object.is_some() || event.kind == "DELETED";
            self.written.push(Written {
                kind: event.kind,
                name: name.into(),
                uid: text(&event.object["metadata"]["uid"])?.into(),
                version: version(&event.object),
                sight,
                sent,
                settled: None,
            });
            if is_last {
                return Ok(());
            }
        }
    }
}
