//! What every step knows about a request, and how a step says what became of it. This module
//! imports none of its siblings.

mod at;
mod cache_only;
mod connection;
mod dry_run;
mod error;
mod extensions;
mod headers;
mod info;
mod outcome;
mod stall_limit;
mod successor;
mod watch_end;

pub use self::at::AT_PATH;
pub(crate) use self::{
    at::with_path,
    cache_only::CacheOnly,
    connection::ConnectionInfo,
    dry_run::{ALL_STAGES, DRY_RUN, dry_run_of},
    error::{ApiError, Cause, bad_gateway, broken_off, warning},
    headers::{BEARER_PROTOCOL, elements, is_kubectl, product, subprotocols},
    info::{LIVEZ_PATH, METRICS_PATH, READYZ_PATH, RequestInfo, Unparsable},
    outcome::{Bypass, Outcome, mark_stale},
    stall_limit::StallLimit,
    successor::{RestOfWatch, Successor},
    watch_end::WatchEnd,
};

pub(crate) type Response = http::Response<axum::body::Body>;
