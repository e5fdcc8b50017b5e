//! A cacher of objects that never change, which answers for a moment of the past.

use super::{Cacher, ObjectRevision, Phase, ReadResult, RevisionSource, generation::Generation};
use crate::{
    CacheContext, CacheId, CacheLimits, Miss,
    difference::{Depth, Difference},
    past_changes::PastChange,
    shared_probe::Revision,
};
use futures_util::future::{BoxFuture, ready};
use informerd_store::Snapshot;
use informerd_task::Instant;
use informerd_upstream::{Error, Purpose};
use informerd_wire::{ResourceVersion, list::ListMeta, options::VersionMatch};
use std::sync::Arc;
use tokio::runtime::Handle;

/// No question about the past is for the apiserver.
struct NoUpstream;

impl Cacher {
    /// Its watches send the objects, and then stay quiet. No registry knows it, and nothing evicts it.
    pub fn frozen(id: CacheId, snapshot: Snapshot) -> Arc<Self> {
        let context = CacheContext::new(CacheLimits::default(), Handle::current());
        let generation = Generation::new(snapshot, Arc::default(), &context.memory.pool);
        let cacher = Self::new(id, false, Arc::default(), context, Arc::new(NoUpstream));
        cacher.update(|state| {
            state.replace(Some(generation));
            state.enter(Phase::Frozen);
        });
        cacher
    }

    /// The one state of a [frozen](Self::frozen) cacher, if that will do for a read `at` a version.
    pub fn read_frozen(&self, at: Option<VersionMatch>) -> Result<ReadResult, Miss> {
        let snapshot = self.snapshot().ok_or(Miss::NotCached)?;
        let snapshot = match at {
            Some(VersionMatch::Exactly(version)) => snapshot.at(version),
            Some(VersionMatch::Least(version)) if version > snapshot.version => None,
            _ => Some(snapshot),
        };
        Ok(ReadResult {
            snapshot: snapshot.ok_or(Miss::PastVersion)?,
            stale: None,
            proved: Instant::now(),
        })
    }
}

fn unanswered<'a, T: Send + 'a>() -> BoxFuture<'a, Result<T, Error>> {
    Box::pin(ready(Err(Error::Timeout)))
}

impl RevisionSource for NoUpstream {
    fn is_remote(&self) -> bool {
        false
    }

    fn past_changes(
        &self,
        _: ResourceVersion,
        _: ResourceVersion,
    ) -> BoxFuture<'_, Result<Option<Vec<PastChange>>, Error>> {
        unanswered()
    }

    fn revision(
        &self,
        _: Purpose,
        _: bool,
        _: ResourceVersion,
    ) -> BoxFuture<'_, Result<Revision, Error>> {
        unanswered()
    }

    fn page_of_one<'a>(
        &'a self,
        _: Option<&'a str>,
    ) -> BoxFuture<'a, Result<(ListMeta, usize), Error>> {
        unanswered()
    }

    fn compare<'a>(
        &'a self,
        _: &'a Snapshot,
        _: ResourceVersion,
        _: Depth,
    ) -> BoxFuture<'a, Result<Option<Difference>, Error>> {
        unanswered()
    }

    fn object_version<'a>(
        &'a self,
        _: Option<&'a str>,
        _: &'a str,
    ) -> BoxFuture<'a, Result<ResourceVersion, Error>> {
        unanswered()
    }

    fn object_revision<'a>(
        &'a self,
        _: Option<&'a str>,
        _: &'a str,
    ) -> BoxFuture<'a, Result<ObjectRevision, Error>> {
        unanswered()
    }
}
