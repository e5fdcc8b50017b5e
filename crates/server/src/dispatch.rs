//! The end of an API request's way: a cache answers it, or else it is forwarded.

use crate::{
    admission::Admission,
    auth::{Caller, Grant},
    discovery::DiscoveryCache,
    forward::{ForwardError, Forwarder},
    middleware::{Authorized, Reply},
    read::{CacheService, ReadError},
    request::{Bypass, Outcome, RequestInfo, WatchEnd, bad_gateway, mark_stale},
};
use informerd_upstream::Error;
use std::sync::Arc;

pub(crate) struct Dispatcher {
    pub(crate) admission: Admission,
    pub(crate) caches: CacheService,
    pub(crate) discovery: Arc<DiscoveryCache>,
    pub(crate) forwarder: Forwarder,
}

impl Dispatcher {
    /// The slow paths are boxed, to keep the future of a hit small.
    pub(crate) async fn dispatch(&self, mut request: Authorized) -> Reply {
        if let Some(end) = request.watch_end.take() {
            match self.admission.watch(&request.info, request.caller.as_ref()) {
                Ok(permit) => request.watch_end = Some(end.holding(permit)),
                Err(error) => return Reply::refused(error),
            }
        }
        let bypass = match request.grant {
            Ok(grant) => match self
                .answer(
                    &request.info,
                    request.caller.as_ref(),
                    grant,
                    request.watch_end.as_ref(),
                )
                .await
            {
                Ok(reply) => return reply,
                Err(bypass) => bypass,
            },
            Err(bypass) => bypass,
        };
        Box::pin(self.forward(request, bypass)).await
    }

    async fn answer(
        &self,
        info: &RequestInfo,
        caller: Option<&Caller>,
        grant: Grant,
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
            match self.caches.answer(info, grant.permission, watch_end).await {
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

    async fn forward(&self, request: Authorized, bypass: Bypass) -> Reply {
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
            self.forwarder
                .forward(&info, body, caller.as_ref(), bypass, watch_end, permit)
                .await
        };
        match (forwarded.await, info.cache_only) {
            // The caller has just been given the right, and upstream's answer is not the one it wants.
            (Ok(response), Some(feature)) if !matches!(response.status().as_u16(), 401 | 403) => {
                Reply::refused(feature.unavailable(Bypass::Unreviewed))
            }
            (Ok(response), _) => Reply::new(Some(Outcome::Forwarded(bypass)), response),
            (Err(ForwardError::Refused(error)), _) => Reply::refused(error),
            (Err(ForwardError::Upstream(error)), _) => {
                upstream_failed(&info, error, bypass, caller.as_ref())
            }
        }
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
    let response = bad_gateway(request.head.uri.path(), &message);
    Reply::new(Some(Outcome::Forwarded(bypass)), response)
}
