//! The objects of one scan, by kind, with what has been read from each before.

use crate::{
    answer::{Finding, Health, State},
    events::Events,
    health::Signs,
    kind::{self, Kind},
    relations::{Link, References},
    templates::Templates,
};
use foldhash::{HashMap, HashSet};
use informerd_cacher::Memo;
use informerd_server::{Scan, Source, answer::ObjectRef};
use informerd_store::Object;
use informerd_wire::{
    fields::FieldSelector, json::Node, labels::LabelSelector, options::Selectors,
};
use jiff::Timestamp;
use std::{cell::RefCell, collections::BTreeMap, hash::Hash, iter, rc::Rc, sync::Arc};

/// Owners can form a cycle.
const MAX_OWNERS: usize = 16;

pub(crate) struct Objects<'a> {
    scan: &'a Scan<'a>,
    /// A type has several if only some namespaces are cached.
    by_kind: BTreeMap<Kind<'a>, Vec<Held<'a>>>,
    /// By namespace.
    templates: RefCell<HashMap<String, Rc<Templates>>>,
}

struct Held<'a> {
    source: &'a Source,
    signs: Memo<Signs>,
    references: Memo<References>,
}

#[derive(Clone, Copy)]
pub(crate) struct Entity<'a> {
    held: &'a Held<'a>,
    pub(crate) object: &'a Object,
}

/// What a reference leads to.
#[derive(Clone)]
pub(crate) enum Target<'a> {
    Found(Entity<'a>),
    /// The state is `Missing` or `Unknown`.
    Absent(ObjectRef, State),
}

impl<'a> Entity<'a> {
    pub(crate) fn kind(self) -> Kind<'a> {
        kind::of_type(self.held.source.type_info())
    }

    pub(crate) fn reference(self) -> ObjectRef {
        self.held.source.reference(self.object)
    }

    pub(crate) fn is(self, other: Self) -> bool {
        self.object.id() == other.object.id()
    }

    pub(crate) fn read<T>(self, read: impl FnOnce(&Node<'_>) -> T) -> T {
        let mut json = Vec::with_capacity(self.object.item_length());
        // Nothing within a kind that embeds a Secret may reach an answer.
        if !self.held.source.type_info().resource.holds_secrets() {
            self.object.write_item(&mut json);
        }
        read(&Node::from_bytes(&json).unwrap_or(Node::new("")))
    }
}

impl<'a> Target<'a> {
    pub(crate) fn entity(&self) -> Option<Entity<'a>> {
        match self {
            Self::Found(entity) => Some(*entity),
            Self::Absent(..) => None,
        }
    }

    pub(crate) fn reference(&self) -> ObjectRef {
        match self {
            Self::Found(entity) => entity.reference(),
            Self::Absent(reference, _) => reference.clone(),
        }
    }
}

impl<'a> Objects<'a> {
    pub(crate) fn new(scan: &'a Scan<'a>) -> Self {
        let held = |source: &'a Source| {
            let held = Held {
                source,
                signs: scan.memo(source, "health", Signs::heap_size),
                references: scan.memo(source, "references", References::heap_size),
            };
            (kind::of_type(source.type_info()), held)
        };
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for (kind, held) in scan.sources().iter().map(held) {
            by_kind.entry(kind).or_default().push(held);
        }
        Self {
            scan,
            by_kind,
            templates: RefCell::default(),
        }
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind<'a>> {
        self.by_kind.keys().copied()
    }

    fn held(&'a self, kind: Kind<'_>) -> &'a [Held<'a>] {
        let found = self.by_kind.iter().find(|(it, _)| **it == kind);
        found.map_or(&[], |(_, held)| held)
    }

    /// The objects of `kind` in `namespace`, or in all that were scanned if that is empty.
    pub(crate) fn select(
        &'a self,
        kind: Kind<'_>,
        namespace: &str,
        selectors: Selectors,
    ) -> Vec<Entity<'a>> {
        self.entities(self.held(kind), |source| {
            source.select(namespace, &selectors)
        })
    }

    fn entities(
        &self,
        held: &'a [Held<'a>],
        select: impl Fn(&'a Source) -> Vec<&'a Arc<Object>>,
    ) -> Vec<Entity<'a>> {
        let of_one = |held: &'a Held<'a>| {
            select(held.source)
                .into_iter()
                .map(move |object| Entity { held, object })
        };
        let entities = Vec::from_iter(held.iter().flat_map(of_one));
        match (self.scan.pace())(size_of_val(&*entities)) {
            true => entities,
            false => Vec::new(),
        }
    }

    pub(crate) fn all(&'a self, kind: Kind<'_>, namespace: &str) -> Vec<Entity<'a>> {
        self.select(kind, namespace, Selectors::default())
    }

    pub(crate) fn pods(&'a self, namespace: &str, labels: LabelSelector) -> Vec<Entity<'a>> {
        self.select(
            kind::POD,
            namespace,
            Selectors {
                labels,
                ..Selectors::default()
            },
        )
    }

    pub(crate) fn templates(&'a self, namespace: &str) -> Rc<Templates> {
        let read = || {
            let workloads = kind::WORKLOADS[1..]
                .iter()
                .flat_map(|it| self.all(*it, namespace));
            // A Deployment's old ReplicaSets keep the labels that it once had.
            let current =
                workloads.filter(|it| it.kind() != kind::REPLICA_SET || self.owner(*it).is_none());
            Rc::new(current.map(|it| self.references(it)).collect())
        };
        let mut known = self.templates.borrow_mut();
        known.entry(namespace.into()).or_insert_with(read).clone()
    }

    /// Whether the scan has every object of `kind` in `namespace`.
    pub(crate) fn has_all(&'a self, kind: Kind<'_>, namespace: &str) -> bool {
        self.held(kind)
            .iter()
            .any(|it| it.source.has_all_in(namespace))
    }

    pub(crate) fn find(&'a self, kind: Kind<'_>, namespace: &str, name: &str) -> Target<'a> {
        let api = self
            .scan
            .served()
            .iter()
            .find(|it| (&*it.resource.group, &*it.kind) == kind);
        let namespace = if api.is_none_or(|it| it.namespaced) {
            namespace
        } else {
            ""
        };
        let found = self.held(kind).iter().find_map(|held| {
            Some(Entity {
                held,
                object: held.source.get(namespace, name)?,
            })
        });
        found.map(Target::Found).unwrap_or_else(|| {
            let reference = ObjectRef {
                api_version: api.map_or(format!("{}/", kind.0), |it| it.resource.api_version()),
                kind: kind.1.into(),
                namespace: namespace.into(),
                name: name.into(),
            };
            Target::Absent(
                reference,
                if self.has_all(kind, namespace) {
                    State::Missing
                } else {
                    State::Unknown
                },
            )
        })
    }

    pub(crate) fn follow(&'a self, from: Entity<'_>, link: &Link) -> Target<'a> {
        self.find(
            link.kind(),
            link.namespace.as_deref().unwrap_or(from.object.namespace()),
            &link.name,
        )
    }

    /// Its controller, or else its first owner, and so on up to one that has none or isn't found.
    pub(crate) fn owners(&'a self, entity: Entity<'a>) -> Vec<Target<'a>> {
        let first = self.owner(entity);
        let chain = iter::successors(first, |it| self.owner(it.entity()?));
        chain.take(MAX_OWNERS).collect()
    }

    /// The highest owner that isn't missing. A node runs its static pods, and isn't their workload.
    pub(crate) fn top(&'a self, entity: Entity<'a>) -> Target<'a> {
        let counts = |it: &Target<'_>| {
            !matches!(it, Target::Absent(_, State::Missing))
                && it.reference().group_and_kind() != kind::NODE
        };
        let owners = self.owners(entity).into_iter().take_while(counts);
        owners.last().unwrap_or(Target::Found(entity))
    }

    fn owner(&'a self, entity: Entity<'a>) -> Option<Target<'a>> {
        let [api_version, kind, name, uid] = entity.object.metadata(|metadata| {
            let owners = Node::find(str::from_utf8(metadata).ok()?, "ownerReferences")?;
            let owner = owners
                .items()
                .min_by_key(|it| it.get("controller").is_none_or(|it| it.raw() != "true"))?;
            Some(
                ["apiVersion", "kind", "name", "uid"]
                    .map(|key| owner.text(key).unwrap_or_default().into_owned()),
            )
        })?;
        Some(
            match self.find(
                (kind::group_of(&api_version), &kind),
                entity.object.namespace(),
                &name,
            ) {
                Target::Found(other) if other.object.uid() != uid => {
                    Target::Absent(other.reference(), State::Missing)
                }
                Target::Absent(reference, state) => Target::Absent(
                    ObjectRef {
                        api_version,
                        ..reference
                    },
                    state,
                ),
                found => found,
            },
        )
    }

    /// All that it owns, to any depth.
    pub(crate) fn descendants(&'a self, top: Entity<'a>) -> Vec<Entity<'a>> {
        let (mut all, mut seen) = (vec![top], HashSet::from_iter([top.object.id()]));
        let mut next = 0;
        while let Some(&owner) = all.get(next) {
            for held in self.by_kind.values() {
                let owned = self.entities(held, |source| source.owned_by(owner.object));
                all.extend(owned.into_iter().filter(|it| seen.insert(it.object.id())));
            }
            next += 1;
        }
        all.split_off(1)
    }

    fn remembered<V: Default + Eq + Hash>(
        &self,
        memo: &Memo<V>,
        entity: Entity<'_>,
        read: fn(Kind<'_>, &Node<'_>) -> V,
    ) -> Arc<V> {
        memo.get(entity.object)
            .unwrap_or_else(|| match self.scan.may_read(entity.object) {
                true => memo.insert(
                    entity.object,
                    self.scan.pace(),
                    entity.read(|it| read(entity.kind(), it)),
                ),
                // The scan's result is thrown away.
                false => Arc::default(),
            })
    }

    pub(crate) fn signs(&self, entity: Entity<'_>) -> Arc<Signs> {
        self.remembered(&entity.held.signs, entity, Signs::of)
    }

    pub(crate) fn references(&self, entity: Entity<'_>) -> Arc<References> {
        self.remembered(&entity.held.references, entity, References::of)
    }

    pub(crate) fn events(&'a self, entity: Entity<'_>) -> Events {
        let (object, reference) = (entity.object, entity.reference());
        let fields = FieldSelector::requiring("involvedObject.name", object.name());
        let events = self.select(
            kind::EVENT,
            object.namespace(),
            Selectors {
                fields,
                ..Selectors::default()
            },
        );
        let mut all = Events::default();
        for event in events.iter().take_while(|it| self.scan.may_read(it.object)) {
            event.read(|it| all.add(it, &reference, object.uid()));
        }
        all
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.scan.now()
    }

    pub(crate) fn finding(&self, target: &Target<'_>, health: Health) -> Finding {
        let entity = target.entity();
        let pod = entity
            .filter(|it| it.kind() == kind::POD)
            .map(|it| self.references(it));
        let node = pod.and_then(|it| {
            Some(
                it.links
                    .iter()
                    .find(|it| it.kind() == kind::NODE)?
                    .name
                    .clone(),
            )
        });
        Finding {
            object: target.reference(),
            health,
            summary: entity
                .map(|it| self.signs(it).summary.clone())
                .unwrap_or_default(),
            node,
        }
    }
}
