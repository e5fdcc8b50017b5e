//! `/informerd/status`.

mod bypass;
mod caches;
mod clusters;
mod forwards;
mod savings;
mod traffic;

pub(super) use self::{
    caches::{Cache, Index, State},
    clusters::{Cluster, Context},
    forwards::Forward,
    savings::Ledger,
};

use self::traffic::Traffic;
use super::state::{AdminState, ContextList};
use crate::{
    moment::timestamp,
    stats::{ClientStats, INTERVAL, Interval, Refusal},
};
use informerd_cacher::Miss;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{net::IpAddr, sync::atomic::Ordering::Relaxed};

const MAX_ROWS: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    /// `None` if the kubeconfig has no current context.
    pub upstream: Option<Cluster>,
    /// Empty unless this is the root's status under `--contexts`.
    pub contexts: Vec<Context>,
    pub ready: bool,
    /// A line for each thing that is wrong.
    pub notes: Vec<String>,
    pub uptime_seconds: u64,
    pub memory_bytes: u64,
    pub memory_limit_bytes: u64,
    /// `None` until the cluster has started.
    pub traffic: Option<Traffic>,
    /// `None` without `--record`.
    pub record: Option<Record>,
    pub caches: Vec<Cache>,
    pub interval_seconds: u64,
    /// The recent intervals, oldest first.
    pub intervals: Vec<Interval>,
    /// The costliest clients, in descending order.
    pub clients: Vec<Client>,
    /// The most frequent reasons to forward, in descending order.
    pub forwards: Vec<Forward>,
    /// The most frequent kinds of refused requests, in descending order.
    #[serde(default)]
    pub refusals: Vec<Refusal>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// The earliest time that can be read, once there is one.
    pub since: Option<Timestamp>,
    /// The size of all contexts' files.
    pub bytes: u64,
    /// Why nothing is being recorded.
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    /// The user's name. It is known only under `--auth caller`, once upstream has told it.
    pub user: Option<String>,
    pub user_agent: String,
    pub address: Option<IpAddr>,
    pub requests: u64,
    pub forwarded: u64,
    pub bytes: u64,
}

impl Status {
    /// The root's status while no cluster is running there. Only shared mode shows it.
    pub(super) fn of_contexts(list: &ContextList) -> Self {
        let (process, root) = (&list.process, list.root());
        let mut notes = process.config_notes.lock().clone();
        notes.push(match &root {
            Some(root) => root
                .cluster
                .failure()
                .unwrap_or("the current context is starting".into()),
            None => "the kubeconfig has no current context".into(),
        });
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            upstream: root.as_deref().map(Cluster::before_start),
            contexts: Vec::from_iter(list.served().all().map(|entry| Context::of(entry, false))),
            ready: root.is_none(),
            notes,
            uptime_seconds: process.started.elapsed().as_secs(),
            memory_bytes: process.memory.total() as u64,
            memory_limit_bytes: process.memory.limit() as u64,
            interval_seconds: INTERVAL.as_secs(),
            ..Self::default()
        }
    }

    pub(super) async fn of(state: &AdminState) -> Self {
        let (registry, stats, readiness) =
            (&state.registry, &state.stats, state.readiness(true).await);
        let caches = registry.statuses();
        let forbidden = caches.iter().filter(|cache| cache.forbidden.is_some());
        let forbidden = Vec::from_iter(forbidden.map(|cache| cache.resource.qualified()));
        let forward = |(resource, bypass, requests)| {
            let forward = Forward::new(&resource, bypass, requests, state.has_protobuf);
            match bypass == Miss::NotCached.into() && forbidden.contains(&forward.resource) {
                true => forward.beyond_rights(),
                false => forward,
            }
        };
        let list = state.contexts.as_ref().filter(|list| list.has_prefixes);
        let served = list.map(|list| list.served()).unwrap_or_default();
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            upstream: Some(Cluster::of(state)),
            contexts: served
                .all()
                .map(|entry| Context::of(entry, state.authorizer.is_some()))
                .collect(),
            ready: readiness.ready,
            notes: readiness.notes,
            uptime_seconds: state.process.started.elapsed().as_secs(),
            memory_bytes: registry.memory().total() as u64,
            memory_limit_bytes: registry.memory().limit() as u64,
            traffic: Some(Traffic::of(state)),
            record: state
                .record
                .as_ref()
                .map(|it| it.status())
                .map(|it| Record {
                    since: it.since.map(timestamp),
                    bytes: it.bytes,
                    problem: it.problem,
                }),
            caches: caches.into_iter().map(Cache::from).collect(),
            interval_seconds: INTERVAL.as_secs(),
            intervals: stats.intervals(),
            clients: stats
                .clients
                .costliest_first()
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
            refusals: stats.refusals.most_frequent(MAX_ROWS),
        }
    }
}

impl From<&ClientStats> for Client {
    fn from(client: &ClientStats) -> Self {
        Self {
            user: client.user.clone(),
            user_agent: client.agent.clone(),
            address: client.address,
            requests: client.requests.load(Relaxed),
            forwarded: client.forwarded.load(Relaxed),
            bytes: client.bytes.load(Relaxed),
        }
    }
}
