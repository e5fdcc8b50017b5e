//! The tables of a [`Status`], for the page and for a terminal.

use super::{
    size::size,
    status::{Cache, Context, Index, State, Status},
};
use crate::stats::ResourceLabel;
use informerd_upstream::Purpose;
use itertools::Itertools;

pub struct Table {
    pub title: &'static str,
    pub columns: &'static [&'static str],
    /// The cells hold text as clients and upstream wrote it, so whoever shows them must escape it.
    pub rows: Vec<Vec<String>>,
}

impl Status {
    pub fn tables(&self) -> Vec<Table> {
        let contexts = self.contexts_table().into_iter();
        contexts.chain(self.cluster_tables()).collect()
    }

    /// The table of contexts. Each row begins with its context's name.
    pub(super) fn contexts_table(&self) -> Option<Table> {
        let rows = self.contexts.iter().map(|context| {
            let cluster = &context.cluster;
            vec![
                cluster.context.clone().unwrap_or_default(),
                cluster.server.clone(),
                cluster.identity().unwrap_or_default(),
                context_state(context),
            ]
        });
        (!self.contexts.is_empty()).then(|| Table {
            title: "Contexts",
            columns: &["Context", "Server", "Identity", "State"],
            rows: rows.collect(),
        })
    }

    pub(super) fn cluster_tables(&self) -> impl Iterator<Item = Table> {
        let forbidden = Some(self.forbidden_table()).filter(|table| !table.rows.is_empty());
        let rest = [self.clients_table(), self.forwards_table()];
        [self.caches_table()]
            .into_iter()
            .chain(forbidden)
            .chain(self.purposes_table())
            .chain(rest)
            .chain(Some(self.refusals_table()).filter(|table| !table.rows.is_empty()))
    }

    fn purposes_table(&self) -> Option<Table> {
        let counts = &self.traffic.as_ref()?.upstream_requests_by_purpose;
        let row = |purpose: Purpose| {
            let (name, count) = counts.get_key_value(purpose.name())?;
            Some(vec![
                name.clone(),
                count.to_string(),
                meaning(purpose).into(),
            ])
        };
        Some(Table {
            title: "Requests to the apiserver",
            columns: &["Purpose", "Requests", "Meaning"],
            rows: Purpose::ALL.into_iter().filter_map(row).collect(),
        })
    }

    fn caches_table(&self) -> Table {
        let caches = self.caches.iter().filter(|cache| cache.forbidden.is_none());
        Table {
            title: "Caches",
            columns: &[
                "Type",
                "State",
                "Objects",
                "Size",
                "Watchers",
                "Heard from",
                "Relists",
                "Proved current",
                "Indexes",
            ],
            rows: caches.map(cache_row).collect(),
        }
    }

    fn forbidden_table(&self) -> Table {
        let row = |cache: &Cache| Some(vec![cache.name.clone(), cache.forbidden.clone()?]);
        Table {
            title: "Asked for, but beyond informerd's rights",
            columns: &["Type", "The apiserver's answer"],
            rows: self.caches.iter().filter_map(row).collect(),
        }
    }

    fn clients_table(&self) -> Table {
        const COLUMNS: &[&str] = &[
            "User",
            "Address",
            "Requests",
            "Forwarded",
            "Sent",
            "User-Agent",
        ];
        // In shared mode, clients have no users.
        let first = usize::from(self.clients.iter().all(|client| client.user.is_none()));
        let rows = self.clients.iter().map(|client| {
            let cells = [
                client.user.clone().unwrap_or("(unknown)".into()),
                client
                    .address
                    .map_or("unix socket".into(), |it| it.to_string()),
                client.requests.to_string(),
                client.forwarded.to_string(),
                size(client.bytes),
                client.user_agent.clone(),
            ];
            cells[first..].to_vec()
        });
        Table {
            title: "Costliest clients",
            columns: &COLUMNS[first..],
            rows: rows.collect(),
        }
    }

    fn forwards_table(&self) -> Table {
        let rows = self.forwards.iter().map(|forward| {
            vec![
                type_name(&forward.resource),
                forward.requests.to_string(),
                forward.reason.clone(),
                forward.explanation.clone(),
                forward.remedy.clone().unwrap_or_default(),
            ]
        });
        Table {
            title: "Why requests were forwarded",
            columns: &["Type", "Requests", "Reason", "Meaning", "Hits with"],
            rows: rows.collect(),
        }
    }

    fn refusals_table(&self) -> Table {
        let rows = self.refusals.iter().map(|refusal| {
            vec![
                type_name(&refusal.resource),
                refusal.verb.clone(),
                refusal.requests.to_string(),
                refusal.code.to_string(),
                refusal.cause.clone(),
            ]
        });
        Table {
            title: "Why requests were refused",
            columns: &["Type", "Verb", "Requests", "Code", "Latest cause"],
            rows: rows.collect(),
        }
    }
}

fn type_name(label: &str) -> String {
    let nameless = [ResourceLabel::NoType, ResourceLabel::UnknownType];
    match nameless.iter().any(|it| it.name() == label) {
        true => "-".into(),
        false => label.into(),
    }
}

fn context_state(context: &Context) -> String {
    let state = match (context.started, context.ready) {
        (false, _) => "not started",
        (true, false) => "not ready",
        (true, true) => "ready",
    };
    let state = match context.cluster.read_only {
        true => format!("{state}, read-only"),
        false => state.to_owned(),
    };
    match &context.notes[..] {
        [] => state,
        [only] => format!("{state}; {only}"),
        [first, others @ ..] => format!("{state}; {first} (and {} more)", others.len()),
    }
}

fn cache_row(cache: &Cache) -> Vec<String> {
    let state = match cache.state {
        State::Live => "live",
        State::Syncing => "syncing",
        State::Stale => "stale",
        State::Down => "down",
    };
    let proved = match cache.lag_seconds {
        _ if cache.idle && cache.watchers == 0 => "when read".into(),
        Some(seconds) => format!("{seconds:.1} s ago"),
        None => String::new(),
    };
    let index = |index: &Index| match index.matches_nothing {
        true => format!("{} (no object has {})", index.name, index.path),
        false => index.name.clone(),
    };
    vec![
        cache.name.clone(),
        state.into(),
        cache.objects.to_string(),
        match cache.compressed {
            true => format!("{} (held compressed)", size(cache.bytes)),
            false => size(cache.bytes),
        },
        cache.watchers.to_string(),
        format!("{:.1} s ago", cache.silence_seconds),
        cache.relists.to_string(),
        proved,
        cache.indexes.iter().map(index).join(", "),
    ]
}

fn meaning(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Sync => "lists and watches that fill the caches",
        Purpose::Check => "learning a type, and checking it again for a new watch",
        Purpose::Proof => "proofs of freshness, health checks and lookups after writes",
        Purpose::Discovery => "following discovery, CRDs, APIServices and namespaces",
        Purpose::Review => "asking who a user is, and what they may read",
        Purpose::Forward => "clients' requests that no cache answered",
    }
}
