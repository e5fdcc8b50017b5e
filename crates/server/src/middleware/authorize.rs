use super::{Authenticated, Authorized, Next, PutOffReview, Reply, ReplyFuture};
use crate::{
    auth::{
        Authorization, Authorizer, Caller, Grant, Mode, check_read_only, parent_segment, revocation,
    },
    consistency::{AutoConsistency, Freshness},
    request::{ApiError, Bypass, RequestInfo, WatchEnd, elements},
    switch::Switch,
    tunables::ReadOnly,
};
use axum::body::Body;
use http::{StatusCode, header};
use informerd_cacher::{Catalog, Miss};
use informerd_upstream::Upstream;
use informerd_wire::{options::Read, path::has_parent_segment};
use std::{
    convert::Infallible,
    sync::{Arc, Once},
    task::{Context, Poll},
};
use tower::{Service, ServiceExt};

/// Refuses an API request, or decides whether a cache may answer it.
#[derive(Clone)]
pub(crate) struct Authorize<S> {
    inner: S,
    rules: Arc<Rules>,
}

struct Rules {
    mode: Mode,
    read_only: ReadOnly,
    catalog: Arc<Catalog>,
    /// Present if a controller's GETs are always forwarded.
    consistency: Option<Arc<AutoConsistency>>,
    switch: Arc<Switch>,
    upstream: Upstream,
    logged_loop: Once,
}

impl<S> Authorize<S> {
    pub(crate) fn new(
        inner: S,
        mode: Mode,
        read_only: ReadOnly,
        catalog: Arc<Catalog>,
        consistency: Option<Arc<AutoConsistency>>,
        switch: Arc<Switch>,
        upstream: Upstream,
    ) -> Self {
        let rules = Arc::new(Rules {
            mode,
            read_only,
            catalog,
            consistency,
            switch,
            upstream,
            logged_loop: Once::new(),
        });
        Self { inner, rules }
    }
}

impl<S: Next<Authorized>> Service<Authenticated> for Authorize<S> {
    type Response = Reply;
    type Error = Infallible;
    type Future = ReplyFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(
        &mut self,
        Authenticated {
            info,
            mut body,
            caller,
        }: Authenticated,
    ) -> ReplyFuture {
        let Self { inner, rules } = self.clone();
        Box::pin(async move {
            let is_bypassed = rules.switch.is_on() && info.upstream_can_answer();
            let checked = rules.check(&info, &mut body, caller.as_ref(), is_bypassed);
            let grant = match checked.await {
                Ok(grant) => grant,
                Err(error) => return Ok(Reply::refused(error)),
            };
            let put_off_review = is_bypassed.then(|| rules.put_off_review(&info, caller.clone()));
            let is_allowed = caller.is_some() && grant.is_ok();
            let watch_end = info
                .is_watch()
                .then(|| rules.watch_end(&info, caller.as_ref()));
            let request = Authorized {
                info,
                body,
                caller,
                grant,
                put_off_review,
                watch_end,
            };
            Ok(Reply {
                is_allowed,
                ..inner.oneshot(request).await?
            })
        })
    }
}

impl Rules {
    async fn check(
        &self,
        request: &RequestInfo,
        body: &mut Body,
        caller: Option<&Caller>,
        is_bypassed: bool,
    ) -> Result<Result<Grant, Bypass>, ApiError> {
        self.check_route(request)?;
        if self.read_only.get() {
            check_read_only(request)?;
        }
        match (&self.mode, caller) {
            (Mode::Shared(guard), _) => guard.check(request, body).await?,
            (Mode::Caller(authorizer), Some(caller)) if is_bypassed => {
                authorizer.admit(caller).await?;
            }
            (Mode::Caller(authorizer), Some(caller)) => {
                return self.review(authorizer, caller, request).await;
            }
            (Mode::Caller(_), None) => {
                return Err(ApiError::forbidden("the request has no caller"));
            }
        }
        Ok(match is_bypassed {
            true => Err(Bypass::Switch),
            false => Ok(Grant::FULL),
        })
    }

    fn put_off_review(
        self: &Arc<Self>,
        request: &Arc<RequestInfo>,
        caller: Option<Caller>,
    ) -> PutOffReview {
        let (rules, request) = (self.clone(), request.clone());
        Box::pin(async move {
            let (Mode::Caller(authorizer), Some(caller)) = (&rules.mode, &caller) else {
                return Ok(Grant::FULL);
            };
            let reviewed = rules.review(authorizer, caller, &request).await;
            reviewed.unwrap_or(Err(Bypass::Unreviewed))
        })
    }

    /// Refuses a request that would not end up at the apiserver.
    fn check_route(&self, request: &RequestInfo) -> Result<(), ApiError> {
        const LOOP: &str = "the request came back in a loop: the kubeconfig must lead to the cluster, not to informerd itself";
        if elements(&request.head.headers, header::VIA).any(|hop| self.upstream.via() == hop) {
            self.logged_loop.call_once(|| tracing::error!("{LOOP}"));
            return Err(ApiError::new(StatusCode::LOOP_DETECTED, LOOP));
        }
        // Whatever else the gateway serves, such as other clusters, is not for informerd's callers.
        if !self.upstream.path_prefix().is_empty() && has_parent_segment(request.head.uri.path()) {
            return Err(parent_segment());
        }
        Ok(())
    }

    async fn review(
        &self,
        authorizer: &Authorizer,
        caller: &Caller,
        request: &RequestInfo,
    ) -> Result<Result<Grant, Bypass>, ApiError> {
        let is_read = request.head.method.is_safe();
        let budget = is_read.then(|| authorizer.note_read(caller));
        authorizer.admit(caller).await?;
        let Some(budget) = budget else {
            return Ok(Err(Bypass::Write));
        };
        // A request that is forwarded in any case needs no review: upstream authorizes it.
        match (&request.path, &request.read) {
            // This comes first, so that its reason doesn't tell a stranger which types are cached.
            (_, Ok(Read::Get(_))) if self.must_be_current(request, caller) => {
                return Ok(Err(Miss::Unproven.into()));
            }
            (Some(path), Ok(_))
                if !self.catalog.may_hold(&path.resource) && request.cache_only.is_none() =>
            {
                return Ok(Err(Miss::NotCached.into()));
            }
            (_, Err(bypass)) if !request.is_discovery() => return Ok(Err(*bypass)),
            _ => {}
        }
        match authorizer.authorize_read(caller, request, budget).await {
            Ok(Authorization::Allowed(grant)) => Ok(Ok(grant)),
            Ok(Authorization::Denied | Authorization::Rejected) => Ok(Err(Bypass::Unauthorized)),
            Ok(Authorization::Failed) => Ok(Err(Bypass::Unreviewed)),
            Err(bypass) => Ok(Err(bypass)),
            Ok(Authorization::Throttled) => Err(ApiError::too_many_requests(
                "too many new credentials are waiting for their first review",
            )),
        }
    }

    fn must_be_current(&self, request: &RequestInfo, caller: &Caller) -> bool {
        let freshness = Freshness::of(request, Some(caller), self.consistency.as_deref());
        matches!(freshness, Freshness::Current(_))
    }

    fn watch_end(&self, request: &Arc<RequestInfo>, caller: Option<&Caller>) -> WatchEnd {
        let end = WatchEnd::at_shutdown(&request.connection);
        match (&self.mode, caller) {
            (Mode::Caller(authorizer), Some(caller)) => end.or_after(revocation(
                authorizer.clone(),
                caller.clone(),
                request.clone(),
            )),
            _ => end,
        }
    }
}
