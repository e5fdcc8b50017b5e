//! Turns the configuration into the settings of the other crates.

use crate::{
    config::{Auth, Config},
    logging::Log,
};
use anyhow::{Context, Result};
use informerd_cacher::{CacheConfig, CacheLimits};
use informerd_server::{Address, CallerAuth, Certificate, ServerLimits, Settings, Tls, Tunables};
use std::{sync::Arc, time::Duration};
use sysinfo::System;

/// An instance that `has_token` needs TLS, because client-go sends no token without that.
pub(crate) fn tls(config: &Config, has_token: bool) -> Result<Option<Tls>> {
    let certificate = match (config.tls_cert.clone(), config.tls_key.clone()) {
        (Some(cert), Some(key)) => Certificate::Files { cert, key },
        _ if config.auth == Auth::Shared && !has_token => return Ok(None),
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

/// Says what the written kubeconfig lacks. OpenSSL, unlike Go, trusts only a chain that ends in a root.
pub(crate) fn trust_warning(tls: &Tls) -> Option<String> {
    Some(format!(
        "Python's client will refuse the written kubeconfig, since --tls-cert lacks the certificate of the authority {:?}; append that to the file",
        tls.missing_authority()?
    ))
}

/// The operator's own entries come before the presets, and so win where the two differ.
pub(crate) fn cache_config(config: &Config) -> CacheConfig {
    let named = config.resources.iter().map(|it| it.0.clone());
    let indexed = config.indexes.iter().flat_map(|it| it.0.clone());
    let node = config.node_name.as_deref();
    let presets = config.presets.iter().flat_map(|it| it.wants(node));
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
        writable: config.allow_writes_to.clone(),
        namespaces: config.namespaces.iter().map(|it| it.0.clone()).collect(),
        on_demand: config
            .on_demand
            .unwrap_or(config.auth == Auth::Shared && names_none),
        is_brief: false,
        idle_timeout: config.idle_timeout.0,
        // Only `serve` opens the directory, so that `check` can run beside it.
        disk: None,
        journal: None,
        verify: config.verify.map(|period| period.0),
    }
}

pub(crate) fn cache_limits(config: &Config) -> CacheLimits {
    CacheLimits {
        max_staleness: config.max_staleness.0,
        serve_stale: config.serve_stale.map_or(Duration::ZERO, |it| it.0),
        compact: config.compact,
        history: config.history.0,
        history_size: config.history_size.map(|it| in_memory(it.0)),
    }
}

pub(crate) fn memory_limit(config: &Config) -> usize {
    config.memory_limit().map_or(usize::MAX, in_memory)
}

fn in_memory(bytes: u64) -> usize {
    bytes.try_into().unwrap_or(usize::MAX)
}

pub(crate) fn server_limits(config: &Config) -> ServerLimits {
    ServerLimits {
        max_connections: config.max_connections.get() as usize,
        max_forwarded_lists: config.max_forwarded_lists.into(),
        max_watches_per_caller: config.max_watches_per_caller.get() as usize,
        max_forwarded_per_caller: config.max_forwarded_per_caller.get() as usize,
        stall_timeout: config.stall_timeout.0,
    }
}

pub(crate) fn settings(
    config: &Config,
    log: &Log,
    tunables: Tunables,
    token: Option<&str>,
) -> Settings {
    let dropped_lines = log.dropped_lines.clone();
    Settings {
        caller_auth: (config.auth == Auth::Caller).then_some(CallerAuth {
            ttl: config.auth_ttl.0,
            reauthorize_watches: config.reauthorize_watches.0,
        }),
        access_log: config.access_log,
        allow_secrets: config.allow_secrets,
        allow_writes: config.allow_writes,
        allow_some_writes: !config.allow_writes_to.is_empty(),
        consistency: config.consistency.into(),
        protobuf: config.protobuf,
        gzip: config.gzip.into(),
        writes_kubeconfig: config.write_kubeconfig.is_some() || token.is_some(),
        token: token.map(Into::into),
        tunables,
        dropped_log_lines: Arc::new(move || dropped_lines.dropped_lines()),
    }
}
