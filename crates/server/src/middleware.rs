//! The tower layers that a request passes, in this order: [`RequireToken`], [`Route`], and then
//! its cluster's own [`Parse`], [`Observe`], [`Authenticate`] and [`Authorize`]. Each of those hands
//! a richer type to the next, so no step can be left out. None applies back pressure: limits are
//! answered with 429 or 503 instead.

mod access_log;
mod authenticate;
mod authorize;
mod observe;
mod parse;
mod require_token;
mod route;

pub use self::{access_log::ACCESS_LOG, observe::REQUEST_LOG};
pub(crate) use self::{
    access_log::AccessLog,
    authenticate::Authenticate,
    authorize::Authorize,
    observe::{Observe, Observers},
    parse::Parse,
    require_token::RequireToken,
    route::{Route, Routes},
};

use crate::{
    auth::{Caller, Grant},
    request::{ApiError, Bypass, Outcome, RequestInfo, Response, WatchEnd},
};
use axum::body::Body;
use futures_util::future::BoxFuture;
use std::{convert::Infallible, sync::Arc};

pub(crate) struct Parsed {
    pub(crate) info: Arc<RequestInfo>,
    pub(crate) body: Body,
}

pub(crate) struct Authenticated {
    pub(crate) info: Arc<RequestInfo>,
    pub(crate) body: Body,
    /// `None` in shared mode, and for a probe whose credential could not be read.
    pub(crate) caller: Option<Caller>,
}

pub(crate) struct Authorized {
    pub(crate) info: Arc<RequestInfo>,
    pub(crate) body: Body,
    /// `None` in shared mode.
    pub(crate) caller: Option<Caller>,
    /// The right to an answer from a cache, or else the reason to forward the request.
    pub(crate) grant: Result<Grant, Bypass>,
    /// Present if `--bypass` is that reason.
    pub(crate) put_off_review: Option<PutOffReview>,
    /// Present if the request is a watch.
    pub(crate) watch_end: Option<WatchEnd>,
}

/// Finds the grant that a read would have had without `--bypass`. The read doesn't wait for that.
pub(crate) type PutOffReview = BoxFuture<'static, Result<Grant, Bypass>>;

/// A response, with what the layers have learned for the logs and the metrics.
pub(crate) struct Reply {
    pub(crate) response: Response,
    /// `None` for informerd's own pages.
    pub(crate) outcome: Option<Outcome>,
    caller: Option<Caller>,
    /// A review has allowed the request.
    is_allowed: bool,
}

pub(crate) type ReplyFuture = BoxFuture<'static, Result<Reply, Infallible>>;

/// A service that takes `R` and always replies.
pub(crate) trait Next<R>:
    tower::Service<R, Response = Reply, Error = Infallible, Future = ReplyFuture>
    + Clone
    + Send
    + 'static
{
}

impl<R, S> Next<R> for S where
    S: tower::Service<R, Response = Reply, Error = Infallible, Future = ReplyFuture>
        + Clone
        + Send
        + 'static
{
}

impl Reply {
    pub(crate) fn new(outcome: Option<Outcome>, response: Response) -> Self {
        Self {
            response,
            outcome,
            caller: None,
            is_allowed: false,
        }
    }

    pub(crate) fn refused(error: ApiError) -> Self {
        Self::new(Some(Outcome::Refused), error.into_response())
    }
}
