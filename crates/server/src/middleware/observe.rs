use super::{AccessLog, Next, Parsed, Reply, access_log::Decision};
use crate::{
    auth::{UserName, UserNames},
    request::{Outcome, RequestInfo, Unparsable},
    stats::{ClientStats, CountedBody, Meter, RequestStats, ResourceLabel, Sponsor, user_agent},
};
use futures_util::{FutureExt, future::BoxFuture};
use http::Response;
use informerd_cacher::Catalog;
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
    /// `None` in shared mode, where callers have no names.
    pub(crate) users: Option<Arc<UserNames>>,
    pub(crate) access_log: Option<AccessLog>,
    /// Knows which types exist, since only those may become labels.
    pub(crate) catalog: Arc<Catalog>,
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
        let request = match request {
            Ok(request) => request,
            Err(unparsable) => {
                let stats = &self.observers.stats;
                let client = stats
                    .clients
                    .get(None, &unparsable.head.headers, self.address);
                stats.record(
                    &client,
                    None,
                    ResourceLabel::NoType,
                    Outcome::Refused,
                    arrived,
                );
                let agent = user_agent(&unparsable.head.headers);
                let meter = stats
                    .products
                    .record(&client, agent, Outcome::Refused, || None);
                let response = unparsable.error.into_refusal();
                stats.refusals.add(None, &ResourceLabel::NoType, &response);
                let counted = |body| CountedBody::new(body, Some(client), Some(meter), None);
                return ready(Ok(response.map(counted))).boxed();
            }
        };
        let info = request.info.clone();
        let observers = self.observers.clone();
        let reply = self.inner.call(request);
        Box::pin(async move { Ok(observers.observe(&info, reply.await?, arrived)) })
    }
}

impl Observers {
    fn observe(
        &self,
        request: &Arc<RequestInfo>,
        mut reply: Reply,
        arrived: Instant,
    ) -> Response<CountedBody> {
        let user = self.user(&reply);
        let client = self.client(request, &user);
        let access_log = self.access_log.as_ref().filter(|_| !request.is_probe());
        let on_end = access_log.map(|log| log.record(request, &reply, user, arrived));
        self.record(request, &mut reply, &client, arrived);
        let meter = self.meter(request, &reply, &client);
        let counted =
            |body| CountedBody::new(body, Some(client), meter, on_end).on(&request.connection);
        reply.response.map(counted)
    }

    fn user<'a>(&self, reply: &'a Reply) -> UserName<'a> {
        let (Some(users), Some(caller)) = (&self.users, &reply.caller) else {
            return UserName::Known(None);
        };
        let was_accepted = matches!(reply.outcome, Some(Outcome::Forwarded(_)))
            && matches!(Decision::of(reply), Decision::Allowed | Decision::Denied);
        users.of(caller, was_accepted)
    }

    fn client(&self, request: &Arc<RequestInfo>, user: &UserName<'_>) -> Arc<ClientStats> {
        let find = |stats: &RequestStats, request: &RequestInfo, user: Option<&str>| {
            let (headers, address) = (&request.head.headers, request.connection.address);
            stats.clients.get(user, headers, address)
        };
        let lookup = match user {
            UserName::Known(user) => return find(&self.stats, request, *user),
            UserName::Pending(lookup) => lookup.clone(),
        };
        // Finding a token's user must not hold the response up.
        let placeholder = self.stats.clients.placeholder();
        let (client, stats, request) = (placeholder.clone(), self.stats.clone(), request.clone());
        tokio::spawn(async move {
            let user = lookup.name().await;
            placeholder.resolve_to(find(&stats, &request, user.as_deref()));
        });
        client
    }

    fn record(
        &self,
        request: &RequestInfo,
        reply: &mut Reply,
        client: &ClientStats,
        arrived: Instant,
    ) {
        let Some(outcome) = reply.outcome else {
            return;
        };
        outcome.mark(&mut reply.response);
        let resource = ResourceLabel::of(request, &self.catalog);
        if outcome == Outcome::Refused {
            let refusals = &self.stats.refusals;
            refusals.add(Some(request), &resource, &reply.response);
        }
        self.stats
            .record(client, Some(request), resource, outcome, arrived);
        tracing::debug!(
            target: REQUEST_LOG,
            method = %request.head.method,
            path = request.head.uri.path(),
            code = reply.response.status().as_u16(),
            ?outcome,
            "request",
        );
    }

    /// Counts a request for its product, unless it is one that the apiserver would never have had.
    fn meter(&self, request: &RequestInfo, reply: &Reply, client: &ClientStats) -> Option<Meter> {
        let outcome = reply
            .outcome
            .filter(|_| !request.is_admin() && request.at.is_none())?;
        let agent = user_agent(&request.head.headers);
        let sponsor = || self.sponsor(request, reply);
        let meter = self.stats.products.record(client, agent, outcome, sponsor);
        Some(meter.answering(request, &reply.response))
    }

    /// Only a request that has got at a resource may add a name to the metrics. Paths such as
    /// `/version` are open to anyone, and so prove nothing.
    fn sponsor(&self, request: &RequestInfo, reply: &Reply) -> Option<Sponsor> {
        let has_succeeded =
            reply.outcome == Some(Outcome::Hit) || reply.response.status().is_success();
        match &reply.caller {
            _ if request.path.is_none() || !has_succeeded => None,
            Some(caller) if caller.is_anonymous() => None,
            Some(caller) => Some(self.stats.products.sponsor(caller.identity.digest)),
            None => Some(Sponsor::Operator),
        }
    }
}
