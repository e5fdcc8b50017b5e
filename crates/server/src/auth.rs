//! `--auth caller`: who is calling, and what the apiserver would let them read.
//!
//! Every decision is upstream's own. It is asked for in a SelfSubjectAccessReview that is sent as
//! the caller, which checks the credential and the right in one step. A request that is not known
//! to be allowed is forwarded as the caller, and so gets the apiserver's own refusal.

mod caller;
mod certificate;
mod decisions;
mod identity;
mod impersonation;
mod names;
mod question;
mod review;
mod shortcuts;
mod upstream_check;
mod watch;

pub(crate) use self::{
    caller::{Caller, Credentials, subprotocols},
    identity::Identity,
    upstream_check::Unproven,
};
pub use self::{certificate::CREDENTIAL_ID, upstream_check::check_upstream};

use self::{
    certificate::UserFieldsWatch,
    decisions::{Answer, Decisions, Failure},
    names::Names,
    question::Question,
    upstream_check::UpstreamCheck,
};
use crate::{call::Call, refusal::Refusal, settings::CallerAuth};
use informerd_cache::{Reach, Registry, Upstream};
use prometheus::IntCounterVec;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

pub(crate) struct Auth {
    settings: CallerAuth,
    decisions: Arc<Decisions>,
    user_fields: UserFieldsWatch,
    pub(crate) names: Names,
    pub(crate) upstream_check: UpstreamCheck,
}

/// Whether a request may be answered from a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Allowed(Grant),
    Denied,
    /// Upstream could not be asked.
    Failed,
    /// The credential is new, and too many others are waiting for their first review.
    Crowded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    pub(crate) reach: Reach,
    /// How old the decision is, if only `--serve-stale` makes it last.
    pub(crate) stale: Option<Duration>,
}

impl Grant {
    /// What everyone has in shared mode.
    pub(crate) const FULL: Self = Self {
        reach: Reach::Cluster,
        stale: None,
    };
}

/// The questions of one request.
struct Inquiry<'a> {
    decisions: &'a Arc<Decisions>,
    /// The earliest, and the greatest, of those of its decisions.
    due: Instant,
    stale: Option<Duration>,
}

impl Auth {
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
    pub(crate) async fn admit(&self, caller: &Caller) -> Result<(), Refusal> {
        self.upstream_check.passed().await?;
        if caller.impersonation.is_none() || !caller.identity.borrows_credentials() {
            return Ok(());
        }
        let objection = Box::pin(self.inquiry().objection(caller)).await;
        objection
            .unwrap_or(Some(Refusal::ImpersonationUnchecked))
            .map_or(Ok(()), Err)
    }

    /// Whether the caller may do what `call` asks.
    pub(crate) async fn authorize(&self, caller: &Caller, call: &Call<'_>) -> Verdict {
        let (identity, question) = (&caller.identity, Question::of(call));
        match identity.shortcuts.find(&question) {
            Some(reach) if !identity.has_expired() => {
                Verdict::Allowed(Grant { reach, stale: None })
            }
            _ => Box::pin(self.decide(caller, &question)).await,
        }
    }

    /// Whether the caller may get one of informerd's own pages.
    pub(crate) async fn authorize_page(&self, caller: &Caller, path: &str) -> Verdict {
        self.decide(caller, &Question::page(path)).await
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

    async fn decide(&self, caller: &Caller, question: &Question<'_>) -> Verdict {
        let mut inquiry = self.inquiry();
        let reach = match inquiry.objection(caller).await {
            Ok(None) => inquiry.reach(caller, question).await,
            Ok(Some(_)) => return Verdict::Denied,
            Err(failure) => Err(failure),
        };
        match reach {
            Ok(Some(reach)) => Verdict::Allowed(Grant {
                reach,
                stale: inquiry.stale,
            }),
            Ok(None) | Err(Failure::Rejected) => Verdict::Denied,
            Err(Failure::Crowded) if !self.knows(caller) => Verdict::Crowded,
            Err(_) => Verdict::Failed,
        }
    }

    fn inquiry(&self) -> Inquiry<'_> {
        Inquiry {
            decisions: &self.decisions,
            due: Instant::now() + self.settings.ttl,
            stale: None,
        }
    }
}

impl Inquiry<'_> {
    /// Returns `None` for a denial.
    ///
    /// Wider questions come first, since one answer to them serves many requests. A webhook may
    /// allow a scope and still deny a name in it. So a wider grant counts only for a caller who
    /// may list the whole scope, and could read that object anyway.
    async fn reach(
        &mut self,
        caller: &Caller,
        question: &Question<'_>,
    ) -> Result<Option<Reach>, Failure> {
        let mut listable = Reach::Nothing;
        for (reach, wider) in question.wider() {
            if self.allows(caller, &wider.listing()).await? {
                listable = listable.max(reach);
                if wider == wider.listing() || self.allows(caller, &wider).await? {
                    caller.identity.shortcuts.add(&wider, listable, self.due);
                    return Ok(Some(listable));
                }
            }
        }
        Ok(self.allows(caller, question).await?.then_some(listable))
    }

    async fn allows(&mut self, caller: &Caller, question: &Question<'_>) -> Result<bool, Failure> {
        Ok(self.ask(&caller.identity, question).await? == Answer::Allowed)
    }

    async fn ask(
        &mut self,
        who: &Arc<Identity>,
        question: &Question<'_>,
    ) -> Result<Answer, Failure> {
        let decision = self.decisions.get(who, question).await?;
        self.due = self.due.min(decision.due);
        self.stale = self.stale.max(decision.stale);
        Ok(decision.answer)
    }

    /// Why the caller may not impersonate whom it asks to.
    ///
    /// A review that is sent with a token's `Impersonate-*` doesn't settle this: a cluster may
    /// allow impersonation for reviews and for nothing else.
    async fn objection(&mut self, caller: &Caller) -> Result<Option<Refusal>, Failure> {
        let Some(impersonation) = &caller.impersonation else {
            return Ok(None);
        };
        let target = match &impersonation.target {
            Ok(target) => target,
            Err(problem) => return Ok(Some(Refusal::BadImpersonation(problem))),
        };
        for attributes in target.rights_needed() {
            let question = Question::Resource(attributes);
            if let Answer::Denied(reason) = self.ask(&impersonation.by, &question).await? {
                let user = impersonation.by.subject().unwrap_or_default();
                let status = question.forbidden(user, &reason);
                return Ok(Some(Refusal::Forbidden(status.into())));
            }
        }
        Ok(None)
    }
}
