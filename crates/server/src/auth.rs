//! `--auth caller`: who is calling, and what the apiserver would let them read.
//!
//! Every decision is upstream's own. It is asked for in a SelfSubjectAccessReview that is sent as
//! the caller, which checks the credential and the right in one step. A request that is not known
//! to be allowed is forwarded as the caller, and so gets the apiserver's own refusal.

mod attributes;
mod caller;
mod certificate;
mod decisions;
mod grant_cache;
mod identity;
mod impersonation;
mod names;
mod review;
pub(crate) mod shared_mode;
mod upstream_check;
mod watch;

pub(crate) use self::{
    caller::{Caller, Credentials, subprotocols},
    identity::Identity,
    upstream_check::Unproven,
};
pub use self::{certificate::CREDENTIAL_ID, upstream_check::check_upstream};

use self::{
    attributes::Attributes,
    certificate::UserFieldsWatch,
    decisions::{Decision, Decisions, Failure},
    names::Names,
    upstream_check::UpstreamCheck,
};
use crate::{request::error::ApiError, request::info::RequestInfo, settings::CallerAuth};
use informerd_cache::{ListPermission, Registry};
use informerd_upstream::Upstream;
use prometheus::IntCounterVec;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

pub(crate) struct Authorizer {
    settings: CallerAuth,
    decisions: Arc<Decisions>,
    user_fields: UserFieldsWatch,
    pub(crate) names: Names,
    pub(crate) upstream_check: UpstreamCheck,
}

/// Whether a request may be answered from a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Authorization {
    Allowed(Grant),
    Denied,
    /// Upstream could not be asked.
    Failed,
    /// The credential is new, and too many others are waiting for their first review.
    Throttled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    pub(crate) reach: ListPermission,
    /// How old the decision is, if only `--serve-stale` makes it last.
    pub(crate) stale: Option<Duration>,
}

impl Grant {
    /// What everyone has in shared mode.
    pub(crate) const FULL: Self = Self {
        reach: ListPermission::Cluster,
        stale: None,
    };
}

/// The questions of one request.
struct AccessCheck<'a> {
    decisions: &'a Arc<Decisions>,
    /// The earliest, and the greatest, of those of its decisions.
    due: Instant,
    stale: Option<Duration>,
}

impl Authorizer {
    pub(crate) fn new(upstream: &Upstream, registry: Arc<Registry>, settings: CallerAuth) -> Self {
        Self {
            decisions: Decisions::new(upstream.clone(), registry, settings),
            user_fields: UserFieldsWatch::new(upstream.clone()),
            names: Names::new(upstream.clone()),
            upstream_check: UpstreamCheck::start(upstream.clone()),
            settings,
        }
    }

    /// Fails for a certificate while it is not known what upstream would read in it. An authorizer
    /// that revokes by the credential's id would otherwise not be obeyed.
    pub(crate) async fn identify(
        &self,
        credentials: &Credentials,
        headers: &http::HeaderMap,
    ) -> Result<Caller, Unproven> {
        let fields = match credentials.has_certificate() {
            true => Some(
                Box::pin(self.user_fields.get())
                    .await
                    .ok_or(Unproven::CertificatesUnknown)?,
            ),
            false => None,
        };
        Ok(credentials.identify(headers, fields))
    }

    /// Refuses what must not even be forwarded. Upstream checks a token's impersonation itself, but
    /// in that of a certificate it sees only informerd.
    pub(crate) async fn admit(&self, caller: &Caller) -> Result<(), ApiError> {
        self.upstream_check.passed().await?;
        if caller.impersonation.is_none() || !caller.identity.borrows_credentials() {
            return Ok(());
        }
        let check_impersonation = Box::pin(self.inquiry().check_impersonation(caller)).await;
        check_impersonation
            .unwrap_or(Some(ApiError::ImpersonationUnchecked))
            .map_or(Ok(()), Err)
    }

    /// Whether the caller may do what `call` asks.
    pub(crate) async fn authorize(&self, caller: &Caller, call: &RequestInfo<'_>) -> Authorization {
        let (identity, question) = (&caller.identity, Attributes::of(call));
        match identity.grants.find(&question) {
            Some(reach) if !identity.has_expired() => {
                Authorization::Allowed(Grant { reach, stale: None })
            }
            _ => Box::pin(self.decide(caller, &question)).await,
        }
    }

    /// Whether the caller may get one of informerd's own pages.
    pub(crate) async fn authorize_page(&self, caller: &Caller, path: &str) -> Authorization {
        self.decide(caller, &Attributes::page(path)).await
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

    async fn decide(&self, caller: &Caller, question: &Attributes<'_>) -> Authorization {
        let mut inquiry = self.inquiry();
        let reach = match inquiry.check_impersonation(caller).await {
            Ok(None) => inquiry.reach(caller, question).await,
            Ok(Some(_)) => return Authorization::Denied,
            Err(failure) => Err(failure),
        };
        match reach {
            Ok(Some(reach)) => Authorization::Allowed(Grant {
                reach,
                stale: inquiry.stale,
            }),
            Ok(None) | Err(Failure::Rejected) => Authorization::Denied,
            Err(Failure::Throttled) if !self.knows(caller) => Authorization::Throttled,
            Err(_) => Authorization::Failed,
        }
    }

    fn inquiry(&self) -> AccessCheck<'_> {
        AccessCheck {
            decisions: &self.decisions,
            due: Instant::now() + self.settings.ttl,
            stale: None,
        }
    }
}

impl AccessCheck<'_> {
    /// Returns `None` for a denial.
    ///
    /// Wider questions come first, since one answer to them serves many requests. A webhook may
    /// allow a scope and still deny a name in it. So a wider grant counts only for a caller who
    /// may list the whole scope, and could read that object anyway.
    async fn reach(
        &mut self,
        caller: &Caller,
        question: &Attributes<'_>,
    ) -> Result<Option<ListPermission>, Failure> {
        let mut listable = ListPermission::Nothing;
        for (reach, wider) in question.wider() {
            if self.allows(caller, &wider.listing()).await? {
                listable = listable.max(reach);
                if wider == wider.listing() || self.allows(caller, &wider).await? {
                    caller.identity.grants.add(&wider, listable, self.due);
                    return Ok(Some(listable));
                }
            }
        }
        Ok(self.allows(caller, question).await?.then_some(listable))
    }

    async fn allows(
        &mut self,
        caller: &Caller,
        question: &Attributes<'_>,
    ) -> Result<bool, Failure> {
        Ok(self.ask(&caller.identity, question).await? == Decision::Allowed)
    }

    async fn ask(
        &mut self,
        who: &Arc<Identity>,
        question: &Attributes<'_>,
    ) -> Result<Decision, Failure> {
        let decision = self.decisions.get(who, question).await?;
        self.due = self.due.min(decision.due);
        self.stale = self.stale.max(decision.stale);
        Ok(decision.answer)
    }

    /// Why the caller may not impersonate whom it asks to.
    ///
    /// A review that is sent with a token's `Impersonate-*` doesn't settle this: a cluster may
    /// allow impersonation for reviews and for nothing else.
    async fn check_impersonation(&mut self, caller: &Caller) -> Result<Option<ApiError>, Failure> {
        let Some(impersonation) = &caller.impersonation else {
            return Ok(None);
        };
        let target = match &impersonation.target {
            Ok(target) => target,
            Err(problem) => return Ok(Some(ApiError::BadImpersonation(problem))),
        };
        for attributes in target.rights_needed() {
            let question = Attributes::Resource(attributes);
            if let Decision::Denied(reason) = self.ask(&impersonation.by, &question).await? {
                let user = impersonation.by.subject().unwrap_or_default();
                let status = question.forbidden(user, &reason);
                return Ok(Some(ApiError::Forbidden(status.into())));
            }
        }
        Ok(None)
    }
}
