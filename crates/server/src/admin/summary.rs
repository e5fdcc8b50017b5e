//! A [`Status`] in sentences, for the page and for a terminal.

use super::{size::size, status::Status};
use crate::stats::Interval;
use std::time::Duration;

impl Status {
    pub fn headline(&self) -> String {
        let serves = self.upstream.as_ref().map_or(String::new(), |cluster| {
            let identity = cluster.identity().map(|name| format!(" as {name}"));
            let context = match &cluster.context {
                Some(name) => format!("the context {name}"),
                None => "the pod's own cluster".into(),
            };
            let (server, identity) = (&cluster.server, identity.unwrap_or_default());
            let limit = if cluster.read_only { ", read-only" } else { "" };
            format!(" serves {context} at {server}{identity}{limit}. It")
        });
        let readiness = if self.ready { "ready" } else { "not ready" };
        let uptime = humantime::format_duration(Duration::from_secs(self.uptime_seconds));
        let (used, limit) = (size(self.memory_bytes), size(self.memory_limit_bytes));
        format!(
            "informerd {}{serves} is {readiness}, and has run for {uptime}. Its caches and buffers take {used} of the {limit} allowed.",
            self.version
        )
    }

    /// How far back the record reaches, if there is one.
    pub fn reach(&self) -> Option<String> {
        let record = self.record.as_ref()?;
        let reach = match record.since {
            Some(since) => format!(
                "The record reaches back to {since:.0}, and takes {}.",
                size(record.bytes)
            ),
            None => "The record has nothing yet, since no type has been cached.".into(),
        };
        let problem = record
            .problem
            .iter()
            .map(|it| format!(" It is not being written: {it}."));
        Some(reach + &String::from_iter(problem))
    }

    /// The rate leaves out the requests that no cache could have answered.
    pub fn hit_rate(&self) -> String {
        let sum = |count: fn(&Interval) -> u64| self.intervals.iter().map(count).sum::<u64>();
        let (hits, misses) = (sum(|it| it.hits), sum(Interval::misses));
        let minutes = (self.intervals.len() as u64 * self.interval_seconds).div_ceil(60);
        let reads = hits + misses;
        let rate = match (hits * 100).checked_div(reads) {
            Some(percent) => format!(
                "{percent}% of {reads} cacheable reads in the last {minutes} min were hits."
            ),
            None => format!("There was no cacheable read in the last {minutes} min."),
        };
        match (sum(|it| it.uncacheable), sum(|it| it.refused)) {
            (0, 0) => rate,
            (uncacheable, refused) => format!(
                "{rate} Other requests: {uncacheable} that only the apiserver could answer, and {refused} refused."
            ),
        }
    }

    /// What the instance saves, or would without `--bypass`, and what to do if it costs more.
    pub fn savings(&self) -> impl Iterator<Item = &String> {
        self.traffic.iter().flat_map(|traffic| {
            let savings = traffic.savings.as_ref();
            let sentences = [
                savings.map(|it| &it.summary),
                traffic.bypass.as_ref().map(|it| &it.summary),
                savings.and_then(|it| it.advice.as_ref()),
            ];
            sentences.into_iter().flatten()
        })
    }
}
