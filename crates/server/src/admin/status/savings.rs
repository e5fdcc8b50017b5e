//! What clients have asked for, against what has reached the apiserver, and that in words.

#[cfg(test)]
mod tests;

use crate::admin::size::size;
use informerd_upstream::Purpose;
use serde::{Deserialize, Serialize};
use std::{cmp::Ordering, time::Duration};

/// For this long, the cost of filling the caches calls for no action.
const START: Duration = Duration::from_secs(300);

/// One side's bytes are bodies, and the other's have headers and TLS too. So a difference counts
/// only if it is more than this part of the larger.
const BYTES_MARGIN: u64 = 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct Savings {
    pub verdict: Verdict,
    /// The verdict and its numbers, in one sentence.
    pub summary: String,
    /// What costs the most, and what to do about it.
    pub advice: Option<String>,
    pub requests: Comparison,
    /// The watches that are open now.
    pub watches: Comparison,
    pub bytes: Comparison,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// The cluster has just started, and no client has had an answer.
    Unused,
    Saves,
    /// It saves by one measure, and costs more by another.
    Mixed,
    Even,
    Costs,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub clients: u64,
    pub upstream: u64,
}

/// The numbers that [`Savings`] are made of.
pub(in crate::admin) struct Ledger {
    pub(in crate::admin) requests: Comparison,
    pub(in crate::admin) watches: Comparison,
    pub(in crate::admin) bytes: Comparison,
    pub(in crate::admin) purposes: [(Purpose, u64); Purpose::ALL.len()],
    pub(super) age: Duration,
}

impl From<Ledger> for Savings {
    fn from(ledger: Ledger) -> Self {
        Self {
            verdict: ledger.verdict(),
            summary: ledger.summary(),
            advice: ledger.advice(),
            requests: ledger.requests,
            watches: ledger.watches,
            bytes: ledger.bytes,
        }
    }
}

impl Comparison {
    /// `Less` is a saving.
    fn order(self) -> Ordering {
        self.upstream.cmp(&self.clients)
    }

    fn difference(self) -> u64 {
        self.upstream.abs_diff(self.clients)
    }
}

impl Ledger {
    fn verdict(&self) -> Verdict {
        let any = |order| self.differences(order).is_some();
        match (any(Ordering::Less), any(Ordering::Greater)) {
            _ if self.requests.clients == 0 && self.age < START => Verdict::Unused,
            (true, false) => Verdict::Saves,
            (true, true) => Verdict::Mixed,
            (false, false) => Verdict::Even,
            (false, true) => Verdict::Costs,
        }
    }

    /// What is saved and what is spent, in words.
    fn balance(&self) -> [String; 2] {
        [Ordering::Less, Ordering::Greater].map(|it| self.differences(it).unwrap_or_default())
    }

    /// The verdict of a ledger that leaves `--bypass` out.
    pub(super) fn prospect(&self) -> String {
        let [saved, extra] = self.balance();
        let verdict = match self.verdict() {
            Verdict::Saves => format!("save the apiserver {saved}"),
            Verdict::Mixed => format!("save the apiserver {saved}, but cost it {extra} more"),
            Verdict::Even => "save the apiserver as much as it costs".into(),
            Verdict::Costs | Verdict::Unused => format!("cost the apiserver {extra} more"),
        };
        format!("Without it, informerd would {verdict}.")
    }

    fn summary(&self) -> String {
        let [saved, extra] = self.balance();
        let (asked, reached) = (self.side(|it| it.clients), self.side(|it| it.upstream));
        let verdict = match self.verdict() {
            Verdict::Unused => {
                return format!(
                    "informerd has answered no client yet, and its start has cost the apiserver {reached}."
                );
            }
            Verdict::Saves => format!("saves the apiserver {saved}"),
            Verdict::Mixed => format!("saves the apiserver {saved}, but costs it {extra} more"),
            Verdict::Even => "saves the apiserver as much as it costs".into(),
            Verdict::Costs => format!("costs the apiserver more than it saves, by {extra}"),
        };
        format!(
            "informerd {verdict}: clients asked for {asked}, while the apiserver handled {reached}."
        )
    }

    /// A few quiet watches are the price of any cache, so beside a saving they need no advice.
    pub(super) fn advice(&self) -> Option<String> {
        let verdict = self.verdict();
        let (purpose, cause) = if verdict == Verdict::Unused {
            return None;
        } else if self.requests.order().is_gt() {
            let (purpose, count) = *self.purposes.iter().max_by_key(|(_, count)| count)?;
            let (name, all) = (purpose.name(), self.requests.upstream);
            let cause = format!("The costliest purpose is {name}, with {count} of {all} requests.");
            (purpose, cause)
        } else if verdict == Verdict::Costs || self.bytes_order().is_gt() {
            let cause = "The caches take in more than clients read from them.";
            (Purpose::Sync, cause.into())
        } else {
            return None;
        };
        Some(format!("{cause} {}", self.remedy(purpose)))
    }

    fn remedy(&self, purpose: Purpose) -> &'static str {
        match purpose {
            Purpose::Sync | Purpose::Check | Purpose::Discovery if self.age < START => {
                "That is usual so soon after a start."
            }
            _ if self.requests.clients == 0 => "Point clients at this instance, or stop it.",
            Purpose::Sync | Purpose::Check => {
                "Cache only the types and namespaces that clients read often, or let more clients share this instance."
            }
            Purpose::Proof => {
                "Raise --max-staleness if reads may lag more, or stop caching the types that are seldom read."
            }
            Purpose::Discovery => {
                "Any instance has that cost, so let more clients share this one, or let them go direct."
            }
            Purpose::Review => {
                "Raise --auth-ttl, or let the callers that make few reads with each token go direct."
            }
            Purpose::Forward => {
                "Cache the types whose reads are forwarded, or let the clients that mostly write go direct."
            }
        }
    }

    fn bytes_order(&self) -> Ordering {
        let larger = self.bytes.clients.max(self.bytes.upstream);
        match self.bytes.difference() > larger / BYTES_MARGIN {
            true => self.bytes.order(),
            false => Ordering::Equal,
        }
    }

    /// The differences that go one way, in words. `None` if there is none.
    fn differences(&self, order: Ordering) -> Option<String> {
        let orders = [
            self.requests.order(),
            self.watches.order(),
            self.bytes_order(),
        ];
        let all = orders.into_iter().zip(self.words(Comparison::difference));
        let chosen = Vec::from_iter(all.filter(|it| it.0 == order).map(|it| it.1));
        (!chosen.is_empty()).then(|| listed(&chosen))
    }

    fn side(&self, amount: fn(Comparison) -> u64) -> String {
        listed(&self.words(amount))
    }

    fn words(&self, amount: fn(Comparison) -> u64) -> [String; 3] {
        let count = |count, one, many| format!("{count} {}", if count == 1 { one } else { many });
        [
            count(amount(self.requests), "request", "requests"),
            count(amount(self.watches), "open watch", "open watches"),
            size(amount(self.bytes)),
        ]
    }
}

fn listed(words: &[String]) -> String {
    match words {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => words.concat(),
    }
}
