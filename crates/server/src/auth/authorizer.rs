//! Decides whether a caller may have an answer from a cache.

#[cfg(test)]
mod tests;

use super::{
    Caller,
    access_check::{AccessCheck, Grant, Scope},
    account::{Account, Accounts, Budget},
    attributes::Attributes,
    decisions::{Decisions, Failure},
    demand::Demand,
    upstream_check::{UpstreamCheck, UpstreamUnchecked},
};
use crate::{
    request::{ApiError, Bypass, RequestInfo},
    settings::CallerAuth,
};
use informerd_cacher::{Miss, Registry};
use informerd_task::Instant;
use informerd_upstream::Upstream;
use informerd_wire::{Encoding, GroupVersionResource, accept::Representation};
use prometheus::IntCounterVec;
use std::sync::Arc;

/// A credential causes no more reviews than it has made reads. The exceptions are the decisions that
/// forwarding can't stand in for, and `--serve-stale`: each has an [unlimited](Budget::unlimited) budget.
pub(crate) struct Authorizer {
    pub(super) settings: CallerAuth,
    registry: Arc<Registry>,
    decisions: Arc<Decisions>,
    accounts: Accounts,
    demand: Demand,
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

impl Authorizer {
    pub(crate) fn new(upstream: &Upstream, registry: Arc<Registry>, settings: CallerAuth) -> Self {
        Self {
            decisions: Decisions::new(upstream.clone(), registry.clone(), settings),
            registry,
            accounts: Accounts::new(),
            demand: Demand::new(settings.ttl),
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
        let mut check = self.access_check(caller, self.unlimited(caller));
        match Box::pin(check.check_impersonation()).await {
            Ok(None) => Ok(()),
            Ok(Some(refusal)) => Err(refusal),
            Err(_) => Err(ApiError::unavailable(
                "upstream can't say whether this certificate's user may impersonate",
            )),
        }
    }

    /// Counts a read, which earns its caller one review.
    pub(crate) fn note_read<'a>(&self, caller: &'a Caller) -> Budget<'a> {
        Budget::new(self.account(caller), 1)
    }

    /// Whether a cache may answer a read, or else the reason to forward it without a decision.
    pub(crate) async fn authorize_read(
        &self,
        caller: &Caller,
        request: &RequestInfo,
        budget: Budget<'_>,
    ) -> Result<Authorization, Bypass> {
        let identity = &caller.identity;
        let attributes = Attributes::of(request);
        match identity.grants.find(&attributes) {
            Some(permission) if !identity.has_expired() => Ok(Authorization::Allowed(Grant {
                permission,
                stale: None,
            })),
            _ => Box::pin(self.decide_read(caller, request, &attributes, budget)).await,
        }
    }

    /// Whether the caller may do what `request` asks, whatever its account holds.
    pub(crate) async fn authorize(&self, caller: &Caller, request: &RequestInfo) -> Authorization {
        let scope = match self.serves_stale() {
            true => Scope::Widest,
            false => Scope::Request,
        };
        let attributes = Attributes::of(request);
        let decided = Box::pin(self.decide(caller, &attributes, scope, self.unlimited(caller)));
        self.authorization(caller, decided.await)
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

    pub(super) fn account<'a>(&self, caller: &'a Caller) -> &'a Account {
        let own = caller.own();
        own.account.get_or_init(|| self.accounts.of(own.digest))
    }

    fn unlimited<'a>(&self, caller: &'a Caller) -> Budget<'a> {
        Budget::new(self.account(caller), 0).unlimited()
    }

    /// Only the decisions that are held when an outage begins last through it, so they must be wide.
    fn serves_stale(&self) -> bool {
        !self.registry.limits().serve_stale.is_zero()
    }

    async fn decide_read(
        &self,
        caller: &Caller,
        request: &RequestInfo,
        attributes: &Attributes<'_>,
        mut budget: Budget<'_>,
    ) -> Result<Authorization, Bypass> {
        let scope = if self.serves_stale() {
            Scope::Widest
        } else if self.needs_new_cache(request) {
            Scope::NewCache
        } else {
            Scope::Cheapest
        };
        if self.serves_stale() || request.cache_only.is_some() {
            budget = budget.unlimited();
        } else if self.is_cheaper_upstream(request).await {
            return Err(Bypass::Deferred);
        }
        match self.decide(caller, attributes, scope, budget).await {
            Err(Failure::NotAsked) if scope == Scope::NewCache => Err(Miss::NotCached.into()),
            Err(Failure::NotAsked) => Err(Bypass::Deferred),
            decided => Ok(self.authorization(caller, decided)),
        }
    }

    /// Whether a hit would take a proof as well as a review, for one small answer.
    async fn is_cheaper_upstream(&self, request: &RequestInfo) -> bool {
        // Another instance's read is for many, and its proof serves other instances too.
        let (Some(path), Ok(read), None) = (&request.path, &request.read, request.purpose) else {
            return false;
        };
        let namespace = path.namespace.as_deref();
        let find = |encoding| self.registry.find(&path.resource, namespace, encoding);
        let in_protobuf = prefers_protobuf(request).then(|| find(Encoding::Protobuf));
        match in_protobuf.flatten().or_else(|| find(Encoding::Json)) {
            Some(cacher) => cacher.is_cheaper_upstream(namespace, read).await,
            None => false,
        }
    }

    /// Whether only a cache that is yet to be started on demand could answer a read.
    fn needs_new_cache(&self, request: &RequestInfo) -> bool {
        let (Some(path), Ok(_)) = (&request.path, &request.read) else {
            return false;
        };
        let is_cached = |encoding| {
            let namespace = path.namespace.as_deref();
            let cacher = self.registry.find(&path.resource, namespace, encoding);
            cacher.is_some_and(|it| it.snapshot().is_some())
        };
        !(self.registry.catalog().may_be_configured(&path.resource)
            || is_cached(Encoding::Json)
            || (is_cached(Encoding::Protobuf) && prefers_protobuf(request)))
    }

    async fn decide(
        &self,
        caller: &Caller,
        attributes: &Attributes<'_>,
        scope: Scope,
        budget: Budget<'_>,
    ) -> Result<Option<Grant>, Failure> {
        let mut check = self.access_check(caller, budget);
        match check.check_impersonation().await? {
            Some(_) => Ok(None),
            None => check.grant(attributes, scope).await,
        }
    }

    fn authorization(
        &self,
        caller: &Caller,
        decided: Result<Option<Grant>, Failure>,
    ) -> Authorization {
        match decided {
            Ok(Some(grant)) => Authorization::Allowed(grant),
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
        let mut check = self.access_check(caller, self.unlimited(caller));
        if let Some(refusal) = check.check_impersonation().await? {
            return Err(refusal);
        }
        Ok(check.grant(attributes, Scope::Widest).await?)
    }

    fn access_check<'a>(&'a self, caller: &'a Caller, budget: Budget<'a>) -> AccessCheck<'a> {
        AccessCheck {
            decisions: &self.decisions,
            demand: &self.demand,
            caller,
            budget,
            due: Instant::now() + self.settings.ttl,
            stale: None,
        }
    }
}

fn prefers_protobuf(request: &RequestInfo) -> bool {
    request.preferred() == Some(Representation::Object(Encoding::Protobuf))
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Rejected | Failure::Forbidden => Self::unauthorized(),
            Failure::Throttled | Failure::Unanswered | Failure::NotAsked => {
                Self::too_many_requests("the apiserver has not said what you may do")
            }
        }
    }
}
