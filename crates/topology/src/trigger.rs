//! The controller that gives endpoints a new version whenever some node's view of them changes.

mod patcher;
mod queue;

use self::{patcher::Patcher, queue::Queue};
use crate::{
    adapter::{self, Adapter, Key, Mode, follow::Write},
    names::{NODE_POOL, POOLS_GROUP, SLICES_GROUP},
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use informerd_cache::informer::{Event, Factory, Informer};
use k8s_openapi::api::core::v1::{Node, Service};
use kube::{
    Client, ResourceExt,
    core::{ApiResource, DynamicObject, GroupVersionKind, PartialObjectMeta},
};
use serde::Deserialize;
use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};
use tokio::time::{Instant, sleep, timeout};

/// How often to ask whether, and in which version, NodePools are served.
const LOOK_FOR_POOLS: Duration = Duration::from_secs(2);

/// Watches of different types may be this far apart, here or on a node. So an object that is written
/// this soon after a change may have been missed by it, or be shown without it.
const MAX_LAG: Duration = Duration::from_secs(30);

/// NodePool's API versions differ, but all have `status.nodes`.
type NodePool = DynamicObject;

#[derive(Debug, thiserror::Error)]
#[error("the cluster serves EndpointSlices neither in v1 nor in v1beta1")]
pub struct TriggerError;

struct Controller<'a> {
    adapters: &'a [Box<dyn Adapter>],
    queue: &'a Queue,
    patcher: &'a Patcher,
    modes: BTreeMap<Key, Mode>,
    /// The members of each pool.
    pools: BTreeMap<String, BTreeSet<String>>,
    recent: VecDeque<(Instant, Change)>,
}

/// Which views have changed.
enum Change {
    Service(Key),
    /// The objects in pool mode that have an endpoint on one of these nodes, or with `None` all.
    Pools(Option<BTreeSet<String>>),
}

/// Runs for good, and waits while the cluster is down.
pub async fn trigger(factory: &Factory, client: Client) -> Result<(), TriggerError> {
    let slices = match slice_version(&client).await?.as_str() {
        "v1beta1" => adapter::endpoint_slices_v1beta1(factory, client.clone()),
        _ => adapter::endpoint_slices_v1(factory, client.clone()),
    };
    let adapters = [adapter::endpoints(factory, client.clone()), slices];
    let services: Informer<PartialObjectMeta<Service>> = factory.informer();
    let nodes: Informer<PartialObjectMeta<Node>> = factory.informer();
    factory.start();
    factory.wait_for_sync().await;

    let writes = adapters
        .iter()
        .enumerate()
        .map(|(index, it)| it.writes().map(move |write| (index, write)));
    let mut writes = stream::select_all(writes);
    // Nodes that are there at first need nothing beyond what their Services bring about.
    let mut node_events = nodes.events();
    while node_events
        .next()
        .await
        .is_some_and(|it| !matches!(it, Event::Synced))
    {}
    // The patcher's first revision has to cover the Nodes that were skipped.
    let patcher = Patcher::start(client.clone(), services.lister()).await;
    let queue = Queue::default();
    let mut controller = Controller {
        adapters: &adapters,
        queue: &queue,
        patcher: &patcher,
        modes: BTreeMap::new(),
        pools: BTreeMap::new(),
        recent: VecDeque::new(),
    };
    let (mut service_events, mut pool_events) = (services.events(), pool_events(factory, client));
    tracing::info!("watching");
    let react = async {
        loop {
            tokio::select! {
                Some(event) = service_events.next() => controller.on_service(event),
                Some(event) = node_events.next() => controller.on_node(event).await,
                Some(event) = pool_events.next() => controller.on_pool(event).await,
                Some((adapter, write)) = writes.next() => controller.on_write(adapter, write),
                else => break,
            }
        }
    };
    tokio::select! {
        () = react => Ok(()),
        () = queue.work(async |adapter, key| patcher.trigger(&*adapters[adapter], key).await) => Ok(()),
    }
}

impl Controller<'_> {
    fn on_service(&mut self, event: Event<PartialObjectMeta<Service>>) {
        let is_new = matches!(event, Event::Added(_));
        let Some((service, exists)) = outcome(event) else {
            return;
        };
        let (key, mode) = (Key::of(&*service), Mode::of(&*service).filter(|_| exists));
        let before = match mode {
            Some(mode) => self.modes.insert(key.clone(), mode),
            None => self.modes.remove(&key),
        };
        if !is_new && before == mode {
            return;
        }
        // Nothing tells what a Service was while this controller was down, or before it was
        // created. But an object that was written after it has been seen with it.
        let written = service.resource_version().and_then(|it| it.parse().ok());
        self.enqueue(|adapter| {
            let mut keys = adapter.keys_by_service(&key);
            if is_new && mode != Some(Mode::Pool) {
                keys.retain(|it| adapter.version(it).is_some_and(|it| Some(it) < written));
            }
            keys
        });
        if before != mode {
            self.remember(Change::Service(key));
        }
    }

    async fn on_node(&mut self, event: Event<PartialObjectMeta<Node>>) {
        let pool = |node: &PartialObjectMeta<Node>| {
            node.labels()
                .get(NODE_POOL)
                .filter(|it| !it.is_empty())
                .cloned()
        };
        let seen = |node: &PartialObjectMeta<Node>| match pool(node) {
            Some(pool) => self.pools.get(&pool).cloned(),
            None => Some([node.name_any()].into()),
        };
        let concerned = match &event {
            Event::Updated { old, new } if pool(old) == pool(new) => return,
            Event::Updated { old, new } => seen(old).zip(seen(new)).map(|(old, new)| &old | &new),
            // A node that doesn't exist sees every endpoint.
            _ => None,
        };
        if let Some((node, exists)) = outcome(event) {
            self.patcher.note_node(&node, exists).await;
            self.enqueue_pooled(concerned);
        }
    }

    async fn on_pool(&mut self, event: Event<NodePool>) {
        let Some((pool, exists)) = outcome(event) else {
            return;
        };
        let members = BTreeSet::deserialize(&pool.data["status"]["nodes"]).unwrap_or_default();
        let members = exists.then_some(members);
        let before = match members.clone() {
            Some(members) => self.pools.insert(pool.name_any(), members),
            None => self.pools.remove(&pool.name_any()),
        };
        let concerned = match (before, members) {
            (Some(old), Some(new)) if old == new => return,
            (Some(old), Some(new)) => Some(&old | &new),
            // The nodes of a pool that is missing see every endpoint.
            _ => None,
        };
        self.patcher.note_pool(&*pool, exists).await;
        self.enqueue_pooled(concerned);
    }

    fn on_write(
        &self,
        adapter: usize,
        Write {
            key,
            service,
            nodes,
        }: Write,
    ) {
        let concerns = |change: &Change| match change {
            Change::Service(changed) => *changed == service,
            Change::Pools(changed) => {
                self.modes.get(&service) == Some(&Mode::Pool)
                    && changed.as_ref().is_none_or(|it| !it.is_disjoint(&nodes))
            }
        };
        if self
            .recent
            .iter()
            .any(|(at, change)| at.elapsed() < MAX_LAG && concerns(change))
        {
            self.queue.add(adapter, key);
        }
    }

    fn remember(&mut self, change: Change) {
        while self
            .recent
            .pop_front_if(|(at, _)| at.elapsed() > MAX_LAG)
            .is_some()
        {}
        self.recent.push_back((Instant::now(), change));
    }

    fn enqueue_pooled(&mut self, nodes: Option<BTreeSet<String>>) {
        let pooled = || self.modes.iter().filter(|(_, mode)| **mode == Mode::Pool);
        self.enqueue(|adapter| match &nodes {
            Some(nodes) => adapter.keys_by_node_pool(&self.modes, nodes),
            None => pooled()
                .flat_map(|(service, _)| adapter.keys_by_service(service))
                .collect(),
        });
        self.remember(Change::Pools(nodes));
    }

    fn enqueue(&self, keys: impl Fn(&dyn Adapter) -> Vec<Key>) {
        for (index, adapter) in self.adapters.iter().enumerate() {
            keys(&**adapter)
                .into_iter()
                .for_each(|key| self.queue.add(index, key));
        }
    }
}

/// The object of an event, and whether it still exists.
fn outcome<K>(event: Event<K>) -> Option<(Arc<K>, bool)> {
    match event {
        Event::Added(object) | Event::Updated { new: object, .. } => Some((object, true)),
        Event::Deleted(object) | Event::Tombstone(object) => Some((object, false)),
        _ => None,
    }
}

async fn slice_version(client: &Client) -> Result<String, TriggerError> {
    let mut reported = false;
    loop {
        match served_version(client, SLICES_GROUP, "endpointslices", &["v1", "v1beta1"]).await {
            Ok(version) => return version.ok_or(TriggerError),
            Err(error) if !std::mem::replace(&mut reported, true) => {
                tracing::warn!("can't read discovery, and will keep trying: {error}");
            }
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    }
}

/// The events of the newest version that is served, and of another when that goes.
fn pool_events(factory: &Factory, client: Client) -> BoxStream<'_, Event<NodePool>> {
    let newest = async |client: &Client| {
        served_version(
            client,
            POOLS_GROUP,
            "nodepools",
            &["v1beta2", "v1beta1", "v1alpha1"],
        )
        .await
        .ok()?
    };
    let versions = stream::unfold(client, move |client| async move {
        let Some(version) = newest(&client).await else {
            sleep(LOOK_FOR_POOLS).await;
            return Some((stream::empty().boxed(), client));
        };
        let kind = GroupVersionKind::gvk(POOLS_GROUP, &version, "NodePool");
        let pools = factory.lazy(&ApiResource::from_gvk(&kind));
        let Ok(informer) = timeout(MAX_LAG, pools.ready()).await else {
            return Some((stream::empty().boxed(), client));
        };
        let removed = async move {
            while pools.get().is_some() {
                sleep(LOOK_FOR_POOLS).await;
            }
        };
        Some((informer?.events().take_until(removed).boxed(), client))
    });
    versions.fuse().flatten().boxed()
}

async fn served_version(
    client: &Client,
    group: &str,
    plural: &str,
    versions: &[&str],
) -> kube::Result<Option<String>> {
    let groups = client.list_api_groups().await?.groups;
    let served = Vec::from_iter(
        groups
            .iter()
            .filter(|it| it.name == group)
            .flat_map(|it| &it.versions),
    );
    for version in versions
        .iter()
        .filter(|it| served.iter().any(|served| served.version == **it))
    {
        let types = client
            .list_api_group_resources(&format!("{group}/{version}"))
            .await?;
        if types.resources.iter().any(|it| it.name == plural) {
            return Ok(Some((*version).to_owned()));
        }
    }
    Ok(None)
}
