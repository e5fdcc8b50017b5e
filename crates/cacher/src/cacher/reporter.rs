//! A cacher's side of the [`Journal`].

use super::generation::Generation;
use crate::{CacheId, Journal, JournalEntry};
use informerd_store::{Change, GenerationId, TypeInfo};
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

pub(super) struct Reporter {
    journal: Arc<Journal>,
    cache: Arc<CacheId>,
    /// Present while the journal takes the cache for current.
    reported: Option<Reported>,
}

#[derive(Clone, Copy, PartialEq)]
struct Reported {
    epoch: u64,
    generation: GenerationId,
    /// What a type is found to have only after its list.
    traits: [bool; 3],
}

impl Reporter {
    pub(super) fn new(journal: Arc<Journal>, cache: CacheId) -> Self {
        Self {
            journal,
            cache: cache.into(),
            reported: None,
        }
    }

    pub(super) fn changed(&self, type_info: &Arc<TypeInfo>, change: &Arc<Change>) {
        let entry = JournalEntry::Changed {
            cache: self.cache.clone(),
            type_info: type_info.clone(),
            change: change.clone(),
        };
        self.journal.push(change.arrival.time, entry);
    }

    /// Says that the cache is current, unless the journal knows that.
    pub(super) fn current(&mut self, generation: &Generation) {
        let (snapshot, type_info) = (&generation.snapshot, generation.snapshot.type_info());
        let now = Reported {
            epoch: self.journal.epoch(),
            generation: snapshot.generation(),
            traits: [
                type_info.has_sure_table(),
                type_info.end_bookmark().is_some(),
                type_info.lacks_watch_cache(),
            ],
        };
        if self
            .reported
            .is_some_and(|it| it.generation != now.generation)
        {
            self.lapsed(Duration::ZERO);
        }
        if self.reported.replace(now) != Some(now) {
            let entry = JournalEntry::Current {
                cache: self.cache.clone(),
                snapshot: snapshot.clone(),
                description: generation.description.clone(),
            };
            self.journal.push(SystemTime::now(), entry);
        }
    }

    /// Says that the cache has not been current for `age`, unless the journal knows that.
    pub(super) fn lapsed(&mut self, age: Duration) {
        if let Some(Reported { generation, .. }) = self.reported.take() {
            let since = SystemTime::now() - age;
            self.journal.push(since, JournalEntry::Lapsed(generation));
        }
    }
}
