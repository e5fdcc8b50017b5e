//! `--access-log`. A hit never reaches the apiserver's audit log, so this is its only record.

use super::Reply;
use crate::{
    auth::UserName,
    request::{Outcome, RequestInfo},
    stats::{BodyEnd, user_agent},
};
use http::StatusCode;
use std::{sync::Arc, time::Instant, time::UNIX_EPOCH};
use tokio::sync::oneshot;

/// The target of the access log's lines, which are written whatever the log's level.
pub const ACCESS_LOG: &str = "informerd::access";

pub(crate) struct AccessLog {
    /// The context's name, under `--contexts`.
    pub(crate) cluster: Option<Arc<str>>,
}

/// What a response shows of its caller's rights.
#[derive(Clone, Copy)]
pub(super) enum Decision {
    Allowed,
    Denied,
    Unauthenticated,
    Unknown,
}

/// What all lines about one request say.
struct Access {
    cluster: Option<Arc<str>>,
    request: Arc<RequestInfo>,
    user: Option<Arc<str>>,
    impersonating: Option<String>,
    decision: Decision,
    code: StatusCode,
    outcome: Option<Outcome>,
    arrived: Instant,
}

impl Decision {
    pub(super) fn of(reply: &Reply) -> Self {
        match reply.response.status().as_u16() {
            401 => Self::Unauthenticated,
            403 => Self::Denied,
            _ if reply.is_allowed => Self::Allowed,
            // Other errors may come before the apiserver has looked at the caller.
            100..=304 | 404 | 409 | 410 | 422 => Self::Allowed,
            _ => Self::Unknown,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Unauthenticated => "unauthenticated",
            Self::Unknown => "none",
        }
    }
}

impl AccessLog {
    /// Logs a request when the returned sender says that its response has ended. A response that may
    /// go on for hours is logged at its start, and gets a second line at its end.
    pub(super) fn record(
        &self,
        request: &Arc<RequestInfo>,
        reply: &Reply,
        user: UserName<'_>,
        arrived: Instant,
    ) -> oneshot::Sender<BodyEnd> {
        let (user, lookup) = match user {
            UserName::Known(user) => (user.map(Arc::from), None),
            UserName::Pending(lookup) => (None, Some(lookup)),
        };
        let impersonating = reply.caller.as_ref().and_then(|it| it.impersonates());
        let mut access = Access {
            cluster: self.cluster.clone(),
            request: request.clone(),
            user,
            impersonating: impersonating.map(str::to_owned),
            decision: Decision::of(reply),
            code: reply.response.status(),
            outcome: reply.outcome,
            arrived,
        };
        let (on_end, end) = oneshot::channel();
        request.connection.tasks.spawn(async move {
            if let Some(lookup) = lookup {
                access.user = lookup.name().await;
            }
            // After an upgrade, the bytes are no body's.
            if access.code == StatusCode::SWITCHING_PROTOCOLS {
                access.log("access", None);
            } else if access.is_stream() {
                access.log("access", None);
                access.log("ended", end.await.ok());
            } else {
                access.log("access", end.await.ok());
            }
        });
        on_end
    }
}

impl Access {
    fn is_stream(&self) -> bool {
        let path = self.request.path.as_ref();
        let subresource = path.and_then(|path| path.subresource.as_deref());
        self.code.is_success()
            && (self.request.is_watch() || matches!(subresource, Some("log" | "proxy")))
    }

    /// The line leaves out the query, whose selectors and commands may hold anything.
    fn log(&self, message: &str, end: Option<BodyEnd>) {
        let request = &self.request;
        let target = request.path.as_ref();
        let duration = end.as_ref().map(|end| end.at - self.arrived);
        tracing::info!(
            target: ACCESS_LOG,
            cluster = self.cluster.as_deref(),
            user = self.user.as_deref(),
            impersonating = self.impersonating,
            peer = request.connection.address.map(tracing::field::display),
            verb = request.verb(),
            resource = target.map(|path| path.resource.qualified()),
            subresource = target.and_then(|path| path.subresource.as_deref()),
            namespace = target.and_then(|path| path.namespace.as_deref()),
            name = target.and_then(|path| path.name.as_deref()),
            path = target.is_none().then(|| request.head.uri.path()),
            at = request.at.map(|it| tracing::field::display(humantime::format_rfc3339_millis(it.max(UNIX_EPOCH)))),
            decision = self.decision.name(),
            code = self.code.as_u16(),
            cache = self.outcome.map(Outcome::name),
            duration_ms = duration.map(|duration| duration.as_micros() as f64 / 1000.0),
            bytes = end.map(|end| end.bytes),
            user_agent = &*String::from_utf8_lossy(user_agent(&request.head.headers)),
            "{message}",
        );
    }
}
