//! Starts the upstream client, the caches and the threads of each cluster.

use super::{
    memory::{follow_limit, resident_size},
    record,
};
use crate::{
    config::Config,
    runtime::start_thread,
    wiring::{cache_config, cache_limits, memory_limit},
};
use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use futures_util::{
    FutureExt,
    future::{BoxFuture, join, join_all},
};
use informerd_cacher::{CacheConfig, Disk, DiskError, Journal, Memory, Registry, WriteTracker};
use informerd_record::{Directory, Recorder};
use informerd_server::Cluster;
use informerd_topology::Topology;
use informerd_upstream::{KubeContext, Source, Upstream};
use parking_lot::Mutex;
use std::{
    future::{pending, ready},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    task::spawn_blocking,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Span;

/// After the 15 s that clients may take to leave, this is within the 30 s that Kubernetes gives a pod.
const SAVE_TIMEOUT: Duration = Duration::from_secs(14);

/// The clusters of this process. They share the memory limit, and nothing else.
pub(super) struct Clusters {
    config: watch::Receiver<Arc<Config>>,
    pub(super) memory: Arc<Memory>,
    /// False under `informerd run`, which goes without a `--cache-dir` that another has locked, and
    /// may end before its caches have caught up.
    is_lasting: bool,
    record: Option<Arc<Directory>>,
    started: Mutex<Vec<Started>>,
    /// These outlast their clusters, and are found by a context's name, server and user.
    writes: Mutex<Vec<(KubeContext, Arc<WriteTracker>)>>,
    /// Says that a cluster has stopped.
    stopped: Notify,
}

struct Started {
    cluster: Cluster,
    /// Empty without `--contexts`.
    context: String,
    recorder: Option<Arc<Recorder>>,
    _threads: Threads,
}

/// The threads that do one cluster's heavy work, so that its list holds up no other cluster.
/// They end when this is dropped.
struct Threads {
    /// Runs the reflectors, so that a relist and a crowd of clients don't hold each other up.
    reflectors: Handle,
    /// Runs the connections to the apiserver. Pings go on while a list is parsed, and the
    /// connections' buffers, which keep changing size, leave no holes among the cached objects.
    upstream: Handle,
    /// Computes the node's view, under `--service-topology`.
    topology: Option<Handle>,
    _stop: DropGuard,
}

impl Threads {
    /// All that the threads log is within `span`.
    async fn start(config: &Config, span: Span) -> Result<Self> {
        let has_topology = config.topology_node().is_some();
        let start = move || {
            let stopped = CancellationToken::new();
            let stop = stopped.clone().drop_guard();
            let start = |name| start_thread(name, &span, stopped.clone());
            let topology = has_topology.then(|| start("topology"));
            Ok(Self {
                reflectors: start("reflectors")?,
                upstream: start("upstream")?,
                topology: topology.transpose()?,
                _stop: stop,
            })
        };
        spawn_blocking(start).await?
    }
}

impl Clusters {
    pub(super) fn new(config: watch::Receiver<Arc<Config>>, is_lasting: bool) -> Result<Arc<Self>> {
        let memory = Memory::new(memory_limit(&config.borrow()));
        let record = record::open(&config.borrow(), is_lasting)?;
        Ok(Arc::new(Self {
            record,
            config,
            memory: memory.measured_by(resident_size).into(),
            is_lasting,
            started: Mutex::default(),
            writes: Mutex::default(),
            stopped: Notify::new(),
        }))
    }

    /// Starts the one cluster of an instance without `--contexts`.
    pub(super) async fn start_only(&self) -> Result<KubeContext> {
        let config = self.config.borrow().clone();
        let threads = Threads::start(&config, Span::none()).await?;
        let (source, dir) = (config.cluster().source(), config.cache_dir.clone());
        let cluster = self.start_cluster("", source, dir, threads).await?;
        Ok(cluster.upstream.kube_context())
    }

    fn running(&self) -> Vec<Cluster> {
        let started = self.started.lock();
        started.iter().map(|it| it.cluster.clone()).collect()
    }

    /// Brings the started clusters from the `old` configuration to the `new` one, which any that
    /// starts later must already find in the channel.
    pub(super) async fn reconfigure(&self, old: &Config, new: &Config) {
        let (limits, memory) = (cache_limits(new), self.memory.clone());
        let new_limit = memory_limit(new);
        // A lower limit comes last, so that no cache is evicted for one that is about to be dropped.
        memory.set_limit(new_limit.max(memory_limit(old)));
        let reconfigured = self.running().into_iter().map(|Cluster { registry, .. }| {
            let (runtime, caches) = (registry.runtime().clone(), cache_config(new));
            runtime.spawn(async move { registry.reconfigure(caches, limits).await })
        });
        join_all(reconfigured).await;
        // The panic hook has logged any failure of these tasks.
        let _ = spawn_blocking(move || memory.set_limit(new_limit)).await;
    }

    pub(super) async fn follow_memory_limit(&self) -> ! {
        let default_limit = || {
            let config = self.config.borrow().clone();
            config.memory_limit.is_none().then(|| memory_limit(&config))
        };
        follow_limit(self.memory.clone(), default_limit).await
    }

    /// Resolves if the first cluster that was started turns out to be this instance.
    pub(super) async fn loops_back(&self) {
        let first = self.running().into_iter().next();
        match first {
            Some(cluster) => cluster.registry.catalog().loops_back().await,
            None => pending().await,
        }
    }

    pub(super) async fn save_before_exit(&self) {
        let running = self.running();
        save_in_time(async {
            if !self.is_lasting {
                join_all(running.iter().map(|it| it.registry.catch_up_for_files())).await;
            }
            let recorders = Vec::from_iter(
                self.started
                    .lock()
                    .iter()
                    .flat_map(|it| it.recorder.clone()),
            );
            join(
                join_all(running.iter().map(|it| it.registry.save_before_exit())),
                join_all(recorders.iter().map(|it| it.stop())),
            )
            .await;
        })
        .await;
    }

    async fn start_context(self: Arc<Self>, context: String) -> Result<Cluster, String> {
        let config = self.config.borrow().clone();
        let source = config.source_of(&context);
        let dir = config.cache_dir.as_ref().map(|it| dir_of(it, &context));
        let span = tracing::error_span!("cluster", context);
        let started = async {
            let threads = Threads::start(&config, span).await?;
            self.start_cluster(&context, source, dir, threads).await
        };
        let started = started.await.map_err(|error| format!("{error:#}"));
        match &started {
            Ok(it) => tracing::info!(
                context,
                upstream = it.upstream.kube_context().server,
                "started"
            ),
            Err(cause) => tracing::warn!(context, "can't start: {cause}"),
        }
        started
    }

    async fn start_cluster(
        &self,
        context: &str,
        source: Source,
        cache_dir: Option<PathBuf>,
        threads: Threads,
    ) -> Result<Cluster> {
        let max_staleness = self.config.borrow().max_staleness.0;
        let serves_stale = !cache_limits(&self.config.borrow()).serve_stale.is_zero();
        let upstream = async move {
            match serves_stale {
                true => Upstream::outlasting_outages(&source, max_staleness).await,
                false => Upstream::new(&source, max_staleness).await,
            }
        };
        let upstream = threads.upstream.spawn(upstream).await??;

        // The cluster that this one replaces has to save and unlock its files first.
        let mut started = loop {
            let stopped = self.stopped.notified();
            {
                let started = self.started.lock();
                if started.iter().all(|it| it.context != context) {
                    break started;
                }
            }
            stopped.await;
        };
        // A login may have taken minutes, and the configuration may have changed meanwhile.
        // Under this lock, any later change finds the registry.
        let config = self.config.borrow().clone();
        let limits = cache_limits(&config);
        let disk = match cache_dir {
            Some(dir) => self.open_disk(&dir)?,
            None => None,
        };
        let journal = self
            .record
            .as_ref()
            .map(|_| Arc::new(Journal::new(self.memory.limit())));
        let registry = Registry::start_with(
            self.writes_of(upstream.kube_context()),
            upstream.clone(),
            CacheConfig {
                disk,
                journal: journal.clone(),
                is_brief: !self.is_lasting,
                ..cache_config(&config)
            },
            limits,
            self.memory.clone(),
            threads.reflectors.clone(),
        );
        let topology = config.topology_node().zip(threads.topology.as_ref());
        let recorder = self
            .record
            .clone()
            .zip(journal)
            .map(|(directory, journal)| {
                Recorder::start(directory, journal, registry.clone(), upstream.clone())
            });
        let cluster = Cluster {
            record: recorder.clone().map(|it| it as _),
            upstream,
            topology: topology
                .map(|(node, thread)| Topology::start(registry.clone(), node, thread)),
            registry,
        };
        started.push(Started {
            cluster: cluster.clone(),
            context: context.into(),
            recorder,
            _threads: threads,
        });
        Ok(cluster)
    }

    /// Contexts that have the same server hear of each other's writes.
    fn writes_of(&self, context: KubeContext) -> Arc<WriteTracker> {
        let mut all = self.writes.lock();
        let peers = || all.iter().filter(|(it, _)| it.server == context.server);
        let is_same = |it: &KubeContext| (&it.name, &it.user) == (&context.name, &context.user);
        if let Some((_, writes)) = peers().find(|(it, _)| is_same(it)) {
            return writes.clone();
        }
        let writes = Arc::<WriteTracker>::default();
        peers().for_each(|(_, peer)| writes.share_with(peer));
        all.push((context, writes.clone()));
        writes
    }

    async fn stop_cluster(
        self: Arc<Self>,
        Cluster {
            registry, upstream, ..
        }: Cluster,
    ) {
        let (runtime, stopping) = (registry.runtime(), registry.clone());
        let is_this = |it: &Started| Arc::ptr_eq(&it.cluster.registry, &registry);
        let recorder = self
            .started
            .lock()
            .iter()
            .find(|it| is_this(it))
            .and_then(|it| it.recorder.clone());
        // Freeing a snapshot takes long, so the cluster's own thread does it.
        let stopped = runtime.spawn(async move {
            save_in_time(join(
                stopping.close_files(),
                join_all(recorder.iter().map(|it| it.stop())),
            ))
            .await;
            stopping.stop();
        });
        // The panic hook has logged any failure.
        let _ = stopped.await;
        self.started.lock().retain(|it| !is_this(it));
        self.stopped.notify_waiters();
        tracing::info!(context = upstream.kube_context().name, "stopped");
    }

    fn open_disk(&self, dir: &Path) -> Result<Option<Arc<Disk>>> {
        let can_go_without = |error: &DiskError| match error {
            DiskError::Locked => !self.is_lasting,
            error => error.is_full_disk(),
        };
        match Disk::open(dir, self.memory.clone()) {
            Ok(disk) => Ok(Some(disk.into())),
            Err(error) if can_go_without(&error) => {
                tracing::warn!("running without --cache-dir {}: {error}", dir.display());
                Ok(None)
            }
            Err(error) => {
                Err(error).with_context(|| format!("can't use --cache-dir {}", dir.display()))
            }
        }
    }
}

impl informerd_server::Clusters for Clusters {
    fn start(self: Arc<Self>, context: &str) -> BoxFuture<'static, Result<Cluster, String>> {
        let has_contexts = self.config.borrow().has_contexts();
        match self.running().pop().filter(|_| !has_contexts) {
            Some(only) => ready(Ok(only)).boxed(),
            None => self.start_context(context.into()).boxed(),
        }
    }

    fn stop(self: Arc<Self>, cluster: Cluster) -> BoxFuture<'static, ()> {
        self.stop_cluster(cluster).boxed()
    }
}

async fn save_in_time(save: impl Future) {
    if timeout(SAVE_TIMEOUT, save).await.is_err() {
        tracing::warn!("not all could be written to --cache-dir or --record in time");
    }
}

/// A context's own directory. The name is for people, and the hash tells contexts apart, also where
/// file names have no letter case. Files are found by this path, so it must not change.
fn dir_of(cache_dir: &Path, context: &str) -> PathBuf {
    let legible = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    let name = String::from_iter(context.chars().map(legible).take(100));
    let hash = digest(&SHA256, context.as_bytes());
    let hash = hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes");
    let hash = u64::from_be_bytes(*hash);
    cache_dir
        .join("contexts")
        .join(format!("{name}-{hash:016x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contexts_directory_stays_where_it_was_released() {
        assert_eq!(
            dir_of(Path::new("/cache"), "../team/prod"),
            Path::new("/cache/contexts/---team-prod-a5506b07c3b74781")
        );
    }
}
