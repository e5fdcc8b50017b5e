//! Notices a caller that makes many different reads in one scope, for whom a wide grant is cheaper
//! than a review of each. Nothing here allows anything: it only picks the review.

use super::digest::Digest;
use moka::sync::Cache;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// A wide grant takes up to three reviews, so it can't pay off for fewer reads.
const READS_TO_SPEND_SURPLUS: usize = 3;
/// Saving up forwards a read or two, which a short job would never make up for.
const READS_TO_SAVE_UP: usize = 8;

const MAX_SCOPES: u64 = 65_536;

/// What a grant for a whole scope is worth to a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    /// It is used if it is held.
    Nothing,
    /// It is asked for if that leaves a review for the read itself.
    Surplus,
    /// It is asked for, and reads are forwarded until the account can pay for it.
    SavingUp,
}

/// For each caller, verb and scope, the reads within one ttl that no decision covered.
pub(super) struct Demand {
    ttl: Duration,
    scopes: Cache<Digest, Arc<Mutex<Reads>>>,
}

struct Reads {
    since: Instant,
    count: usize,
}

impl Demand {
    pub(super) fn new(ttl: Duration) -> Self {
        let scopes = Cache::builder().max_capacity(MAX_SCOPES).time_to_idle(ttl);
        Self {
            ttl,
            scopes: scopes.build(),
        }
    }

    /// Counts one more read that a grant for `scope` would have covered.
    pub(super) fn note(&self, scope: Digest) -> Worth {
        let reads = self.scopes.get_with(scope, Arc::default);
        let mut reads = reads.lock();
        if reads.since.elapsed() > self.ttl {
            *reads = Reads::default();
        }
        reads.count += 1;
        match reads.count {
            READS_TO_SAVE_UP.. => Worth::SavingUp,
            READS_TO_SPEND_SURPLUS.. => Worth::Surplus,
            _ => Worth::Nothing,
        }
    }
}

impl Default for Reads {
    fn default() -> Self {
        Self {
            since: Instant::now(),
            count: 0,
        }
    }
}
