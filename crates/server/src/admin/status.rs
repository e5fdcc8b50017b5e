//! `/informerd/status`.

use super::AdminState;
use crate::{
    request::{Bypass, Outcome},
    stats::{ClientStats, INTERVAL, Interval, ResourceLabel},
};
use informerd_cacher::{CacheStatus, Miss};
use serde::{Deserialize, Serialize};
use std::{net::IpAddr, sync::atomic::Ordering::Relaxed};

const MAX_ROWS: usize = 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub ready: bool,
    /// A line for each thing that is wrong.
    pub notes: Vec<String>,
    pub uptime_seconds: u64,
    pub memory_bytes: u64,
    pub memory_limit_bytes: u64,
    /// An older instance doesn't say.
    #[serde(default)]
    pub traffic: Option<Traffic>,
    pub caches: Vec<Cache>,
    pub interval_seconds: u64,
    /// Oldest first.
    pub intervals: Vec<Interval>,
    /// The costliest first.
    pub clients: Vec<Client>,
    /// The most frequent first.
    pub forwards: Vec<Forward>,
}

/// The totals since the start.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    pub served_bytes: u64,
    pub upstream_requests: u64,
    pub upstream_received_bytes: u64,
    pub upstream_sent_bytes: u64,
}

impl Traffic {
    pub(super) fn of(state: &AdminState) -> Self {
        let upstream = state.upstream.traffic();
        Self {
            served_bytes: state.stats.served_bytes.load(Relaxed),
            upstream_requests: upstream.requests(),
            upstream_received_bytes: upstream.received_bytes(),
            upstream_sent_bytes: upstream.sent_bytes(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cache {
    pub name: String,
    pub state: State,
    pub objects: u64,
    pub bytes: u64,
    pub watchers: u64,
    pub silence_seconds: f64,
    /// Since the cache was last proved current. An older instance doesn't say.
    #[serde(default)]
    pub lag_seconds: Option<f64>,
    /// Nobody has read the cache lately, so its next read will prove it current.
    #[serde(default)]
    pub idle: bool,
    pub relists: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Live,
    Syncing,
    /// The cache answers with a warning.
    Stale,
    /// The type's reads are forwarded.
    Down,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    pub user_agent: String,
    pub address: Option<IpAddr>,
    pub requests: u64,
    pub forwarded: u64,
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Forward {
    pub resource: String,
    pub reason: String,
    pub requests: u64,
    /// The setting that would turn these requests into hits.
    pub remedy: Option<String>,
}

impl Status {
    pub(super) async fn of(state: &AdminState) -> Self {
        let (registry, stats, readiness) =
            (&state.registry, &state.stats, state.readiness(true).await);
        let forward = |(resource, bypass, requests): (ResourceLabel, _, _)| Forward {
            resource: resource.name().to_owned(),
            reason: Outcome::Forwarded(bypass).name().to_owned(),
            requests,
            remedy: remedy(state, &resource, bypass),
        };
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            ready: readiness.ready,
            notes: readiness.notes,
            uptime_seconds: stats.started.elapsed().as_secs(),
            memory_bytes: registry.memory().total() as u64,
            memory_limit_bytes: registry.limits().memory_limit as u64,
            traffic: Some(Traffic::of(state)),
            caches: registry.statuses().into_iter().map(Cache::from).collect(),
            interval_seconds: INTERVAL.as_secs(),
            intervals: stats.intervals(),
            clients: stats
                .clients()
                .iter()
                .take(MAX_ROWS)
                .map(|it| Client::from(&**it))
                .collect(),
            forwards: stats
                .forwards()
                .into_iter()
                .take(MAX_ROWS)
                .map(forward)
                .collect(),
        }
    }
}

fn remedy(state: &AdminState, resource: &ResourceLabel, bypass: Bypass) -> Option<String> {
    let ResourceLabel::Type {
        name,
        watchable: true,
    } = resource
    else {
        return None;
    };
    let remedy = match bypass {
        Bypass::Cache(Miss::NotCached) => return Some(format!("--resource {name}")),
        Bypass::Cache(Miss::OutsideScope) => "a wider --namespace, or wider selectors",
        Bypass::Cache(Miss::Memory) => "--compact, or a higher --memory-limit",
        Bypass::Cache(Miss::PastVersion) => "a longer --history",
        Bypass::Cache(Miss::Unproven) => "--consistency live, and no Cache-Control: no-cache",
        Bypass::Cache(Miss::Stale) => "--serve-stale",
        Bypass::MediaType if !state.has_protobuf => "--protobuf, if they ask for that",
        _ => return None,
    };
    Some(remedy.into())
}

impl From<CacheStatus> for Cache {
    fn from(report: CacheStatus) -> Self {
        Self {
            state: match report.answers {
                Ok(None) => State::Live,
                Ok(Some(_)) => State::Stale,
                Err(Miss::Syncing) if report.problem.is_none() => State::Syncing,
                Err(_) => State::Down,
            },
            name: report.name,
            objects: report.objects as u64,
            bytes: report.bytes as u64,
            watchers: report.watchers as u64,
            silence_seconds: report.silence.as_secs_f64(),
            lag_seconds: Some(report.lag.as_secs_f64()),
            idle: !report.is_being_read,
            relists: report.relists,
        }
    }
}

impl From<&ClientStats> for Client {
    fn from(client: &ClientStats) -> Self {
        Self {
            user_agent: client.agent.clone(),
            address: client.address,
            requests: client.requests.load(Relaxed),
            forwarded: client.forwarded.load(Relaxed),
            bytes: client.bytes.load(Relaxed),
        }
    }
}
