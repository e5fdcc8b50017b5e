//! What each client has cost.

use super::usage::Usage;
use dashmap::DashMap;
use foldhash::quality::RandomState;
use http::{HeaderMap, header};
use std::{
    cmp::Reverse,
    hash::BuildHasher,
    net::IpAddr,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{
            AtomicU64,
            Ordering::{AcqRel, Relaxed},
        },
    },
};

/// When there are this many clients, the cheaper half is forgotten.
const MAX_CLIENTS: usize = 512;
/// The most that is kept of a `User-Agent`, and of a user's name.
const MAX_TEXT_BYTES: usize = 200;
/// A request takes about as much CPU as sending this many bytes.
const REQUEST_WEIGHT: u64 = 16 << 10;

#[derive(Default)]
pub(crate) struct Clients {
    /// The clients, by the hash of their user, `User-Agent` and address.
    by_hash: DashMap<u64, Arc<ClientStats>, RandomState>,
    hasher: RandomState,
    /// The bytes of all responses' bodies, those of forgotten clients included.
    served_bytes: Arc<AtomicU64>,
}

/// The cost of the requests by one user, with one `User-Agent`, from one address.
#[derive(Debug, Default)]
pub(crate) struct ClientStats {
    pub(crate) user: Option<String>,
    pub(crate) agent: String,
    pub(crate) address: Option<IpAddr>,
    pub(crate) requests: AtomicU64,
    pub(crate) forwarded: AtomicU64,
    pub(crate) bytes: AtomicU64,
    served_bytes: Arc<AtomicU64>,
    /// Its product's counts, which spares its later requests the lookup.
    pub(super) product: OnceLock<Weak<Usage>>,
    /// If this is a [placeholder](Clients::placeholder), the client that it has turned out to be.
    actual: OnceLock<Arc<ClientStats>>,
}

/// A request's `User-Agent`, cut to a bounded length.
pub(crate) fn user_agent(headers: &HeaderMap) -> &[u8] {
    let agent = headers.get(header::USER_AGENT);
    bounded(agent.map_or(&[], |agent| agent.as_bytes()))
}

fn bounded(text: &[u8]) -> &[u8] {
    &text[..text.len().min(MAX_TEXT_BYTES)]
}

impl Clients {
    pub(crate) fn get(
        &self,
        user: Option<&str>,
        headers: &HeaderMap,
        address: Option<IpAddr>,
    ) -> Arc<ClientStats> {
        let agent = user_agent(headers);
        let key = self.hasher.hash_one((user, agent, address));
        if let Some(client) = self.by_hash.get(&key) {
            return client.clone();
        }
        if self.by_hash.len() >= MAX_CLIENTS {
            self.forget_cheaper_half();
        }
        let new = || ClientStats {
            user: user.map(|name| String::from_utf8_lossy(bounded(name.as_bytes())).into()),
            agent: String::from_utf8_lossy(agent).into(),
            address,
            served_bytes: self.served_bytes.clone(),
            ..ClientStats::default()
        };
        let client = self.by_hash.entry(key).or_insert_with(|| new().into());
        client.clone()
    }

    /// Counts for a client whose user is not known yet, until [`ClientStats::resolve_to`].
    pub(crate) fn placeholder(&self) -> Arc<ClientStats> {
        Arc::new(ClientStats {
            served_bytes: self.served_bytes.clone(),
            ..ClientStats::default()
        })
    }

    fn forget_cheaper_half(&self) {
        let clients = self.by_hash.iter();
        let mut costs = Vec::from_iter(clients.map(|it| (Reverse(it.cost()), *it.key())));
        costs.sort_unstable();
        for (_, key) in costs.iter().skip(MAX_CLIENTS / 2) {
            self.by_hash.remove(key);
        }
    }

    pub(crate) fn costliest_first(&self) -> Vec<Arc<ClientStats>> {
        let mut all = Vec::from_iter(self.by_hash.iter().map(|client| client.clone()));
        all.retain(|client| client.requests.load(Relaxed) > 0);
        all.sort_by_cached_key(|client| Reverse(client.cost()));
        all
    }

    pub(crate) fn served_bytes(&self) -> u64 {
        self.served_bytes.load(Relaxed)
    }
}

impl ClientStats {
    pub(super) fn add_request(&self, is_forwarded: bool) {
        self.add(|client| &client.requests, 1);
        if is_forwarded {
            self.add(|client| &client.forwarded, 1);
        }
    }

    pub(super) fn add_bytes(&self, bytes: u64) {
        self.served_bytes.fetch_add(bytes, Relaxed);
        self.add(|client| &client.bytes, bytes);
    }

    /// Gives `actual` all that this placeholder has counted and will count.
    pub(crate) fn resolve_to(&self, actual: Arc<Self>) {
        _ = self.actual.set(actual);
        self.pass_on(|client| &client.requests);
        self.pass_on(|client| &client.forwarded);
        self.pass_on(|client| &client.bytes);
    }

    /// With `AcqRel`, either `resolve_to` finds the amount, or this call finds the actual client.
    fn add(&self, counter: impl Fn(&Self) -> &AtomicU64, amount: u64) {
        counter(self).fetch_add(amount, AcqRel);
        self.pass_on(counter);
    }

    fn pass_on(&self, counter: impl Fn(&Self) -> &AtomicU64) {
        if let Some(actual) = self.actual.get() {
            counter(actual).fetch_add(counter(self).swap(0, AcqRel), Relaxed);
        }
    }

    fn cost(&self) -> u64 {
        self.bytes.load(Relaxed) + self.requests.load(Relaxed) * REQUEST_WEIGHT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_new_clients_is_bounded_and_leaves_the_costly_one() {
        let clients = Clients::default();
        for number in [0, 0].into_iter().chain(1..5000) {
            let headers = HeaderMap::from_iter([(header::USER_AGENT, (number / 2).into())]);
            let user = (number % 2).to_string().repeat(1000);
            clients.get(Some(&user), &headers, None).add_request(false);
        }
        let all = clients.costliest_first();
        assert!(all.len() <= MAX_CLIENTS);
        assert_eq!((&*all[0].agent, all[0].requests.load(Relaxed)), ("0", 2));
        assert_eq!(all[0].user, Some("0".repeat(MAX_TEXT_BYTES)));
    }

    #[test]
    fn a_placeholder_passes_on_what_comes_before_and_after_its_user() {
        let clients = Clients::default();
        let placeholder = clients.placeholder();
        placeholder.add_request(true);
        placeholder.add_bytes(100);
        assert!(clients.costliest_first().is_empty());

        placeholder.resolve_to(clients.get(Some("alice"), &HeaderMap::new(), None));
        placeholder.add_bytes(20);
        let alice = &clients.costliest_first()[0];
        let counts = [&alice.requests, &alice.forwarded, &alice.bytes].map(|it| it.load(Relaxed));
        assert_eq!((counts, clients.served_bytes()), ([1, 1, 120], 120));
    }
}
