//! The API requests of one product, and what they would have cost the apiserver.

use crate::request::{Outcome, RequestInfo, Response};
use http::header;
use std::{
    ops::Add,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// The apiserver compresses a body that is larger than this, if its client takes gzip.
const COMPRESSED_ABOVE: u64 = 128 << 10;
/// About how much gzip shrinks a list.
const COMPRESSION_RATIO: u64 = 10;

#[derive(Debug, Default)]
pub(crate) struct Usage {
    hit: Tally,
    forwarded: Tally,
    refused: Tally,
    /// The bytes of the hits that went out plain, and that the apiserver would have compressed.
    compressible_bytes: AtomicU64,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) requests: AtomicU64,
    pub(crate) bytes: AtomicU64,
}

/// What clients would have asked of the apiserver without informerd.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    pub(crate) requests: u64,
    pub(crate) bytes: u64,
}

/// Counts the body of one response.
pub(crate) struct Meter {
    usage: Arc<Usage>,
    outcome: Outcome,
    is_compressible: bool,
}

impl Usage {
    pub(super) fn add_request(self: Arc<Self>, outcome: Outcome) -> Meter {
        self.tally(outcome).requests.fetch_add(1, Relaxed);
        Meter {
            usage: self,
            outcome,
            is_compressible: false,
        }
    }

    pub(crate) fn by_outcome(&self) -> [(&'static str, &Tally); 3] {
        [
            ("hit", &self.hit),
            ("forwarded", &self.forwarded),
            ("refused", &self.refused),
        ]
    }

    /// A refusal has not done what its client asked, so it saves nothing.
    pub(super) fn demand(&self) -> Demand {
        let compressible = self.compressible_bytes.load(Relaxed);
        let sent = self.hit.bytes.load(Relaxed) + self.forwarded.bytes.load(Relaxed);
        Demand {
            requests: self.hit.requests.load(Relaxed) + self.forwarded.requests.load(Relaxed),
            bytes: sent.saturating_sub(compressible) + compressible / COMPRESSION_RATIO,
        }
    }

    fn tally(&self, outcome: Outcome) -> &Tally {
        match outcome {
            Outcome::Hit => &self.hit,
            Outcome::Forwarded(_) => &self.forwarded,
            Outcome::Refused => &self.refused,
        }
    }
}

impl Add for Demand {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            requests: self.requests + other.requests,
            bytes: self.bytes + other.bytes,
        }
    }
}

impl Meter {
    /// A client on this machine gets plain answers where the apiserver would have sent gzip. The
    /// difference is no saving.
    pub(crate) fn answering(mut self, request: &RequestInfo, response: &Response) -> Self {
        self.is_compressible = self.outcome == Outcome::Hit
            && request.accepts_gzip()
            && !request.is_watch()
            && !response.headers().contains_key(header::CONTENT_ENCODING);
        self
    }

    pub(super) fn add_bytes(&self, bytes: u64) {
        let tally = self.usage.tally(self.outcome);
        tally.bytes.fetch_add(bytes, Relaxed);
    }

    /// Only a body's whole `length` says whether the apiserver would have compressed it.
    pub(super) fn finish(&self, length: u64) {
        if self.is_compressible && length > COMPRESSED_ABOVE {
            self.usage.compressible_bytes.fetch_add(length, Relaxed);
        }
    }
}
