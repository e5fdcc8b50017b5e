//! The objects that are due for a trigger, and the pace at which they get it.

use crate::adapter::Key;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    time::{Duration, UNIX_EPOCH},
};
use tokio::time::{Instant, sleep};

const AT_ONCE: usize = 6;
const PER_SECOND: usize = 100;
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// The index of an adapter, and one of its keys.
type Entry = (usize, Key);

#[derive(Default)]
pub(super) struct Queue(Mutex<BTreeMap<Entry, Due>>);

#[derive(Clone, Copy)]
struct Due {
    at: Instant,
    /// How long it waited after its last failure.
    pause: Duration,
}

impl Queue {
    pub(super) fn add(&self, adapter: usize, key: Key) {
        let (at, pause) = (Instant::now(), Duration::ZERO);
        self.0
            .lock()
            .entry((adapter, key))
            .or_insert(Due { at, pause });
    }

    /// A trigger is the time in whole seconds, and the same value twice would be no change. So each
    /// round begins in a later second than the one in which the last ended.
    pub(super) async fn work(&self, trigger: impl AsyncFn(usize, &Key) -> kube::Result<()>) {
        loop {
            let into_second = UNIX_EPOCH.elapsed().unwrap_or_default().subsec_millis();
            sleep(Duration::from_millis((1005 - into_second).into())).await;
            let round = stream::iter(self.take_due());
            let send = |(entry, due): (Entry, _)| self.send(&trigger, entry, due);
            round.for_each_concurrent(AT_ONCE, send).await;
        }
    }

    /// The entries that have waited longest.
    fn take_due(&self) -> Vec<(Entry, Due)> {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let mut due = Vec::from_iter(all.extract_if(.., |_, due| due.at <= now));
        due.sort_by_key(|(_, due)| due.at);
        all.extend(due.split_off(due.len().min(PER_SECOND)));
        due
    }

    async fn send(
        &self,
        trigger: impl AsyncFn(usize, &Key) -> kube::Result<()>,
        entry: Entry,
        due: Due,
    ) {
        let key = &entry.1;
        match trigger(entry.0, key).await {
            Ok(()) => tracing::debug!(%key, "triggered"),
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            Err(error) => {
                let pause = (due.pause * 2).clamp(Duration::from_millis(500), MAX_PAUSE);
                tracing::warn!(%key, ?pause, error = ?error.to_string(), "can't set the trigger, and will try again");
                self.0.lock().insert(
                    entry,
                    Due {
                        at: Instant::now() + pause,
                        pause,
                    },
                );
            }
        }
    }
}
