//! Starts the upstream client, the caches and the threads of each cluster.

use crate::{
    config::Config,
    contexts::Selection,
    runtime::start_thread,
    wiring::{cache_config, cache_limits, memory_limit},
};
use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use futures_util::{FutureExt, future::join_all};
use informerd_cacher::{CacheConfig, Disk, DiskError, Memory, Registry};
use informerd_server::{Cluster, ServedContext};
use informerd_topology::Topology;
use informerd_upstream::{KubeContext, Source, Upstream};
use parking_lot::Mutex;
use std::{
    future::{pending, ready},
    path::{Path, PathBuf},
    sync::Arc,
};
use tokio::{
    runtime::Handle,
    sync::{OnceCell, watch},
    task::spawn_blocking,
};
use tracing::Span;

/// The clusters of this process. They share the memory limit, and nothing else.
pub(super) struct Clusters {
    config: watch::Receiver<Arc<Config>>,
    pub(super) memory: Arc<Memory>,
    /// False under `informerd run`, which goes without a `--cache-dir` that another has locked, and
    /// may end before its caches have caught up.
    is_lasting: bool,
    started: Mutex<Vec<Cluster>>,
}

/// The threads that do one cluster's heavy work, so that its list holds up no other cluster.
struct Threads {
    /// Runs the reflectors, so that a relist and a crowd of clients don't hold each other up.
    reflectors: Handle,
    /// Runs the connections to the apiserver. Pings go on while a list is parsed, and the
    /// connections' buffers, which keep changing size, leave no holes among the cached objects.
    upstream: Handle,
    /// Computes the node's view, under `--service-topology`.
    topology: Option<Handle>,
}

impl Threads {
    /// All that the threads log is within `span`.
    async fn start(config: &Config, span: Span) -> Result<Self> {
        let has_topology = config.topology_node().is_some();
        let start = move || {
            let topology = has_topology.then(|| start_thread("topology", &span));
            Ok(Self {
                reflectors: start_thread("reflectors", &span)?,
                upstream: start_thread("upstream", &span)?,
                topology: topology.transpose()?,
            })
        };
        spawn_blocking(start).await?
    }
}

impl Clusters {
    pub(super) fn new(config: watch::Receiver<Arc<Config>>, is_lasting: bool) -> Arc<Self> {
        let memory = Memory::new(memory_limit(&config.borrow())).into();
        Arc::new(Self {
            config,
            memory,
            is_lasting,
            started: Mutex::default(),
        })
    }

    /// Starts the one cluster of an instance without `--contexts`.
    pub(super) async fn start_only(&self) -> Result<ServedContext> {
        let config = self.config.borrow().clone();
        let threads = Threads::start(&config, Span::none()).await?;
        let source = config.cluster().source();
        let cluster = self
            .start(source, config.cache_dir.clone(), &threads)
            .await?;
        Ok(ServedContext {
            context: cluster.upstream.kube_context(),
            is_current: true,
            has_prefix: false,
            starts_at_once: true,
            start: Box::new(move || ready(Ok(cluster.clone())).boxed()),
        })
    }

    /// Each context starts on its first use. Only the current one is kept warm before that.
    pub(super) fn on_first_use(self: &Arc<Self>, selection: &Selection) -> Vec<ServedContext> {
        let Selection { named, current, .. } = selection;
        let names_types = !cache_config(&self.config.borrow()).resources.is_empty();
        let served = |context: &KubeContext| {
            let is_current = current.as_ref() == Some(context);
            let (this, name) = (self.clone(), context.name.clone());
            let threads = Arc::new(OnceCell::new());
            ServedContext {
                context: context.clone(),
                is_current,
                has_prefix: named.contains(context),
                starts_at_once: is_current && names_types,
                start: Box::new(move || {
                    let start = this.clone().start_context(name.clone(), threads.clone());
                    start.boxed()
                }),
            }
        };
        selection.all().map(served).collect()
    }

    /// Brings the started clusters from the `old` configuration to the `new` one, which any that
    /// starts later must already find in the channel.
    pub(super) async fn reconfigure(&self, old: &Config, new: &Config) {
        let (limits, memory) = (cache_limits(new), self.memory.clone());
        let new_limit = memory_limit(new);
        // A lower limit comes last, so that no cache is evicted for one that is about to be dropped.
        memory.set_limit(new_limit.max(memory_limit(old)));
        let started = self.started.lock().clone();
        let reconfigured = started.into_iter().map(|Cluster { registry, .. }| {
            let (runtime, caches) = (registry.runtime().clone(), cache_config(new));
            runtime.spawn(async move { registry.reconfigure(caches, limits).await })
        });
        join_all(reconfigured).await;
        // The panic hook has logged any failure of these tasks.
        let _ = spawn_blocking(move || memory.set_limit(new_limit)).await;
    }

    /// Resolves if the first cluster that was started turns out to be this instance.
    pub(super) async fn loops_back(&self) {
        let first = self.started.lock().first().cloned();
        match first {
            Some(cluster) => cluster.registry.catalog().loops_back().await,
            None => pending().await,
        }
    }

    pub(super) async fn save_before_exit(&self) {
        let started = self.started.lock().clone();
        if !self.is_lasting {
            join_all(started.iter().map(|it| it.registry.catch_up_for_files())).await;
        }
        join_all(started.iter().map(|it| it.registry.save_before_exit())).await;
    }

    async fn start_context(
        self: Arc<Self>,
        context: String,
        threads: Arc<OnceCell<Threads>>,
    ) -> Result<Cluster, String> {
        let config = self.config.borrow().clone();
        let source = config.source_of(&context);
        let dir = config.cache_dir.as_ref().map(|it| dir_of(it, &context));
        let span = tracing::error_span!("cluster", context);
        let started = async {
            let threads = threads.get_or_try_init(|| Threads::start(&config, span));
            self.start(source, dir, threads.await?).await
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

    async fn start(
        &self,
        source: Source,
        cache_dir: Option<PathBuf>,
        threads: &Threads,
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

        // A login may have taken minutes, and the configuration may have changed meanwhile.
        // Under this lock, any later change finds the registry.
        let mut started = self.started.lock();
        let config = self.config.borrow().clone();
        let limits = cache_limits(&config);
        let disk = match cache_dir {
            Some(dir) => self.open_disk(&dir)?,
            None => None,
        };
        let registry = Registry::start(
            upstream.clone(),
            CacheConfig {
                disk,
                ..cache_config(&config)
            },
            limits,
            self.memory.clone(),
            threads.reflectors.clone(),
        );
        let peers = started
            .iter()
            .filter(|it| it.upstream.url() == upstream.url());
        peers.for_each(|it| registry.writes().share_with(it.registry.writes()));
        let topology = config.topology_node().zip(threads.topology.as_ref());
        let cluster = Cluster {
            upstream,
            topology: topology
                .map(|(node, thread)| Topology::start(registry.clone(), node, thread)),
            registry,
        };
        started.push(cluster.clone());
        Ok(cluster)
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
