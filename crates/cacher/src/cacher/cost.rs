//! Weighs a proof against the read that upstream would otherwise answer.

use super::{Cacher, ReadOptions, WaitPolicy, freshness::Proof, state::State};
use crate::pages::{MAX_PAGE_LIMIT, PAGE_SIZE};
use informerd_store::{Object, Selection, Snapshot};
use informerd_task::Instant;
use informerd_wire::options::Read;
use std::{sync::Arc, time::Duration};

/// An answer with fewer objects and bytes than these costs upstream no more than a proof does.
const LARGE_COUNT: usize = 100;
const LARGE_BYTES: usize = 256 << 10;

/// A type that has changed within this time is likely to change again as soon.
const BUSY_WITHIN: Duration = Duration::from_secs(1);

impl Cacher {
    /// Whether the answer to `read` would cost upstream more than a proof.
    pub async fn is_large(
        &self,
        snapshot: &Snapshot,
        namespace: Option<&str>,
        read: &Read,
    ) -> bool {
        let limit = match read {
            Read::List(list) => list.limit.map_or(LARGE_COUNT, usize::from),
            Read::Get(_) | Read::Watch(_) => LARGE_COUNT,
        };
        let first = self
            .first_selected(limit.min(LARGE_COUNT), snapshot, namespace, read)
            .await;
        let bytes: usize = first.iter().map(|object| object.item_length()).sum();
        first.len() >= LARGE_COUNT || bytes >= LARGE_BYTES
    }

    /// Whether the selectors of `read` match `count` objects or more, whatever its `limit`.
    pub(crate) async fn selects_at_least(
        &self,
        count: usize,
        snapshot: &Snapshot,
        namespace: Option<&str>,
        read: &Read,
    ) -> bool {
        self.first_selected(count, snapshot, namespace, read)
            .await
            .len()
            >= count
    }

    /// Nothing for a GET, and for selectors that the cache can't judge.
    async fn first_selected(
        &self,
        limit: usize,
        snapshot: &Snapshot,
        namespace: Option<&str>,
        read: &Read,
    ) -> Vec<Arc<Object>> {
        let select = |selectors| Selection::new(snapshot.type_info(), namespace, selectors).ok();
        match read.selectors().and_then(select) {
            Some(query) => self.select_first(limit, snapshot, &query).await,
            None => Vec::new(),
        }
    }

    /// Whether a read is worth a proof that no other read may use.
    pub(super) async fn is_worth_a_proof(&self, options: &ReadOptions<'_>) -> bool {
        let (Some(read), Some(snapshot)) = (options.request, self.snapshot()) else {
            return true;
        };
        // Only a proof that fails gets a read its stale answer when upstream is overloaded.
        if options.wait_policy == WaitPolicy::Long || !self.context.limits().serve_stale.is_zero() {
            return true;
        }
        let namespace = options.key_filter.namespace.as_deref();
        let is_one_small_request = self.is_provable_by_list()
            && snapshot.len() < LARGE_COUNT
            && snapshot.size() < LARGE_BYTES;
        match read {
            // A 404 may be forwarded even after a proof.
            Read::Get(get) => is_one_small_request && snapshot.get(namespace, &get.name).is_some(),
            _ => is_one_small_request || self.is_large(&snapshot, namespace, read).await,
        }
    }

    /// Whether a read that takes a request of its own, as for a review, had better be forwarded. That
    /// is so if it would take a proof as well, and its answer is small.
    pub async fn is_cheaper_upstream(&self, namespace: Option<&str>, read: &Read) -> bool {
        let lapsed = |state: &State| {
            let is_lapsed = state.phase().is_live() && state.proof() == Proof::Lapsed;
            state.snapshot().filter(|_| is_lapsed).cloned()
        };
        let Some(snapshot) = read.at().and_then(|_| lapsed(&self.state.lock())) else {
            return false;
        };
        if self.is_large(&snapshot, namespace, read).await {
            return false;
        }
        self.state.lock().freshness.demand.note_read(Instant::now());
        !self.renew_proof(false)
    }

    /// Whether one page holds the whole type. With selectors, the apiserver would read more for it.
    pub(crate) fn is_provable_by_list(&self) -> bool {
        self.state.lock().snapshot().is_some_and(|it| {
            it.size() <= PAGE_SIZE && it.len() < MAX_PAGE_LIMIT && !it.type_info().is_narrowed()
        })
    }

    /// Whether an event is likely to pass a probe's revision sooner than a bookmark would.
    pub(crate) fn is_busy(&self) -> bool {
        let last = self.state.lock().last_change;
        last.is_some_and(|last| Instant::now() - last <= BUSY_WITHIN)
    }
}
