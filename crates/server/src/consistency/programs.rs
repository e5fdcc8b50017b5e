//! Which programs have a watch open, and when the last watch of each ended.

use dashmap::DashMap;
use informerd_task::Instant;
use moka::sync::Cache;
use std::{
    hash::{BuildHasher, Hash, RandomState},
    sync::Arc,
    time::Duration,
};

/// Anyone can make up programs, so those without a watch need a bound.
const MAX_ENDED: u64 = 16_384;

/// How long a watch's end is remembered. That is far beyond the usual bound on lag, after which
/// every hit is newer than the end anyway.
const ENDED_LIFETIME: Duration = Duration::from_secs(600);

/// The two marks that a program is known by. Either will do, because one program may use several
/// credentials, and a gateway may give its connections several addresses.
#[derive(Clone, Copy)]
pub(super) struct Program {
    origin: u64,
    credential: Option<u64>,
}

/// Whether a program watches. The order makes an open watch count over one that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Watching {
    Until(Instant),
    Now,
}

#[derive(Default)]
pub(super) struct Programs {
    hasher: RandomState,
    watches: Arc<Watches>,
}

/// The open and the ended watches, each under the marks of its program.
struct Watches {
    open: DashMap<u64, usize>,
    ended: Cache<u64, Instant>,
}

pub(crate) struct OpenWatch {
    watches: Arc<Watches>,
    program: Program,
}

impl Default for Watches {
    fn default() -> Self {
        let ended = Cache::builder()
            .max_capacity(MAX_ENDED)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .time_to_live(ENDED_LIFETIME);
        Self {
            open: DashMap::new(),
            ended: ended.build(),
        }
    }
}

impl Program {
    fn marks(self) -> impl Iterator<Item = u64> {
        self.credential.into_iter().chain([self.origin])
    }
}

impl Programs {
    pub(super) fn identify(&self, origin: impl Hash, credential: Option<impl Hash>) -> Program {
        Program {
            origin: self.hasher.hash_one(origin),
            credential: credential.map(|it| self.hasher.hash_one(it)),
        }
    }

    pub(super) fn watch(&self, program: Program) -> OpenWatch {
        for mark in program.marks() {
            *self.watches.open.entry(mark).or_default() += 1;
        }
        OpenWatch {
            watches: self.watches.clone(),
            program,
        }
    }

    pub(super) fn watching(&self, program: Program) -> Option<Watching> {
        let Watches { open, ended } = &*self.watches;
        let of_mark = |mark| match open.contains_key(&mark) {
            true => Some(Watching::Now),
            false => ended.get(&mark).map(Watching::Until),
        };
        program.marks().filter_map(of_mark).max()
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        for mark in self.program.marks() {
            // The end is noted first, so that a read in between finds one of the two.
            self.watches.ended.insert(mark, Instant::now());
            self.watches.open.remove_if_mut(&mark, |_, open| {
                *open -= 1;
                *open == 0
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_program_is_known_by_either_mark_until_its_last_watch_ends() {
        let programs = Programs::default();
        let watching = |origin, credential: Option<&str>| {
            programs.watching(programs.identify(origin, credential))
        };
        let [first, second] =
            [(); 2].map(|()| programs.watch(programs.identify("manager", Some("root"))));
        drop(first);
        assert_eq!(watching("manager", Some("collector")), Some(Watching::Now));
        assert_eq!(watching("elsewhere", Some("root")), Some(Watching::Now));
        assert_eq!(watching("poller", Some("other")), None);
        assert_eq!(watching("poller", None), None);

        tokio::time::advance(Duration::from_secs(1)).await;
        drop(second);
        let ended = Watching::Until(Instant::now());
        assert_eq!(watching("manager", None), Some(ended));
        assert!(programs.watches.open.is_empty());
    }
}
