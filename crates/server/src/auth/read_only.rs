//! `--read-only-contexts`, which holds in both modes and beats every permission.

use super::shared_mode::{is_plain_subresource, is_read};
use crate::request::{ApiError, RequestInfo};
use informerd_wire::path::{ResourcePath, resolves_ambiguously};

pub(crate) fn check_read_only(request: &RequestInfo) -> Result<(), ApiError> {
    match only_reads(request) {
        true => Ok(()),
        false => Err(ApiError::forbidden(
            "this context is in --read-only-contexts, so it takes no write, dry run, exec, attach, port-forward or proxy request",
        )),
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
