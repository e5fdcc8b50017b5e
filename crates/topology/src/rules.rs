//! Whose endpoints one node sees, as of one state of the Services, its Node and the NodePools.

use crate::{
    adapter::{Key, Mode},
    inputs::Inputs,
    names::TOPOLOGY_KEYS,
    objects::{annotation, to_json},
};
use imbl::OrdMap;
use informerd_store::{Change, Object, Snapshot};
use informerd_task::YieldBudget;
use informerd_wire::json::Node;
use std::{collections::BTreeSet, sync::Arc};

type Nodes = BTreeSet<String>;

/// A clone costs a few reference counts. Each method that updates the rules adds to `changed` the
/// Services of which the node may now see other endpoints.
#[derive(Clone)]
pub(crate) struct Rules {
    /// The nodes that it sees in [`Mode::Node`].
    own: Arc<Nodes>,
    /// The nodes that it sees in [`Mode::Pool`], or `None` for all.
    pool: Option<Arc<Nodes>>,
    modes: OrdMap<Key, Mode>,
}

impl Rules {
    /// Rules by which `node` sees every endpoint.
    pub(crate) fn new(node: &str) -> Self {
        Self {
            own: Arc::new([node.to_owned()].into()),
            pool: None,
            modes: OrdMap::new(),
        }
    }

    pub(crate) fn mode(&self, service: &Key) -> Option<Mode> {
        self.modes.get(service).copied()
    }

    /// The nodes whose endpoints of `service` are visible, or `None` for all.
    pub(crate) fn visible_nodes(&self, service: &Key) -> Option<&Nodes> {
        match self.mode(service)? {
            Mode::Node => Some(&self.own),
            Mode::Pool => self.pool.as_deref(),
        }
    }

    /// Follows these changes of Services.
    pub(crate) async fn update_modes(
        &mut self,
        changes: &[Arc<Change>],
        changed: &mut BTreeSet<Key>,
    ) {
        let mut budget = YieldBudget::default();
        for change in changes {
            if let Some(service) = change.objects().next() {
                let mode = change.after.as_deref().and_then(mode_of);
                self.set_mode(key_of(service), mode, changed);
            }
            budget.maybe_yield().await;
        }
    }

    /// Reads every Service, for when their changes are not known.
    pub(crate) async fn replace_modes(&mut self, services: &Snapshot, changed: &mut BTreeSet<Key>) {
        let mut budget = YieldBudget::default();
        for (key, _) in self.modes.clone() {
            if services.get(Some(&key.namespace), &key.name).is_none() {
                self.set_mode(key, None, changed);
            }
            budget.maybe_yield().await;
        }
        for service in services.iter() {
            self.set_mode(key_of(service), mode_of(service), changed);
            budget.maybe_yield().await;
        }
    }

    pub(crate) fn update_pool(&mut self, node: &str, inputs: &Inputs, changed: &mut BTreeSet<Key>) {
        let pool = match inputs.pool_of(node) {
            Some(pool) => members(inputs, pool).map(Arc::new),
            None => inputs.nodes.get(None, node).map(|_| self.own.clone()),
        };
        if self.pool != pool {
            self.pool = pool;
            let by_pool = self.modes.iter().filter(|(_, mode)| **mode == Mode::Pool);
            changed.extend(by_pool.map(|(service, _)| service.clone()));
        }
    }

    fn set_mode(&mut self, service: Key, mode: Option<Mode>, changed: &mut BTreeSet<Key>) {
        if self.mode(&service) == mode {
            return;
        }
        match mode {
            Some(mode) => self.modes.insert(service.clone(), mode),
            None => self.modes.remove(&service),
        };
        changed.insert(service);
    }
}

fn key_of(service: &Object) -> Key {
    Key::new(service.namespace(), service.name())
}

fn mode_of(service: &Object) -> Option<Mode> {
    Mode::named(&annotation(service, TOPOLOGY_KEYS)?)
}

/// Returns `None` if there is no such pool.
fn members(inputs: &Inputs, pool: &str) -> Option<Nodes> {
    let pools = inputs.pools.as_ref()?;
    let json = to_json(pools.type_info(), pools.get(None, pool)?);
    let pool = Node::from_bytes(&json)?;
    let nodes = pool.each("status.nodes").filter_map(Node::string);
    Some(nodes.map(String::from).collect())
}
