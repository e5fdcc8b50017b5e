//! Upstream's answers to access reviews, each held for `--auth-ttl` from when it was asked for.

use super::{
    identity::{Digest, Identity},
    question::Question,
    review,
};
use crate::CallerAuth;
use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use informerd_cacher::Registry;
use informerd_upstream::{Error, Upstream};
use moka::sync::Cache;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, opts};
use std::{ops::ControlFlow, sync::Arc, time::Duration};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

/// After a review fails, the same question waits this long before it is asked again.
pub(super) const PAUSE: Duration = Duration::from_secs(1);

/// How long a credential counts as known after upstream last accepted it.
const KNOWN_FOR: Duration = Duration::from_secs(3600);
const MAX_KNOWN: u64 = 32_768;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Allowed,
    /// With the authorizer's reason.
    Denied(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// Upstream refused the credential, or the review itself.
    Rejected,
    /// No review could start in time.
    Crowded,
    Unanswered,
}

pub(super) struct Decision {
    pub(super) answer: Answer,
    /// When it is to be asked for again.
    pub(super) due: Instant,
    /// Its age, if only an outage makes it last.
    pub(super) stale: Option<Duration>,
}

type Flight = Shared<BoxFuture<'static, Result<Answer, Failure>>>;

pub(super) struct Decisions {
    upstream: Upstream,
    registry: Arc<Registry>,
    ttl: Duration,
    /// An answer that is older than this when an outage begins doesn't last through it. Nor would
    /// an open watch have gone unreviewed for longer.
    oldest_revived: Duration,
    /// The credentials that upstream has accepted.
    accepted: Cache<Digest, ()>,
    known: Budget,
    /// Anyone can make up tokens, so they take nothing from those that are known.
    unknown: Budget,
    /// When the last review began that found upstream unreachable, unless one has reached it since.
    outage: Mutex<Option<Instant>>,
    pub(super) reviews: IntCounterVec,
}

struct Budget {
    entries: Cache<Digest, Arc<Mutex<Entry>>>,
    reviews: Semaphore,
}

/// One question of one identity.
#[derive(Default)]
struct Entry {
    /// With when it was asked for.
    answer: Option<(Instant, Answer)>,
    failure: Option<(Instant, Failure)>,
    flight: Option<Flight>,
}

impl Decisions {
    pub(super) fn new(
        upstream: Upstream,
        registry: Arc<Registry>,
        settings: CallerAuth,
    ) -> Arc<Self> {
        let oldest_revived = settings.ttl + settings.reauthorize_watches + 2 * review::TIMEOUT;
        let lifetime = oldest_revived + registry.limits().serve_stale;
        let budget = |entries, reviews| Budget {
            entries: Cache::builder()
                .max_capacity(entries)
                .time_to_idle(lifetime)
                .build(),
            reviews: Semaphore::new(reviews),
        };
        Arc::new(Self {
            upstream,
            registry,
            ttl: settings.ttl,
            oldest_revived,
            accepted: Cache::builder()
                .max_capacity(MAX_KNOWN)
                .time_to_live(KNOWN_FOR)
                .build(),
            known: budget(65_536, 32),
            unknown: budget(4096, 8),
            outage: Mutex::default(),
            reviews: IntCounterVec::new(
                opts!("informerd_reviews_total", "Access reviews that were sent."),
                &["result"],
            )
            .expect("its names are constants"),
        })
    }

    pub(super) fn knows(&self, identity: &Identity) -> bool {
        identity.borrows_credentials() || self.accepted.contains_key(&identity.digest)
    }

    pub(super) fn note_accepted(&self, identity: &Identity) {
        if identity.authorization().is_some() {
            self.accepted.insert(identity.digest, ());
        }
    }

    pub(super) async fn get(
        self: &Arc<Self>,
        identity: &Arc<Identity>,
        question: &Question<'_>,
    ) -> Result<Decision, Failure> {
        if identity.has_expired() {
            return Err(Failure::Rejected);
        }
        let question = question.review(identity);
        let key = identity.digest.with(&question);
        let entry = self.known.entries.get(&key);
        let entry = entry.unwrap_or_else(|| self.first_entry(identity, key));
        let start = || {
            // A task of its own, so that it goes on for the others if this request is dropped.
            let review = self
                .clone()
                .review(identity.clone(), question, key, entry.clone());
            let task = tokio::spawn(review).map(|it| it.unwrap_or(Err(Failure::Unanswered)));
            task.boxed().shared()
        };
        let flight = match self.look(&mut entry.lock(), start) {
            ControlFlow::Break(decision) => return decision,
            ControlFlow::Continue(flight) => flight,
        };
        match flight.await {
            Ok(answer) => Ok(Decision {
                answer,
                due: Instant::now(),
                stale: None,
            }),
            Err(failure) => self.through_outage(&entry.lock()).ok_or(failure),
        }
    }

    /// A credential becomes known a moment before the entry of its first review is moved.
    fn first_entry(&self, identity: &Identity, key: Digest) -> Arc<Mutex<Entry>> {
        let budget = self.budget(identity);
        match self.unknown.entries.get(&key) {
            Some(entry) => entry,
            // Unlike `or_default`, this gives requests that come together the same entry.
            None => budget.entries.get_with(key, Arc::default),
        }
    }

    /// Gives what `entry` holds, or else the review to wait for.
    fn look(
        &self,
        entry: &mut Entry,
        start: impl FnOnce() -> Flight,
    ) -> ControlFlow<Result<Decision, Failure>, Flight> {
        let age = entry
            .answer
            .as_ref()
            .map_or(Duration::MAX, |(asked, _)| asked.elapsed());
        let paused = entry.failure.filter(|(at, _)| at.elapsed() < PAUSE);
        // Asking again at half time keeps a busy caller from ever waiting.
        if age > self.ttl / 2 && paused.is_none() && entry.flight.is_none() {
            entry.flight = Some(start());
        }
        let fresh = entry.answer.as_ref().filter(|_| age <= self.ttl);
        let held = fresh.map(|(asked, answer)| Decision {
            answer: answer.clone(),
            due: *asked + self.ttl / 2,
            stale: None,
        });
        match (held.or_else(|| self.through_outage(entry)), &entry.flight) {
            (Some(held), _) => ControlFlow::Break(Ok(held)),
            (None, Some(flight)) => ControlFlow::Continue(flight.clone()),
            (None, None) => ControlFlow::Break(Err(paused.map_or(Failure::Unanswered, |it| it.1))),
        }
    }

    fn through_outage(&self, entry: &Entry) -> Option<Decision> {
        let (asked, answer) = entry.answer.as_ref()?;
        let failed = self
            .outage
            .lock()
            .filter(|it| it.elapsed() < PAUSE + 3 * review::TIMEOUT)?;
        // While the feeds are heard from, it is only the reviews that fail.
        let heard = self.registry.last_heard().unwrap_or(*asked);
        let lasts = heard <= failed
            && heard <= *asked + self.oldest_revived
            && heard.elapsed() < self.registry.limits().serve_stale;
        lasts.then(|| Decision {
            answer: answer.clone(),
            due: *asked,
            stale: Some(asked.elapsed()),
        })
    }

    fn budget(&self, identity: &Identity) -> &Budget {
        if self.knows(identity) {
            &self.known
        } else {
            &self.unknown
        }
    }

    async fn review(
        self: Arc<Self>,
        identity: Arc<Identity>,
        question: Bytes,
        key: Digest,
        entry: Arc<Mutex<Entry>>,
    ) -> Result<Answer, Failure> {
        let turn = timeout(review::TIMEOUT, self.budget(&identity).reviews.acquire()).await;
        let asked = Instant::now();
        let result = match &turn {
            Ok(_) => self.ask(&identity, &question).await,
            Err(_) => Err(Failure::Crowded),
        };
        if result.is_ok() && self.knows(&identity) {
            self.known.entries.insert(key, entry.clone());
        }
        let mut entry = entry.lock();
        entry.flight = None;
        entry.failure = result
            .as_ref()
            .err()
            .map(|failure| (Instant::now(), *failure));
        match &result {
            Ok(answer) => entry.answer = Some((asked, answer.clone())),
            Err(Failure::Rejected) => entry.answer = None,
            Err(_) => {}
        }
        result
    }

    async fn ask(&self, identity: &Identity, question: &Bytes) -> Result<Answer, Failure> {
        let began = Instant::now();
        let result = review::access(&self.upstream, identity, question).await;
        // A caller can bring on a 429, and a broken authorizer gives 500. Neither is an outage.
        let unreachable =
            |error: &Error| error.is_outage() && !matches!(error.code(), Some(429 | 500));
        *self.outage.lock() = result.as_ref().is_err_and(unreachable).then_some(began);
        let result = match result {
            Ok(answer) => {
                self.note_accepted(identity);
                Ok(answer)
            }
            Err(error) if matches!(error.code(), Some(401 | 403)) => {
                self.accepted.invalidate(&identity.digest);
                Err(Failure::Rejected)
            }
            Err(error) => {
                tracing::debug!(%error, "a review failed");
                Err(Failure::Unanswered)
            }
        };
        let label = match result {
            Ok(Answer::Allowed) => "allowed",
            Ok(Answer::Denied(_)) | Err(Failure::Rejected) => "denied",
            Err(_) => "failed",
        };
        self.reviews.with_label_values(&[label]).inc();
        result
    }
}
