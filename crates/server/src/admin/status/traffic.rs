use super::{
    bypass::Bypassed,
    savings::{Comparison, Ledger, Savings},
};
use crate::admin::state::AdminState;
use informerd_upstream::Purpose;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The totals since the start.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    pub served_bytes: u64,
    pub upstream_requests: u64,
    /// These sum to `upstream_requests`. Empty in the status of an older release.
    #[serde(default)]
    pub upstream_requests_by_purpose: BTreeMap<String, u64>,
    pub upstream_received_bytes: u64,
    pub upstream_sent_bytes: u64,
    /// `None` in the status of an older release.
    pub savings: Option<Savings>,
    /// `None` unless `--bypass` is on.
    pub bypass: Option<Bypassed>,
}

impl Traffic {
    pub(super) fn of(state: &AdminState) -> Self {
        let ledger = Ledger::of(state);
        let by_name = |(purpose, count): (Purpose, u64)| (purpose.name().to_owned(), count);
        let (bypass, otherwise) = Bypassed::of(state, &ledger).unzip();
        // Advice is about the caches, which `--bypass` keeps from saving anything.
        let advice = otherwise.as_ref().unwrap_or(&ledger).advice();
        Self {
            served_bytes: state.stats.clients.served_bytes(),
            upstream_requests: ledger.requests.upstream,
            upstream_requests_by_purpose: ledger.purposes.map(by_name).into(),
            upstream_received_bytes: ledger.bytes.upstream,
            upstream_sent_bytes: state.upstream.traffic().sent_bytes(),
            savings: Some(Savings {
                advice,
                ..ledger.into()
            }),
            bypass,
        }
    }
}

impl Ledger {
    pub(in crate::admin) fn of(state: &AdminState) -> Self {
        let (upstream, demand) = (state.upstream.traffic(), state.stats.products.demand());
        let purposes = Purpose::ALL.map(|purpose| (purpose, upstream.requests_for(purpose)));
        Self {
            requests: Comparison {
                clients: demand.requests,
                upstream: purposes.iter().map(|(_, count)| count).sum(),
            },
            watches: Comparison {
                clients: state.admission.open_watches(),
                upstream: upstream.open_watches() + state.admission.forwarded_watches(),
            },
            bytes: Comparison {
                clients: demand.bytes,
                upstream: upstream.received_bytes(),
            },
            purposes,
            age: state.stats.started.elapsed(),
        }
    }
}
