//! What the caches would have answered, of the reads that `--bypass` has forwarded.

use crate::request::Response;
use axum::body::Body;
use bytes::Bytes;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

#[derive(Default)]
pub(crate) struct Bypassed {
    pub(crate) reads: AtomicU64,
    pub(crate) hits: AtomicU64,
    /// The bodies that upstream sent for those hits.
    pub(crate) hit_bytes: AtomicU64,
    /// Those of the hits that are watches, and still open.
    pub(crate) open_watches: AtomicU64,
}

/// One such read. Its answer doesn't wait for the verdict, so either may come first.
pub(crate) struct BypassedRead {
    totals: Arc<Bypassed>,
    is_watch: bool,
    verdict: Mutex<Verdict>,
}

enum Verdict {
    /// It stays so for a read that would have been forwarded anyway.
    Open {
        bytes: u64,
    },
    Hit {
        _held: Box<dyn Send>,
    },
}

impl Bypassed {
    pub(crate) fn begin(self: &Arc<Self>, is_watch: bool) -> Arc<BypassedRead> {
        self.reads.fetch_add(1, Relaxed);
        Arc::new(BypassedRead {
            totals: self.clone(),
            is_watch,
            verdict: Mutex::new(Verdict::Open { bytes: 0 }),
        })
    }
}

impl BypassedRead {
    /// Keeps `held` for as long as the read lasts.
    pub(crate) fn would_hit(&self, held: impl Send + 'static) {
        let (totals, _held) = (&self.totals, Box::new(held));
        let before = mem::replace(&mut *self.verdict.lock(), Verdict::Hit { _held });
        if let Verdict::Open { bytes } = before {
            totals.hit_bytes.fetch_add(bytes, Relaxed);
            totals.open_watches.fetch_add(self.is_watch.into(), Relaxed);
            totals.hits.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn add_bytes(&self, length: usize) {
        match &mut *self.verdict.lock() {
            Verdict::Open { bytes } => *bytes += length as u64,
            Verdict::Hit { .. } => _ = self.totals.hit_bytes.fetch_add(length as u64, Relaxed),
        }
    }

    /// Counts the body as it is sent.
    pub(crate) fn measure(self: Arc<Self>, response: Response) -> Response {
        response.map(|body| {
            Body::new(body.map_frame(move |frame| {
                self.add_bytes(frame.data_ref().map_or(0, Bytes::len));
                frame
            }))
        })
    }
}

impl Drop for BypassedRead {
    fn drop(&mut self) {
        if self.is_watch && matches!(self.verdict.get_mut(), Verdict::Hit { .. }) {
            self.totals.open_watches.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_hits_bytes_count_whenever_its_verdict_comes() {
        let totals = Arc::new(Bypassed::default());
        let counts = || {
            let Bypassed {
                reads,
                hits,
                hit_bytes,
                open_watches,
            } = &*totals;
            [reads, hits, hit_bytes, open_watches].map(|it| it.load(Relaxed))
        };
        let (hit, miss) = (totals.begin(true), totals.begin(true));
        hit.add_bytes(5);
        miss.add_bytes(100);
        hit.would_hit(());
        hit.add_bytes(7);
        assert_eq!(counts(), [2, 1, 12, 1]);
        drop((hit, miss));
        assert_eq!(counts(), [2, 1, 12, 0]);
    }
}
