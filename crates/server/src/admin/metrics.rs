//! `/informerd/metrics`. Values that are not counted as they happen are gathered at each scrape.

mod caches;
mod process;
mod register;
mod traffic;

use self::register::{gauge, register};
use super::state::{AdminState, ContextList, ProcessState};
use crate::request::Outcome;
use futures_util::FutureExt;
use prometheus::{IntCounterVec, Registry, Result, TextEncoder, opts, proto::MetricFamily};
use std::collections::{BTreeMap, btree_map::Entry};

/// The metrics of one cluster and of the process.
pub(super) fn of_cluster(state: &AdminState) -> String {
    render(&state.process, &[(None, state)]).expect("the names are constants")
}

/// The metrics of every cluster that has started and of the process.
pub(super) fn of_all(contexts: &ContextList) -> String {
    let served = contexts.served();
    let running = served
        .all()
        .filter_map(|it| Some((contexts.label(&it.name), it.state()?)));
    let running = Vec::from_iter(running);
    let started = running.iter().map(|(label, state)| (*label, &**state));
    render(&contexts.process, &Vec::from_iter(started)).expect("the names are constants")
}

/// Each cluster comes with the value of its label `cluster`, if it has one.
fn render(process: &ProcessState, clusters: &[(Option<&str>, &AdminState)]) -> Result<String> {
    // The default registry holds only the process_* metrics, and those only on Linux.
    let mut families = prometheus::gather();
    let metrics = Registry::new();
    let limits = clusters.first().map(|(_, state)| state.registry.limits());
    process::add(&metrics, process, limits)?;
    families.extend(metrics.gather());
    for (name, state) in clusters {
        let labels = name.map(|name| [("cluster".to_owned(), name.to_owned())].into());
        let metrics = Registry::new_custom(None, labels)?;
        add_cluster(&metrics, state)?;
        families.extend(metrics.gather());
    }
    TextEncoder::new().encode_to_string(&merge(families))
}

/// The format allows one family for each name.
fn merge(families: Vec<MetricFamily>) -> Vec<MetricFamily> {
    let mut by_name = BTreeMap::new();
    for mut family in families {
        match by_name.entry(family.name().to_owned()) {
            Entry::Vacant(entry) => _ = entry.insert(family),
            Entry::Occupied(first) => first.into_mut().mut_metric().extend(family.take_metric()),
        }
    }
    by_name.into_values().collect()
}

fn add_cluster(metrics: &Registry, state: &AdminState) -> Result<()> {
    register(metrics, state.stats.uncacheable.clone())?;
    register(metrics, state.stats.requests.clone())?;
    register(metrics, state.stats.durations.clone())?;
    if let Some(auth) = &state.authorizer {
        register(metrics, auth.reviews().clone())?;
    }
    let forwards = opts!(
        "informerd_forwarded_total",
        "Forwarded requests, by the reason."
    );
    let forwards = register(
        metrics,
        IntCounterVec::new(forwards, &["resource", "reason"])?,
    )?;
    for (subject, bypass, count) in state.stats.forwards() {
        forwards
            .with_label_values(&[subject.name(), Outcome::Forwarded(bypass).name()])
            .inc_by(count);
    }
    caches::add(metrics, state.registry.statuses())?;
    if let Some(record) = state.record.as_ref().map(|it| it.status()) {
        let reach = record
            .since
            .and_then(|it| it.elapsed().ok())
            .unwrap_or_default();
        for (name, help, value) in [
            (
                "informerd_record_reach_seconds",
                "How far back --record reaches.",
                reach.as_secs_f64(),
            ),
            (
                "informerd_record_bytes",
                "The size of --record, for all contexts.",
                record.bytes as f64,
            ),
            (
                "informerd_record_failing",
                "1 while --record can't be written.",
                record.problem.is_some().into(),
            ),
        ] {
            gauge(metrics, name, help, value)?;
        }
    }

    // A cluster that has yet to answer for the first time must not hold up the others' metrics.
    let readiness = state.readiness(false).now_or_never();
    let is_ready = readiness.is_some_and(|readiness| readiness.ready);
    gauge(
        metrics,
        "informerd_ready",
        "1 once it has become ready.",
        is_ready.into(),
    )?;
    traffic::add(metrics, state)
}
