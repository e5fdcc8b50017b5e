use std::time::Duration;

/// How far back the apiserver itself can be read: the default of its `--etcd-compaction-interval`.
pub(crate) const COMPACTION_INTERVAL: Duration = Duration::from_secs(300);

/// The bounds on freshness and history that all caches share.
#[derive(Clone, Copy, Debug)]
pub struct CacheLimits {
    /// How long upstream may be silent before a cache stops answering. It also sets [`Self::max_lag`].
    pub max_staleness: Duration,
    /// How long a cache may still answer, with a warning, while upstream is unreachable.
    pub serve_stale: Duration,
    /// How long changes are kept.
    pub history: Duration,
    /// The bytes of history for each cache. `None` is 64 MB or a tenth of it, whichever is more.
    pub history_size: Option<usize>,
    /// Objects are compressed from the start, and not only once they have been replaced.
    pub compact: bool,
}

impl Default for CacheLimits {
    fn default() -> Self {
        Self {
            max_staleness: Duration::from_secs(10),
            serve_stale: Duration::ZERO,
            history: Duration::from_secs(300),
            history_size: None,
            compact: false,
        }
    }
}

impl CacheLimits {
    /// The age of the oldest change that a hit may lack. A lower bound than six seconds would leave
    /// no time to prove a quiet type current.
    pub fn max_lag(&self) -> Duration {
        self.max_staleness
            .saturating_mul(3)
            .max(Duration::from_secs(6))
    }

    /// The age of the oldest change that an open watch may lack. Bookmarks come only once a minute,
    /// so it takes several minutes to be proved by them.
    pub fn max_watch_lag(&self) -> Duration {
        self.max_lag().saturating_mul(10)
    }

    /// How often a cache that is read often is proved current.
    pub(crate) fn proof_interval(&self) -> Duration {
        self.max_lag() - self.max_staleness.max(Duration::from_secs(4))
    }

    /// How long a paged list may pause.
    pub(crate) fn paging_timeout(&self) -> Duration {
        self.history.min(COMPACTION_INTERVAL)
    }

    pub(crate) fn history_budget(&self, cache_size: usize) -> usize {
        self.history_size
            .unwrap_or((cache_size / 10).max(64_000_000))
    }
}
