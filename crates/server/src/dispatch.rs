//! The end of an API request's way: a cache answers it, or else it is forwarded.

mod bypass;
#[cfg(test)]
mod tests;

pub(crate) use self::bypass::MAX_REHEARSALS;

use self::bypass::ToUpstream;
use crate::{
    admission::Admission,
    auth::{Caller, Grant},
    consistency::{AutoConsistency, Freshness},
    discovery::DiscoveryCache,
    forward::{ForwardError, Forwarder, Forwarding},
    middleware::{Authorized, Reply},
    read::{CacheService, ReadError},
    request::{
        ApiError, Bypass, CacheOnly, Outcome, RequestInfo, WatchEnd, bad_gateway, broken_off,
        mark_stale,
    },
    stats::RequestStats,
};
use http::Method;
use informerd_cacher::Miss;
use informerd_upstream::Error;
use informerd_wire::options::Read;
use std::{sync::Arc, time::Duration};
use tokio::{sync::Semaphore, time::sleep};

/// Even in a known outage, a controller's read waits this long, in case upstream has just returned.
const OFFLINE_TIMEOUT: Duration = Duration::from_secs(1);

const UNPROVEN: Bypass = Bypass::Cache(Miss::Unproven);

pub(crate) struct Dispatcher {
    pub(crate) admission: Admission,
    /// Present under `--consistency auto`, if a caller can delete through this instance.
    pub(crate) consistency: Option<Arc<AutoConsistency>>,
    pub(crate) caches: CacheService,
    pub(crate) discovery: Arc<DiscoveryCache>,
    pub(crate) forwarder: Forwarder,
    pub(crate) stats: Arc<RequestStats>,
    /// A permit for each read whose verdict under `--bypass` is still to come.
    pub(crate) rehearsals: Arc<Semaphore>,
}

impl Dispatcher {
    /// The slow paths are boxed, to keep the future of a hit small.
    pub(crate) async fn dispatch(self: &Arc<Self>, mut request: Authorized) -> Reply {
        let (info, caller) = (&*request.info, request.caller.as_ref());
        let consistency = self.consistency.as_deref();
        if let Some(mut end) = request.watch_end.take() {
            let permit = match self.admission.watch(info, caller) {
                Ok(permit) => permit,
                Err(error) => return Reply::refused(error),
            };
            let open = consistency.and_then(|it| it.watch(info, caller));
            if info.upstream_can_answer() {
                end.successor = Some(Arc::new(ToUpstream {
                    dispatcher: self.clone(),
                    request: request.info.clone(),
                    caller: request.caller.clone(),
                    room: Default::default(),
                }));
            }
            request.watch_end = Some(end.holding((permit, open)));
        }
        let freshness = Freshness::of(info, caller, consistency);
        if let Some(review) = request.put_off_review.take() {
            return Box::pin(self.bypass(request, review, freshness)).await;
        }
        let answered = match request.grant {
            Err(bypass) => Err(bypass),
            _ if self.is_always_forwarded(info, freshness) => Err(UNPROVEN),
            Ok(grant) => {
                let watch_end = request.watch_end.as_ref();
                self.answer(info, caller, grant, freshness, watch_end).await
            }
        };
        match (answered, request.grant) {
            (Ok(reply), _) => reply,
            (Err(UNPROVEN), Ok(grant)) if freshness != Freshness::Live && self.serves_stale() => {
                Box::pin(self.forward_unless_offline(request, UNPROVEN, grant, freshness)).await
            }
            (Err(Bypass::Switch), Ok(grant)) => {
                Box::pin(self.forward_until_caught_up(request, grant, freshness)).await
            }
            (Err(bypass), _) => Box::pin(self.forward(request, bypass, freshness)).await,
        }
    }

    fn serves_stale(&self) -> bool {
        !self.caches.registry.limits().serve_stale.is_zero()
    }

    /// Whether no cache could answer a read, which therefore must not start one.
    fn is_always_forwarded(&self, request: &RequestInfo, freshness: Freshness) -> bool {
        matches!(
            (&request.read, freshness),
            (Ok(Read::Get(_)), Freshness::Current(_))
        ) && !self.serves_stale()
    }

    async fn answer(
        &self,
        info: &RequestInfo,
        caller: Option<&Caller>,
        grant: Grant,
        freshness: Freshness,
        watch_end: Option<&WatchEnd>,
    ) -> Result<Reply, Bypass> {
        let (outcome, mut response) = if info.is_discovery() {
            match Box::pin(self.discovery.answer(info, caller, &self.admission)).await {
                Ok(answered) => answered,
                Err(ForwardError::Refused(error)) => return Ok(Reply::refused(error)),
                Err(ForwardError::Upstream(error)) => {
                    return Ok(upstream_failed(info, error, Bypass::Discovery, caller));
                }
            }
        } else {
            let answer = self
                .caches
                .answer(info, caller, grant.permission, freshness, watch_end);
            match answer.await {
                Ok(response) => (Outcome::Hit, response),
                Err(ReadError::Bypass(bypass)) => return Err(bypass),
                Err(ReadError::Refused(error)) => return Ok(Reply::refused(error)),
            }
        };
        if let (Outcome::Hit, Some(age)) = (outcome, grant.stale) {
            mark_stale(&mut response, age);
        }
        Ok(Reply::new(Some(outcome), response))
    }

    /// A stale answer is safe for a controller only while its deletes can't reach upstream either.
    /// A cache is also stale while it lags or lists again, so upstream is tried first.
    async fn forward_unless_offline(
        &self,
        request: Authorized,
        bypass: Bypass,
        grant: Grant,
        freshness: Freshness,
    ) -> Reply {
        let (info, caller) = (request.info.clone(), request.caller.clone());
        let watch_end = request.watch_end.clone();
        let (caller, watch_end) = (caller.as_ref(), watch_end.as_ref());
        let stale = || self.answer(&info, caller, grant, Freshness::Offline, watch_end);
        let once_offline = async {
            loop {
                sleep(OFFLINE_TIMEOUT).await;
                self.forwarder.upstream.outage().await;
                if let Ok(reply) = stale().await {
                    return reply;
                }
            }
        };
        tokio::select! {
            reply = self.forward(request, bypass, freshness) => {
                // An overloaded apiserver fails one request, and may well take the next.
                if matches!(reply.response.status().as_u16(), 502..=504)
                    && let Ok(stale) = stale().await
                    && !self.forwarder.upstream.is_reachable().await
                {
                    return stale;
                }
                reply
            }
            reply = once_offline => reply,
        }
    }

    async fn forward(&self, request: Authorized, bypass: Bypass, freshness: Freshness) -> Reply {
        let Authorized {
            info,
            body,
            caller,
            watch_end,
            ..
        } = request;
        // Of the reads that only a cache can answer, a denied one goes upstream, for its 401 or 403.
        if let Some(feature) = info.cache_only.filter(|_| bypass != Bypass::Unauthorized) {
            return Reply::refused(self.caches.unavailable(&info, feature, bypass));
        }
        let forwarded = async {
            let (watch_end, permit) = match watch_end {
                Some(end) => (Some(end.holding(self.admission.forward_watch()?)), None),
                None => (
                    None,
                    Some(self.admission.forward(&info, caller.as_ref()).await?),
                ),
            };
            let forwarding = Forwarding {
                bypass,
                freshness,
                watch_end,
                permit,
            };
            let forward = self
                .forwarder
                .forward(&info, body, caller.as_ref(), forwarding);
            forward.await
        };
        match (forwarded.await, info.cache_only) {
            (Ok(response), Some(feature)) if !matches!(response.status().as_u16(), 401 | 403) => {
                Reply::refused(allowed_against_review(feature, caller.as_ref()))
            }
            (Ok(response), _) => Reply::new(Some(Outcome::Forwarded(bypass)), response),
            (Err(ForwardError::Refused(error)), _) => Reply::refused(error),
            (Err(ForwardError::Upstream(error)), _) => {
                upstream_failed(&info, error, bypass, caller.as_ref())
            }
        }
    }
}

/// The error for a read that only a cache can answer, which a review denied and upstream allowed.
fn allowed_against_review(feature: CacheOnly, caller: Option<&Caller>) -> ApiError {
    match caller.and_then(Caller::impersonates) {
        // Constrained impersonation passes upstream and never a review, so no retry would help.
        Some(_) => ApiError::forbidden(
            "only the cache can answer this read, and a review has denied it; as another user it takes the verb `impersonate`, for which a narrower verb is not enough",
        ),
        // The caller has just been given the right.
        None => feature.unavailable(Bypass::Unreviewed),
    }
}

fn upstream_failed(
    request: &RequestInfo,
    error: Error,
    bypass: Bypass,
    caller: Option<&Caller>,
) -> Reply {
    let message = match (error, caller) {
        // A plugin's message is for the operator, who in shared mode is the caller too.
        (Error::Credentials(_), Some(_)) => {
            "its own credentials for the apiserver can't be used; its log has the cause".to_owned()
        }
        (error, _) => error.to_string(),
    };
    let mut response = bad_gateway(request.head.uri.path(), &message);
    // client-go drops an Event after any whole error, and keeps it only if the connection fails: see
    // `recordEvent` in its `tools/record/event.go`. Other requests are retried after a 502 too.
    let is_event = request
        .path
        .as_ref()
        .is_some_and(|it| it.resource.is_event());
    if is_event && matches!(request.head.method, Method::POST | Method::PATCH) {
        response = broken_off(response);
    }
    Reply::new(Some(Outcome::Forwarded(bypass)), response)
}
