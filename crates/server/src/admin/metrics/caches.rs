use super::register::register;
use informerd_cacher::CacheStatus;
use informerd_wire::Encoding;
use prometheus::{GaugeVec, IntCounterVec, Registry, Result, opts};
use std::collections::BTreeMap;

/// A name, its help, and its value for the caches of one type and encoding.
type CacheGauge = (&'static str, &'static str, fn(&[CacheStatus]) -> f64);

const CACHE_LABELS: &[&str] = &["resource", "encoding"];

const CACHE_GAUGES: [CacheGauge; 8] = [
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
        "informerd_cache_compressed",
        "1 while it holds them compressed.",
        |all| all.iter().any(|it| it.is_compressed).into(),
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
        "1 while the cache is not being kept within the limit on lag. A read then has it proved, or is forwarded.",
        |all| all.iter().all(|cache| !cache.is_being_read).into(),
    ),
];

/// A type's versions and namespaces count together, since clients can start caches of those.
pub(super) fn add(metrics: &Registry, reports: Vec<CacheStatus>) -> Result<()> {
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
