//! The values of the metrics' label `client`: the names that `User-Agent`s begin with, which are the
//! same on every replica. Anyone can make them up, so there are only so many, and the rest are `other`.

#[cfg(test)]
mod tests;

use super::{
    clients::ClientStats,
    usage::{Demand, Meter, Usage},
};
use crate::request::{Outcome, product};
use informerd_task::Instant;
use parking_lot::RwLock;
use std::{
    collections::HashMap,
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, Weak},
    time::Duration,
};

const OTHER: &str = "other";
const MAX_NAMES: usize = 64;
const MAX_NAMES_PER_CREDENTIAL: usize = 8;
const MAX_NAME_BYTES: usize = 40;
/// Each new name starts new series in Prometheus, so names give way no more often than this.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Products {
    names: RwLock<Names>,
    other: Arc<Usage>,
    hasher: RandomState,
}

/// On whose word a new name is taken up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sponsor {
    /// In shared mode every caller acts as the operator.
    Operator,
    Credential(u64),
}

#[derive(Default)]
struct Names {
    entries: HashMap<Box<str>, Entry>,
    swept: Option<Instant>,
    /// The demand of the names that have given way.
    retired: Demand,
}

struct Entry {
    usage: Arc<Usage>,
    sponsor: Sponsor,
    requests_at_sweep: u64,
}

impl Products {
    /// Counts a request. Without a `sponsor`, it can only count under a name that is already known.
    pub(crate) fn record(
        &self,
        client: &ClientStats,
        agent: &[u8],
        outcome: Outcome,
        sponsor: impl FnOnce() -> Option<Sponsor>,
    ) -> Meter {
        let remembered = client.product.get().and_then(Weak::upgrade);
        let usage = remembered.or_else(|| {
            let usage = match name(agent) {
                Some(name) => self.find_or_add(name, sponsor())?,
                None => self.other.clone(),
            };
            _ = client.product.set(Arc::downgrade(&usage));
            Some(usage)
        });
        // A client that found no room is not remembered as `other`, since it may yet get its name.
        let usage = usage.unwrap_or_else(|| self.other.clone());
        usage.add_request(outcome)
    }

    pub(crate) fn sponsor(&self, credential: impl Hash) -> Sponsor {
        Sponsor::Credential(self.hasher.hash_one(credential))
    }

    pub(crate) fn all(&self) -> Vec<(Box<str>, Arc<Usage>)> {
        let names = self.names.read();
        let named = names.entries.iter();
        let named = named.map(|(name, entry)| (name.clone(), entry.usage.clone()));
        named.chain([(OTHER.into(), self.other.clone())]).collect()
    }

    /// The demand of all clients since the start.
    pub(crate) fn demand(&self) -> Demand {
        let names = self.names.read();
        let unnamed = names.retired + self.other.demand();
        let named = names.entries.values();
        named.fold(unnamed, |sum, entry| sum + entry.usage.demand())
    }

    fn find_or_add(&self, name: &str, sponsor: Option<Sponsor>) -> Option<Arc<Usage>> {
        let names = self.names.read();
        if let Some(entry) = names.entries.get(name) {
            return Some(entry.usage.clone());
        }
        // The clients that are left over come here with each request, and must not take turns.
        let sponsor = sponsor.filter(|it| names.has_room(*it) || names.may_sweep())?;
        drop(names);
        self.names.write().add(name, sponsor)
    }
}

impl Names {
    fn add(&mut self, name: &str, sponsor: Sponsor) -> Option<Arc<Usage>> {
        if !self.has_room(sponsor) && self.may_sweep() {
            self.sweep();
        }
        if self.has_room(sponsor) {
            self.entries.entry(name.into()).or_insert_with(|| Entry {
                usage: Arc::default(),
                sponsor,
                requests_at_sweep: 0,
            });
        }
        Some(self.entries.get(name)?.usage.clone())
    }

    fn has_room(&self, sponsor: Sponsor) -> bool {
        let sponsored = self.entries.values().filter(|it| it.sponsor == sponsor);
        self.entries.len() < MAX_NAMES
            && (sponsor == Sponsor::Operator || sponsored.count() < MAX_NAMES_PER_CREDENTIAL)
    }

    fn may_sweep(&self) -> bool {
        self.swept.is_none_or(|at| at.elapsed() >= SWEEP_INTERVAL)
    }

    /// Drops the names that have had no answer since the last sweep, and have none under way.
    fn sweep(&mut self) {
        self.swept = Some(Instant::now());
        self.entries.retain(|_, entry| {
            let demand = entry.usage.demand();
            let is_used =
                demand.requests > entry.requests_at_sweep || Arc::strong_count(&entry.usage) > 1;
            entry.requests_at_sweep = demand.requests;
            if !is_used {
                self.retired = self.retired + demand;
            }
            is_used
        });
    }
}

/// `None` unless the product's name is a plain word.
fn name(agent: &[u8]) -> Option<&str> {
    let product = product(agent);
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let name = str::from_utf8(&product[..product.len().min(MAX_NAME_BYTES)]).ok()?;
    (product.iter().all(is_plain) && !matches!(name, "" | OTHER)).then_some(name)
}
