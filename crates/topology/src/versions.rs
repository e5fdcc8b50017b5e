//! The annotation in which `informerd topology-trigger` says which changes a trigger announces.
//!
//! A node must have those changes before it passes the trigger on. Its watches have usually brought
//! them already, but the trigger's own resourceVersion can't show that: it is later than them all.

use informerd_wire::ResourceVersion;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How many Nodes are listed by name.
const MAX_RECENT_NODES: usize = 8;

/// The resourceVersions up to which the controller had seen changes that matter to a view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InputVersions {
    /// The value of `openyurt.io/update-trigger` that these versions belong to. Another controller
    /// sets only that annotation, and leaves this one behind.
    pub(crate) trigger: String,
    /// The version of the object's Service, if that exists.
    pub(crate) service: Option<u64>,
    node_pools: u64,
    /// The version of the last change of any Node that is not in `recent_nodes`.
    nodes: u64,
    /// A node watches only its own Node, so it has to be told that a change was another's.
    recent_nodes: BTreeMap<String, u64>,
}

impl InputVersions {
    /// The versions of a controller that starts at `revision`, and has missed any change before
    /// that.
    pub(crate) fn new(revision: u64) -> Self {
        Self {
            trigger: String::new(),
            service: None,
            node_pools: revision,
            nodes: revision,
            recent_nodes: BTreeMap::new(),
        }
    }

    /// Reads the annotation, if it belongs to `trigger`.
    pub(crate) fn parse(annotation: &str, trigger: &str) -> Option<Self> {
        let versions: Self = serde_json::from_str(annotation).ok()?;
        (versions.trigger == trigger).then_some(versions)
    }

    pub(crate) fn note_node_pool(&mut self, version: u64) {
        self.node_pools = self.node_pools.max(version);
    }

    pub(crate) fn note_node(&mut self, name: String, version: u64) {
        let noted = self.recent_nodes.entry(name).or_default();
        *noted = version.max(*noted);
        if self.recent_nodes.len() > MAX_RECENT_NODES {
            let oldest = self.recent_nodes.values().min().copied();
            self.nodes = self.nodes.max(oldest.unwrap_or_default());
        }
        self.recent_nodes.retain(|_, noted| *noted > self.nodes);
    }

    pub(crate) fn of_service(&self) -> Option<ResourceVersion> {
        self.service.map(ResourceVersion)
    }

    pub(crate) fn of_node_pools(&self) -> ResourceVersion {
        ResourceVersion(self.node_pools)
    }

    pub(crate) fn of_node(&self, name: &str) -> ResourceVersion {
        ResourceVersion(*self.recent_nodes.get(name).unwrap_or(&self.nodes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_one_node_asks_nothing_new_of_another() {
        let mut versions = InputVersions::new(10);
        versions.note_node("moved".into(), 20);
        versions.note_node("replayed".into(), 5);
        let needed = ["moved", "replayed", "other"].map(|name| versions.of_node(name).0);
        assert_eq!(needed, [20, 10, 10]);
    }

    #[test]
    fn a_node_that_is_no_longer_listed_still_waits_for_its_change() {
        let mut versions = InputVersions::new(0);
        for version in 1..=100 {
            versions.note_node(format!("n{version}"), version);
        }
        assert_eq!(versions.recent_nodes.len(), MAX_RECENT_NODES);
        assert!((1..=100).all(|version| versions.of_node(&format!("n{version}")).0 >= version));
    }

    #[test]
    fn only_the_versions_of_the_same_trigger_count() {
        let mut versions = InputVersions::new(10);
        versions.trigger = "100".into();
        let annotation = serde_json::to_string(&versions).unwrap();
        assert_eq!(InputVersions::parse(&annotation, "100"), Some(versions));
        assert_eq!(InputVersions::parse(&annotation, "101"), None);
        assert_eq!(InputVersions::parse(r#"{"trigger":"100"}"#, "100"), None);
    }
}
