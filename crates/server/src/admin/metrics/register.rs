use prometheus::{Gauge, IntCounter, Registry, Result, core::Collector};

pub(super) fn register<M: Collector + Clone + 'static>(metrics: &Registry, metric: M) -> Result<M> {
    metrics.register(Box::new(metric.clone()))?;
    Ok(metric)
}

pub(super) fn gauge(metrics: &Registry, name: &str, help: &str, value: f64) -> Result<()> {
    register(metrics, Gauge::new(name, help)?).map(|gauge| gauge.set(value))
}

pub(super) fn counter(metrics: &Registry, name: &str, help: &str, value: u64) -> Result<()> {
    register(metrics, IntCounter::new(name, help)?).map(|counter| counter.inc_by(value))
}
