//! The limits on requests that last: watches, and requests that are forwarded.

use crate::{
    auth::Caller,
    limit::Limit,
    request::{ApiError, RequestInfo},
};
use dashmap::DashMap;
use http::header;
use informerd_cacher::{Memory, MemoryClass};
use informerd_store::Reservation;
use informerd_wire::options::Read;
use std::{
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// The memory of a watch, without its connection and its request.
const WATCH_BYTES: usize = 12 << 10;
/// A value in a watch's selector is parsed, copied and indexed.
const BYTES_PER_SELECTOR_VALUE: usize = 256;
/// The buffers of a forwarded request whose client keeps up.
const FORWARDED_BYTES: usize = 64 << 10;
/// The buffer of upstream's connection grows with the response.
const FORWARDED_LIST_BYTES: usize = 512 << 10;

/// Clones share their counts.
#[derive(Clone)]
pub(crate) struct Admission {
    memory: Arc<Memory>,
    watches: Arc<PerCaller>,
    forwarded: Arc<PerCaller>,
    forwarded_watches: Arc<AtomicU64>,
    hasher: RandomState,
}

/// Counts against its caller's limit and the memory limit until it is dropped.
pub(crate) struct Permit {
    limit: Arc<PerCaller>,
    caller: CallerHash,
    reservation: Reservation,
}

/// Counts as a watch that is open upstream, and against the memory limit, until it is dropped.
pub(crate) struct ForwardedWatch {
    open: Arc<AtomicU64>,
    _buffers: Reservation,
}

/// Has an entry only for a caller with open requests, so made-up callers can't fill it.
struct PerCaller {
    max: Limit,
    open: DashMap<CallerHash, usize>,
    /// The sum of `open`, which every watch reads when `--bypass` goes on.
    total: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CallerHash(pub(crate) u64);

impl CallerHash {
    /// Callers without a credential are told apart by their address and their program.
    pub(crate) fn of(request: &RequestInfo, caller: Option<&Caller>, hasher: &RandomState) -> Self {
        Self(match caller.filter(|caller| !caller.is_anonymous()) {
            Some(caller) => hasher.hash_one(caller.identity.digest),
            None => hasher.hash_one((
                request.connection.address,
                request.header(header::USER_AGENT),
            )),
        })
    }
}

impl Admission {
    pub(crate) fn new(memory: Arc<Memory>, max_watches: Limit, max_forwarded: Limit) -> Self {
        Self {
            memory,
            watches: PerCaller::new(max_watches),
            forwarded: PerCaller::new(max_forwarded),
            forwarded_watches: Arc::default(),
            hasher: RandomState::new(),
        }
    }

    pub(crate) fn watch(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
    ) -> Result<Permit, ApiError> {
        let mut permit = self.watches.acquire(self.identify(request, caller)).ok_or_else(|| {
            ApiError::too_many_requests(format_args!(
                "this caller has {} watches open, which is all that --max-watches-per-caller allows",
                self.watches.max.get()
            ))
        })?;
        let reservation = self
            .memory
            .try_reserve(MemoryClass::Watch, watch_size(request));
        permit.reservation = reservation.ok_or_else(ApiError::no_memory)?;
        Ok(permit)
    }

    /// A watch that is forwarded also takes a connection to upstream.
    pub(crate) fn forward_watch(&self) -> Result<ForwardedWatch, ApiError> {
        let reservation = self.memory.try_reserve(MemoryClass::Watch, FORWARDED_BYTES);
        let _buffers = reservation.ok_or_else(ApiError::no_memory)?;
        let open = self.forwarded_watches.clone();
        open.fetch_add(1, Relaxed);
        Ok(ForwardedWatch { open, _buffers })
    }

    /// The watches that clients have open, however they are served.
    pub(crate) fn open_watches(&self) -> u64 {
        self.watches.total.load(Relaxed)
    }

    pub(crate) fn forwarded_watches(&self) -> u64 {
        self.forwarded_watches.load(Relaxed)
    }

    pub(crate) async fn forward(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
    ) -> Result<Permit, ApiError> {
        let mut permit = self.forwarded.acquire(self.identify(request, caller)).ok_or_else(|| {
            ApiError::too_many_requests(format_args!(
                "this caller has {} requests upstream, which is all that --max-forwarded-per-caller allows",
                self.forwarded.max.get()
            ))
        })?;
        let bytes = match request.read {
            Ok(Read::List(_)) => FORWARDED_LIST_BYTES,
            _ => FORWARDED_BYTES,
        };
        let reservation = self.memory.reserve(MemoryClass::Forwarded, bytes).await;
        permit.reservation = reservation.ok_or_else(ApiError::no_memory)?;
        Ok(permit)
    }

    fn identify(&self, request: &RequestInfo, caller: Option<&Caller>) -> CallerHash {
        CallerHash::of(request, caller, &self.hasher)
    }
}

fn watch_size(request: &RequestInfo) -> usize {
    let selectors = ["labelSelector", "fieldSelector"].map(|name| request.query.get(name));
    let values: usize = selectors
        .iter()
        .flatten()
        .map(|text| text.split(',').count())
        .sum();
    let headers = request.head.headers.iter();
    let headers: usize = headers
        .map(|(name, value)| name.as_str().len() + value.len())
        .sum();
    let query = request.head.uri.query().map_or(0, str::len);
    // The head is held as it came, and the query is also held decoded and parsed.
    WATCH_BYTES + values * BYTES_PER_SELECTOR_VALUE + 2 * headers + 4 * query
}

impl PerCaller {
    fn new(max: Limit) -> Arc<Self> {
        Arc::new(Self {
            max,
            open: DashMap::new(),
            total: AtomicU64::default(),
        })
    }

    fn acquire(self: &Arc<Self>, caller: CallerHash) -> Option<Permit> {
        let mut open = self.open.entry(caller).or_default();
        (*open < self.max.get()).then(|| {
            *open += 1;
            self.total.fetch_add(1, Relaxed);
            Permit {
                limit: self.clone(),
                caller,
                reservation: Reservation::default(),
            }
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limit.total.fetch_sub(1, Relaxed);
        self.limit.open.remove_if_mut(&self.caller, |_, open| {
            *open -= 1;
            *open == 0
        });
    }
}

impl Drop for ForwardedWatch {
    fn drop(&mut self) {
        self.open.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_caller_has_its_own_count_and_leaves_nothing_behind() {
        let limit = PerCaller::new(Limit::default());
        limit.max.set(2);
        let mut permits = [1, 1, 1, 2].map(|caller| limit.acquire(CallerHash(caller)));
        assert_eq!(
            permits.each_ref().map(Option::is_some),
            [true, true, false, true]
        );
        permits[0] = None;
        assert!(limit.acquire(CallerHash(1)).is_some());
        drop(permits);
        assert!(limit.open.is_empty());
        assert_eq!(limit.total.load(Relaxed), 0);
    }
}
