//! What `--bypass` has kept the caches from saving.

use super::savings::{Comparison, Ledger};
use crate::admin::{size::size, state::AdminState};
use informerd_upstream::Purpose;
use serde::{Deserialize, Serialize};
use std::sync::atomic::Ordering::Relaxed;

/// The totals since the start.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bypassed {
    pub reads: u64,
    pub would_be_hits: u64,
    pub would_be_hit_bytes: u64,
    /// Those numbers, and the saving that they would come to, in two sentences.
    pub summary: String,
}

impl Bypassed {
    /// Also returns the `ledger` as it would be without `--bypass`. `None` while that is off.
    pub(super) fn of(state: &AdminState, ledger: &Ledger) -> Option<(Self, Ledger)> {
        if !state.switch.is_on() {
            return None;
        }
        let totals = &state.stats.bypassed;
        let [hits, bytes, watches, reads] = [
            &totals.hits,
            &totals.hit_bytes,
            &totals.open_watches,
            &totals.reads,
        ]
        .map(|it| it.load(Relaxed));
        let less = |it: Comparison, spared| Comparison {
            upstream: it.upstream.saturating_sub(spared),
            ..it
        };
        let otherwise = Ledger {
            requests: less(ledger.requests, hits),
            watches: less(ledger.watches, watches),
            bytes: less(ledger.bytes, bytes),
            purposes: ledger.purposes.map(|(purpose, count)| match purpose {
                Purpose::Forward => (purpose, count.saturating_sub(hits)),
                _ => (purpose, count),
            }),
            age: ledger.age,
        };
        let summary = format!(
            "--bypass is on: {hits} of the {reads} reads that it has forwarded would have been hits, with {}. {}",
            size(bytes),
            otherwise.prospect(),
        );
        let this = Self {
            reads,
            would_be_hits: hits,
            would_be_hit_bytes: bytes,
            summary,
        };
        Some((this, otherwise))
    }
}
