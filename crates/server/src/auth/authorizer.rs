//! Decides whether a caller may have an answer from a cache.

#[cfg(test)]
mod tests;

use super::{
    Caller, Identity,
    attributes::Attributes,
    decisions::{Decisions, Failure},
    pollers::Pollers,
    review::Decision,
    upstream_check::{UpstreamCheck, UpstreamUnchecked},
};
use crate::{
    request::{ApiError, RequestInfo},
    settings::CallerAuth,
};
use informerd_cacher::{ListPermission, Registry};
use informerd_task::Instant;
use informerd_upstream::Upstream;
use informerd_wire::{Encoding, GroupVersionResource};
use prometheus::IntCounterVec;
use std::{sync::Arc, time::Duration};

pub(crate) struct Authorizer {
    pub(super) settings: CallerAuth,
    registry: Arc<Registry>,
    decisions: Arc<Decisions>,
    pollers: Pollers,
    upstream_check: UpstreamCheck,
}

/// Whether a request may be answered from a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Authorization {
    Allowed(Grant),
    Denied,
    /// The credential has expired, or upstream has refused it.
    Rejected,
    /// Upstream could not be asked.
    Failed,
    /// The credential is new, and too many others are waiting for their first review.
    Throttled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    pub(crate) permission: ListPermission,
    /// How old the decision is, if only `--serve-stale` makes it last.
    pub(crate) stale: Option<Duration>,
}

impl Grant {
    /// Every caller's grant in shared mode.
    pub(crate) const FULL: Self = Self {
        permission: ListPermission::Cluster,
        stale: None,
    };
}

/// The scope that a request's first review asks about.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// The cluster, then the namespace, and last the request itself.
    Widest,
    /// Only the request itself, with the attributes that the apiserver would use.
    Request,
}

/// The reviews for one request.
struct AccessCheck<'a> {
    decisions: &'a Arc<Decisions>,
    /// When the first of the decisions is due to be renewed.
    due: Instant,
    /// The greatest age of a decision that only an outage makes last.
    stale: Option<Duration>,
}

impl Authorizer {
    pub(crate) fn new(upstream: &Upstream, registry: Arc<Registry>, settings: CallerAuth) -> Self {
        Self {
            decisions: Decisions::new(upstream.clone(), registry.clone(), settings),
            registry,
            pollers: Pollers::new(settings.ttl),
            upstream_check: UpstreamCheck::start(upstream.clone()),
            settings,
        }
    }

    /// Fails until upstream has shown that it tells one caller from another.
    pub(crate) async fn upstream_checks_callers(&self) -> Result<(), UpstreamUnchecked> {
        self.upstream_check.passed().await
    }

    /// Refuses a request that must not even be forwarded. Upstream checks a token's impersonation
    /// itself, but behind a certificate it sees only informerd.
    pub(crate) async fn admit(&self, caller: &Caller) -> Result<(), ApiError> {
        self.upstream_checks_callers()
            .await
            .map_err(ApiError::unavailable)?;
        if caller.impersonation.is_none() || !caller.identity.borrows_credentials() {
            return Ok(());
        }
        match Box::pin(self.access_check().check_impersonation(caller)).await {
            Ok(None) => Ok(()),
            Ok(Some(refusal)) => Err(refusal),
            Err(_) => Err(ApiError::unavailable(
                "upstream can't say whether this certificate's user may impersonate",
            )),
        }
    }

    /// Whether the caller may do what `request` asks.
    pub(crate) async fn authorize(&self, caller: &Caller, request: &RequestInfo) -> Authorization {
        let identity = &caller.identity;
        let attributes = Attributes::of(request);
        match identity.grants.find(&attributes) {
            Some(permission) if !identity.has_expired() => Authorization::Allowed(Grant {
                permission,
                stale: None,
            }),
            _ => Box::pin(self.decide_read(caller, request, &attributes)).await,
        }
    }

    /// Whether the caller may use a non-resource URL, such as one of informerd's own pages.
    pub(crate) async fn may_use_path(
        &self,
        caller: &Caller,
        verb: &'static str,
        path: &str,
    ) -> Result<bool, ApiError> {
        let grant = self
            .decide_or_refuse(caller, &Attributes::Path { verb, path })
            .await?;
        Ok(grant.is_some())
    }

    /// The right to list a type in `namespace`, or else in all, if the caller has that.
    pub(crate) async fn may_list(
        &self,
        caller: &Caller,
        resource: &GroupVersionResource,
        namespace: Option<&str>,
    ) -> Result<Option<Grant>, ApiError> {
        self.decide_or_refuse(caller, &Attributes::list(resource, namespace))
            .await
    }

    /// Whether the caller may learn which types the cluster serves.
    pub(crate) async fn may_discover(&self, caller: &Caller) -> Result<bool, ApiError> {
        self.may_use_path(caller, "get", "/apis").await
    }

    /// Whether upstream has accepted this credential lately.
    pub(crate) fn knows(&self, caller: &Caller) -> bool {
        self.decisions.knows(&caller.identity)
    }

    pub(crate) fn reviews(&self) -> &IntCounterVec {
        &self.decisions.reviews
    }

    pub(crate) fn note_accepted(&self, caller: &Caller) {
        self.decisions.note_accepted(&caller.identity);
    }

    async fn decide_read(
        &self,
        caller: &Caller,
        request: &RequestInfo,
        attributes: &Attributes<'_>,
    ) -> Authorization {
        let Some((_, everywhere)) = attributes.wider().next() else {
            return self.decide(caller, attributes, Scope::Request).await;
        };
        let [key, exact] =
            [everywhere, *attributes].map(|it| caller.identity.digest.with(&it.review(false)));
        let is_poll = self.pollers.note(key, exact);
        let scope = match is_poll {
            Some(true) if !self.needs_wide_grant(request) => Scope::Request,
            _ => Scope::Widest,
        };
        let authorization = self.decide(caller, attributes, scope).await;
        // Made-up tokens must not push real callers out.
        if is_poll.is_none() && self.knows(caller) {
            self.pollers.insert(key, exact);
        }
        authorization
    }

    /// Whether a poll must still be reviewed widely. Only a caller with a wide grant starts a cache
    /// on demand, and only the decisions that were in use when an outage began last through it.
    fn needs_wide_grant(&self, request: &RequestInfo) -> bool {
        let is_cached = |encoding| {
            let cacher = request.path.as_ref().and_then(|path| {
                self.registry
                    .find(&path.resource, path.namespace.as_deref(), encoding)
            });
            cacher.is_some_and(|it| it.snapshot().is_some())
        };
        !self.registry.limits().serve_stale.is_zero()
            || !(is_cached(Encoding::Json) || is_cached(Encoding::Protobuf))
    }

    async fn decide(
        &self,
        caller: &Caller,
        attributes: &Attributes<'_>,
        scope: Scope,
    ) -> Authorization {
        let mut check = self.access_check();
        let permission = match check.check_impersonation(caller).await {
            Ok(None) => check.list_permission(caller, attributes, scope).await,
            Ok(Some(_)) => return Authorization::Denied,
            Err(failure) => Err(failure),
        };
        match permission {
            Ok(Some(permission)) => Authorization::Allowed(Grant {
                permission,
                stale: check.stale,
            }),
            Ok(None) | Err(Failure::Forbidden) => Authorization::Denied,
            Err(Failure::Rejected) => Authorization::Rejected,
            Err(Failure::Throttled) if !self.knows(caller) => Authorization::Throttled,
            Err(_) => Authorization::Failed,
        }
    }

    /// Decides a request that upstream will never see, so any refusal has to be made here.
    async fn decide_or_refuse(
        &self,
        caller: &Caller,
        attributes: &Attributes<'_>,
    ) -> Result<Option<Grant>, ApiError> {
        let mut check = self.access_check();
        if let Some(refusal) = check.check_impersonation(caller).await? {
            return Err(refusal);
        }
        let permission = check
            .list_permission(caller, attributes, Scope::Widest)
            .await?;
        Ok(permission.map(|permission| Grant {
            permission,
            stale: check.stale,
        }))
    }

    fn access_check(&self) -> AccessCheck<'_> {
        AccessCheck {
            decisions: &self.decisions,
            due: Instant::now() + self.settings.ttl,
            stale: None,
        }
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Rejected | Failure::Forbidden => Self::unauthorized(),
            Failure::Throttled | Failure::Unanswered => {
                Self::too_many_requests("the apiserver has not said what you may do")
            }
        }
    }
}

impl AccessCheck<'_> {
    /// Returns how widely the reviews let the caller list the type, or `None` if the request is denied.
    ///
    /// Wider scopes are reviewed first, since one decision about them serves many requests. A
    /// webhook may allow a scope and still deny a name in it. So a wider grant counts only for a
    /// caller who may list the whole scope, and could read that object anyway.
    async fn list_permission(
        &mut self,
        caller: &Caller,
        attributes: &Attributes<'_>,
        scope: Scope,
    ) -> Result<Option<ListPermission>, Failure> {
        let mut listable = ListPermission::Nothing;
        for (permission, wider) in attributes.wider().filter(|_| scope == Scope::Widest) {
            if self.allows(caller, &wider.listing()).await? {
                listable = listable.max(permission);
                if wider == wider.listing() || self.allows(caller, &wider).await? {
                    caller.identity.grants.add(&wider, listable, self.due);
                    return Ok(Some(listable));
                }
            }
        }
        // A plain list is its own wider review. Without that, a poller in one encoding could never
        // start a cache beside one in the other.
        if let Some((own, _)) = attributes
            .wider()
            .find(|(_, wider)| wider.listing() == *attributes)
        {
            listable = listable.max(own);
        }
        Ok(self.allows(caller, attributes).await?.then_some(listable))
    }

    async fn allows(
        &mut self,
        caller: &Caller,
        attributes: &Attributes<'_>,
    ) -> Result<bool, Failure> {
        Ok(self.ask(&caller.identity, attributes).await? == Decision::Allowed)
    }

    async fn ask(
        &mut self,
        who: &Arc<Identity>,
        attributes: &Attributes<'_>,
    ) -> Result<Decision, Failure> {
        let cached = self.decisions.get(who, attributes).await?;
        self.due = self.due.min(cached.due);
        self.stale = self.stale.max(cached.stale);
        Ok(cached.decision)
    }

    /// Returns the refusal, if the caller may not impersonate the user that it names.
    ///
    /// A review that is sent with a token's `Impersonate-*` doesn't settle this: a cluster may
    /// allow impersonation for reviews and for nothing else.
    async fn check_impersonation(&mut self, caller: &Caller) -> Result<Option<ApiError>, Failure> {
        let Some(impersonation) = &caller.impersonation else {
            return Ok(None);
        };
        let target = match &impersonation.target {
            Ok(target) => target,
            Err(problem) => {
                return Ok(Some(ApiError::bad_request(format_args!(
                    "the Impersonate-* headers can't be used: {problem}"
                ))));
            }
        };
        for attributes in target.rights_needed() {
            let attributes = Attributes::Resource(attributes);
            if let Decision::Denied(reason) = self.ask(&impersonation.by, &attributes).await? {
                let user = impersonation.by.subject().unwrap_or_default();
                let status = attributes.forbidden(user, &reason);
                return Ok(Some(status.into()));
            }
        }
        Ok(None)
    }
}
