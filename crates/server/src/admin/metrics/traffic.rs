//! What clients have asked for, and what has reached upstream.

use super::register::{counter, gauge, register};
use crate::admin::{state::AdminState, status::Ledger};
use prometheus::{IntCounterVec, Registry, Result, opts};
use std::sync::atomic::Ordering::Relaxed;

pub(super) fn add(metrics: &Registry, state: &AdminState) -> Result<()> {
    let ledger = Ledger::of(state);
    for (name, help, value) in [
        (
            "informerd_served_bytes_total",
            "The bytes of the bodies that clients were sent.",
            state.stats.clients.served_bytes(),
        ),
        (
            "informerd_upstream_requests_total",
            "Requests to upstream, forwarded or informerd's own.",
            ledger.requests.upstream,
        ),
        (
            "informerd_upstream_received_bytes_total",
            "The bytes from upstream, on the wire.",
            ledger.bytes.upstream,
        ),
        (
            "informerd_upstream_sent_bytes_total",
            "The bytes to upstream, on the wire.",
            state.upstream.traffic().sent_bytes(),
        ),
        (
            "informerd_bypass_would_be_hits_total",
            "The reads that --bypass has forwarded, and that would have been hits.",
            state.stats.bypassed.hits.load(Relaxed),
        ),
        (
            "informerd_bypass_would_be_hit_bytes_total",
            "The bytes of the bodies that upstream sent for them.",
            state.stats.bypassed.hit_bytes.load(Relaxed),
        ),
    ] {
        counter(metrics, name, help, value)?;
    }
    for (name, help, value) in [
        (
            "informerd_watches",
            "The watches that clients have open.",
            ledger.watches.clients,
        ),
        (
            "informerd_upstream_watches",
            "The watches that are open upstream, forwarded or informerd's own.",
            ledger.watches.upstream,
        ),
        (
            "informerd_bypass",
            "1 while --bypass is on.",
            state.switch.is_on().into(),
        ),
    ] {
        gauge(metrics, name, help, value as f64)?;
    }
    let purposes = opts!(
        "informerd_upstream_requests_by_purpose_total",
        "Requests to upstream, by what they were for."
    );
    let purposes = register(metrics, IntCounterVec::new(purposes, &["purpose"])?)?;
    for (purpose, count) in ledger.purposes {
        purposes.with_label_values(&[purpose.name()]).inc_by(count);
    }
    add_clients(metrics, state)
}

fn add_clients(metrics: &Registry, state: &AdminState) -> Result<()> {
    let family = |opts| register(metrics, IntCounterVec::new(opts, &["client", "outcome"])?);
    let requests = family(opts!(
        "informerd_client_requests_total",
        "Requests for the Kubernetes API, by the product that begins their User-Agent."
    ))?;
    let bytes = family(opts!(
        "informerd_client_served_bytes_total",
        "The bytes of the bodies that answered them."
    ))?;
    for (client, usage) in state.stats.products.all() {
        for (outcome, tally) in usage.by_outcome() {
            for (family, count) in [(&requests, &tally.requests), (&bytes, &tally.bytes)] {
                let series = family.with_label_values(&[&*client, outcome]);
                series.inc_by(count.load(Relaxed));
            }
        }
    }
    Ok(())
}
