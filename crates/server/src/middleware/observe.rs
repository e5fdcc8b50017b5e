use super::{AccessLog, Next, Parsed, Reply};
use crate::{
    request::{Outcome, RequestInfo, Unparsable},
    stats::{ClientStats, CountedBody, RequestStats, ResourceLabel},
};
use futures_util::{FutureExt, future::BoxFuture};
use http::Response;
use informerd_cacher::Registry;
use std::{
    convert::Infallible,
    future::ready,
    net::IpAddr,
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};
use tower::Service;

/// The target of a log line for each request.
pub const REQUEST_LOG: &str = "informerd::request";

/// Adds `Cache-Status` to each response, counts it and logs it.
#[derive(Clone)]
pub(crate) struct Observe<S> {
    pub(crate) inner: S,
    pub(crate) observers: Arc<Observers>,
    /// The client's address.
    pub(crate) address: Option<IpAddr>,
}

pub(crate) struct Observers {
    pub(crate) stats: Arc<RequestStats>,
    pub(crate) access_log: Option<AccessLog>,
    /// Knows which types exist, since only those may become labels.
    pub(crate) registry: Arc<Registry>,
}

impl<S: Next<Parsed>> Service<Result<Parsed, Box<Unparsable>>> for Observe<S> {
    type Response = Response<CountedBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Result<Parsed, Box<Unparsable>>) -> Self::Future {
        let arrived = Instant::now();
        let stats = &self.observers.stats;
        let request = match request {
            Ok(request) => request,
            Err(unparsable) => {
                let client = stats.client(&unparsable.head.headers, self.address);
                stats.record(
                    &client,
                    ResourceLabel::NoType,
                    "other",
                    Outcome::Refused,
                    arrived,
                );
                let mut response = unparsable.error.into_response();
                Outcome::Refused.mark(&mut response);
                return ready(Ok(response.map(|body| CountedBody::new(body, client)))).boxed();
            }
        };
        let client = stats.client(&request.info.head.headers, self.address);
        let info = request.info.clone();
        let observers = self.observers.clone();
        let reply = self.inner.call(request);
        Box::pin(async move {
            let mut reply = reply.await?;
            observers.record(&info, &mut reply, &client, arrived);
            Ok(reply.response.map(|body| CountedBody::new(body, client)))
        })
    }
}

impl Observers {
    fn record(
        &self,
        request: &Arc<RequestInfo>,
        reply: &mut Reply,
        client: &ClientStats,
        arrived: Instant,
    ) {
        if let Some(access_log) = &self.access_log {
            access_log.record(request, reply);
        }
        let Some(outcome) = reply.outcome else {
            return;
        };
        outcome.mark(&mut reply.response);
        self.stats.record(
            client,
            self.label(request),
            request.verb(),
            outcome,
            arrived,
        );
        tracing::debug!(
            target: REQUEST_LOG,
            method = %request.head.method,
            path = request.head.uri.path(),
            code = reply.response.status().as_u16(),
            ?outcome,
            "request",
        );
    }

    fn label(&self, request: &RequestInfo) -> ResourceLabel {
        let Some(path) = &request.path else {
            return ResourceLabel::NoType;
        };
        match self.registry.is_watchable(&path.resource) {
            Some(watchable) => ResourceLabel::Type {
                name: path.resource.qualified(),
                watchable,
            },
            None => ResourceLabel::UnknownType,
        }
    }
}
