//! A [`Status`] in words, for the page and for a terminal.

use super::status::{State, Status};
use bytesize::ByteSize;
use std::time::Duration;

pub struct Table {
    pub title: &'static str,
    pub columns: &'static [&'static str],
    /// The cells hold text as clients and upstream wrote it, so whoever shows them must escape it.
    pub rows: Vec<Vec<String>>,
}

impl Status {
    pub fn headline(&self) -> String {
        let readiness = if self.ready { "ready" } else { "not ready" };
        let uptime = humantime::format_duration(Duration::from_secs(self.uptime_seconds));
        let (used, limit) = (size(self.memory_bytes), size(self.memory_limit_bytes));
        format!(
            "informerd {} is {readiness}, and has run for {uptime}. Its caches and clients take {used} of {limit}.",
            self.version
        )
    }

    pub fn hit_rate(&self) -> String {
        let (hits, all) = self.intervals.iter().fold((0, 0), |(hits, all), it| {
            (hits + it.hits, all + it.hits + it.forwarded + it.refused)
        });
        let minutes = (self.intervals.len() as u64 * self.interval_seconds).div_ceil(60);
        match (hits * 100).checked_div(all) {
            Some(percent) => {
                format!("{percent}% of {all} requests in the last {minutes} min were hits.")
            }
            None => format!("There was no request in the last {minutes} min."),
        }
    }

    pub fn traffic(&self) -> Option<String> {
        let traffic = self.traffic.as_ref()?;
        Some(format!(
            "It has served {}, for {} from upstream and {} to it in {} requests.",
            size(traffic.served_bytes),
            size(traffic.upstream_received_bytes),
            size(traffic.upstream_sent_bytes),
            traffic.upstream_requests,
        ))
    }

    pub fn tables(&self) -> [Table; 3] {
        let caches = self.caches.iter().map(|it| {
            let state = match it.state {
                State::Live => "live",
                State::Syncing => "syncing",
                State::Stale => "stale",
                State::Down => "down",
            };
            let heard = format!("{:.1} s ago", it.silence_seconds);
            let lag = match it.lag_seconds {
                _ if it.idle => "idle".into(),
                Some(seconds) => format!("{seconds:.1} s"),
                None => String::new(),
            };
            vec![
                it.name.clone(),
                state.into(),
                it.objects.to_string(),
                size(it.bytes),
                it.watchers.to_string(),
                heard,
                it.relists.to_string(),
                lag,
            ]
        });
        let clients = self.clients.iter().map(|it| {
            let address = it.address.map_or("unix socket".into(), |it| it.to_string());
            vec![
                address,
                it.requests.to_string(),
                it.forwarded.to_string(),
                size(it.bytes),
                it.user_agent.clone(),
            ]
        });
        let forwards = self.forwards.iter().map(|it| {
            vec![
                it.resource.clone(),
                it.reason.clone(),
                it.requests.to_string(),
                it.remedy.clone().unwrap_or_default(),
            ]
        });
        [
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
                    "Lag",
                ],
                rows: caches.collect(),
            },
            Table {
                title: "Costliest clients",
                columns: &["Address", "Requests", "Forwarded", "Sent", "User-Agent"],
                rows: clients.collect(),
            },
            Table {
                title: "Why requests were forwarded",
                columns: &["Type", "Reason", "Requests", "Hits with"],
                rows: forwards.collect(),
            },
        ]
    }
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}
