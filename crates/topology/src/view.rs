//! Keeps the transform of Endpoints and EndpointSlices in step with the Services, the Node and the NodePools.

mod catch_up;

use self::catch_up::{Checks, Required};
use crate::{
    adapter::{Key, Mode},
    filter::keep_on_nodes,
    inputs::{Input, Inputs, VIEW},
    names::SLICES_GROUP,
    objects::{objects_of, service_of},
    rules::Rules,
    table,
};
use futures_util::future::{BoxFuture, select_all, try_join_all};
use informerd_cacher::{
    KeyFilter, ListPermission, Miss, ReadOptions, ReadResult, Recency, Registry, ResourceArg,
    ResourceConfig, ResourceOptions, Role, Transform, WaitPolicy,
};
use informerd_store::{ListSelectors, Object, Snapshot, TypeInfo};
use informerd_task::{RESTART_PAUSE, supervise};
use informerd_upstream::Error;
use informerd_wire::{
    Encoding, GroupVersionResource, json::Node, options::VersionMatch, path::ResourcePath,
    table::Row,
};
use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{runtime::Handle, sync::Mutex, time::Instant};

/// The types whose objects the view rewrites.
const TRANSFORMED: [(&str, &str); 2] = [("", "endpoints"), (SLICES_GROUP, "endpointslices")];

/// One node's view of a cluster's endpoints.
///
/// A change of an input costs as much as the objects that it affects. That work runs on the view's
/// own runtime, and holds up only the reads and the triggers of the view's two types.
pub struct Topology {
    registry: Arc<Registry>,
    node: String,
    runtime: Handle,
    /// Locked for the whole of a refresh.
    state: Mutex<State>,
    checks: Checks,
}

struct State {
    rules: Rules,
    /// The inputs that the caches' objects agree with, and when they were read.
    applied: Option<(Inputs, Instant)>,
    /// The Services whose objects may not follow `rules` yet. A panic leaves them for the next
    /// refresh.
    pending: BTreeSet<Key>,
}

/// The transform for one state of the rules.
struct View {
    rules: Rules,
    /// The Services for which the previous transform had other rules.
    changed: BTreeSet<Key>,
    topology: Weak<Topology>,
}

/// Whether a view changes objects of this type.
pub fn filters(resource: &GroupVersionResource) -> bool {
    TRANSFORMED
        .iter()
        .any(|(group, plural)| resource.is(group, plural))
}

/// The caches that the view of `node` takes. The name must be a valid one.
pub fn wants(node: &str) -> Vec<ResourceConfig> {
    let want = |(group, plural), role, fields: &str| ResourceConfig {
        options: ResourceOptions {
            selectors: ListSelectors::new("", fields).expect("a name needs no escape"),
            drop_managed_fields: role != Role::Served,
            transformed_by: (role == Role::Served).then_some(VIEW),
            role,
            ..ResourceOptions::default()
        },
        optional: (group, plural) == Input::Pools.resource(),
        ..ResourceConfig::from(
            format!("{plural}.{group}")
                .parse::<ResourceArg>()
                .expect("it is a type"),
        )
    };
    let private = |input: Input, fields| want(input.resource(), Role::Private(VIEW), fields);
    vec![
        want(TRANSFORMED[0], Role::Served, ""),
        want(TRANSFORMED[1], Role::Served, ""),
        private(Input::Services, ""),
        private(Input::Nodes, &format!("metadata.name={node}")),
        private(Input::Pools, ""),
    ]
}

fn latest(key_filter: KeyFilter, recency: Recency) -> ReadOptions<'static> {
    ReadOptions {
        key_filter,
        at: Some(VersionMatch::Latest),
        recency,
        request: None,
        wait_policy: WaitPolicy::Long,
        permission: ListPermission::Nothing,
    }
}

impl Topology {
    /// `registry` must have been started with the [`wants`] of the same node. The view is
    /// kept current on `runtime`.
    pub fn start(registry: Arc<Registry>, node: &str, runtime: &Handle) -> Arc<Self> {
        let topology = Arc::new(Self {
            registry,
            node: node.to_owned(),
            runtime: runtime.clone(),
            state: Mutex::new(State {
                rules: Rules::new(node),
                applied: None,
                pending: BTreeSet::new(),
            }),
            checks: Checks::default(),
        });
        let follower = topology.clone();
        let follow = move || follower.clone().follow_inputs();
        runtime.spawn(supervise("service topology", RESTART_PAUSE, follow));
        topology
    }

    /// Refreshes the view whenever one of its private caches changes.
    async fn follow_inputs(self: Arc<Self>) {
        loop {
            // Subscribing before the refresh means that no change falls between two refreshes.
            let registry_changed = self.registry.changed();
            let inputs = self.registry.private_cachers(VIEW);
            let changes = inputs.iter().map(|cacher| cacher.changed());
            let changes = Vec::from_iter(changes.chain([registry_changed]).map(Box::pin));
            self.clone().refresh(Instant::now()).await;
            select_all(changes).await;
        }
    }

    /// Makes the view as fresh as a read of its inputs would be. Returns their age if they are stale.
    pub async fn prepare(self: &Arc<Self>, recency: Recency) -> Result<Option<Duration>, Miss> {
        let options = latest(KeyFilter::default(), recency);
        let mut caches = Vec::new();
        for input in Input::ALL {
            caches.extend(input.cacher(&self.registry)?);
        }
        let views = try_join_all(caches.iter().map(|cacher| cacher.read(&options))).await?;
        caches.iter().for_each(|cacher| cacher.note_hit());
        self.refreshed().await.ok_or(Miss::Syncing)?;
        Ok(views.iter().filter_map(|view| view.stale).max())
    }

    /// Whether a client that has read the object at `path` may have seen only some of its endpoints.
    pub async fn hides_endpoints_of(&self, path: &ResourcePath) -> Result<bool, Miss> {
        let Some(name) = &path.name else {
            return Ok(false);
        };
        let key_filter = KeyFilter {
            namespace: path.namespace.clone(),
            name: path.name.clone(),
        };
        let (namespace, options) = (
            path.namespace.as_deref(),
            latest(key_filter, Recency::Bounded),
        );
        let read = self
            .registry
            .read(&path.resource, namespace, Encoding::Json, &options);
        let (cacher, ReadResult { snapshot, .. }) = read.await?;
        let Some(object) = snapshot.get(namespace, name) else {
            return Ok(false);
        };
        // The view may have widened since the client's read, while the object's version stayed.
        let is_filtered = |view: &Arc<Object>| {
            (view.key(), view.version()) == (object.key(), object.version())
                && view.original().is_some()
        };
        let mut since_written = cacher
            .changes_before(&snapshot)
            .take_while(|change| change.version >= object.version());
        Ok(is_filtered(object) || since_written.any(|change| change.objects().any(is_filtered)))
    }

    /// Waits until the view reflects all that its inputs hold now. This is safe on any thread.
    async fn refreshed(self: &Arc<Self>) -> Option<Rules> {
        let inputs = Inputs::current(&self.registry)?;
        if let Ok(state) = self.state.try_lock()
            && let Some((applied, _)) = &state.applied
            && applied.is_same_as(&inputs)
        {
            return Some(state.rules.clone());
        }
        let refresh = self.clone().refresh(Instant::now());
        self.runtime.spawn(refresh).await.ok()?
    }

    /// Brings the view up to the inputs as they were at `asked`, or later. Returns `None`, and
    /// leaves the view as it is, while an input has no objects to go by.
    async fn refresh(self: Arc<Self>, asked: Instant) -> Option<Rules> {
        let state = &mut *self.state.lock().await;
        // One refresh serves all who waited for it.
        if state.applied.as_ref().is_some_and(|(_, at)| *at > asked) {
            return Some(state.rules.clone());
        }
        // Taking the old inputs first lets the objects of an evicted cache go.
        let before = state.applied.take().map(|(before, _)| before);
        let (read_at, inputs) = (Instant::now(), Inputs::current(&self.registry)?);
        self.update_rules(state, before.as_ref(), &inputs).await;
        if before.is_none() || !state.pending.is_empty() {
            let view = Arc::new(View {
                rules: state.rules.clone(),
                changed: state.pending.clone(),
                topology: Arc::downgrade(&self),
            });
            self.registry.set_transform(&TRANSFORMED, view).await;
            state.pending.clear();
        }
        state.applied = Some((inputs, read_at));
        Some(state.rules.clone())
    }

    async fn update_rules(&self, state: &mut State, before: Option<&Inputs>, inputs: &Inputs) {
        let State { rules, pending, .. } = state;
        let changes = before.and_then(|before| {
            let services = Input::Services.cacher(&self.registry).ok()??;
            services.changes_between(&before.services, &inputs.services)
        });
        match changes {
            Some(changes) => rules.update_modes(&changes, pending).await,
            None => rules.replace_modes(&inputs.services, pending).await,
        }
        if !before.is_some_and(|it| it.has_same_nodes_and_pools(inputs)) {
            rules.update_pool(&self.node, inputs, pending);
        }
    }

    /// Waits until the view of `service` has the changes that a trigger announces.
    async fn catch_up(self: Arc<Self>, service: Key, required: Required) -> Result<(), Error> {
        let catch_up =
            |input, object, version| self.checks.catch_up(&self.registry, input, object, version);
        let object = (Some(&*service.namespace), &*service.name);
        catch_up(Input::Services, object, required.service).await?;
        let rules = self.refreshed().await.ok_or(Error::Timeout)?;
        if rules.mode(&service) != Some(Mode::Pool) {
            return Ok(());
        }
        catch_up(Input::Nodes, (None, &self.node), required.node).await?;
        let inputs = Inputs::current(&self.registry).ok_or(Error::Timeout)?;
        if let Some(pool) = inputs.pool_of(&self.node) {
            catch_up(Input::Pools, (None, pool), required.pool).await?;
        }
        self.refreshed().await.map(drop).ok_or(Error::Timeout)
    }
}

impl Transform for View {
    fn apply(&self, type_info: &TypeInfo, object: &Object) -> Option<Vec<u8>> {
        let nodes = self.rules.visible_nodes(&service_of(type_info, object)?)?;
        keep_on_nodes(type_info, object, nodes)
    }

    fn row(&self, type_info: &TypeInfo, original: &Row, rewritten: &Node<'_>) -> Option<Row> {
        table::row(type_info, original, rewritten)
    }

    fn affected<'a>(
        &'a self,
        snapshot: &'a Snapshot,
    ) -> Box<dyn Iterator<Item = Arc<Object>> + Send + 'a> {
        let services = self.changed.iter();
        Box::new(services.flat_map(|service| objects_of(snapshot, service)))
    }

    /// client-go hands an object to its handlers once for each version. So the event of a trigger
    /// must not outrun the change that the view is to show.
    fn before_change(
        &self,
        type_info: &TypeInfo,
        before: Option<&Object>,
        after: &Object,
    ) -> Option<BoxFuture<'static, Result<(), Error>>> {
        let topology = self.topology.upgrade()?;
        let required = Required::by(before, after, &topology.node)?;
        let service = service_of(type_info, after)?;
        Some(Box::pin(topology.catch_up(service, required)))
    }
}
