//! `/informerd/metrics`. Values that are not counted as they happen are gathered at each scrape.

use super::AdminState;
use crate::request::Outcome;
use informerd_cacher::CacheStatus;
use informerd_wire::Encoding;
use prometheus::{
    Gauge, GaugeVec, IntCounterVec, Registry, Result, TextEncoder, core::Collector, opts,
};
use std::collections::BTreeMap;

/// A name, its help, and its value for the caches of one type and encoding.
type CacheGauge = (&'static str, &'static str, fn(&[CacheStatus]) -> f64);

const CACHE_LABELS: &[&str] = &["resource", "encoding"];

const CACHE_GAUGES: [CacheGauge; 5] = [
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
            registry.memory(),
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
    Ok(())
}

fn register<M: Collector + Clone + 'static>(metrics: &Registry, metric: M) -> Result<M> {
    metrics.register(Box::new(metric.clone()))?;
    Ok(metric)
}
