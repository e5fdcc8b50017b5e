//! Compares a cache with upstream's list, and gives the cache up if the two differ.

use super::{Cacher, Phase, Remaining};
use crate::{Difference, difference::Depth};
use informerd_store::Snapshot;
use informerd_upstream::{Error, Purpose};
use informerd_wire::ResourceVersion;
use std::{sync::Arc, time::Duration};

/// How long a busy type gets to pass etcd's revision before the first comparison.
const EVENT_TIMEOUT: Duration = Duration::from_millis(100);

/// The result of one comparison: `None` if the cache had exactly upstream's objects.
pub type Verification = Result<Option<Difference>, Unverified>;

/// Why a cache could not be compared.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unverified {
    #[error("it is not live")]
    NotLive,
    #[error("it is still working off a backlog")]
    Behind,
    #[error(transparent)]
    Upstream(#[from] Error),
}

/// How many of a cache's comparisons had each result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verifications {
    pub same: u64,
    pub different: u64,
    pub failed: u64,
}

impl Cacher {
    /// After a difference, the cache answers nothing until it has listed again.
    pub(crate) async fn verify(self: &Arc<Self>) -> Verification {
        let verification = tokio::select! {
            // The comparison's snapshot would keep the objects in memory.
            () = self.evicted.notified() => Err(Unverified::NotLive),
            verification = self.find_difference() => verification,
        };
        self.update(|state| match &verification {
            Ok(None) => state.verifications.same += 1,
            Err(_) => state.verifications.failed += 1,
            Ok(Some(_)) => {
                state.verifications.different += 1;
                // A client that resumes from the wrong state has to list again too.
                let held = state.version().unwrap_or_default();
                state.resume_limits.expire(held);
                state.enter(Phase::Listing {
                    remaining: Remaining::Few,
                });
                state.replace(None);
                self.invalidated.notify_one();
            }
        });
        if let (Ok(Some(_)), Some(disk)) = (&verification, self.disk()) {
            disk.remove(&self.id).await;
        }
        match &verification {
            Ok(None) => tracing::debug!(resource = %self.id, "verified"),
            Ok(Some(difference)) => tracing::error!(
                resource = %self.id,
                example = difference.example,
                "the cache differs from upstream ({difference}), so listing again"
            ),
            Err(cause) => tracing::warn!(resource = %self.id, "can't verify the cache: {cause}"),
        }
        verification
    }

    /// A comparison at the cache's own version would miss a lost event that was the type's last.
    /// So it is made at etcd's revision, where an event that is on its way is a difference too.
    async fn find_difference(self: &Arc<Self>) -> Verification {
        let held = self.live_snapshot()?;
        let namespaced = held.type_info().namespaced;
        let revision = self
            .revisions
            .revision(Purpose::Proof, namespaced, held.version);
        let revision = revision.await?.version();
        if revision < held.version {
            return self.find_undone(&held, revision).await;
        }
        drop(held);
        self.reaches(revision, EVENT_TIMEOUT).await;
        let (first, difference) = self.compare(revision).await?;
        if difference.is_none() || first >= revision {
            return Ok(difference);
        }
        self.reaches(revision, self.context.limits().max_staleness)
            .await;
        match self.compare(revision).await? {
            (second, Some(_)) if first < second && second < revision => Err(Unverified::Behind),
            (_, difference) => Ok(difference),
        }
    }

    /// Compares the cache with an etcd that has been restored, and is only at `revision`.
    async fn find_undone(&self, held: &Snapshot, revision: ResourceVersion) -> Verification {
        let difference = self.revisions.compare(held, revision, Depth::Whole).await?;
        match difference {
            Some(_) => self.note_restore(held.version),
            None => self.reopen.notify_one(),
        }
        Ok(difference)
    }

    /// Returns the cache's version, and how it differs from upstream at that or at a later `revision`.
    async fn compare(
        &self,
        revision: ResourceVersion,
    ) -> Result<(ResourceVersion, Option<Difference>), Unverified> {
        let snapshot = self.live_snapshot()?;
        let at = snapshot.version.max(revision);
        let difference = self.revisions.compare(&snapshot, at, Depth::Whole).await?;
        match self.live_snapshot()?.generation() == snapshot.generation() {
            true => Ok((snapshot.version, difference)),
            false => Err(Unverified::NotLive),
        }
    }

    fn live_snapshot(&self) -> Result<Snapshot, Unverified> {
        let state = self.state.lock();
        let snapshot = state.snapshot().filter(|_| state.phase().is_following());
        snapshot.cloned().ok_or(Unverified::NotLive)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Miss, cacher::Edit, testing::*};
    use informerd_store::Object;
    use informerd_wire::{Document, json::Node, selectable::Field};

    async fn differences(cacher: &Arc<Cacher>) -> Option<String> {
        let difference = cacher.verify().await.unwrap();
        difference.map(|difference| difference.to_string())
    }

    #[tokio::test(start_paused = true)]
    async fn a_lost_event_is_found_and_the_cache_is_listed_again() {
        for is_last in [true, false] {
            let server = Apiserver::with_pods(&["a", "b"]);
            let cacher = server.cacher().await;
            let mut watcher = subscribe(&cacher);
            assert_eq!(differences(&cacher).await, None);

            server.script().lost = vec![4, 5, 6];
            server.put("a");
            server.delete("b");
            server.put("c");
            if !is_last {
                server.put("d");
            }
            let found = differences(&cacher).await;
            assert_eq!(found.as_deref(), Some("1 missing, 1 outdated, 1 extra"));
            assert_eq!(cacher.status().answers, Err(Miss::Syncing));
            assert!(drain(&mut watcher).await.ends_with("expired"));
            assert!(
                read(&cacher, latest())
                    .await
                    .unwrap()
                    .starts_with("a@4 c@6")
            );
            let counts = cacher.status().verifications;
            assert_eq!((counts.same, counts.different), (1, 1));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn other_bytes_at_the_same_version_are_found() {
        let server = Apiserver::with_pods(&["a", "b"]);
        let cacher = server.cacher().await;
        server.script().new_default = true;
        let found = differences(&cacher).await;
        assert_eq!(found.as_deref(), Some("0 missing, 2 outdated, 0 extra"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_restore_under_an_open_watch_is_found() {
        let server = Apiserver::with_pods(&["a", "b", "c"]);
        let cacher = server.cacher().await;
        server.restore(2);
        let found = differences(&cacher).await;
        assert_eq!(found.as_deref(), Some("0 missing, 0 outdated, 2 extra"));
        assert_eq!(read(&cacher, latest()).await.unwrap(), "a@2");
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_that_disagrees_with_the_bytes_is_found() {
        let server = Apiserver::with_pods(&[]);
        let cacher = server.cacher().await;
        server.script().holds_events = true;
        let version = server.put("a");
        // Upstream's bytes, read by a faulty rule.
        let description = cacher.saveable().unwrap().contents.description;
        let mut faulty = description.type_info(&cacher.id, &cacher.options);
        faulty.fields[0] = Field::custom(".metadata.name").unwrap();
        let text = pod_json("a", version).to_string();
        let document = Document::Json(Node::new(&text));
        let object = Object::new(&faulty, &document, None, &Default::default());
        let edit = Some(Edit::Put(object.unwrap()));
        cacher.apply(ResourceVersion(version), edit).unwrap();
        let found = differences(&cacher).await;
        assert_eq!(found.as_deref(), Some("0 missing, 1 outdated, 0 extra"));
    }

    #[tokio::test(start_paused = true)]
    async fn neither_a_slow_event_nor_a_backlog_is_a_difference() {
        for (events, expected) in [(3, Ok(None)), (30, Err(Unverified::Behind))] {
            let server = Apiserver::with_pods(&["a"]);
            let cacher = server.cacher().await;
            server.script().event_time = SECOND;
            for _ in 0..events {
                server.put("a");
            }
            assert_eq!(cacher.verify().await, expected);
            assert_eq!(cacher.status().relists, 0);
        }
    }
}
