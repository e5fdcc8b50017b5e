//! `/informerd/metrics`. Values that are not counted as they happen are gathered at each scrape.

use super::{AdminState, status::Traffic};
use crate::request::Outcome;
use informerd_cacher::CacheStatus;
use informerd_wire::Encoding;
use prometheus::{
    Gauge, GaugeVec, IntCounter, IntCounterVec, Registry, Result, TextEncoder, core::Collector,
    opts,
};
use std::collections::BTreeMap;

/// A name, its help, and its value for the caches of one type and encoding.
type CacheGauge = (&'static str, &'static str, fn(&[CacheStatus]) -> f64);

const CACHE_LABELS: &[&str] = &["resource", "encoding"];

const CACHE_GAUGES: [CacheGauge; 7] = [
    (
        "informerd_cache_up",
        "1 while the cache answers, even with a warning.",
        |all| all.iter().all(|it| it.answers.is_ok()).into(),
    ),
    (
        "informerd_cache_objects",
        "The objects that it holds.",
        |all| all.iter().map(|it| it.objects as f64).sum(),
    ),
    (
        "informerd_cache_bytes",
        "Their size, uncompressed.",
        |all| all.iter().map(|it| it.bytes as f64).sum(),
    ),
    (
        "informerd_cache_watchers",
        "The watches that it serves.",
        |all| all.iter().map(|it| it.watchers as f64).sum(),
    ),
    (
        "informerd_cache_silence_seconds",
        "Since upstream was last known to be alive.",
        |all| {
            all.iter()
                .map(|it| it.silence.as_secs_f64())
                .fold(0.0, f64::max)
        },
    ),
    (
        "informerd_cache_lag_seconds",
        "Since the cache was last proved current.",
        |all| {
            // An idle cache of one namespace must not pass for lag in those that are being read.
            let any_is_read = all.iter().any(|cache| cache.is_being_read);
            all.iter()
                .filter(|cache| cache.is_being_read == any_is_read)
                .map(|cache| cache.lag.as_secs_f64())
                .fold(0.0, f64::max)
        },
    ),
    (
        "informerd_cache_idle",
        "1 while nobody reads or watches the cache. It is then proved current at its next read.",
        |all| all.iter().all(|cache| !cache.is_being_read).into(),
    ),
];

pub(super) async fn render(state: &AdminState) -> Result<String> {
    let metrics = Registry::new();
    register(&metrics, state.stats.requests.clone())?;
    register(&metrics, state.stats.durations.clone())?;
    if let Some(auth) = &state.authorizer {
        register(&metrics, auth.reviews().clone())?;
    }
    let forwards = opts!(
        "informerd_forwarded_total",
        "Forwarded requests, by the reason."
    );
    let forwards = register(
        &metrics,
        IntCounterVec::new(forwards, &["resource", "reason"])?,
    )?;
    for (subject, bypass, count) in state.stats.forwards() {
        forwards
            .with_label_values(&[subject.name(), Outcome::Forwarded(bypass).name()])
            .inc_by(count);
    }
    add_caches(&metrics, state.registry.statuses())?;

    let registry = &state.registry;
    for (name, help, value) in [
        (
            "informerd_ready",
            "1 once it has become ready.",
            state.readiness(true).await.ready.into(),
        ),
        (
            "informerd_memory_bytes",
            "What counts against --memory-limit.",
            registry.memory().total(),
        ),
        (
            "informerd_memory_limit_bytes",
            "--memory-limit.",
            registry.limits().memory_limit,
        ),
        (
            "informerd_connections",
            "Open connections of clients.",
            state.connections.open(),
        ),
    ] {
        register(&metrics, Gauge::new(name, help)?)?.set(value as f64);
    }
    register(
        &metrics,
        Gauge::new(
            "informerd_cache_lag_limit_seconds",
            "The most lag with which a cache gives plain hits.",
        )?,
    )?
    .set(registry.limits().max_lag().as_secs_f64());
    let traffic = Traffic::of(state);
    for (name, help, value) in [
        (
            "informerd_task_restarts_total",
            "Background tasks that have panicked and were started again.",
            informerd_task::restarts(),
        ),
        (
            "informerd_log_dropped_lines_total",
            "Log lines that were dropped because stderr was not being read.",
            (state.dropped_log_lines)() as u64,
        ),
        (
            "informerd_served_bytes_total",
            "The bytes of the bodies that clients were sent.",
            traffic.served_bytes,
        ),
        (
            "informerd_upstream_requests_total",
            "Requests to upstream, forwarded or informerd's own.",
            traffic.upstream_requests,
        ),
        (
            "informerd_upstream_received_bytes_total",
            "The bytes from upstream, on the wire.",
            traffic.upstream_received_bytes,
        ),
        (
            "informerd_upstream_sent_bytes_total",
            "The bytes to upstream, on the wire.",
            traffic.upstream_sent_bytes,
        ),
    ] {
        register(&metrics, IntCounter::new(name, help)?)?.inc_by(value);
    }
    let build = opts!("informerd_build_info", "Always 1.")
        .const_label("version", env!("CARGO_PKG_VERSION"));
    register(&metrics, Gauge::with_opts(build)?)?.set(1.0);
    TextEncoder::new().encode_to_string(&metrics.gather())
}

/// A type's versions and namespaces count together, since clients can start caches of those.
fn add_caches(metrics: &Registry, reports: Vec<CacheStatus>) -> Result<()> {
    let mut types = BTreeMap::<[String; 2], Vec<CacheStatus>>::new();
    for report in reports {
        let encoding = match report.encoding {
            Encoding::Json => "json",
            Encoding::Protobuf => "protobuf",
        };
        types
            .entry([report.resource.qualified(), encoding.into()])
            .or_default()
            .push(report);
    }
    for (name, help, value) in CACHE_GAUGES {
        let gauge = register(metrics, GaugeVec::new(opts!(name, help), CACHE_LABELS)?)?;
        types
            .iter()
            .for_each(|(labels, all)| gauge.with_label_values(labels).set(value(all)));
    }
    let relists = opts!("informerd_cache_relists_total", "Lists after the first.");
    let relists = register(metrics, IntCounterVec::new(relists, CACHE_LABELS)?)?;
    for (labels, all) in &types {
        relists
            .with_label_values(labels)
            .inc_by(all.iter().map(|it| it.relists).sum());
    }
    let verifications = opts!(
        "informerd_cache_verifications_total",
        "Comparisons with upstream's list, by their result."
    );
    let labels = [CACHE_LABELS, &["result"]].concat();
    let verifications = register(metrics, IntCounterVec::new(verifications, &labels)?)?;
    for ([resource, encoding], all) in &types {
        for counts in all.iter().map(|cache| cache.verifications) {
            for (result, count) in [
                ("same", counts.same),
                ("different", counts.different),
                ("failed", counts.failed),
            ] {
                verifications
                    .with_label_values(&[resource, encoding, result])
                    .inc_by(count);
            }
        }
    }
    Ok(())
}

fn register<M: Collector + Clone + 'static>(metrics: &Registry, metric: M) -> Result<M> {
    metrics.register(Box::new(metric.clone()))?;
    Ok(metric)
}
