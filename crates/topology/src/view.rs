//! Keeps the transform of Endpoints and EndpointSlices in step with the Services, the Node and the NodePools.

use crate::{
    adapter::{Key, Mode},
    names::{POOLS_GROUP, SLICES_GROUP, UPDATE_TRIGGER},
    rules::{Inputs, Rules, annotation, service_of},
};
use futures_util::future::{BoxFuture, select_all, try_join_all};
use informerd_cacher::{
    Cacher, Component, KeyFilter, ListPermission, Miss, ReadOptions, Registry, ResourceArg,
    ResourceConfig, ResourceOptions, Role, Transform, WaitPolicy,
};
use informerd_store::{ListSelectors, Object, TypeInfo};
use informerd_upstream::Error;
use informerd_wire::{GroupVersionResource, ResourceVersion, options::VersionMatch};
use parking_lot::Mutex;
use std::{
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::runtime::Handle;

/// Names the view in messages, as in `services (for the view)`.
const VIEW: Component = "the view";

/// The types whose objects the view rewrites.
const TRANSFORMED: [(&str, &str); 2] = [("", "endpoints"), (SLICES_GROUP, "endpointslices")];

const SERVICES: (&str, &str) = ("", "services");
const NODES: (&str, &str) = ("", "nodes");
const POOLS: (&str, &str) = (POOLS_GROUP, "nodepools");

/// One node's view of a cluster's endpoints.
pub struct Topology {
    registry: Arc<Registry>,
    node: String,
    /// The inputs and rules of the current transform.
    current: Mutex<Option<(Inputs, Arc<Rules>)>>,
    /// The Node and its pool are known to be at least as new as this revision.
    pool_checked: Mutex<ResourceVersion>,
}

struct View {
    rules: Arc<Rules>,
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
        optional: (group, plural) == POOLS,
        ..ResourceConfig::from(
            format!("{plural}.{group}")
                .parse::<ResourceArg>()
                .expect("it is a type"),
        )
    };
    vec![
        want(TRANSFORMED[0], Role::Served, ""),
        want(TRANSFORMED[1], Role::Served, ""),
        want(SERVICES, Role::Private(VIEW), ""),
        want(NODES, Role::Private(VIEW), &format!("metadata.name={node}")),
        want(POOLS, Role::Private(VIEW), ""),
    ]
}

impl Topology {
    /// `registry` must have been started with the [`wants`] of the same node. The view is
    /// kept current on `runtime`.
    pub fn start(registry: Arc<Registry>, node: &str, runtime: &Handle) -> Arc<Self> {
        let topology = Arc::new(Self {
            registry,
            node: node.to_owned(),
            current: Mutex::default(),
            pool_checked: Mutex::default(),
        });
        runtime.spawn(topology.clone().follow_inputs());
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
            self.refresh();
            select_all(changes).await;
        }
    }

    /// Makes the view as fresh as a read of its inputs would be. Returns their age if they are stale.
    pub async fn prepare(self: &Arc<Self>, strict: bool) -> Result<Option<Duration>, Miss> {
        let options = ReadOptions {
            key_filter: KeyFilter::default(),
            at: Some(VersionMatch::Latest),
            strict,
            wait_policy: WaitPolicy::Long,
            permission: ListPermission::Nothing,
        };
        let mut caches = Vec::new();
        for (group, plural) in [SERVICES, NODES, POOLS] {
            caches.extend(self.registry.private_cacher(VIEW, group, plural)?);
        }
        let views = try_join_all(caches.iter().map(|cacher| cacher.read(&options))).await?;
        self.refresh().ok_or(Miss::Syncing)?;
        Ok(views.iter().filter_map(|view| view.stale).max())
    }

    /// Returns `None`, and leaves the transform as it is, while an input has no objects to go by.
    fn refresh(self: &Arc<Self>) -> Option<(Inputs, Arc<Rules>)> {
        let mut current = self.current.lock();
        let inputs = Inputs {
            services: self.input(SERVICES)?.snapshot()?,
            nodes: self.input(NODES)?.snapshot()?,
            pools: match self.registry.private_cacher(VIEW, POOLS.0, POOLS.1).ok()? {
                Some(cacher) => Some(cacher.snapshot()?),
                None => None,
            },
        };
        let rules = match current.take() {
            Some((before, rules)) if before.is_same_as(&inputs) => rules,
            before => {
                let rules = Arc::new(Rules::new(&self.node, &inputs));
                if before.is_none_or(|(_, before)| before != rules) {
                    let view = Arc::new(View {
                        rules: rules.clone(),
                        topology: Arc::downgrade(self),
                    });
                    for (group, plural) in TRANSFORMED {
                        self.registry.set_transform(group, plural, view.clone());
                    }
                }
                rules
            }
        };
        Some(current.insert((inputs, rules)).clone())
    }

    fn input(&self, (group, plural): (&str, &str)) -> Option<Arc<Cacher>> {
        self.registry.private_cacher(VIEW, group, plural).ok()?
    }

    /// Waits until the view of `service` has every change that was made before `version`.
    async fn catch_up(
        self: Arc<Self>,
        service: Key,
        version: ResourceVersion,
    ) -> Result<(), Error> {
        let refreshed = || self.refresh().ok_or(Error::Timeout);
        let catch_up = async |input, namespace, name| match self.input(input) {
            Some(cacher) if cacher.snapshot().is_none_or(|it| it.version() < version) => {
                cacher.catch_up(namespace, name).await
            }
            _ => Ok(version),
        };
        catch_up(SERVICES, Some(&service.namespace), &service.name).await?;
        if refreshed()?.1.mode(&service) != Some(Mode::Pool) || *self.pool_checked.lock() >= version
        {
            return Ok(());
        }
        // A change of a pool triggers many objects at once, and one check serves them all.
        let mut checked = catch_up(NODES, None, &self.node).await?;
        let (inputs, _) = refreshed()?;
        if let Some(pool) = inputs.pool_of(&self.node) {
            checked = checked.min(catch_up(POOLS, None, pool).await?);
        }
        refreshed()?;
        *self.pool_checked.lock() = checked;
        Ok(())
    }
}

impl Transform for View {
    fn apply(&self, type_info: &TypeInfo, object: &Object) -> Option<Vec<u8>> {
        self.rules.apply(type_info, object)
    }

    /// client-go hands an object to its handlers once for each version. So the event of a trigger
    /// must not outrun the change that the view is to show.
    fn before_change(
        &self,
        type_info: &TypeInfo,
        before: Option<&Object>,
        after: &Object,
    ) -> Option<BoxFuture<'static, Result<(), Error>>> {
        let trigger = |object| annotation(object, UPDATE_TRIGGER);
        if before.and_then(trigger) == trigger(after) {
            return None;
        }
        let (topology, service) = (self.topology.upgrade()?, service_of(type_info, after)?);
        Some(Box::pin(topology.catch_up(service, after.version())))
    }
}
