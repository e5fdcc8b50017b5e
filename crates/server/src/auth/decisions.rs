//! Upstream's decisions in access reviews, each held for `--auth-ttl` from when it was asked for.

use super::{
    account::Budget,
    attributes::Attributes,
    digest::Digest,
    identity::Identity,
    review::{self, Decision},
};
use crate::settings::CallerAuth;
use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use informerd_cacher::Registry;
use informerd_task::Instant;
use informerd_upstream::{Error, Upstream};
use moka::sync::Cache;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, opts};
use std::{ops::ControlFlow, sync::Arc, time::Duration};
use tokio::{sync::Semaphore, time::timeout};

/// After a review fails, the same review waits this long before it is sent again.
pub(super) const PAUSE: Duration = Duration::from_secs(1);

/// A wide grant that was denied isn't asked for again for this many ttls.
const DENIAL_TTLS: u32 = 6;

/// How long a credential counts as known after upstream last accepted it.
const KNOWN_FOR: Duration = Duration::from_secs(3600);
const MAX_KNOWN: u64 = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// The credential has expired, or upstream has refused it.
    Rejected,
    /// Upstream knows the caller, and doesn't let it ask for the review.
    Forbidden,
    /// No review could start in time.
    Throttled,
    Unanswered,
    /// No review was sent, since forwarding the read costs less.
    NotAsked,
}

/// Whether one identity may do one thing.
pub(super) struct Question<'a> {
    identity: &'a Arc<Identity>,
    review: Bytes,
    pub(super) key: Digest,
}

pub(super) struct CachedDecision {
    pub(super) decision: Decision,
    /// When the decision is to be renewed.
    pub(super) due: Instant,
    /// The decision's age, if only an outage makes it last.
    pub(super) stale: Option<Duration>,
}

type InFlight = Shared<BoxFuture<'static, Result<Decision, Failure>>>;

pub(super) struct Decisions {
    upstream: Upstream,
    registry: Arc<Registry>,
    ttl: Duration,
    /// A decision that is older than this when an outage begins doesn't last through it. Nor would
    /// an open watch have gone unreviewed for longer.
    max_age_in_outage: Duration,
    /// The credentials that upstream has accepted.
    accepted: Cache<Digest, ()>,
    known: Pool,
    /// Anyone can make up tokens, so unverified ones get a small pool of their own.
    unknown: Pool,
    /// When the last review began that found upstream unreachable, unless one has reached it since.
    outage: Mutex<Option<Instant>>,
    pub(super) reviews: IntCounterVec,
}

struct Pool {
    entries: Cache<Digest, Arc<Mutex<Entry>>>,
    reviews: Semaphore,
}

/// The state of one review for one identity.
#[derive(Default)]
struct Entry {
    /// The last decision, and when it was asked for.
    decision: Option<(Instant, Decision)>,
    failure: Option<(Instant, Failure)>,
    in_flight: Option<InFlight>,
}

impl<'a> Question<'a> {
    pub(super) fn new(identity: &'a Arc<Identity>, attributes: &Attributes<'_>) -> Self {
        let review = attributes.review(identity.is_anonymous());
        Self {
            identity,
            key: identity.digest.with(&review),
            review,
        }
    }

    /// The requests that [`review::access`] takes to ask it.
    pub(super) fn reviews(&self) -> usize {
        if self.identity.is_anonymous() { 2 } else { 1 }
    }
}

impl Entry {
    fn age(&self) -> Duration {
        let decision = self.decision.as_ref();
        decision.map_or(Duration::MAX, |(asked, _)| asked.elapsed())
    }

    fn recent_failure(&self) -> Option<Failure> {
        let (at, failure) = self.failure?;
        (at.elapsed() < PAUSE).then_some(failure)
    }
}

impl Decisions {
    pub(super) fn new(
        upstream: Upstream,
        registry: Arc<Registry>,
        settings: CallerAuth,
    ) -> Arc<Self> {
        let max_age_in_outage = settings.ttl + settings.reauthorize_watches + 2 * review::TIMEOUT;
        let lifetime = max_age_in_outage + registry.limits().serve_stale;
        let pool = |entries, reviews| Pool {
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
            max_age_in_outage,
            accepted: Cache::builder()
                .max_capacity(MAX_KNOWN)
                .time_to_live(KNOWN_FOR)
                .build(),
            known: pool(65_536, 32),
            unknown: pool(4096, 8),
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

    /// The reviews that an answer to `question` would take now.
    pub(super) fn price(&self, question: &Question<'_>) -> usize {
        let is_free = |entry: &Entry| {
            entry.age() <= self.ttl || entry.in_flight.is_some() || entry.recent_failure().is_some()
        };
        match self.entry_is(question, is_free) {
            true => 0,
            false => question.reviews(),
        }
    }

    pub(super) fn is_allowed(&self, question: &Question<'_>) -> bool {
        self.entry_is(question, |entry| {
            matches!(entry.decision, Some((_, Decision::Allowed))) && entry.age() <= self.ttl
        })
    }

    /// Whether upstream has denied this lately. That may be too long ago to decide a request.
    pub(super) fn was_denied(&self, question: &Question<'_>) -> bool {
        self.entry_is(question, |entry| {
            matches!(entry.decision, Some((_, Decision::Denied(_))))
                && entry.age() <= self.ttl * DENIAL_TTLS
        })
    }

    fn entry_is(&self, Question { key, .. }: &Question<'_>, test: impl Fn(&Entry) -> bool) -> bool {
        let entry = self.known.entries.get(key);
        let entry = entry.or_else(|| self.unknown.entries.get(key));
        entry.is_some_and(|entry| test(&entry.lock()))
    }

    /// Every access review starts here, and only once `budget` has paid for it.
    pub(super) async fn get(
        self: &Arc<Self>,
        question: &Question<'_>,
        budget: &mut Budget<'_>,
    ) -> Result<CachedDecision, Failure> {
        let Question { identity, key, .. } = *question;
        if identity.has_expired() {
            return Err(Failure::Rejected);
        }
        let entry = self.known.entries.get(&key);
        let entry = entry.unwrap_or_else(|| self.first_entry(identity, key));
        let start = |age| {
            let is_paid = match age > self.ttl {
                true => budget.spend(question.reviews()),
                false => budget.spend_surplus(question.reviews()),
            };
            is_paid.then(|| self.start(question, &entry))
        };
        let in_flight = match self.lookup(&mut entry.lock(), start) {
            ControlFlow::Break(decision) => return decision,
            ControlFlow::Continue(in_flight) => in_flight,
        };
        match in_flight.await {
            Ok(decision) => Ok(CachedDecision {
                decision,
                due: Instant::now(),
                stale: None,
            }),
            Err(failure) => self.through_outage(&entry.lock()).ok_or(failure),
        }
    }

    /// A credential becomes known a moment before the entry of its first review is moved.
    fn first_entry(&self, identity: &Identity, key: Digest) -> Arc<Mutex<Entry>> {
        let pool = self.pool(identity);
        match self.unknown.entries.get(&key) {
            Some(entry) => entry,
            // Unlike `or_default`, this gives requests that come together the same entry.
            None => pool.entries.get_with(key, Arc::default),
        }
    }

    /// A review is a task of its own, so that it goes on for the others if its request is dropped.
    fn start(self: &Arc<Self>, question: &Question<'_>, entry: &Arc<Mutex<Entry>>) -> InFlight {
        let (identity, body) = (question.identity.clone(), question.review.clone());
        let review = self
            .clone()
            .review(identity, body, question.key, entry.clone());
        let task = tokio::spawn(review).map(|it| it.unwrap_or(Err(Failure::Unanswered)));
        task.boxed().shared()
    }

    /// Returns the decision that `entry` holds, or else the review to wait for. `start` is given
    /// that decision's age, and may decline.
    fn lookup(
        &self,
        entry: &mut Entry,
        start: impl FnOnce(Duration) -> Option<InFlight>,
    ) -> ControlFlow<Result<CachedDecision, Failure>, InFlight> {
        let (age, paused) = (entry.age(), entry.recent_failure());
        // Renewing a decision halfway through its life keeps a busy caller from ever waiting.
        if age > self.ttl / 2 && paused.is_none() && entry.in_flight.is_none() {
            entry.in_flight = start(age);
        }
        let fresh = entry.decision.as_ref().filter(|_| age <= self.ttl);
        let held = fresh.map(|(asked, decision)| CachedDecision {
            decision: decision.clone(),
            due: *asked + self.ttl / 2,
            stale: None,
        });
        match (
            held.or_else(|| self.through_outage(entry)),
            &entry.in_flight,
        ) {
            (Some(held), _) => ControlFlow::Break(Ok(held)),
            (None, Some(in_flight)) => ControlFlow::Continue(in_flight.clone()),
            (None, None) => ControlFlow::Break(Err(paused.unwrap_or(Failure::NotAsked))),
        }
    }

    fn through_outage(&self, entry: &Entry) -> Option<CachedDecision> {
        let (asked, decision) = entry.decision.as_ref()?;
        let failed = self
            .outage
            .lock()
            .filter(|it| it.elapsed() < PAUSE + 3 * review::TIMEOUT)?;
        // While the caches' watches are alive, only the reviews fail, which is no outage.
        let heard = self.registry.last_heard().unwrap_or(*asked);
        let lasts = heard <= failed
            && heard <= *asked + self.max_age_in_outage
            && heard.elapsed() < self.registry.limits().serve_stale;
        lasts.then(|| CachedDecision {
            decision: decision.clone(),
            due: *asked,
            stale: Some(asked.elapsed()),
        })
    }

    fn pool(&self, identity: &Identity) -> &Pool {
        if self.knows(identity) {
            &self.known
        } else {
            &self.unknown
        }
    }

    async fn review(
        self: Arc<Self>,
        identity: Arc<Identity>,
        attributes: Bytes,
        key: Digest,
        entry: Arc<Mutex<Entry>>,
    ) -> Result<Decision, Failure> {
        let permit = timeout(review::TIMEOUT, self.pool(&identity).reviews.acquire()).await;
        let asked = Instant::now();
        let result = match &permit {
            Ok(_) => self.ask(&identity, &attributes).await,
            Err(_) => Err(Failure::Throttled),
        };
        if result.is_ok() && self.knows(&identity) {
            self.known.entries.insert(key, entry.clone());
        }
        let mut entry = entry.lock();
        entry.in_flight = None;
        entry.failure = result
            .as_ref()
            .err()
            .map(|failure| (Instant::now(), *failure));
        match &result {
            Ok(decision) => entry.decision = Some((asked, decision.clone())),
            Err(Failure::Rejected | Failure::Forbidden) => entry.decision = None,
            Err(_) => {}
        }
        result
    }

    async fn ask(&self, identity: &Identity, attributes: &Bytes) -> Result<Decision, Failure> {
        let began = Instant::now();
        let result = review::access(&self.upstream, identity, attributes).await;
        // A caller can bring on a 429, and a broken authorizer gives 500. Neither is an outage.
        let unreachable =
            |error: &Error| error.is_outage() && !matches!(error.code(), Some(429 | 500));
        *self.outage.lock() = result.as_ref().is_err_and(unreachable).then_some(began);
        let result = match result {
            Ok(decision) => {
                self.note_accepted(identity);
                Ok(decision)
            }
            Err(error) if matches!(error.code(), Some(401 | 403)) => {
                self.accepted.invalidate(&identity.digest);
                Err(if error.code() == Some(401) {
                    Failure::Rejected
                } else {
                    Failure::Forbidden
                })
            }
            Err(error) => {
                tracing::debug!(%error, "a review failed");
                Err(Failure::Unanswered)
            }
        };
        let label = match result {
            Ok(Decision::Allowed) => "allowed",
            Ok(Decision::Denied(_)) | Err(Failure::Rejected | Failure::Forbidden) => "denied",
            Err(_) => "failed",
        };
        self.reviews.with_label_values(&[label]).inc();
        result
    }
}
