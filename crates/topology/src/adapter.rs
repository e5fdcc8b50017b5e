//! One interface to Endpoints and to both versions of EndpointSlice, for a controller that tells
//! clients when a node's view of them has changed.
//!
//! ```no_run
//! use informerd_cache::informer::Factory;
//! use informerd_topology::adapter::{self, Key};
//!
//! # async fn run(factory: Factory, client: kube::Client) -> kube::Result<()> {
//! let slices = adapter::endpoint_slices_v1(&factory, client);
//! factory.start();
//! factory.wait_for_sync().await;
//! for key in slices.keys_by_service(&Key::new("shop", "till")) {
//!     slices.update_trigger(&key).await?;
//! }
//! # Ok(())
//! # }
//! ```

pub(crate) mod follow;

use self::follow::{Follow, Write};
use crate::names::{
    HOSTNAME, INPUT_VERSIONS, SERVICE_NAME, SLICES_GROUP, TOPOLOGY_KEYS, UPDATE_TRIGGER,
};
use futures_util::{
    StreamExt,
    future::{BoxFuture, ready},
    stream::BoxStream,
};
use informerd_cache::informer::{Event, Factory, Informer};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
    core::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::UNIX_EPOCH,
};

const BY_SERVICE: &str = "openyurt.io/service";

/// A namespaced object. It is displayed as `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

/// Whose endpoints of a Service a node sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// A node sees its own endpoints.
    Node,
    /// A node sees the endpoints of its pool.
    Pool,
}

/// The objects of one type that hold Services' endpoints. Only this crate implements it.
pub trait Adapter: Follow + Send + Sync {
    /// The keys of one Service's objects.
    fn keys_by_service(&self, service: &Key) -> Vec<Key>;

    /// The objects whose Service is in [`Mode::Pool`] by `services`, with an endpoint on one of
    /// `nodes`, ready or not.
    fn keys_by_node_pool(
        &self,
        services: &BTreeMap<Key, Mode>,
        nodes: &BTreeSet<String>,
    ) -> Vec<Key>;

    /// Sets `openyurt.io/update-trigger` to the Unix time in seconds, which gives every watcher an
    /// event. A second call within the same second changes nothing.
    fn update_trigger<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, kube::Result<()>>;
}

/// The adapter for core v1 Endpoints. Like the others, it reads a shared informer of `factory`,
/// which has yet to be started.
pub fn endpoints(factory: &Factory, client: Client) -> Box<dyn Adapter> {
    Informed::start(Flavor::Endpoints, factory, client)
}

/// The adapter for EndpointSlices of `discovery.k8s.io/v1`.
pub fn endpoint_slices_v1(factory: &Factory, client: Client) -> Box<dyn Adapter> {
    Informed::start(Flavor::SliceV1, factory, client)
}

/// The adapter for EndpointSlices of `discovery.k8s.io/v1beta1`, which Kubernetes 1.25 removed.
pub fn endpoint_slices_v1beta1(factory: &Factory, client: Client) -> Box<dyn Adapter> {
    Informed::start(Flavor::SliceV1beta1, factory, client)
}

#[derive(Clone, Copy)]
enum Flavor {
    Endpoints,
    SliceV1,
    SliceV1beta1,
}

struct Informed {
    flavor: Flavor,
    informer: Informer<DynamicObject>,
    client: Client,
}

impl Flavor {
    fn resource(self) -> ApiResource {
        let (group, version, kind, plural) = match self {
            Self::Endpoints => ("", "v1", "Endpoints", "endpoints"),
            Self::SliceV1 => (SLICES_GROUP, "v1", "EndpointSlice", "endpointslices"),
            Self::SliceV1beta1 => (SLICES_GROUP, "v1beta1", "EndpointSlice", "endpointslices"),
        };
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
    }

    fn service(self, object: &DynamicObject) -> Option<String> {
        match self {
            Self::Endpoints => object.metadata.name.clone(),
            _ => object.labels().get(SERVICE_NAME).cloned(),
        }
    }

    fn nodes(self, object: &DynamicObject) -> Vec<&str> {
        fn each<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
            value[key].as_array().into_iter().flatten()
        }
        let endpoints = each(&object.data, "endpoints");
        let names: Vec<_> = match self {
            Self::Endpoints => each(&object.data, "subsets")
                .flat_map(|it| each(it, "addresses").chain(each(it, "notReadyAddresses")))
                .map(|it| &it["nodeName"])
                .collect(),
            Self::SliceV1 => endpoints.map(|it| &it["nodeName"]).collect(),
            Self::SliceV1beta1 => endpoints.map(|it| &it["topology"][HOSTNAME]).collect(),
        };
        names.into_iter().filter_map(Value::as_str).collect()
    }
}

impl Informed {
    fn start(flavor: Flavor, factory: &Factory, client: Client) -> Box<dyn Adapter> {
        let informer = factory.informer_of(&flavor.resource());
        informer.add_index(BY_SERVICE, move |object| {
            Vec::from_iter(flavor.service(object))
        });
        Box::new(Self {
            flavor,
            informer,
            client,
        })
    }

    fn of_service(&self, service: &Key) -> Vec<std::sync::Arc<DynamicObject>> {
        let found = self
            .informer
            .lister()
            .namespace(&service.namespace)
            .by_index(BY_SERVICE, &service.name);
        found.expect("the index was added, and none is ever removed")
    }
}

impl Adapter for Informed {
    fn keys_by_service(&self, service: &Key) -> Vec<Key> {
        match self.flavor {
            // The object may exist although the informer has yet to see it.
            Flavor::Endpoints => vec![service.clone()],
            _ => self
                .of_service(service)
                .iter()
                .map(|it| Key::of(&**it))
                .collect(),
        }
    }

    fn keys_by_node_pool(
        &self,
        services: &BTreeMap<Key, Mode>,
        nodes: &BTreeSet<String>,
    ) -> Vec<Key> {
        let by_pool = services.iter().filter(|(_, mode)| **mode == Mode::Pool);
        let objects = by_pool.flat_map(|(service, _)| self.of_service(service));
        let concerned = objects.filter(|it| {
            self.flavor
                .nodes(it)
                .iter()
                .any(|node| nodes.contains(*node))
        });
        concerned.map(|it| Key::of(&*it)).collect()
    }

    fn update_trigger<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, kube::Result<()>> {
        self.annotate(key, json!({UPDATE_TRIGGER: trigger_value()}))
    }
}

impl Follow for Informed {
    fn version(&self, key: &Key) -> Option<u64> {
        let object = self
            .informer
            .lister()
            .namespace(&key.namespace)
            .get(&key.name)
            .ok()?;
        object.resource_version()?.parse().ok()
    }

    fn service(&self, key: &Key) -> Option<Key> {
        let lister = self.informer.lister();
        let object = lister.namespace(&key.namespace).get(&key.name).ok()?;
        Some(Key::new(&key.namespace, &self.flavor.service(&object)?))
    }

    fn annotate<'a>(&'a self, key: &'a Key, annotations: Value) -> BoxFuture<'a, kube::Result<()>> {
        Box::pin(async move {
            let resource = self.flavor.resource();
            let api = Api::<DynamicObject>::namespaced_with(
                self.client.clone(),
                &key.namespace,
                &resource,
            );
            let patch = json!({"metadata": {"annotations": annotations}});
            api.patch(&key.name, &PatchParams::default(), &Patch::Strategic(patch))
                .await
                .map(drop)
        })
    }

    fn writes(&self) -> BoxStream<'static, Write> {
        let flavor = self.flavor;
        // Within one second, the patches of two controllers differ only in their versions.
        let trigger = |object: &DynamicObject| {
            [UPDATE_TRIGGER, INPUT_VERSIONS].map(|key| object.annotations().get(key).cloned())
        };
        let write = move |event| {
            let object = match event {
                Event::Added(new) => new,
                Event::Updated { old, new }
                    if trigger(&old) == trigger(&new)
                        || flavor.nodes(&old) != flavor.nodes(&new) =>
                {
                    new
                }
                _ => return None,
            };
            let key = Key::of(&*object);
            Some(Write {
                service: Key::new(&key.namespace, &flavor.service(&object)?),
                nodes: flavor
                    .nodes(&object)
                    .into_iter()
                    .map(String::from)
                    .collect(),
                key,
            })
        };
        let later = self
            .informer
            .events()
            .skip_while(|it| ready(!matches!(it, Event::Synced)));
        later.filter_map(move |event| ready(write(event))).boxed()
    }
}

/// The value of a trigger that is set now.
pub(crate) fn trigger_value() -> String {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default();
    now.as_secs().to_string()
}

impl Key {
    /// The key of the object `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub(crate) fn of(object: &impl ResourceExt) -> Self {
        Self::new(&object.namespace().unwrap_or_default(), &object.name_any())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Mode {
    /// The mode that a Service's `openyurt.io/topologyKeys` asks for, or `None` if every node sees
    /// all its endpoints.
    pub fn of(service: &impl ResourceExt) -> Option<Self> {
        Self::named(service.annotations().get(TOPOLOGY_KEYS)?)
    }

    /// The value has to match exactly: a list is not understood.
    pub(crate) fn named(value: &str) -> Option<Self> {
        match value {
            HOSTNAME => Some(Self::Node),
            "openyurt.io/nodepool" | "kubernetes.io/zone" => Some(Self::Pool),
            _ => None,
        }
    }
}
