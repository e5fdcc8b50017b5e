//! The version that a reflector's next watch begins at. That is mostly the cache's own.

use crate::{CacheId, description::Description};
use informerd_wire::ResourceVersion;
use std::time::Duration;
use tokio::time::Instant;

/// What the watches since the last list have shown about where the next must begin.
pub(super) struct ResumePoint {
    checkpoints: Checkpoints,
    /// The last event was a deletion that others may share a revision with.
    may_be_mid_revision: bool,
    /// The version that the open watch began at, if that is before the cache's own.
    rewound_to: Option<ResourceVersion>,
    /// A revision up to which the last watch is known to have brought every change.
    pub(super) complete_until: Option<ResourceVersion>,
    /// The objects are from a file that has passed its check, and have yet to catch up.
    pub(super) is_in_file: bool,
}

impl ResumePoint {
    /// After a consistent list at `version`.
    pub(super) fn listed(version: ResourceVersion) -> Self {
        Self {
            checkpoints: Checkpoints::new(version),
            may_be_mid_revision: false,
            rewound_to: None,
            complete_until: None,
            is_in_file: false,
        }
    }

    /// Notes an event. Events share leases (`GetLease` in k8s.io/apiserver
    /// `pkg/storage/etcd3/lease_manager.go`), and etcd deletes all of one lease in one revision.
    pub(super) fn advance(&mut self, version: ResourceVersion, deletes_an_event: bool) {
        self.checkpoints.advance(version);
        self.may_be_mid_revision = deletes_an_event;
    }

    /// Chooses where a new watch begins, for a cache that is at `held`.
    pub(super) fn begin_watch(
        &mut self,
        held: ResourceVersion,
        id: &CacheId,
        description: &Description,
    ) -> ResourceVersion {
        let from = if description.has_unreadable_crd() {
            self.checkpoints.before_any_edit()
        } else if self.may_be_mid_revision || (self.is_in_file && id.resource.is_event()) {
            ResourceVersion(held.0.saturating_sub(1))
        } else {
            held
        };
        self.rewound_to = Some(from).filter(|from| *from < held);
        from.min(held)
    }

    /// The version that a 410 has refused, for a cache that is at `held`.
    pub(super) fn refused(&self, held: ResourceVersion) -> ResourceVersion {
        self.rewound_to.unwrap_or(held)
    }
}

/// Remembers a version that the cache had a little while ago.
///
/// An edit of a CRD can change objects, through defaults, and leave their versions as they were.
/// The apiserver ends the type's watches a second later (`tearDown` in apiextensions-apiserver
/// `pkg/apiserver/customresource_handler.go`), and refuses to watch from any version before the edit.
/// So a reflector that may not read the CRD resumes from before any such edit: it gets 410 if there
/// was one, and otherwise a few events that it has already.
struct Checkpoints {
    older: ResourceVersion,
    newer: ResourceVersion,
    taken: Instant,
}

impl Checkpoints {
    const INTERVAL: Duration = Duration::from_secs(10);

    fn new(version: ResourceVersion) -> Self {
        Self {
            older: version,
            newer: version,
            taken: Instant::now(),
        }
    }

    fn advance(&mut self, version: ResourceVersion) {
        if version > self.newer && self.taken.elapsed() >= Self::INTERVAL {
            *self = Self {
                older: self.newer,
                ..Self::new(version)
            };
        }
    }

    fn before_any_edit(&self) -> ResourceVersion {
        match self.taken.elapsed() >= Self::INTERVAL {
            true => self.newer,
            false => self.older,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{SECOND, cache_id};
    use tokio::time::advance;

    #[tokio::test(start_paused = true)]
    async fn a_watch_begins_early_if_it_could_otherwise_miss_a_change() {
        for (plural, is_in_file, deletes_an_event, is_custom, expected) in [
            ("pods", false, false, false, 9),
            ("pods", true, false, false, 9),
            ("events", false, false, false, 9),
            ("events", false, true, false, 8),
            ("events", true, false, false, 8),
            ("widgets", false, false, true, 5),
        ] {
            let mut id = cache_id();
            id.resource.plural = plural.into();
            let description = Description {
                is_custom,
                ..Description::default()
            };
            let (mut point, held) = (ResumePoint::listed(ResourceVersion(5)), ResourceVersion(9));
            point.is_in_file = is_in_file;
            point.advance(held, deletes_an_event);
            let from = point.begin_watch(held, &id, &description);
            assert_eq!((from.0, point.refused(held)), (expected, from), "{plural}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_checkpoint_is_from_at_least_ten_seconds_ago() {
        let mut checkpoints = Checkpoints::new(ResourceVersion(0));
        for second in 1..=35 {
            advance(SECOND).await;
            checkpoints.advance(ResourceVersion(second));
        }
        assert_eq!(checkpoints.before_any_edit(), ResourceVersion(20));
        advance(5 * SECOND).await;
        assert_eq!(checkpoints.before_any_edit(), ResourceVersion(30));
    }
}
