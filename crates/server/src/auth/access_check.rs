//! Picks the reviews that decide one request, within its budget.

use super::{
    Caller, Identity,
    account::Budget,
    attributes::Attributes,
    decisions::{Decisions, Failure, Question},
    demand::{Demand, Worth},
    review::Decision,
};
use crate::request::ApiError;
use informerd_cacher::ListPermission;
use informerd_task::Instant;
use std::{iter, sync::Arc, time::Duration};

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

/// Which scopes the reviews of a request ask about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Only the request itself, with the attributes that the apiserver would use.
    Request,
    /// The request itself, until the caller's reads make a wider scope cheaper.
    Cheapest,
    /// One that lets the read start a cache. It has none, so a narrower decision would be wasted.
    NewCache,
    /// The cluster, then the namespace, and last the request itself.
    Widest,
}

pub(super) struct AccessCheck<'a> {
    pub(super) decisions: &'a Arc<Decisions>,
    pub(super) demand: &'a Demand,
    pub(super) caller: &'a Caller,
    pub(super) budget: Budget<'a>,
    /// When the first of the decisions is due to be renewed.
    pub(super) due: Instant,
    /// The greatest age of a decision that only an outage makes last.
    pub(super) stale: Option<Duration>,
}

impl AccessCheck<'_> {
    /// Returns `None` if the request is denied.
    pub(super) async fn grant(
        &mut self,
        attributes: &Attributes<'_>,
        scope: Scope,
    ) -> Result<Option<Grant>, Failure> {
        let identity = &self.caller.identity;
        let exact = Question::new(identity, attributes);
        let is_held =
            |wider| questions(identity, wider, scope).all(|it| self.decisions.is_allowed(&it));
        let held = attributes.wider().find(|(_, wider)| is_held(*wider));
        let mut listable = ListPermission::Nothing;
        for (permission, wider) in attributes.wider() {
            let asks = match (scope, held) {
                (Scope::Request, _) => false,
                (Scope::Widest, _) => true,
                // A read that a decision covers waits for no other.
                (_, Some((held, _))) => permission == held,
                (Scope::Cheapest, None) if self.decisions.price(&exact) == 0 => false,
                (_, None) => {
                    let questions = Vec::from_iter(questions(identity, wider, scope));
                    self.can_ask(&questions, least_worth(attributes, permission, scope))?
                }
            };
            if !asks {
                continue;
            }
            let mut questions = questions(identity, wider, scope);
            if let Some(whole) = questions.next()
                && self.allows(&whole).await?
            {
                listable = listable.max(permission);
                if let Some(verb) = questions.next()
                    && !self.allows(&verb).await?
                {
                    continue;
                }
                identity.grants.add(&wider, listable, self.due);
                return Ok(Some(self.granting(listable)));
            }
        }
        // A plain list or watch is its own wider review.
        if let Some((own, _)) = attributes.wider().find(|(_, wider)| wider == attributes) {
            listable = listable.max(own);
        }
        if scope == Scope::NewCache
            && listable == ListPermission::Nothing
            && self.budget.is_limited()
        {
            return Err(Failure::NotAsked);
        }
        if !self.allows(&exact).await? {
            return Ok(None);
        }
        if attributes.is_get_by_name() && scope != Scope::Request {
            identity.grants.add(attributes, listable, self.due);
        }
        Ok(Some(self.granting(listable)))
    }

    /// Returns the refusal, if the caller may not impersonate the user that it names.
    ///
    /// A review that is sent with a token's `Impersonate-*` doesn't settle this: a cluster may
    /// allow impersonation for reviews and for nothing else.
    pub(super) async fn check_impersonation(&mut self) -> Result<Option<ApiError>, Failure> {
        let Some(impersonation) = &self.caller.impersonation else {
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
        let rights = target.rights_needed().into_iter().map(Attributes::Resource);
        let rights = Vec::from_iter(rights);
        let questions = rights.iter().map(|it| Question::new(&impersonation.by, it));
        let questions = Vec::from_iter(questions);
        // These are of no use without one more, for the read itself.
        let price = self.price(&questions);
        if price > 0 && !self.budget.reserve(price + 1) {
            return Err(Failure::NotAsked);
        }
        for (right, question) in rights.iter().zip(&questions) {
            if let Decision::Denied(reason) = self.ask(question).await? {
                let user = impersonation.by.subject().unwrap_or_default();
                return Ok(Some(right.forbidden(user, &reason).into()));
            }
        }
        Ok(None)
    }

    /// Whether to ask the `questions` of one wide grant, for a read that no decision covers.
    fn can_ask(&mut self, questions: &[Question<'_>], least: Worth) -> Result<bool, Failure> {
        if questions.iter().any(|it| self.decisions.was_denied(it)) {
            return Ok(false);
        }
        let price = self.price(questions);
        let Some(scope) = questions.last().filter(|_| price > 0) else {
            return Ok(true);
        };
        match self.demand.note(scope.key).max(least) {
            Worth::Nothing => Ok(false),
            Worth::Surplus => Ok(self.budget.reserve(price + scope.reviews())),
            Worth::SavingUp if self.budget.reserve(price) => Ok(true),
            Worth::SavingUp => Err(Failure::NotAsked),
        }
    }

    fn price(&self, questions: &[Question<'_>]) -> usize {
        questions.iter().map(|it| self.decisions.price(it)).sum()
    }

    fn granting(&self, permission: ListPermission) -> Grant {
        Grant {
            permission,
            stale: self.stale,
        }
    }

    async fn allows(&mut self, question: &Question<'_>) -> Result<bool, Failure> {
        Ok(self.ask(question).await? == Decision::Allowed)
    }

    async fn ask(&mut self, question: &Question<'_>) -> Result<Decision, Failure> {
        let cached = self.decisions.get(question, &mut self.budget).await?;
        self.due = self.due.min(cached.due);
        self.stale = self.stale.max(cached.stale);
        Ok(cached.decision)
    }
}

/// What a grant for `wider` takes: that the caller may see the whole scope, and then its own verb,
/// if that is another.
///
/// A webhook may allow a scope and still deny a name in it. So a wide grant counts only for a caller
/// who could read that object anyway.
fn questions<'a>(
    identity: &'a Arc<Identity>,
    wider: Attributes<'_>,
    scope: Scope,
) -> impl Iterator<Item = Question<'a>> {
    let whole = match wider.verb() {
        // A watch shows every object too. But an informer may have to list again in an outage.
        "watch" if scope != Scope::Widest => wider,
        _ => wider.listing(),
    };
    let both = iter::once(whole).chain((wider != whole).then_some(wider));
    both.map(move |attributes| Question::new(identity, &attributes))
}

/// What a grant with this permission is worth, however few reads the caller has made in its scope.
fn least_worth(attributes: &Attributes<'_>, permission: ListPermission, scope: Scope) -> Worth {
    // A single GET starts no cache.
    if scope != Scope::NewCache || attributes.verb() == "get" {
        return Worth::Nothing;
    }
    match attributes.wider().last() {
        Some((narrowest, _)) if narrowest == permission => Worth::SavingUp,
        _ => Worth::Surplus,
    }
}
