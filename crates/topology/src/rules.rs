//! Which endpoints one node sees, as of one state of the Services, its Node and the NodePools.

use crate::{
    adapter::{Key, Mode},
    names::{HOSTNAME, NODE_POOL, SERVICE_NAME, TOPOLOGY_KEYS},
};
use informerd_store::{Object, Snapshot, TypeInfo};
use informerd_wire::json::Node;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, PartialEq)]
pub(crate) struct Rules {
    own: BTreeSet<String>,
    /// The nodes that it sees in [`Mode::Pool`], or `None` for all.
    pool: Option<BTreeSet<String>>,
    modes: BTreeMap<Key, Mode>,
}

/// `None` for a type that the cluster doesn't serve.
#[derive(Clone)]
pub(crate) struct Inputs {
    pub(crate) services: Snapshot,
    pub(crate) nodes: Snapshot,
    pub(crate) pools: Option<Snapshot>,
}

impl Inputs {
    /// The name of a node's pool, if it has one.
    pub(crate) fn pool_of(&self, node: &str) -> Option<&str> {
        self.nodes
            .get(None, node)?
            .label(NODE_POOL)
            .filter(|it| !it.is_empty())
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let same_pools = match (&self.pools, &other.pools) {
            (Some(ours), Some(theirs)) => ours.is_same_as(theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        same_pools
            && self.services.is_same_as(&other.services)
            && self.nodes.is_same_as(&other.nodes)
    }

    fn members(&self, pool: &str) -> Option<BTreeSet<String>> {
        let pools = self.pools.as_ref()?;
        let json = to_json(pools.type_info(), pools.get(None, pool)?);
        let pool = Node::from_bytes(&json)?;
        Some(
            pool.each("status.nodes")
                .filter_map(Node::string)
                .map(String::from)
                .collect(),
        )
    }
}

impl Rules {
    pub(crate) fn new(node: &str, inputs: &Inputs) -> Self {
        let own = BTreeSet::from([node.to_owned()]);
        let pool = match inputs.pool_of(node) {
            Some(pool) => inputs.members(pool),
            None => inputs.nodes.get(None, node).map(|_| own.clone()),
        };
        let mode = |service: &Object| {
            let mode = Mode::named(&annotation(service, TOPOLOGY_KEYS)?)?;
            Some((Key::new(service.namespace(), service.name()), mode))
        };
        let modes = inputs.services.iter().filter_map(|it| mode(it)).collect();
        Self { own, pool, modes }
    }

    pub(crate) fn mode(&self, service: &Key) -> Option<Mode> {
        self.modes.get(service).copied()
    }

    /// The object without the endpoints that this node doesn't see, unless it sees them all.
    pub(crate) fn apply(&self, type_info: &TypeInfo, object: &Object) -> Option<Vec<u8>> {
        let visible = match self.mode(&service_of(type_info, object)?)? {
            Mode::Node => &self.own,
            Mode::Pool => self.pool.as_ref()?,
        };
        let json = to_json(type_info, object);
        let whole = Node::from_bytes(&json)?;
        let is_visible = |node: Option<&Node<'_>>| {
            node.and_then(Node::string)
                .is_some_and(|it| visible.contains(&*it))
        };
        let by_name = |it: &Node<'_>| is_visible(it.get("nodeName"));
        let edited = match (&*type_info.resource.plural, &*type_info.resource.version) {
            ("endpoints", _) => keep_addresses(&whole, by_name)?,
            (_, "v1beta1") => keep_endpoints(&whole, |it| {
                is_visible(it.get("topology").and_then(|it| it.get(HOSTNAME)))
            })?,
            _ => keep_endpoints(&whole, by_name)?,
        };
        (edited != json).then_some(edited)
    }
}

pub(crate) fn service_of(type_info: &TypeInfo, object: &Object) -> Option<Key> {
    let name = match &*type_info.resource.plural {
        "endpoints" => object.name(),
        _ => object.label(SERVICE_NAME)?,
    };
    Some(Key::new(object.namespace(), name))
}

pub(crate) fn annotation(object: &Object, key: &str) -> Option<String> {
    object.metadata(|metadata| {
        // Most objects don't have it, and this is far quicker than parsing.
        memchr::memmem::find(metadata, key.as_bytes())?;
        let metadata = Node::from_bytes(metadata)?;
        Some(
            metadata
                .get("annotations")?
                .get(key)?
                .string()?
                .into_owned(),
        )
    })
}

fn to_json(type_info: &TypeInfo, object: &Object) -> Vec<u8> {
    let mut json = Vec::new();
    object.write(type_info, &mut json);
    json
}

/// A slice with nothing left is still delivered, or its clients would keep dead backends.
fn keep_endpoints(slice: &Node<'_>, wanted: impl Fn(&Node<'_>) -> bool) -> Option<Vec<u8>> {
    let kept = slice.get("endpoints")?.items().filter(|it| wanted(it));
    Some(slice.with(
        "endpoints",
        Some(array(kept.map(Node::raw)).as_deref().unwrap_or("[]")),
    ))
}

/// A subset that is left without addresses, ready or not, is dropped.
fn keep_addresses(endpoints: &Node<'_>, wanted: impl Fn(&Node<'_>) -> bool) -> Option<Vec<u8>> {
    let filter = |subset: &Node<'_>| {
        let (mut text, mut any) = (subset.raw().to_owned(), false);
        for key in ["addresses", "notReadyAddresses"] {
            let kept = array(subset.each(key).filter(|it| wanted(it)).map(Node::raw));
            any |= kept.is_some();
            text = String::from_utf8(Node::new(&text).with(key, kept.as_deref())).ok()?;
        }
        any.then_some(text)
    };
    let subsets: Vec<_> = endpoints
        .get("subsets")?
        .items()
        .filter_map(filter)
        .collect();
    Some(endpoints.with(
        "subsets",
        array(subsets.iter().map(String::as_str)).as_deref(),
    ))
}

/// `None` if it would be empty.
fn array<'a>(items: impl Iterator<Item = &'a str>) -> Option<String> {
    let items: Vec<_> = items.collect();
    (!items.is_empty()).then(|| format!("[{}]", items.join(",")))
}
