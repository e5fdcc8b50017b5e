//! Pods and Widgets in two namespaces, changed at random, directly at the apiserver.

use super::random::{Fields, NAMES, NODES, PHASES, POD_FIELDS, Random, WIDGET_FIELDS};
use crate::support::{Fixture, merged};
use anyhow::Result;
use informerd_tests::{
    query,
    samples::{self, Widgets},
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Objects that only [`World::remove_sentinels`] changes, so that a watch can tell the end.
const SENTINELS: [&str; 3] = ["z0", "z1", "z2"];

#[derive(Clone, Copy)]
enum Kind {
    Pod,
    Widget,
}

const KINDS: [Kind; 2] = [Kind::Pod, Kind::Widget];

pub(super) struct World<'a> {
    fixture: &'a Fixture,
    widgets: &'static Widgets,
    namespaces: [String; 2],
    /// The paths of the objects that exist.
    alive: BTreeSet<String>,
}

impl<'a> World<'a> {
    pub(super) async fn new(fixture: &'a Fixture, random: &mut Random) -> Result<Self> {
        // This namespace sorts after the first, but its objects sort before the first's.
        let second = format!("{}-b", fixture.namespace);
        samples::named_namespace(&fixture.admin, &second).await?;
        let mut world = Self {
            fixture,
            widgets: fixture.widgets().await?,
            namespaces: [fixture.namespace.clone(), second],
            alive: BTreeSet::new(),
        };
        for kind in KINDS {
            for name in SENTINELS {
                world.create(random, kind, &fixture.namespace, name).await?;
            }
        }
        world.write(random, 30).await?;
        Ok(world)
    }

    pub(super) fn resources(&self) -> String {
        format!("pods,{}", self.widgets.resource())
    }

    /// A list of all the objects of each kind.
    pub(super) fn everything(&self) -> [String; 2] {
        KINDS.map(|kind| query::labels(&self.everywhere(kind), &self.own()))
    }

    /// The path of an object that may or may not exist.
    pub(super) fn any_object(&self, random: &mut Random) -> String {
        let collection = self.within(random.pick(&KINDS), &random.pick(&self.namespaces));
        format!("{collection}/{}", random.pick(NAMES))
    }

    pub(super) fn any_list(&self, random: &mut Random) -> String {
        let kind = random.pick(&KINDS);
        let mut labels = random.label_terms();
        let mut fields = random.field_terms(kind.fields());
        let namespace = random.pick(&self.namespaces);
        let collection = if random.chance(50) {
            self.within(kind, &namespace)
        } else {
            labels.push(self.own());
            if random.chance(30) {
                fields.push(format!(
                    "metadata.namespace{}{namespace}",
                    random.pick(&["=", "!="])
                ));
            }
            self.everywhere(kind)
        };
        query::fields(
            &query::labels(&collection, &labels.join(",")),
            &fields.join(","),
        )
    }

    /// A list that holds a sentinel, and the last event that a watch of it will see.
    pub(super) async fn any_watchable_list(&self, random: &mut Random) -> Result<(String, String)> {
        loop {
            let list = self.any_list(random);
            let mut names = self.fixture.admin.get(&list).await?.names()?.into_iter();
            if let Some(last) = names.rfind(|name| SENTINELS.contains(&&**name)) {
                return Ok((list, format!("DELETED {last}")));
            }
        }
    }

    pub(super) async fn remove_sentinels(&mut self) -> Result<()> {
        for kind in KINDS {
            for name in SENTINELS {
                self.delete(&format!(
                    "{}/{name}",
                    self.within(kind, &self.fixture.namespace)
                ))
                .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn write(&mut self, random: &mut Random, count: usize) -> Result<()> {
        for _ in 0..count {
            let (kind, namespace, name) = (
                random.pick(&KINDS),
                random.pick(&self.namespaces),
                random.pick(NAMES),
            );
            let path = format!("{}/{name}", self.within(kind, &namespace));
            if !self.alive.contains(&path) {
                self.create(random, kind, &namespace, name).await?;
            } else if random.chance(25) {
                self.delete(&path).await?;
            } else {
                let (suffix, patch) = match kind {
                    _ if random.chance(60) => ("", json!({"metadata": metadata(random)})),
                    Kind::Pod => ("/status", json!({"status": {"phase": random.pick(PHASES)}})),
                    Kind::Widget => ("", widget_content(random)),
                };
                self.fixture
                    .admin
                    .patch(&format!("{path}{suffix}"), &patch)
                    .await?;
            }
        }
        Ok(())
    }

    async fn create(
        &mut self,
        random: &mut Random,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<()> {
        let own = json!({"world": self.fixture.namespace});
        let object = match kind {
            Kind::Pod => merged(
                samples::pod(name, own),
                json!({"spec": {"nodeName": random.pick(NODES)}}),
            ),
            Kind::Widget => merged(
                self.widgets.object(name, own, json!({})),
                widget_content(random),
            ),
        };
        let mut object = merged(object, json!({"metadata": metadata(random)}));
        if let Some(labels) = object["metadata"]["labels"].as_object_mut() {
            labels.retain(|_, value| !value.is_null());
        }
        let collection = self.within(kind, namespace);
        self.fixture.admin.create(&collection, &object).await?;
        self.alive.insert(format!("{collection}/{name}"));
        Ok(())
    }

    async fn delete(&mut self, path: &str) -> Result<()> {
        self.fixture
            .admin
            .delete(&format!("{path}?gracePeriodSeconds=0"))
            .await?;
        self.alive.remove(path);
        Ok(())
    }

    /// The label selector that keeps other tests' objects out.
    fn own(&self) -> String {
        format!("world={}", self.fixture.namespace)
    }

    fn within(&self, kind: Kind, namespace: &str) -> String {
        match kind {
            Kind::Pod => format!("/api/v1/namespaces/{namespace}/pods"),
            Kind::Widget => self.widgets.within(namespace),
        }
    }

    fn everywhere(&self, kind: Kind) -> String {
        match kind {
            Kind::Pod => "/api/v1/pods".to_owned(),
            Kind::Widget => self.widgets.all(),
        }
    }
}

impl Kind {
    fn fields(self) -> &'static Fields {
        match self {
            Self::Pod => POD_FIELDS,
            Self::Widget => WIDGET_FIELDS,
        }
    }
}

fn metadata(random: &mut Random) -> Value {
    json!({"labels": random.labels(), "annotations": {"note": random.text()}})
}

/// Selectable fields, each of which may be removed, and content on both sides of `metadata`.
fn widget_content(random: &mut Random) -> Value {
    let spec = json!({
        "color": random.pick(&[None, Some("red"), Some("a,b")]),
        "size": random.pick(&[None, Some(0), Some(-1)]),
        "shiny": random.pick(&[None, Some(true), Some(false)]),
    });
    json!({"data": random.json(2), "spec": spec, "tail": random.json(2)})
}
