//! Informers and listers, for a controller that runs in its own process.
//!
//! They work as client-go's do, on the reflector and the store that informerd itself runs on. Any
//! [`kube::Resource`] will do, typed or dynamic. With the feature `runtime`, `Informer::controller`
//! hands one to kube's `Controller`.
//!
//! ```no_run
//! use futures_util::StreamExt;
//! use informerd_cache::informer::{Event, Factory, Options};
//! use k8s_openapi::api::core::v1::Pod;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let options = Options::default().namespace("shop")?.selectors("app=web", "")?;
//! let factory = Factory::new(kube::Config::infer().await?, options).await?;
//! let pods = factory.informer::<Pod>();
//! pods.add_index("node", |pod| Vec::from_iter(pod.spec.as_ref().and_then(|it| it.node_name.clone())));
//! factory.start();
//! factory.synced().await?;
//!
//! let pod = pods.lister().namespace("shop").get("web-0")?;
//! let neighbours = pods.lister().by_index("node", "edge-1")?;
//!
//! let mut events = pods.events();
//! while let Some(event) = events.next().await {
//!     if let Event::Deleted(pod) | Event::Tombstone(pod) = event {
//!         println!("{:?} is gone", pod.metadata.name);
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod events;
mod factory;
mod follow;
mod indexer;
mod lister;
mod progress;
#[cfg(feature = "runtime")]
mod runtime;
mod writes;

pub use self::{
    events::Event,
    factory::{Error, Factory, Options},
    lister::{Lister, NoSuchIndex, NotFound},
    progress::SyncError,
};

use self::{
    events::Queue,
    indexer::Indexer,
    progress::{Phase, Progress},
};
use futures_util::stream::BoxStream;
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use std::{fmt, sync::Arc, time::Duration};
use tokio_util::sync::DropGuard;

/// A type that an informer can hold.
pub trait Kind: kube::Resource + DeserializeOwned + Send + Sync + 'static {}

impl<K: kube::Resource + DeserializeOwned + Send + Sync + 'static> Kind for K {}

/// The objects of one type, kept current by a watch.
///
/// An informer runs until its factory is [stopped](Factory::stop), or the last thing that refers to it
/// is dropped: its factory if it is shared, its clones, its listers and its event streams. Failures
/// are logged through `tracing` and retried, and the objects stay readable meanwhile. An object that
/// doesn't deserialize as `K` is logged, and treated as absent. A panic in an index's function
/// or in `K`'s `Deserialize` [stops](Self::is_stopped) it.
pub struct Informer<K> {
    shared: Arc<Shared<K>>,
    _running: Arc<DropGuard>,
}

/// An informer of a type that the cluster may not serve yet.
///
/// ```no_run
/// # use informerd_cache::informer::Factory;
/// # use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
/// # async fn run(factory: Factory) {
/// let demand = GroupVersionKind::gvk("scaler.palantir.com", "v1alpha2", "Demand");
/// let demands = factory.lazy::<DynamicObject>(&ApiResource::from_gvk(&demand));
/// if let Some(demands) = demands.ready().await {
///     let events = demands.events();
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct LazyInformer<K>(Informer<K>);

/// `NAMESPACE/NAME`, or the bare name.
type Key = Arc<str>;

/// The state that an informer's task and its handles share.
struct Shared<K> {
    kind: String,
    resync: Option<Duration>,
    indexer: RwLock<Indexer<K>>,
    progress: Arc<Progress>,
}

impl<K: Kind> Informer<K> {
    /// Reads the objects as they are at each call. It never waits, not even for the first sync.
    pub fn lister(&self) -> Lister<K> {
        Lister::new(self.clone())
    }

    /// An [`Event::Added`] for each object that is there, then every change, with no gap between.
    /// The stream ends when the informer is stopped.
    ///
    /// A lister already shows a change when its event comes. A stream that is not read delays
    /// nothing: once it is over a thousand events behind, those of each object may be merged.
    pub fn events(&self) -> BoxStream<'static, Event<K>> {
        self.events_with_resync(self.shared.resync)
    }

    /// Like [`events`](Self::events), with another resync period than that of its [`Options`].
    pub fn events_with_resync(&self, period: Option<Duration>) -> BoxStream<'static, Event<K>> {
        events::stream(self.clone(), period, Queue::default())
    }

    /// Files each object under the strings that `keys` gives, for [`Lister::by_index`]. It replaces
    /// an index of the same name, and may be added at any time. `keys` must not use this informer.
    ///
    /// The objects that are there already are filed in this call, so a panic on one is the caller's.
    pub fn add_index(&self, name: &str, keys: impl Fn(&K) -> Vec<String> + Send + Sync + 'static) {
        self.shared.indexer.write().add_index(name, Box::new(keys));
    }

    /// Whether the first list is in. It stays true, so it says nothing about freshness.
    pub fn has_synced(&self) -> bool {
        self.shared.progress.has_synced()
    }

    /// Whether it has ended for good. Its listers then keep the last objects, which only get older.
    pub fn is_stopped(&self) -> bool {
        self.shared.progress.stopped.is_cancelled()
    }

    /// Waits until it [has synced](Self::has_synced), or has an [`error`](Self::error) first.
    pub async fn synced(&self) -> Result<(), SyncError> {
        self.shared.progress.synced().await
    }

    /// Like [`synced`](Self::synced), but waits for rights to be granted and for the type to be
    /// installed. Returns false if it is stopped first.
    pub async fn wait_for_sync(&self) -> bool {
        self.shared.progress.wait_for_sync().await
    }

    /// What keeps it from following the cluster now. That can also begin after it has synced.
    pub fn error(&self) -> Option<SyncError> {
        self.shared.progress.error()
    }
}

impl<K: Kind> LazyInformer<K> {
    /// The informer, while its type is served and has synced. It never waits.
    pub fn get(&self) -> Option<Informer<K>> {
        (*self.0.shared.progress.phase.borrow() == Phase::Synced).then(|| self.0.clone())
    }

    /// Waits until its type is served and has synced. Returns `None` if it is stopped first.
    pub async fn ready(&self) -> Option<Informer<K>> {
        let Progress { phase, stopped, .. } = &*self.0.shared.progress;
        let mut phase = phase.subscribe();
        stopped
            .run_until_cancelled(phase.wait_for(|it| *it == Phase::Synced))
            .await?
            .ok()?;
        Some(self.0.clone())
    }
}

impl<K> fmt::Debug for Informer<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Informer({})", self.shared.progress.resource)
    }
}

impl<K> Clone for Informer<K> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            _running: self._running.clone(),
        }
    }
}

impl<K> Clone for LazyInformer<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
