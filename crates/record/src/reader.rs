//! Answers questions about the past from the segments that a writer has published. All of it blocks.

use crate::{
    Error, changes, documents, moment,
    segment::{Segment, Summary},
    time::Time,
};
use foldhash::HashSet;
use informerd_cacher::{
    Memory, SavedDiscovery,
    past::{ChangeFilter, ChangePage, Ownership, PastError, Scope, Span},
};
use informerd_store::Snapshot;
use itertools::Itertools;
use parking_lot::Mutex;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

#[derive(Clone)]
pub(crate) struct Reader {
    /// The oldest first.
    pub(crate) segments: Arc<[Arc<Summary>]>,
    /// Nothing before this time is read.
    pub(crate) horizon: SystemTime,
    /// The segments in which damage has been found.
    pub(crate) damaged: Arc<Mutex<HashSet<PathBuf>>>,
}

impl Reader {
    pub(crate) fn spans(&self) -> Vec<Span> {
        let all = self.segments.iter().flat_map(|it| &it.spans);
        all.filter_map(|it| self.clip(it)).collect()
    }

    /// The part of `span` that is after the horizon, and before any lapse that was noticed later.
    fn clip(&self, span: &Span) -> Option<Span> {
        let void = self.segments.iter().flat_map(|it| &it.void_spans);
        let lapses = void.filter(|it| it.scope == span.scope && it.since >= span.until);
        let until = lapses.map(|it| it.until).fold(span.until, SystemTime::min);
        let since = span.since.max(self.horizon);
        (since <= until).then(|| Span {
            since,
            until,
            ..span.clone()
        })
    }

    /// That of the last segment to begin before `time`, which in a gap is the latest that is known.
    pub(crate) fn discovery(&self, time: SystemTime) -> Result<SavedDiscovery, PastError> {
        let time = Time::from(time);
        let (earlier, later): (Vec<_>, Vec<_>) =
            self.segments.iter().partition(|it| it.first <= time);
        let mut failure = PastError::NotRecorded;
        for summary in earlier.into_iter().rev().chain(later) {
            let read = self.with(summary, |segment| {
                let id = segment.discovery(time)?;
                id.map(|id| segment.document::<documents::Discovery>(id))
                    .transpose()
            });
            match read {
                Ok(Some(discovery)) => return Ok(discovery.into()),
                Ok(None) => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub(crate) fn moment(
        &self,
        scope: &Scope,
        time: SystemTime,
        memory: &Memory,
    ) -> Result<Snapshot, PastError> {
        let covers = |span: &Span| {
            span.scope.includes(scope) && self.clip(span).is_some_and(|it| it.has(time))
        };
        let summary = self.segments.iter().rfind(|it| it.spans.iter().any(covers));
        let read = |segment: &mut Segment| moment::read(segment, scope, time.into(), memory);
        self.with(summary.ok_or(PastError::NotRecorded)?, read)?
    }

    pub(crate) fn changes(&self, mut filter: ChangeFilter) -> Result<ChangePage, PastError> {
        filter.after = filter.after.max(self.horizon);
        let mut page = ChangePage {
            folded: vec![0; filter.scopes.len()],
            damaged: self.repeated_times(&filter).collect(),
            ..ChangePage::default()
        };
        for summary in self.within(&filter) {
            match self.with(summary, |segment| {
                changes::read(segment, &filter, &mut page)
            }) {
                Ok(Some(damage)) => self.note_damage(&summary.path, &damage),
                Ok(None) => {}
                Err(PastError::Unavailable(cause)) => return Err(PastError::Unavailable(cause)),
                Err(_) => page
                    .damaged
                    .push((summary.first.into(), summary.last.into())),
            }
            if page.next.is_some() {
                break;
            }
        }
        Ok(page)
    }

    pub(crate) fn owners(&self, filter: &ChangeFilter) -> Result<Vec<Ownership>, PastError> {
        let mut all = Vec::new();
        for summary in self.within(filter) {
            match self.with(summary, |segment| changes::owners(segment, filter)) {
                Err(PastError::Unavailable(cause)) => return Err(PastError::Unavailable(cause)),
                owners => all.extend(owners.unwrap_or_default()),
            }
        }
        Ok(all)
    }

    /// The times that two segments have, since the clock was set back. A page can skip changes there.
    fn repeated_times(
        &self,
        filter: &ChangeFilter,
    ) -> impl Iterator<Item = (SystemTime, SystemTime)> {
        let pairs = self.segments.iter().tuple_windows();
        let times = pairs.map(|(earlier, later)| (later.first.into(), earlier.last.into()));
        times.filter(|&(since, until)| {
            since < until && until > filter.after && since <= filter.until
        })
    }

    /// The segments that overlap the filter's times, in its order.
    fn within(&self, filter: &ChangeFilter) -> Vec<&Summary> {
        let overlaps =
            |it: &&Summary| it.last > filter.after.into() && it.first <= filter.until.into();
        let mut segments = Vec::from_iter(self.segments.iter().map(|it| &**it).filter(overlaps));
        if !filter.oldest_first {
            segments.reverse();
        }
        segments
    }

    fn with<T>(
        &self,
        summary: &Summary,
        read: impl FnOnce(&mut Segment) -> Result<T, Error>,
    ) -> Result<T, PastError> {
        let is_newest = self
            .segments
            .last()
            .is_some_and(|it| it.path == summary.path);
        let result = Segment::open_to_read(&summary.path, is_newest).and_then(|mut segment| {
            // One transaction sees one commit, and takes its locks once.
            segment.db.execute_batch("BEGIN")?;
            read(&mut segment)
        });
        result.map_err(|error| {
            if matches!(summary.path.try_exists(), Ok(false)) {
                return PastError::NotRecorded;
            }
            if error.is_damage() {
                self.note_damage(&summary.path, &error);
            }
            error.into()
        })
    }

    fn note_damage(&self, path: &Path, error: &Error) {
        if self.damaged.lock().insert(path.into()) {
            error.log(path);
        }
    }
}
