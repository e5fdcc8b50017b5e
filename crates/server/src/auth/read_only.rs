//! `--read-only-contexts`, which holds in both modes and beats every permission.

use super::shared_mode::{is_plain_subresource, is_read};
use crate::request::{ApiError, RequestInfo};
use informerd_wire::path::{ResourcePath, resolves_ambiguously};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

/// Whether one context is read-only, which a reload can change. All clones share that.
#[derive(Clone, Default)]
pub(crate) struct ReadOnly(Arc<AtomicBool>);

impl ReadOnly {
    pub(crate) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(crate) fn set(&self, is_read_only: bool) {
        self.0.store(is_read_only, Relaxed);
    }

    pub(crate) fn check(&self, request: &RequestInfo) -> Result<(), ApiError> {
        match self.get() && !only_reads(request) {
            true => Err(ApiError::forbidden(
                "this context is in --read-only-contexts, so it takes no write, exec, attach, port-forward or proxy request",
            )),
            false => Ok(()),
        }
    }
}

/// A gateway may resolve the path before the apiserver sees it, so both forms must be reads.
fn only_reads(request: &RequestInfo) -> bool {
    let (method, path) = (&request.head.method, request.head.uri.path());
    let reads = |path: Option<&ResourcePath>| {
        is_read(method, path) && path.is_none_or(is_plain_subresource)
    };
    let is_regular = request.path.as_ref().is_some_and(|path| path.regular);
    (!request.upgrades() || request.is_watch())
        && reads(request.path.as_ref())
        && (is_regular || reads(ResourcePath::parse_resolved(path).as_ref()))
        && !resolves_ambiguously(path)
}
