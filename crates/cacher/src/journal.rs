//! What the caches have seen, in order, until a recorder takes it.

use crate::{CacheId, Description};
use informerd_store::{Change, GenerationId, Snapshot, TypeInfo};
use parking_lot::Mutex;
use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};
use tokio::sync::Notify;

/// Entries keep old objects alive, so a recorder that is this far behind loses them.
const MAX_BYTES: usize = 64 << 20;
const MAX_AGE: Duration = Duration::from_secs(60);

/// The caches of one registry write to it, and never wait for its reader.
#[derive(Debug)]
pub struct Journal {
    unread: Mutex<Unread>,
    max_bytes: usize,
    /// Each current cache says so once in each epoch.
    epoch: AtomicU64,
    filling: Notify,
}

#[derive(Debug, Default)]
struct Unread {
    entries: Vec<(SystemTime, JournalEntry)>,
    bytes: usize,
}

#[derive(Debug)]
pub enum JournalEntry {
    /// The cache has these objects, and from now on gets each change as it happens.
    Current {
        cache: Arc<CacheId>,
        snapshot: Snapshot,
        description: Arc<Description>,
    },
    /// This may come from a cache that is still catching up.
    Changed {
        cache: Arc<CacheId>,
        type_info: Arc<TypeInfo>,
        change: Arc<Change>,
    },
    /// The generation has not been current since the entry's time.
    Lapsed(GenerationId),
    /// The entries from this one's time on were dropped.
    Lost,
}

impl JournalEntry {
    /// About the memory of a changed object. Other entries count as nothing.
    pub fn size(&self) -> usize {
        match self {
            Self::Changed { change, .. } => change.objects().last().map_or(0, |it| it.size()),
            _ => 0,
        }
    }
}

impl Journal {
    pub fn new(memory_limit: usize) -> Self {
        Self {
            unread: Mutex::default(),
            max_bytes: MAX_BYTES.min(memory_limit / 8),
            epoch: AtomicU64::new(0),
            filling: Notify::new(),
        }
    }

    /// Has each current cache report its objects again.
    pub fn restart(&self) {
        self.epoch.fetch_add(1, Relaxed);
    }

    /// Resolves when the journal had better be read at once.
    pub async fn is_filling(&self) {
        self.filling.notified().await;
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    pub(crate) fn take(&self) -> Vec<(SystemTime, JournalEntry)> {
        mem::take(&mut *self.unread.lock()).entries
    }

    pub(crate) fn push(&self, time: SystemTime, entry: JournalEntry) {
        let mut unread = self.unread.lock();
        unread.bytes += entry.size();
        unread.entries.push((time, entry));
        let is_old = |(since, entry): &(SystemTime, JournalEntry)| {
            matches!(
                entry,
                JournalEntry::Changed { .. } | JournalEntry::Current { .. }
            ) && time.duration_since(*since).is_ok_and(|age| age > MAX_AGE)
        };
        if unread.bytes > self.max_bytes || unread.entries.iter().take(2).any(is_old) {
            let lost = mem::take(&mut *unread).entries;
            let since = lost.iter().map(|(time, _)| *time).min().unwrap_or(time);
            unread.entries.push((since, JournalEntry::Lost));
            self.restart();
        } else if unread.bytes > self.max_bytes / 4 {
            self.filling.notify_one();
        }
    }
}
