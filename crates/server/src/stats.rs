//! Counts of what was asked for, by whom, and who answered. Every table here is bounded.

use crate::request::{Bypass, Outcome};
use axum::body::Body;
use bytes::Bytes;
use dashmap::DashMap;
use foldhash::quality::RandomState;
use http::{HeaderMap, header};
use http_body::{Frame, SizeHint};
use prometheus::{HistogramVec, IntCounterVec, exponential_buckets, histogram_opts, opts};
use serde::{Deserialize, Serialize};
use std::{
    cmp::Reverse,
    hash::BuildHasher,
    net::IpAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::{Duration, Instant},
};

pub(crate) const INTERVAL: Duration = Duration::from_secs(10);
pub(crate) const INTERVALS: usize = 90;

/// When there are this many clients, the cheaper half is forgotten.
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

/// The cost of the requests with one `User-Agent` from one address.
#[derive(Debug, Default)]
pub(crate) struct ClientStats {
    pub(crate) agent: String,
    pub(crate) address: Option<IpAddr>,
    pub(crate) requests: AtomicU64,
    pub(crate) forwarded: AtomicU64,
    pub(crate) bytes: AtomicU64,
    /// The bytes of all clients, which go on counting when this one is forgotten.
    total_bytes: Arc<AtomicU64>,
}

pub(crate) struct RequestStats {
    pub(crate) started: Instant,
    pub(crate) requests: IntCounterVec,
    pub(crate) durations: HistogramVec,
    /// The bytes of all responses' bodies.
    pub(crate) served_bytes: Arc<AtomicU64>,
    /// The latest intervals, by their number since the start.
    intervals: DashMap<u64, Interval, RandomState>,
    forwards: DashMap<(ResourceLabel, Bypass), u64, RandomState>,
    /// By the hash of the `User-Agent` and the address.
    clients: DashMap<u64, Arc<ClientStats>, RandomState>,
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
            served_bytes: Arc::default(),
            intervals: DashMap::default(),
            forwards: DashMap::default(),
            clients: DashMap::default(),
            hasher: RandomState::default(),
        }
    }

    pub(crate) fn client(&self, headers: &HeaderMap, address: Option<IpAddr>) -> Arc<ClientStats> {
        let agent = headers
            .get(header::USER_AGENT)
            .map_or(&[][..], |it| it.as_bytes());
        let agent = &agent[..agent.len().min(MAX_AGENT)];
        let key = self.hasher.hash_one((agent, address));
        if let Some(client) = self.clients.get(&key) {
            return client.clone();
        }
        if self.clients.len() >= MAX_CLIENTS {
            self.forget_cheap_clients();
        }
        let new = || {
            ClientStats {
                agent: String::from_utf8_lossy(agent).into(),
                address,
                total_bytes: self.served_bytes.clone(),
                ..ClientStats::default()
            }
            .into()
        };
        self.clients.entry(key).or_insert_with(new).clone()
    }

    fn forget_cheap_clients(&self) {
        let mut costs = Vec::from_iter(
            self.clients
                .iter()
                .map(|client| (Reverse(client.cost()), *client.key())),
        );
        costs.sort_unstable();
        for (_, key) in costs.iter().skip(MAX_CLIENTS / 2) {
            self.clients.remove(key);
        }
    }

    pub(crate) fn record(
        &self,
        client: &ClientStats,
        resource: ResourceLabel,
        verb: &str,
        outcome: Outcome,
        arrived: Instant,
    ) {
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
        drop(interval);

        self.requests
            .with_label_values(&[resource.name(), verb, label])
            .inc();
        self.durations
            .with_label_values(&[verb, label])
            .observe((now - arrived).as_secs_f64());
        client.requests.fetch_add(1, Relaxed);
        if let Outcome::Forwarded(bypass) = outcome {
            client.forwarded.fetch_add(1, Relaxed);
            *self.forwards.entry((resource, bypass)).or_default() += 1;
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

    /// The clients, costliest first.
    pub(crate) fn clients(&self) -> Vec<Arc<ClientStats>> {
        let mut all = Vec::from_iter(self.clients.iter().map(|client| client.clone()));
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

/// A response's body, whose bytes count towards a client's cost as they are sent.
pub(crate) struct CountedBody {
    body: Body,
    client: Option<Arc<ClientStats>>,
}

impl CountedBody {
    pub(crate) fn new(body: Body, client: Arc<ClientStats>) -> Self {
        Self {
            body,
            client: Some(client),
        }
    }
}

/// For a response that the transport makes itself, which is no client's cost.
impl From<Body> for CountedBody {
    fn from(body: Body) -> Self {
        Self { body, client: None }
    }
}

impl http_body::Body for CountedBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        if let (Poll::Ready(Some(Ok(frame))), Some(client)) = (&frame, &self.client) {
            let length = frame.data_ref().map_or(0, Bytes::len) as u64;
            client.bytes.fetch_add(length, Relaxed);
            client.total_bytes.fetch_add(length, Relaxed);
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_new_clients_is_bounded_and_leaves_the_costly_one() {
        let stats = RequestStats::new();
        let request = |agent: usize| {
            let headers = HeaderMap::from_iter([(header::USER_AGENT, agent.into())]);
            let client = stats.client(&headers, None);
            stats.record(
                &client,
                ResourceLabel::NoType,
                "get",
                Outcome::Hit,
                Instant::now(),
            );
        };
        [0, 0].into_iter().chain(1..5000).for_each(request);
        let clients = stats.clients();
        assert!(clients.len() <= MAX_CLIENTS);
        assert_eq!(
            (&*clients[0].agent, clients[0].requests.load(Relaxed)),
            ("0", 2)
        );
        assert_eq!(
            stats
                .intervals()
                .iter()
                .map(|interval| interval.hits)
                .sum::<u64>(),
            5001
        );
    }
}
