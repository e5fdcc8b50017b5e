use crate::{
    Response, Settings, access_log, admin, answer,
    auth::{Auth, Grant, Verdict},
    call::{Call, elements},
    descriptions::Descriptions,
    extension::Feature,
    forward::{self, Budgets},
    guards,
    outcome::{Bypass, Outcome, mark_stale},
    refusal::Refusal,
    traffic::{Subject, Tally, Traffic},
    transport::{Drain, Peer},
};
use axum::body::Body;
use futures_util::future::BoxFuture;
use http::{Method, Request, header};
use informerd_cache::{Miss, Readiness, Registry, Upstream, upstream};
use informerd_topology::Topology;
use informerd_wire::path::{has_parent_segment, is_api_description};
use std::{
    sync::{Arc, Once},
    time::Instant,
};
use tokio::sync::Semaphore;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

/// The target of a line for each request.
pub const REQUEST_LOG: &str = "informerd::request";

/// Answers the Kubernetes API from caches where it can, and from upstream where it can't.
pub struct Proxy {
    pub(crate) registry: Arc<Registry>,
    pub(crate) upstream: Upstream,
    pub(crate) settings: Settings,
    /// `None` in shared mode.
    pub(crate) auth: Option<Auth>,
    pub(crate) topology: Option<Arc<Topology>>,
    pub(crate) budgets: Budgets,
    descriptions: Descriptions,
    pub(crate) traffic: Traffic,
    pub(crate) drain: Drain,
    /// A permit for each of `--max-connections`.
    pub(crate) places: Arc<Semaphore>,
    /// Connections, upgraded ones too, which a drain waits for.
    pub(crate) connections: TaskTracker,
    reported_loop: Once,
}

/// Returns when a watch has to end.
pub(crate) type Ending = BoxFuture<'static, ()>;

pub(crate) type Handled = (Outcome, Result<Response, Refusal>);

/// What becomes of a request that is not refused.
enum Admission {
    Cache(Grant),
    Forward(Bypass),
}

impl Proxy {
    pub fn new(
        registry: Arc<Registry>,
        upstream: Upstream,
        topology: Option<Arc<Topology>>,
        settings: Settings,
    ) -> Arc<Self> {
        Arc::new(Self {
            auth: settings
                .caller_auth
                .map(|it| Auth::new(&upstream, registry.clone(), it)),
            registry,
            upstream,
            topology,
            budgets: Budgets::new(&settings),
            places: Arc::new(Semaphore::new(settings.max_connections)),
            settings,
            descriptions: Descriptions::new(),
            traffic: Traffic::new(),
            drain: Drain::default(),
            connections: TaskTracker::new(),
            reported_loop: Once::new(),
        })
    }

    /// The slow paths are boxed, to keep the future of a hit small.
    pub(crate) async fn handle(
        self: &Arc<Self>,
        request: Request<Body>,
        peer: &Arc<Peer>,
        client: &Tally,
    ) -> Response {
        let (arrived, (head, body)) = (Instant::now(), request.into_parts());
        let mut call = match Call::new(&head, peer) {
            Ok(call) => call,
            Err(refusal) => {
                self.traffic
                    .record(client, Subject::NoType, "other", Outcome::Refused, arrived);
                return refusal.into_marked_response();
            }
        };
        call.feature = Feature::of(self, &call);
        if let Some(auth) = &self.auth {
            match auth.identify(&peer.credentials, &head.headers).await {
                Ok(caller) => call.caller = Some(caller),
                Err(cause) => return Refusal::from(cause).into_marked_response(),
            }
        }
        if admin::owns(head.uri.path()) {
            let response = Box::pin(admin::respond(self, &call)).await;
            if self.settings.access_log && !admin::is_probe(head.uri.path()) {
                access_log::record(self, &call, None, response.status());
            }
            return response;
        }
        let (outcome, mut response) = match self.respond(&call, body).await {
            (outcome, Ok(response)) => (outcome, response),
            // A plugin's message is for the operator, who in shared mode is the caller too.
            (outcome, Err(Refusal::Upstream(upstream::Error::Credentials(_))))
                if self.auth.is_some() =>
            {
                (outcome, Refusal::OwnCredentials.into_response())
            }
            (outcome, Err(refusal @ Refusal::Upstream(_))) => (outcome, refusal.into_response()),
            (_, Err(refusal)) => (Outcome::Refused, refusal.into_response()),
        };
        outcome.mark(&mut response);
        self.traffic
            .record(client, self.subject(&call), call.verb(), outcome, arrived);
        if self.settings.access_log {
            access_log::record(self, &call, Some(outcome), response.status());
        }
        tracing::debug!(target: REQUEST_LOG, method = %head.method, path = head.uri.path(), code = response.status().as_u16(), ?outcome, "request");
        response
    }

    fn subject(&self, call: &Call<'_>) -> Subject {
        call.path.as_ref().map_or(Subject::NoType, |path| {
            match self.registry.is_watchable(&path.resource) {
                Some(watchable) => Subject::Type {
                    name: path.resource.qualified(),
                    watchable,
                },
                None => Subject::UnknownType,
            }
        })
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.settings.max_connections - self.places.available_permits()
    }

    /// A caller who isn't `trusted` learns nothing about the caches.
    pub(crate) async fn readiness(&self, trusted: bool) -> Readiness {
        let (mut readiness, unproven) = (self.registry.readiness(), self.unproven_upstream().await);
        if !trusted {
            readiness.notes.clear();
        }
        readiness.ready &= unproven.is_none();
        readiness.notes.extend(unproven);
        readiness
    }

    /// Why no caller is served yet, if that is so.
    async fn unproven_upstream(&self) -> Option<String> {
        Some(
            self.auth
                .as_ref()?
                .upstream_check
                .passed()
                .await
                .err()?
                .to_string(),
        )
    }

    async fn respond(self: &Arc<Self>, call: &Call<'_>, body: Body) -> Handled {
        let bypass = match self.admit(call).await {
            Ok(Admission::Cache(grant)) => match self.answer(call, grant).await {
                Ok(answered) => return answered,
                Err(bypass) => bypass,
            },
            Ok(Admission::Forward(bypass)) => bypass,
            Err(refusal) => return (Outcome::Refused, Err(refusal)),
        };
        let feature = call.feature;
        if let Some(feature) = feature.filter(|_| bypass != Bypass::Unauthorized) {
            return (Outcome::Refused, Err(feature.refusal(self, call, bypass)));
        }
        let forwarded = Box::pin(forward::forward(self, call, body, bypass)).await;
        match (feature, forwarded) {
            // It went upstream only for the 401 or 403. Its caller has just been given the right.
            (Some(feature), Ok(response)) if !matches!(response.status().as_u16(), 401 | 403) => (
                Outcome::Refused,
                Err(feature.refusal(self, call, Bypass::Unreviewed)),
            ),
            (_, forwarded) => (Outcome::Forwarded(bypass), forwarded),
        }
    }

    async fn answer(self: &Arc<Self>, call: &Call<'_>, grant: Grant) -> Result<Handled, Bypass> {
        let mut handled = match describes_api(call) {
            true => Box::pin(self.descriptions.answer(self, call)).await,
            false => (
                Outcome::Hit,
                Ok(answer::answer(self, call, grant.reach).await?),
            ),
        };
        if let ((Outcome::Hit, Ok(response)), Some(age)) = (&mut handled, grant.stale) {
            mark_stale(response, age);
        }
        Ok(handled)
    }

    async fn admit(&self, call: &Call<'_>) -> Result<Admission, Refusal> {
        if elements(&call.head.headers, header::VIA).any(|hop| self.upstream.via() == hop) {
            self.reported_loop
                .call_once(|| tracing::error!("{}", Refusal::Loop));
            return Err(Refusal::Loop);
        }
        // Whatever else the gateway serves, such as other clusters, is not for informerd's callers.
        if !self.upstream.path_prefix().is_empty() && has_parent_segment(call.head.uri.path()) {
            return Err(Refusal::ParentSegment);
        }
        let (Some(auth), Some(caller)) = (&self.auth, &call.caller) else {
            guards::check_origin(call)?;
            guards::check_access(self, call).await?;
            return Ok(Admission::Cache(Grant::FULL));
        };
        auth.admit(caller).await?;
        match (&call.path, &call.read) {
            (Some(path), Ok(_))
                if !self.registry.may_hold(&path.resource) && call.feature.is_none() =>
            {
                return Ok(Admission::Forward(Miss::NotCached.into()));
            }
            (_, Err(bypass)) if !describes_api(call) => return Ok(Admission::Forward(*bypass)),
            _ => {}
        }
        let verdict = auth.authorize(caller, call).await;
        match *call.verdict.get_or_init(|| verdict) {
            Verdict::Allowed(grant) => Ok(Admission::Cache(grant)),
            Verdict::Denied => Ok(Admission::Forward(Bypass::Unauthorized)),
            Verdict::Failed => Ok(Admission::Forward(Bypass::Unreviewed)),
            Verdict::Crowded => Err(Refusal::TooManyStrangers),
        }
    }

    /// When the watch that `call` opens has to end: in a drain, or once its caller may not go on.
    pub(crate) fn ending(self: &Arc<Self>, call: &Call<'_>) -> Ending {
        let draining = call.peer.draining.child_token();
        if self.auth.is_none() {
            return Box::pin(draining.cancelled_owned());
        }
        // A task of its own, so that a client can't put the reviews off by reading slowly.
        let (proxy, kept) = (self.clone(), call.keep());
        let revocation = AbortOnDropHandle::new(tokio::spawn(async move {
            if let Some(auth) = &proxy.auth {
                auth.revocation(&kept.call()).await;
            }
        }));
        Box::pin(async move {
            draining.run_until_cancelled(revocation).await;
        })
    }
}

fn describes_api(call: &Call<'_>) -> bool {
    call.path.is_none()
        && call.head.method == Method::GET
        && !call.upgrades()
        && is_api_description(call.head.uri.path())
}
