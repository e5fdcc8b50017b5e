//! Who a token belongs to. Only the status and the access log need to know, so no request waits for it.

use super::{Authorizer, Caller, Identity, attributes::ANONYMOUS, digest::Digest, review};
use informerd_upstream::Upstream;
use moka::sync::Cache;
use std::{sync::Arc, time::Duration};
use tokio::{sync::OnceCell, time::Instant};

/// An upstream that is down or throttles must not get another review with each request.
const RETRY_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct UserNames {
    upstream: Upstream,
    authorizer: Arc<Authorizer>,
    answers: Cache<Digest, Arc<OnceCell<Answer>>>,
    /// The access log needs every name as upstream gives it, whatever that costs.
    are_logged: bool,
}

enum Answer {
    Name(Arc<str>),
    /// Upstream has no SelfSubjectReview, or refuses it to this user.
    Refusal,
    Outage(Instant),
}

pub(crate) enum UserName<'a> {
    /// `None` if upstream hasn't accepted the token, or doesn't tell, or the caller has no review to spare.
    Known(Option<&'a str>),
    Pending(Lookup),
}

/// All lookups of one token share one review.
#[derive(Clone)]
pub(crate) struct Lookup {
    upstream: Upstream,
    identity: Arc<Identity>,
    answer: Arc<OnceCell<Answer>>,
}

impl UserNames {
    pub(crate) fn new(upstream: Upstream, authorizer: Arc<Authorizer>, are_logged: bool) -> Self {
        let answers = Cache::builder()
            .max_capacity(32_768)
            .time_to_live(Duration::from_secs(600));
        Self {
            upstream,
            authorizer,
            answers: answers.build(),
            are_logged,
        }
    }

    /// Upstream is asked only about a token that it has accepted, in a review or in this request.
    pub(crate) fn of<'a>(&self, caller: &'a Caller, was_accepted: bool) -> UserName<'a> {
        let identity = caller.own();
        if let Some(name) = identity.subject() {
            return UserName::Known(Some(name));
        }
        if identity.is_anonymous() {
            return UserName::Known(Some(ANONYMOUS));
        }
        if let Some(name) = identity.user_name.get() {
            return UserName::Known(name.as_deref());
        }
        let remember = |name| UserName::Known(identity.user_name.get_or_init(|| name).as_deref());
        let earlier = self.answers.get(&identity.digest);
        match earlier.as_ref().and_then(|answer| answer.get()) {
            Some(Answer::Name(name)) => return remember(Some(name.clone())),
            Some(Answer::Refusal) => return remember(None),
            Some(Answer::Outage(at)) if at.elapsed() < RETRY_PAUSE => return UserName::Known(None),
            Some(Answer::Outage(_)) => self.answers.invalidate(&identity.digest),
            None => {}
        }
        if !was_accepted && !self.authorizer.knows(caller) {
            return UserName::Known(None);
        }
        if !self.are_logged
            && let Some(name) = identity.service_account()
        {
            return remember(Some(name.into()));
        }
        let pay = || self.authorizer.account(caller).withdraw(1) || self.are_logged;
        let first = || pay().then(Arc::default);
        let Some(answer) = self.answers.optionally_get_with(identity.digest, first) else {
            return UserName::Known(None);
        };
        UserName::Pending(Lookup {
            upstream: self.upstream.clone(),
            identity: identity.clone(),
            answer,
        })
    }
}

impl Lookup {
    pub(crate) async fn name(&self) -> Option<Arc<str>> {
        let ask = async || match review::username(&self.upstream, &self.identity).await {
            Ok(name) => Answer::Name(name.into()),
            Err(error) if error.is_outage() => Answer::Outage(Instant::now()),
            Err(_) => Answer::Refusal,
        };
        match self.answer.get_or_init(ask).await {
            Answer::Name(name) => Some(name.clone()),
            Answer::Refusal | Answer::Outage(_) => None,
        }
    }
}
