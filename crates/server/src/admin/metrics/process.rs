//! The metrics that the process has once, however many clusters it serves.

use super::register::{counter, gauge, register};
use crate::admin::state::ProcessState;
use informerd_cacher::CacheLimits;
use prometheus::{Gauge, Registry, Result, opts};

/// All clusters have the same `limits`, which are unknown until one has started.
pub(super) fn add(
    metrics: &Registry,
    process: &ProcessState,
    limits: Option<CacheLimits>,
) -> Result<()> {
    gauge(
        metrics,
        "informerd_memory_bytes",
        "What counts against --memory-limit.",
        process.memory.total() as f64,
    )?;
    gauge(
        metrics,
        "informerd_connections",
        "Open connections of clients.",
        process.connections.open() as f64,
    )?;
    counter(
        metrics,
        "informerd_task_restarts_total",
        "Background tasks that have panicked and were started again.",
        informerd_task::restarts(),
    )?;
    counter(
        metrics,
        "informerd_log_dropped_lines_total",
        "Log lines that were dropped because stderr was not being read.",
        (process.dropped_log_lines)() as u64,
    )?;
    let build = opts!("informerd_build_info", "Always 1.")
        .const_label("version", env!("CARGO_PKG_VERSION"));
    register(metrics, Gauge::with_opts(build)?)?.set(1.0);
    gauge(
        metrics,
        "informerd_memory_limit_bytes",
        "--memory-limit.",
        process.memory.limit() as f64,
    )?;
    let Some(limits) = limits else {
        return Ok(());
    };
    gauge(
        metrics,
        "informerd_cache_lag_limit_seconds",
        "The most lag with which a cache gives plain hits.",
        limits.max_lag().as_secs_f64(),
    )
}
