use super::{
    Informer, Kind, LazyInformer, Progress, Shared, SyncError, follow::Source, indexer::Indexer,
    writes::Readers,
};
use futures_util::{
    StreamExt, TryStreamExt,
    future::{self, BoxFuture},
    stream::FuturesUnordered,
};
use informerd_cacher::{CacheContext, CacheLimits};
use informerd_store::ListSelectors;
use informerd_upstream::Upstream;
use informerd_wire::{GroupVersionResource, path::is_dns_label};
use parking_lot::{Mutex, RwLock};
use std::{
    any::{Any, TypeId},
    collections::HashMap,
    fmt,
    sync::Arc,
    time::Duration,
};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

/// Makes the informers of one cluster, and shares one of each type.
#[derive(Clone)]
pub struct Factory(Arc<Inner>);

struct Inner {
    upstream: Upstream,
    context: Arc<CacheContext>,
    options: Options,
    informers: Mutex<HashMap<(TypeId, GroupVersionResource), Entry>>,
    readers: Readers,
    stopped: CancellationToken,
}

struct Entry {
    informer: Box<dyn Any + Send + Sync>,
    /// `None` once it has been started.
    task: Option<BoxFuture<'static, ()>>,
    /// `None` if it was only ever asked for lazily.
    awaited: Option<Arc<Progress>>,
}

/// Which objects an informer holds, and how often it repeats them. The default is all, and never.
#[derive(Clone, Debug, Default)]
pub struct Options {
    namespace: Option<String>,
    selectors: ListSelectors,
    resync: Option<Duration>,
}

/// The configuration or the options can't be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Options {
    /// Only this namespace. Cluster-scoped types ignore it, and empty means all.
    pub fn namespace(mut self, name: &str) -> Result<Self, Error> {
        if !name.is_empty() && !is_dns_label(name) {
            return Err(Error(format!("{name:?} can't name a namespace")));
        }
        self.namespace = Some(name.to_owned()).filter(|it| !it.is_empty());
        Ok(self)
    }

    /// Adds a label and a field selector, either of which may be empty, to every list and watch.
    /// Objects that they don't match look absent.
    pub fn selectors(mut self, labels: &str, fields: &str) -> Result<Self, Error> {
        self.selectors = ListSelectors::new(labels, fields).map_err(Error)?;
        Ok(self)
    }

    /// Repeats every object as [`Event::Resync`](super::Event::Resync) this often, but at most once
    /// a second. That costs the cluster nothing. Zero turns it off.
    #[must_use]
    pub fn resync(mut self, period: Duration) -> Self {
        self.resync = Some(period);
        self
    }
}

impl Factory {
    /// Connects to nothing yet. The informers run on the current tokio runtime.
    pub async fn new(config: kube::Config, options: Options) -> Result<Self, Error> {
        let upstream = Upstream::from_config(config, CacheLimits::default().max_staleness).await;
        let upstream = upstream.map_err(|error| Error(error.to_string()))?;
        Ok(Self::on(upstream, options))
    }

    #[doc(hidden)]
    pub fn on(upstream: Upstream, options: Options) -> Self {
        // An informer takes changes as they come, and never stops answering.
        let limits = CacheLimits {
            serve_stale: Duration::MAX,
            history: Duration::from_secs(30),
            ..CacheLimits::default()
        };
        Self(Arc::new(Inner {
            upstream,
            context: CacheContext::new(limits, Handle::current()),
            options,
            informers: Mutex::default(),
            readers: Readers::default(),
            stopped: CancellationToken::new(),
        }))
    }

    /// The shared informer of a static type. It runs from the next [`start`](Self::start).
    pub fn informer<K: Kind<DynamicType = ()>>(&self) -> Informer<K> {
        self.informer_of(&())
    }

    /// The same for any type, such as a [`DynamicObject`](kube::core::DynamicObject) of some
    /// [`ApiResource`](kube::core::ApiResource).
    pub fn informer_of<K: Kind>(&self, of: &K::DynamicType) -> Informer<K> {
        self.shared(of, |entry, informer| {
            entry.awaited = Some(informer.shared.progress.clone());
        })
    }

    /// The shared informer of a type whose CRD may come later. It runs at once, looks for the type
    /// every few seconds, and doesn't hold up [`synced`](Self::synced).
    pub fn lazy<K: Kind>(&self, of: &K::DynamicType) -> LazyInformer<K> {
        LazyInformer(self.shared(of, |entry, _| self.launch(entry.task.take())))
    }

    /// An informer with a watch and options of its own. It runs at once.
    pub fn unshared<K: Kind>(&self, of: &K::DynamicType, options: Options) -> Informer<K> {
        let (informer, task) = self.build(of, options);
        self.launch(Some(task));
        informer
    }

    /// Starts the shared informers that aren't running. It may be called again for later ones.
    pub fn start(&self) {
        for entry in self.0.informers.lock().values_mut() {
            self.launch(entry.task.take());
        }
    }

    /// Waits until the shared informers that were started have synced, or one of them can't.
    ///
    /// ```no_run
    /// # use informerd_cache::informer::{Factory, SyncError};
    /// # async fn run(factory: Factory) -> Result<(), SyncError> {
    /// match factory.synced().await {
    ///     Err(SyncError::Forbidden { resource, .. }) => println!("going on without {resource}"),
    ///     other => other?,
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// The others may still be listing after an error.
    pub async fn synced(&self) -> Result<(), SyncError> {
        let started = self.started();
        let each = FuturesUnordered::from_iter(started.iter().map(|it| it.synced()));
        each.try_collect().await
    }

    /// Like [`synced`](Self::synced), but waits for rights to be granted and for types to be
    /// installed. Returns false if an informer is stopped first.
    pub async fn wait_for_sync(&self) -> bool {
        let started = self.started();
        let each = FuturesUnordered::from_iter(started.iter().map(|it| it.wait_for_sync()));
        let synced = self.0.stopped.run_until_cancelled(each.all(future::ready));
        synced.await == Some(true)
    }

    /// Wraps a client of the same cluster, so that each write returns only once the listers of this
    /// factory show it. A reconciler that has created a child then never finds it missing.
    ///
    /// That takes as long as the write's event. A write that an informer's selectors leave out has
    /// no event, and takes seconds. If an informer of the type is cut off, the write waits for its
    /// return. If it is refused, as after a loss of rights, a write that has succeeded gives a
    /// [`kube::Error::Service`] that holds the [`SyncError`]. A write that fails waits five seconds at
    /// most, and one that you drop not at all.
    pub fn read_your_writes(&self, client: kube::Client) -> kube::Client {
        self.0.readers.clone().wrap(client)
    }

    /// Ends every watch and event stream for good. Listers keep the last objects.
    pub fn stop(&self) {
        self.0.stopped.cancel();
    }

    fn started(&self) -> Vec<Arc<Progress>> {
        let started = |entry: &Entry| entry.awaited.clone().filter(|_| entry.task.is_none());
        self.0
            .informers
            .lock()
            .values()
            .filter_map(started)
            .collect()
    }

    fn shared<K: Kind>(
        &self,
        of: &K::DynamicType,
        then: impl FnOnce(&mut Entry, &Informer<K>),
    ) -> Informer<K> {
        let mut informers = self.0.informers.lock();
        let entry = informers
            .entry((TypeId::of::<K>(), resource::<K>(of)))
            .or_insert_with(|| {
                let (informer, task) = self.build::<K>(of, self.0.options.clone());
                Entry {
                    informer: Box::new(informer),
                    task: Some(task),
                    awaited: None,
                }
            });
        let informer = entry.informer.downcast_ref::<Informer<K>>();
        let informer = informer.expect("it is filed under its type").clone();
        then(entry, &informer);
        informer
    }

    fn build<K: Kind>(
        &self,
        of: &K::DynamicType,
        options: Options,
    ) -> (Informer<K>, BoxFuture<'static, ()>) {
        let stopped = self.0.stopped.child_token();
        let shared = Arc::new(Shared {
            kind: K::kind(of).into_owned(),
            resync: options.resync,
            indexer: RwLock::new(Indexer::default()),
            progress: Arc::new(Progress::new(resource::<K>(of), stopped.clone())),
        });
        self.0.readers.add(&shared.progress);
        let source = Source {
            upstream: self.0.upstream.clone(),
            context: self.0.context.clone(),
            namespace: options.namespace,
            selectors: options.selectors,
        };
        let (token, running) = (stopped.clone(), source.run(shared.clone()));
        let task = async move {
            // The user's code runs in here. After its panic, streams must end and not fall silent.
            let _stops = token.drop_guard_ref();
            token.run_until_cancelled(running).await;
        };
        let _running = Arc::new(stopped.drop_guard());
        (Informer { shared, _running }, Box::pin(task))
    }

    fn launch(&self, task: Option<BoxFuture<'static, ()>>) {
        if let Some(task) = task {
            self.0.context.runtime.spawn(task);
        }
    }
}

impl fmt::Debug for Factory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Factory").field(&self.0.options).finish()
    }
}

fn resource<K: Kind>(of: &K::DynamicType) -> GroupVersionResource {
    GroupVersionResource::new(&K::group(of), &K::version(of), &K::plural(of))
}
