//! The limits on requests that last: watches, and requests that are forwarded.

use crate::{
    auth::Caller,
    request::{ApiError, RequestInfo},
};
use dashmap::DashMap;
use http::header;
use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

pub(crate) struct Admission {
    watches: Arc<PerCaller>,
    forwarded: Arc<PerCaller>,
    hasher: RandomState,
}

/// Counts against its caller's limit until it is dropped.
pub(crate) struct Permit {
    limit: Arc<PerCaller>,
    caller: CallerHash,
}

/// Has an entry only for a caller with open requests, so made-up callers can't fill it.
struct PerCaller {
    max: usize,
    open: DashMap<CallerHash, usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallerHash(u64);

impl Admission {
    pub(crate) fn new(max_watches: usize, max_forwarded: usize) -> Self {
        Self {
            watches: PerCaller::new(max_watches),
            forwarded: PerCaller::new(max_forwarded),
            hasher: RandomState::new(),
        }
    }

    pub(crate) fn watch(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
    ) -> Result<Permit, ApiError> {
        self.watches.acquire(self.identify(request, caller)).ok_or_else(|| {
            ApiError::too_many_requests(format_args!(
                "this caller has {} watches open, which is all that --max-watches-per-caller allows",
                self.watches.max
            ))
        })
    }

    pub(crate) fn forward(
        &self,
        request: &RequestInfo,
        caller: Option<&Caller>,
    ) -> Result<Permit, ApiError> {
        self.forwarded.acquire(self.identify(request, caller)).ok_or_else(|| {
            ApiError::too_many_requests(format_args!(
                "this caller has {} requests upstream, which is all that --max-forwarded-per-caller allows",
                self.forwarded.max
            ))
        })
    }

    /// Callers without a credential are told apart by their address and their program.
    fn identify(&self, request: &RequestInfo, caller: Option<&Caller>) -> CallerHash {
        CallerHash(match caller.filter(|caller| !caller.is_anonymous()) {
            Some(caller) => self.hasher.hash_one(caller.identity.digest),
            None => self.hasher.hash_one((
                request.connection.address,
                request.header(header::USER_AGENT),
            )),
        })
    }
}

impl PerCaller {
    fn new(max: usize) -> Arc<Self> {
        Arc::new(Self {
            max,
            open: DashMap::new(),
        })
    }

    fn acquire(self: &Arc<Self>, caller: CallerHash) -> Option<Permit> {
        let mut open = self.open.entry(caller).or_default();
        (*open < self.max).then(|| {
            *open += 1;
            Permit {
                limit: self.clone(),
                caller,
            }
        })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.limit.open.remove_if_mut(&self.caller, |_, open| {
            *open -= 1;
            *open == 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_caller_has_its_own_count_and_leaves_nothing_behind() {
        let limit = PerCaller::new(2);
        let mut permits = [1, 1, 1, 2].map(|caller| limit.acquire(CallerHash(caller)));
        assert_eq!(
            permits.each_ref().map(Option::is_some),
            [true, true, false, true]
        );
        permits[0] = None;
        assert!(limit.acquire(CallerHash(1)).is_some());
        drop(permits);
        assert!(limit.open.is_empty());
    }
}
