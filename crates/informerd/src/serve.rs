//! `informerd serve`: wires the caches to the server.

use crate::{
    config::{Auth, Config},
    kubeconfig, logging, signals,
};
use anyhow::{Context, Result};
use informerd_cache::{Policy, Registry, Upstream, Wanted, upstream::Source};
use informerd_server::{Address, CallerAuth, Certificate, Listener, Proxy, Settings, Tls};
use informerd_topology::Topology;
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use tokio::runtime::{Builder, Handle};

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
    let tls = tls(&config)?;
    let source = Source {
        kubeconfig: config.kubeconfig.clone(),
        context: config.context.clone(),
    };
    let upstream = Upstream::new(&source, config.max_staleness.0).await?;
    let shutdown = signals::shutdown()?;

    let listener = Listener::bind(&config.listen).await;
    let listener = listener.with_context(|| format!("can't listen on {}", config.listen))?;
    let url = url(listener.address(), tls.is_some());
    if let Some(file) = &config.write_kubeconfig {
        let (trusted, namespace) = (tls.as_ref().map(Tls::trusted), upstream.default_namespace());
        kubeconfig::write(file, &url, trusted.as_deref(), config.auth, namespace)?;
    }
    tracing::info!(%url, upstream = %upstream.url(), version = env!("CARGO_PKG_VERSION"), "listening");

    let wanted = wanted(&config);
    if wanted.resources.is_empty() && !wanted.on_demand {
        tracing::warn!("no type is cached; name some with --resource, or pass --on-demand");
    }
    let registry = Registry::start(upstream.clone(), wanted, policy(&config), feeds);
    let topology = config
        .topology_node()
        .map(|node| Topology::start(registry.clone(), node));
    let proxy = Proxy::new(registry, upstream, topology, settings(&config));
    informerd_server::serve(proxy, listener, tls, shutdown).await;
    Ok(())
}

fn tls(config: &Config) -> Result<Option<Tls>> {
    let certificate = match (config.tls_cert.clone(), config.tls_key.clone()) {
        (Some(cert), Some(key)) => Certificate::Files { cert, key },
        _ if config.auth == Auth::Shared => return Ok(None),
        _ => {
            let mut names = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
            names.extend(System::host_name().filter(|it| it.is_ascii()));
            if let Address::Tcp(address) = config.listen {
                names.push(address.ip().to_string());
            }
            Certificate::generate(names).context("can't generate a certificate")?
        }
    };
    Ok(Some(Tls::load(certificate, config.client_ca.clone())?))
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

/// What the operator wrote comes first, and so wins where two say different things.
fn wanted(config: &Config) -> Wanted {
    let named = config.resources.iter().map(|it| it.0.clone());
    let indexed = config.indexes.iter().map(|it| it.0.clone());
    let presets = config.presets.iter().flat_map(|it| it.wants());
    let topology = config
        .topology_node()
        .into_iter()
        .flat_map(informerd_topology::wants);
    let names_none = config.resources.is_empty() && config.presets.is_empty();
    Wanted {
        resources: named
            .chain(indexed)
            .chain(presets)
            .chain(topology)
            .collect(),
        namespaces: config.namespaces.iter().map(|it| it.0.clone()).collect(),
        on_demand: config.on_demand || (config.auth == Auth::Shared && names_none),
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
        caller_auth: (config.auth == Auth::Caller).then_some(CallerAuth {
            ttl: config.auth_ttl.0,
            reauthorize_watches: config.reauthorize_watches.0,
        }),
        access_log: config.access_log,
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
