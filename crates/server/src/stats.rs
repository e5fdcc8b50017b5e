//! Counts of what was asked for, by whom, and who answered. Every table here is bounded.

mod body;
mod bypassed;
mod clients;
mod products;
mod refusals;
mod usage;

pub(crate) use self::{
    body::{BodyEnd, CountedBody},
    bypassed::BypassedRead,
    clients::{ClientStats, user_agent},
    products::Sponsor,
    refusals::Refusal,
    usage::Meter,
};

use self::{bypassed::Bypassed, clients::Clients, products::Products, refusals::Refusals};
use crate::request::{Bypass, Outcome, RequestInfo};
use dashmap::DashMap;
use foldhash::quality::RandomState;
use http::header;
use informerd_cacher::{Catalog, Miss};
use prometheus::{
    HistogramVec, IntCounter, IntCounterVec, exponential_buckets, histogram_opts, opts,
};
use serde::{Deserialize, Serialize};
use std::{
    cmp::Reverse,
    hash::BuildHasher,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) const INTERVAL: Duration = Duration::from_secs(10);
pub(crate) const INTERVALS: usize = 90;

/// A large cluster has about a thousand discovery and OpenAPI documents.
const MAX_DOCUMENTS: u64 = 4096;

/// The requests of one [`INTERVAL`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Interval {
    pub hits: u64,
    pub forwarded: u64,
    pub refused: u64,
    /// Those of the forwarded requests that no cache could have answered.
    pub uncacheable: u64,
}

impl Interval {
    /// The forwarded reads that a cache could have answered.
    pub(crate) fn misses(&self) -> u64 {
        self.forwarded.saturating_sub(self.uncacheable)
    }
}

pub(crate) struct RequestStats {
    pub(crate) started: Instant,
    pub(crate) requests: IntCounterVec,
    pub(crate) durations: HistogramVec,
    pub(crate) uncacheable: IntCounter,
    pub(crate) clients: Clients,
    pub(crate) products: Products,
    pub(crate) refusals: Refusals,
    pub(crate) bypassed: Arc<Bypassed>,
    /// The latest intervals, by their number since the start.
    intervals: DashMap<u64, Interval, RandomState>,
    forwards: DashMap<(ResourceLabel, Bypass), u64, RandomState>,
    /// The hashes of the discovery and OpenAPI documents that have been read.
    documents: moka::sync::Cache<u64, ()>,
    hasher: RandomState,
}

/// The type that a request is about. Clients can make up paths, so only a type that exists has a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ResourceLabel {
    Type { name: String, watchable: bool },
    UnknownType,
    NoType,
}

impl ResourceLabel {
    pub(crate) fn of(request: &RequestInfo, catalog: &Catalog) -> Self {
        let Some(path) = &request.path else {
            return Self::NoType;
        };
        match catalog.is_watchable(&path.resource) {
            Some(watchable) => Self::Type {
                name: path.resource.qualified(),
                watchable,
            },
            None => Self::UnknownType,
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Type { name, .. } => name,
            Self::UnknownType => "unknown",
            Self::NoType => "none",
        }
    }

    pub(crate) fn is_watchable(&self) -> bool {
        matches!(self, Self::Type { watchable, .. } if *watchable)
    }
}

impl RequestStats {
    pub(crate) fn new() -> Self {
        const VALID: &str = "its names and buckets are constants";
        let requests = opts!(
            "informerd_requests_total",
            "API requests, by who answered them."
        );
        let buckets = exponential_buckets(0.000_1, 3.0, 11).expect(VALID);
        let durations = histogram_opts!(
            "informerd_request_duration_seconds",
            "From a request to the headers of its answer.",
            buckets
        );
        let uncacheable = opts!(
            "informerd_uncacheable_requests_total",
            "The forwarded requests that no cache could have answered."
        );
        Self {
            started: Instant::now(),
            requests: IntCounterVec::new(requests, &["resource", "verb", "outcome"]).expect(VALID),
            durations: HistogramVec::new(durations, &["verb", "outcome"]).expect(VALID),
            uncacheable: IntCounter::with_opts(uncacheable).expect(VALID),
            clients: Clients::default(),
            products: Products::default(),
            refusals: Refusals::default(),
            bypassed: Arc::default(),
            intervals: DashMap::default(),
            forwards: DashMap::default(),
            documents: moka::sync::Cache::new(MAX_DOCUMENTS),
            hasher: RandomState::default(),
        }
    }

    /// `request` is `None` if it could not be parsed.
    pub(crate) fn record(
        &self,
        client: &ClientStats,
        request: Option<&RequestInfo>,
        resource: ResourceLabel,
        outcome: Outcome,
        arrived: Instant,
    ) {
        let is_uncacheable = match (request, outcome) {
            (Some(request), Outcome::Forwarded(bypass)) => {
                self.is_uncacheable(request, &resource, bypass)
            }
            _ => false,
        };
        let now = Instant::now();
        let number = self.interval_at(now);
        let mut interval = self.intervals.get_mut(&number).unwrap_or_else(|| {
            self.intervals
                .retain(|older, _| older + INTERVALS as u64 > number);
            self.intervals.entry(number).or_default()
        });
        let (count, label) = match outcome {
            Outcome::Hit => (&mut interval.hits, "hit"),
            Outcome::Forwarded(_) => (&mut interval.forwarded, "forwarded"),
            Outcome::Refused => (&mut interval.refused, "refused"),
        };
        *count += 1;
        interval.uncacheable += u64::from(is_uncacheable);
        drop(interval);

        let verb = request.map_or("other", RequestInfo::verb);
        self.requests
            .with_label_values(&[resource.name(), verb, label])
            .inc();
        self.durations
            .with_label_values(&[verb, label])
            .observe((now - arrived).as_secs_f64());
        client.add_request(matches!(outcome, Outcome::Forwarded(_)));
        if let Outcome::Forwarded(bypass) = outcome {
            self.uncacheable.inc_by(is_uncacheable.into());
            // Such a read is counted once it is known whether it would have had another reason.
            if bypass != Bypass::Switch {
                self.add_forward(resource, bypass);
            }
        }
    }

    pub(crate) fn add_forward(&self, resource: ResourceLabel, bypass: Bypass) {
        *self.forwards.entry((resource, bypass)).or_default() += 1;
    }

    /// Whether a request would have been forwarded whatever the settings and the caches' state.
    fn is_uncacheable(
        &self,
        request: &RequestInfo,
        resource: &ResourceLabel,
        bypass: Bypass,
    ) -> bool {
        match bypass {
            Bypass::Write
            | Bypass::NonResource
            | Bypass::Subresource
            | Bypass::Malformed
            | Bypass::Unauthorized => true,
            Bypass::Cache(Miss::NotCached) => !resource.is_watchable(),
            // Only a document's first read is sure to find no copy.
            Bypass::Discovery => {
                let document = (&request.head.uri, request.header(header::ACCEPT));
                let entry = self.documents.entry(self.hasher.hash_one(document));
                entry.or_default().is_fresh()
            }
            _ => false,
        }
    }

    /// The intervals of the last 15 minutes, oldest first. The last one is still going on.
    pub(crate) fn intervals(&self) -> Vec<Interval> {
        let now = self.interval_at(Instant::now());
        let numbers = (now + 1).saturating_sub(INTERVALS as u64)..=now;
        numbers
            .map(|number| {
                self.intervals
                    .get(&number)
                    .map_or_else(Interval::default, |found| *found)
            })
            .collect()
    }

    /// The counts of forwarded requests, highest first.
    pub(crate) fn forwards(&self) -> Vec<(ResourceLabel, Bypass, u64)> {
        let mut all = Vec::from_iter(self.forwards.iter().map(|entry| {
            let ((resource, bypass), count) = entry.pair();
            (resource.clone(), *bypass, *count)
        }));
        all.sort_by_key(|(.., count)| Reverse(*count));
        all
    }

    fn interval_at(&self, time: Instant) -> u64 {
        (time - self.started).as_secs() / INTERVAL.as_secs()
    }
}
