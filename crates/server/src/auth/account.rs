//! Keeps a credential's reviews from outnumbering its reads: a read earns one, and a review spends one.

use super::digest::Digest;
use moka::sync::Cache;
use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

/// What a caller saved long ago must not pay for a burst of reviews.
const MAX_SURPLUS: usize = 256;

const MAX_ACCOUNTS: u64 = 32_768;
const MAX_IDLE: Duration = Duration::from_secs(3600);

/// The account of each credential. Forgetting one loses only its surplus.
pub(super) struct Accounts(Cache<Digest, Arc<Account>>);

/// The reads of one credential that no review has been sent for.
#[derive(Default)]
pub(super) struct Account {
    surplus: AtomicUsize,
}

/// The reviews that one request may send. It holds them apart from the account, so that no other
/// request can spend them first, and pays in what is left when it is dropped.
pub(crate) struct Budget<'a> {
    account: &'a Account,
    held: usize,
    is_limited: bool,
}

impl Accounts {
    pub(super) fn new() -> Self {
        let accounts = Cache::builder()
            .max_capacity(MAX_ACCOUNTS)
            .time_to_idle(MAX_IDLE);
        Self(accounts.build())
    }

    pub(super) fn of(&self, credential: Digest) -> Arc<Account> {
        self.0.get_with(credential, Arc::default)
    }
}

impl Account {
    /// Takes `reviews` from the surplus, if it has that many.
    pub(super) fn withdraw(&self, reviews: usize) -> bool {
        let less = |surplus: usize| surplus.checked_sub(reviews);
        self.surplus.fetch_update(Relaxed, Relaxed, less).is_ok()
    }

    /// A busy caller's account is full, so its threads only read it.
    fn deposit(&self, reviews: usize) {
        let more = |surplus| (surplus < MAX_SURPLUS).then(|| MAX_SURPLUS.min(surplus + reviews));
        let _ = self.surplus.fetch_update(Relaxed, Relaxed, more);
    }
}

impl<'a> Budget<'a> {
    pub(super) fn new(account: &'a Account, earned: usize) -> Self {
        Self {
            account,
            held: earned,
            is_limited: true,
        }
    }

    /// For a decision that forwarding can't stand in for. The account pays as much as it can.
    pub(super) fn unlimited(mut self) -> Self {
        self.is_limited = false;
        self
    }

    pub(super) fn is_limited(&self) -> bool {
        self.is_limited
    }

    /// Whether the request can send this many more reviews, which are then held for it.
    pub(super) fn reserve(&mut self, reviews: usize) -> bool {
        if self.held < reviews && self.account.withdraw(reviews - self.held) {
            self.held = reviews;
        }
        self.held >= reviews || !self.is_limited
    }

    pub(super) fn spend(&mut self, reviews: usize) -> bool {
        let can_pay = self.reserve(reviews);
        if can_pay {
            self.held = self.held.saturating_sub(reviews);
        }
        can_pay
    }

    /// Pays for reviews that the request can do without, so never with those that it holds.
    pub(super) fn spend_surplus(&self, reviews: usize) -> bool {
        self.account.withdraw(reviews) || !self.is_limited
    }
}

impl Drop for Budget<'_> {
    fn drop(&mut self) {
        self.account.deposit(self.held);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_keeps_its_own_review_until_it_is_done() {
        let account = Account::default();
        let (mut first, mut second) = (Budget::new(&account, 1), Budget::new(&account, 1));
        assert!(!first.spend(2) && !first.spend_surplus(1));
        assert!(second.spend(1) && !second.spend(1));
        drop(first);
        assert!(second.spend(1) && !account.withdraw(1));
    }

    #[test]
    fn an_account_has_a_ceiling_and_no_debt() {
        let account = Account::default();
        assert!(Budget::new(&account, 0).unlimited().spend(5));
        for _ in 0..2 * MAX_SURPLUS {
            drop(Budget::new(&account, 1));
        }
        assert!(account.withdraw(MAX_SURPLUS) && !account.withdraw(1));
    }
}
