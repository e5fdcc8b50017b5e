//! Recognizes a caller that repeats one request, and comes back only after its decisions have expired.
//!
//! A wide grant takes up to three reviews, and pays off over many requests. Such a caller is served
//! best by one review of its very request. Nothing here allows anything: it only picks the review.

use super::identity::Digest;
use moka::sync::Cache;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

const MAX_ENTRIES: u64 = 65_536;
const MAX_IDLE: Duration = Duration::from_secs(3600);

/// The recent requests of each caller, for each verb and type.
pub(super) struct Pollers {
    ttl: Duration,
    entries: Cache<Digest, Arc<Mutex<Requests>>>,
}

/// The requests since the caller last paused for longer than the ttl.
struct Requests {
    last_at: Instant,
    /// The digest of their attributes, unless they differ.
    only: Option<Digest>,
    /// The requests before that pause were all the same.
    was_polling: bool,
}

impl Pollers {
    pub(super) fn new(ttl: Duration) -> Self {
        let entries = Cache::builder()
            .max_capacity(MAX_ENTRIES)
            .time_to_idle(MAX_IDLE)
            .build();
        Self { ttl, entries }
    }

    /// Notes a request, and returns whether it is a poll. Returns `None` for an unknown `key`.
    pub(super) fn note(&self, key: Digest, request: Digest) -> Option<bool> {
        Some(self.entries.get(&key)?.lock().add(request, self.ttl))
    }

    /// Begins to follow `key`, whose first request this is.
    pub(super) fn insert(&self, key: Digest, request: Digest) {
        let first = || {
            Arc::new(Mutex::new(Requests {
                last_at: Instant::now(),
                only: Some(request),
                was_polling: false,
            }))
        };
        let requests = self.entries.get_with(key, first);
        requests.lock().add(request, self.ttl);
    }
}

impl Requests {
    fn add(&mut self, request: Digest, ttl: Duration) -> bool {
        if self.last_at.elapsed() > ttl {
            self.was_polling = self.only.replace(request).is_some();
        }
        self.last_at = Instant::now();
        self.only.take_if(|only| *only != request);
        self.was_polling && self.only.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::auth::Identity;
    use tokio::time::advance;

    const TTL: Duration = Duration::from_secs(10);

    /// Each letter is a request, and a space is a long pause. Polls come back in upper case.
    async fn polls(requests: &str) -> String {
        let (pollers, key) = (Pollers::new(TTL), Identity::anonymous().digest);
        let mut marked = String::new();
        for letter in requests.chars() {
            let request = key.with(&[letter as u8]);
            if letter == ' ' {
                advance(TTL).await;
            } else if let Some(is_poll) = pollers.note(key, request) {
                marked.push(if is_poll {
                    letter.to_ascii_uppercase()
                } else {
                    letter
                });
                advance(TTL / 4).await;
                continue;
            } else {
                pollers.insert(key, request);
                advance(TTL / 4).await;
            }
            marked.push(letter);
        }
        marked
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_caller_that_pauses_after_one_request_is_polling() {
        for expected in [
            "aaaaaaaa",
            "a A A",
            "aa AA",
            "a B C",
            "ab ab ab",
            "a Aba ab a A",
        ] {
            assert_eq!(polls(&expected.to_lowercase()).await, expected);
        }
    }
}
