//! Counts of what was asked for, by whom, and who answered. Every table here is bounded.

use crate::request::outcome::{Bypass, Outcome};
use foldhash::{HashMap, quality::RandomState};
use http::{HeaderMap, header};
use parking_lot::Mutex;
use prometheus::{HistogramVec, IntCounterVec, exponential_buckets, histogram_opts, opts};
use serde::{Deserialize, Serialize};
use std::{
    cmp::Reverse,
    collections::VecDeque,
    hash::BuildHasher,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

pub(crate) const INTERVAL: Duration = Duration::from_secs(10);
pub(crate) const INTERVALS: usize = 90;

/// When there are this many, the cheaper half is forgotten.
const MAX_CLIENTS: usize = 512;
const MAX_AGENT: usize = 200;
/// A request takes about as much CPU as sending this many bytes.
const REQUEST_WEIGHT: u64 = 16 << 10;

/// The requests of one [`INTERVAL`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Interval {
    pub hits: u64,
    pub forwarded: u64,
    pub refused: u64,
}

/// What the requests with one `User-Agent` from one address have cost.
#[derive(Debug, Default)]
pub(crate) struct ClientStats {
    pub(crate) agent: String,
    pub(crate) address: Option<IpAddr>,
    pub(crate) requests: AtomicU64,
    pub(crate) forwarded: AtomicU64,
    pub(crate) bytes: AtomicU64,
}

pub(crate) struct RequestStats {
    pub(crate) started: Instant,
    pub(crate) requests: IntCounterVec,
    pub(crate) durations: HistogramVec,
    /// The latest ones, each with its number since the start.
    intervals: Mutex<VecDeque<(u64, Interval)>>,
    forwards: Mutex<HashMap<(ResourceLabel, Bypass), u64>>,
    clients: Mutex<HashMap<u64, Arc<ClientStats>>>,
    hasher: RandomState,
}

/// What a request is about. Clients can make up paths, so only a type that exists has a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ResourceLabel {
    Type { name: String, watchable: bool },
    UnknownType,
    NoType,
}

impl ResourceLabel {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Type { name, .. } => name,
            Self::UnknownType => "unknown",
            Self::NoType => "none",
        }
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
        Self {
            started: Instant::now(),
            requests: IntCounterVec::new(requests, &["resource", "verb", "outcome"]).expect(VALID),
            durations: HistogramVec::new(durations, &["verb", "outcome"]).expect(VALID),
            intervals: Mutex::default(),
            forwards: Mutex::default(),
            clients: Mutex::default(),
            hasher: RandomState::default(),
        }
    }

    pub(crate) fn client(&self, headers: &HeaderMap, address: Option<IpAddr>) -> Arc<ClientStats> {
        let agent = headers
            .get(header::USER_AGENT)
            .map_or(&[][..], |it| it.as_bytes());
        let agent = &agent[..agent.len().min(MAX_AGENT)];
        let (key, mut clients) = (self.hasher.hash_one((agent, address)), self.clients.lock());
        if clients.len() >= MAX_CLIENTS && !clients.contains_key(&key) {
            let mut all = Vec::from_iter(clients.drain());
            all.sort_by_cached_key(|(_, tally)| Reverse(tally.cost()));
            clients.extend(all.into_iter().take(MAX_CLIENTS / 2));
        }
        let new = || {
            ClientStats {
                agent: String::from_utf8_lossy(agent).into(),
                address,
                ..ClientStats::default()
            }
            .into()
        };
        clients.entry(key).or_insert_with(new).clone()
    }

    pub(crate) fn record(
        &self,
        client: &ClientStats,
        resource: ResourceLabel,
        verb: &str,
        outcome: Outcome,
        arrived: Instant,
    ) {
        let (now, mut intervals) = (Instant::now(), self.intervals.lock());
        let number = self.interval_at(now);
        if intervals.back().is_none_or(|(last, _)| *last < number) {
            intervals.pop_front_if(|(first, _)| *first + INTERVALS as u64 <= number);
            intervals.push_back((number, Interval::default()));
        }
        let (_, interval) = intervals.back_mut().expect("one was just added");
        let (count, label) = match outcome {
            Outcome::Hit => (&mut interval.hits, "hit"),
            Outcome::Forwarded(_) => (&mut interval.forwarded, "forwarded"),
            Outcome::Refused => (&mut interval.refused, "refused"),
        };
        *count += 1;
        drop(intervals);

        self.requests
            .with_label_values(&[resource.name(), verb, label])
            .inc();
        self.durations
            .with_label_values(&[verb, label])
            .observe((now - arrived).as_secs_f64());
        client.requests.fetch_add(1, Relaxed);
        if let Outcome::Forwarded(bypass) = outcome {
            client.forwarded.fetch_add(1, Relaxed);
            *self.forwards.lock().entry((resource, bypass)).or_default() += 1;
        }
    }

    /// The oldest first. The last is still going on.
    pub(crate) fn intervals(&self) -> Vec<Interval> {
        let (intervals, now) = (self.intervals.lock(), self.interval_at(Instant::now()));
        let numbers = (now + 1).saturating_sub(INTERVALS as u64)..=now;
        let find = |number| {
            intervals
                .iter()
                .find(|it| it.0 == number)
                .map(|it| it.1)
                .unwrap_or_default()
        };
        numbers.map(find).collect()
    }

    /// The most frequent first.
    pub(crate) fn forwards(&self) -> Vec<(ResourceLabel, Bypass, u64)> {
        let mut all = Vec::from_iter(
            self.forwards
                .lock()
                .iter()
                .map(|((resource, bypass), count)| (resource.clone(), *bypass, *count)),
        );
        all.sort_by_key(|(.., count)| Reverse(*count));
        all
    }

    /// The costliest first.
    pub(crate) fn clients(&self) -> Vec<Arc<ClientStats>> {
        let mut all = Vec::from_iter(self.clients.lock().values().cloned());
        all.retain(|it| it.requests.load(Relaxed) > 0);
        all.sort_by_cached_key(|it| Reverse(it.cost()));
        all
    }

    fn interval_at(&self, time: Instant) -> u64 {
        (time - self.started).as_secs() / INTERVAL.as_secs()
    }
}

impl ClientStats {
    fn cost(&self) -> u64 {
        self.bytes.load(Relaxed) + self.requests.load(Relaxed) * REQUEST_WEIGHT
    }
}
