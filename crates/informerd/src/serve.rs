//! `informerd serve`: wires the caches to the server.

use crate::{
    config::Config,
    kubeconfig,
    logging::{self, Log},
    runtime::{self, start_thread},
    signals,
    wiring::{policy, settings, tls, wanted},
};
use anyhow::{Context, Result};
use informerd_cacher::{CacheConfig, Disk, Registry};
use informerd_server::{Address, Cluster, Listener, Listeners, Tls};
use informerd_topology::Topology;
use informerd_upstream::Upstream;
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    thread,
    time::Duration,
};
use tokio::{runtime::Handle, time::timeout};

/// After the 15 s that clients may take to leave, this is within the 30 s that Kubernetes gives a pod.
const SAVE_TIMEOUT: Duration = Duration::from_secs(14);

pub(crate) fn run(config: Config) -> Result<()> {
    // Each connection is a file, and the usual soft limit is 1024.
    rlimit::increase_nofile_limit(u64::MAX)?;
    let threads = Threads::start(&config)?;
    let log = logging::start(config.log_level, config.log_format);
    runtime::block_on(serve(config, threads, &log))
}

/// The threads that do heavy work. The main thread only accepts connections and serves the admin
/// listener, so a probe there never waits for a list.
struct Threads {
    /// Runs the reflectors, so that a relist and a crowd of clients don't hold each other up.
    reflectors: Handle,
    /// Runs the connections to the apiserver. Pings go on while a list is parsed, and the
    /// connections' buffers, which keep changing size, leave no holes among the cached objects.
    upstream: Handle,
    /// Computes the node's view, under `--service-topology`.
    topology: Option<Handle>,
    serving: Vec<Handle>,
}

impl Threads {
    fn start(config: &Config) -> Result<Self> {
        let serving = match config.threads {
            Some(count) => count.into(),
            None => thread::available_parallelism()?,
        };
        Ok(Self {
            reflectors: start_thread("reflectors")?,
            upstream: start_thread("upstream")?,
            topology: config
                .topology_node()
                .map(|_| start_thread("topology"))
                .transpose()?,
            serving: (0..serving.get())
                .map(|_| start_thread("serving"))
                .collect::<Result<_>>()?,
        })
    }
}

async fn serve(config: Config, threads: Threads, log: &Log) -> Result<()> {
    let tls = tls(&config)?;
    let (source, max_staleness) = (config.cluster().source(), config.max_staleness.0);
    let upstream = async move { Upstream::new(&source, max_staleness).await };
    let upstream = threads.upstream.spawn(upstream).await??;
    let shutdown = signals::shutdown()?;

    let limits = policy(&config);
    let disk = open_disk(&config, &upstream, limits.memory_limit)?;

    let listener = bind(&config.listen).await?;
    let admin = match &config.admin_listen {
        Some(address) => Some(bind(address).await?),
        None => None,
    };
    let url = url(listener.address(), tls.is_some());
    if let Some(file) = &config.write_kubeconfig {
        let (trusted, namespace) = (tls.as_ref().map(Tls::trusted), upstream.default_namespace());
        kubeconfig::write(file, &url, trusted.as_deref(), config.auth, namespace)?;
    }
    if let Some(admin) = &admin {
        tracing::info!(address = %admin.address(), "serving probes and metrics");
    }
    tracing::info!(%url, upstream = %upstream.url(), version = env!("CARGO_PKG_VERSION"), "listening");

    let wanted = CacheConfig {
        disk,
        ..wanted(&config)
    };
    if let Some(warning) = wanted.warning() {
        tracing::warn!("{warning}");
    }
    let registry = Registry::start(upstream.clone(), wanted, limits, threads.reflectors);
    let topology = config
        .topology_node()
        .zip(threads.topology.as_ref())
        .map(|(node, thread)| Topology::start(registry.clone(), node, thread));
    let cluster = Cluster {
        upstream,
        registry: registry.clone(),
        topology,
    };
    let listeners = Listeners {
        api: listener,
        tls,
        admin,
    };
    informerd_server::serve(
        cluster,
        settings(&config, log),
        listeners,
        &threads.serving,
        shutdown,
    )
    .await;
    if timeout(SAVE_TIMEOUT, registry.save_before_exit())
        .await
        .is_err()
    {
        tracing::warn!("not all caches could be written to --cache-dir in time");
    }
    Ok(())
}

fn open_disk(config: &Config, upstream: &Upstream, max_size: usize) -> Result<Option<Arc<Disk>>> {
    let Some(dir) = &config.cache_dir else {
        return Ok(None);
    };
    match Disk::open(dir, upstream.fingerprint(), max_size) {
        Ok(disk) => Ok(Some(disk.into())),
        Err(error) if error.is_full_disk() => {
            tracing::warn!("running without --cache-dir {}: {error}", dir.display());
            Ok(None)
        }
        Err(error) => {
            Err(error).with_context(|| format!("can't use --cache-dir {}", dir.display()))
        }
    }
}

async fn bind(address: &Address) -> Result<Listener> {
    Listener::bind(address)
        .await
        .with_context(|| format!("can't listen on {address}"))
}

/// Where a client on this host finds the listener.
fn url(address: &Address, tls: bool) -> String {
    let Address::Tcp(mut address) = *address else {
        return address.to_string();
    };
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    format!("{}://{address}", if tls { "https" } else { "http" })
}
