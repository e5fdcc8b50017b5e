use crate::{
    Response, Settings, admin, answer,
    call::{Call, elements},
    descriptions::Descriptions,
    forward::{self, Budgets},
    guards,
    outcome::{Bypass, Outcome},
    refusal::Refusal,
    transport::Peer,
};
use axum::body::Body;
use http::{Method, Request, header};
use informerd_cache::{Registry, Upstream};
use informerd_wire::path::is_api_description;
use std::sync::{Arc, Once};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

/// Answers the Kubernetes API from caches where it can, and from upstream where it can't.
pub struct Proxy {
    pub(crate) registry: Arc<Registry>,
    pub(crate) upstream: Upstream,
    pub(crate) settings: Settings,
    pub(crate) budgets: Budgets,
    descriptions: Descriptions,
    pub(crate) draining: CancellationToken,
    /// Connections, upgraded ones too, which a drain waits for.
    pub(crate) connections: TaskTracker,
    reported_loop: Once,
}

impl Proxy {
    pub fn new(registry: Arc<Registry>, upstream: Upstream, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            registry,
            upstream,
            budgets: Budgets::new(&settings),
            settings,
            descriptions: Descriptions::new(),
            draining: CancellationToken::new(),
            connections: TaskTracker::new(),
            reported_loop: Once::new(),
        })
    }

    pub(crate) async fn handle(
        self: &Arc<Self>,
        request: Request<Body>,
        peer: &Arc<Peer>,
    ) -> Response {
        if admin::owns(request.uri().path()) {
            return Box::pin(self.administer(request, peer)).await;
        }
        let (head, body) = request.into_parts();
        let (outcome, mut response) = match self.admit(&head, peer).await {
            Ok(call) => self.answer_or_forward(&call, body).await,
            Err(refusal) => (Outcome::Refused, refusal.into_response()),
        };
        outcome.mark(&mut response);
        tracing::trace!(method = %head.method, path = head.uri.path(), code = response.status().as_u16(), ?outcome, "request");
        response
    }

    async fn administer(self: &Arc<Self>, request: Request<Body>, peer: &Arc<Peer>) -> Response {
        let (head, body) = request.into_parts();
        if let Err(refusal) = Call::new(&head, peer).and_then(|call| guards::check_origin(&call)) {
            return refusal.into_response();
        }
        let Ok(response) = admin::router(self.clone())
            .oneshot(Request::from_parts(head, body))
            .await;
        response
    }

    async fn admit<'a>(
        &self,
        head: &'a http::request::Parts,
        peer: &'a Arc<Peer>,
    ) -> Result<Call<'a>, Refusal> {
        if elements(&head.headers, header::VIA).any(|hop| self.upstream.via() == hop) {
            self.reported_loop
                .call_once(|| tracing::error!("{}", Refusal::Loop));
            return Err(Refusal::Loop);
        }
        let call = Call::new(head, peer)?;
        guards::check_origin(&call)?;
        guards::check_access(self, &call).await?;
        Ok(call)
    }

    /// The slow paths are boxed, to keep the future of a hit small.
    async fn answer_or_forward(&self, call: &Call<'_>, body: Body) -> (Outcome, Response) {
        let (outcome, result) = match answer::answer(self, call).await {
            Ok(response) => return (Outcome::Hit, response),
            Err(Bypass::NonResource) if describes_api(call) => {
                Box::pin(self.descriptions.answer(self, call)).await
            }
            Err(bypass) => (
                Outcome::Forwarded(bypass),
                Box::pin(forward::forward(self, call, body, bypass)).await,
            ),
        };
        match result {
            Ok(response) => (outcome, response),
            Err(refusal @ Refusal::Upstream(_)) => (outcome, refusal.into_response()),
            Err(refusal) => (Outcome::Refused, refusal.into_response()),
        }
    }
}

fn describes_api(call: &Call<'_>) -> bool {
    call.head.method == Method::GET && !call.upgrades() && is_api_description(call.head.uri.path())
}
