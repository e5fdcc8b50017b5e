//! `informerd serve`: wires the caches to the server.

use crate::{config::Config, kubeconfig, logging};
use anyhow::{Context, Result};
use informerd_cache::{Policy, Registry, Upstream, Wanted, upstream::Source};
use informerd_server::{Address, Listener, Proxy, Settings, Tls};
use std::{fs, time::Duration};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use tokio::{
    runtime::{Builder, Handle},
    signal::unix::{SignalKind, signal},
};

pub(crate) fn run(config: Config) -> Result<()> {
    logging::start(config.log_level, config.log_format);
    // Each connection is a file, and the usual soft limit is 1024.
    rlimit::increase_nofile_limit(u64::MAX)?;
    // Feeds have a thread of their own, so that neither a relist nor a crowd holds up the other.
    let feeds = Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("feeds")
        .enable_all()
        .build()?;
    let serving = Builder::new_multi_thread()
        .thread_name("serving")
        .enable_all()
        .build()?;
    let result = serving.block_on(serve(config, feeds.handle().clone()));
    // An exec plugin may still be waiting for a person.
    serving.shutdown_background();
    feeds.shutdown_background();
    result
}

async fn serve(config: Config, feeds: Handle) -> Result<()> {
    let tls = config.tls_cert.as_ref().zip(config.tls_key.as_ref());
    let tls = tls.map(|(cert, key)| Tls::load(cert, key)).transpose()?;
    let source = Source {
        kubeconfig: config.kubeconfig.clone(),
        context: config.context.clone(),
    };
    let upstream = Upstream::new(&source, config.max_staleness.0).await?;
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );

    let listener = Listener::bind(&config.listen).await;
    let listener = listener.with_context(|| format!("can't listen on {}", config.listen))?;
    let url = match listener.address() {
        Address::Tcp(address) if tls.is_some() => format!("https://{address}"),
        Address::Tcp(address) => format!("http://{address}"),
        unix => unix.to_string(),
    };
    if let Some(file) = &config.write_kubeconfig {
        let trusted = config
            .tls_cert
            .as_ref()
            .map(fs::read_to_string)
            .transpose()?;
        kubeconfig::write(file, &url, trusted.as_deref(), upstream.default_namespace())?;
    }
    tracing::info!(%url, upstream = %upstream.url(), version = env!("CARGO_PKG_VERSION"), "listening");

    let registry = Registry::start(upstream.clone(), wanted(&config), policy(&config), feeds);
    let proxy = Proxy::new(registry, upstream, settings(&config));
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    informerd_server::serve(proxy, listener, tls, shutdown).await;
    Ok(())
}

fn wanted(config: &Config) -> Wanted {
    Wanted {
        resources: config.resources.clone(),
        namespaces: config.namespaces.iter().map(|it| it.0.clone()).collect(),
        on_demand: config.on_demand || config.resources.is_empty(),
    }
}

fn policy(config: &Config) -> Policy {
    let in_memory = |bytes: u64| bytes.try_into().unwrap_or(usize::MAX);
    Policy {
        max_staleness: config.max_staleness.0,
        serve_stale: config.serve_stale.map_or(Duration::ZERO, |it| it.0),
        history: config.history.0,
        history_size: config.history_size.map(|it| in_memory(it.0)),
        memory_limit: in_memory(
            config
                .memory_limit
                .map_or_else(default_memory_limit, |it| it.0),
        ),
    }
}

fn default_memory_limit() -> u64 {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let cgroup = system
        .cgroup_limits()
        .map(|it| it.total_memory)
        .filter(|it| *it < system.total_memory());
    cgroup.map_or(system.total_memory() / 2, |limit| limit / 10 * 7)
}

fn settings(config: &Config) -> Settings {
    Settings {
        allow_secrets: config.allow_secrets,
        allow_writes: config.allow_writes,
        consistency: config.consistency,
        protobuf: config.protobuf,
        gzip: config.gzip,
        max_connections: config.max_connections.get() as usize,
        max_forwarded_lists: config.max_forwarded_lists.into(),
        stall_timeout: config.stall_timeout.0,
    }
}
