//! Turns the configuration into the settings of the other crates.

use crate::{
    config::{Auth, Config},
    logging::Log,
};
use anyhow::{Context, Result};
use informerd_cacher::{CacheConfig, CacheLimits};
use informerd_server::{Address, CallerAuth, Certificate, Settings, Tls};
use std::{sync::Arc, time::Duration};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub(crate) fn tls(config: &Config) -> Result<Option<Tls>> {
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

/// The operator's own entries come before the presets, and so win where the two differ.
pub(crate) fn wanted(config: &Config) -> CacheConfig {
    let named = config.resources.iter().map(|it| it.0.clone());
    let indexed = config.indexes.iter().map(|it| it.0.clone());
    let presets = config.presets.iter().flat_map(|it| it.wants());
    let topology = config
        .topology_node()
        .into_iter()
        .flat_map(informerd_topology::wants);
    let names_none = config.resources.is_empty() && config.presets.is_empty();
    CacheConfig {
        resources: named
            .chain(indexed)
            .chain(presets)
            .chain(topology)
            .collect(),
        namespaces: config.namespaces.iter().map(|it| it.0.clone()).collect(),
        on_demand: config.on_demand || (config.auth == Auth::Shared && names_none),
        idle_timeout: config.idle_timeout.0,
        // Only `serve` opens the directory, so that `check` can run beside it.
        disk: None,
        verify: config.verify.map(|period| period.0),
    }
}

pub(crate) fn policy(config: &Config) -> CacheLimits {
    let in_memory = |bytes: u64| bytes.try_into().unwrap_or(usize::MAX);
    CacheLimits {
        max_staleness: config.max_staleness.0,
        serve_stale: config.serve_stale.map_or(Duration::ZERO, |it| it.0),
        compact: config.compact,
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

pub(crate) fn settings(config: &Config, log: &Log) -> Settings {
    let dropped_lines = log.dropped_lines.clone();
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
        max_watches_per_caller: config.max_watches_per_caller.get() as usize,
        max_forwarded_per_caller: config.max_forwarded_per_caller.get() as usize,
        dropped_log_lines: Arc::new(move || dropped_lines.dropped_lines()),
        stall_timeout: config.stall_timeout.0,
    }
}
