//! The objects that decide a node's view: the Services, its Node and the NodePools.

use crate::names::{NODE_POOL, POOLS_GROUP};
use informerd_cacher::{Cacher, Component, Miss, Registry};
use informerd_store::Snapshot;
use std::sync::Arc;

/// Names the view in messages, as in `services (for the view)`.
pub(crate) const VIEW: Component = "the view";

/// A type of which the view has a private cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    Services,
    Nodes,
    Pools,
}

/// One state of each input.
#[derive(Clone)]
pub(crate) struct Inputs {
    pub(crate) services: Snapshot,
    pub(crate) nodes: Snapshot,
    /// `None` if the cluster doesn't serve NodePools.
    pub(crate) pools: Option<Snapshot>,
}

impl Input {
    pub(crate) const ALL: [Self; 3] = [Self::Services, Self::Nodes, Self::Pools];

    /// The type's group and plural.
    pub(crate) fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Services => ("", "services"),
            Self::Nodes => ("", "nodes"),
            Self::Pools => (POOLS_GROUP, "nodepools"),
        }
    }

    /// Returns `None` if the cluster doesn't serve the type.
    pub(crate) fn cacher(self, registry: &Registry) -> Result<Option<Arc<Cacher>>, Miss> {
        let (group, plural) = self.resource();
        registry.private_cacher(VIEW, group, plural)
    }
}

impl Inputs {
    /// Returns `None` while an input has no objects to go by.
    pub(crate) fn current(registry: &Registry) -> Option<Self> {
        let cacher = |input: Input| input.cacher(registry).ok();
        Some(Self {
            services: cacher(Input::Services)??.snapshot()?,
            nodes: cacher(Input::Nodes)??.snapshot()?,
            pools: match cacher(Input::Pools)? {
                Some(cacher) => Some(cacher.snapshot()?),
                None => None,
            },
        })
    }

    /// The name of a node's pool, if it has one.
    pub(crate) fn pool_of(&self, node: &str) -> Option<&str> {
        self.nodes
            .get(None, node)?
            .label(NODE_POOL)
            .filter(|it| !it.is_empty())
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.services.is_same_as(&other.services) && self.has_same_nodes_and_pools(other)
    }

    pub(crate) fn has_same_nodes_and_pools(&self, other: &Self) -> bool {
        let same_pools = match (&self.pools, &other.pools) {
            (Some(ours), Some(theirs)) => ours.is_same_as(theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        same_pools && self.nodes.is_same_as(&other.nodes)
    }
}
