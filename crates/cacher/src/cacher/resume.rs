//! Whether a client's watch may resume from a version.

use super::{etcd_restore::EtcdRestore, generation::Generation};
use crate::Miss;
use informerd_store::Selection;
use informerd_wire::{ResourceVersion, Status};
use std::time::Instant;

/// The versions that no watch may resume from. They outlast a relist.
#[derive(Default)]
pub(super) struct ResumeLimits {
    /// A watch from before this version may have seen another view, in another process.
    view_since: ResourceVersion,
    /// Upstream has refused to watch from this version, and so from any before it.
    expired: ResourceVersion,
    restore: Option<EtcdRestore>,
}

/// A watch that wants to resume.
pub(super) struct Watch<'a> {
    pub(super) version: ResourceVersion,
    pub(super) query: &'a Selection,
    /// It must be given no change from before this time.
    pub(super) not_before: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Resume {
    /// With the change that has this sequence in history.
    At(u64),
    /// The client gets this 410, and has to list again.
    Expired(Status),
    /// Upstream may still be able to serve the watch.
    Forward(Miss),
}

impl ResumeLimits {
    /// `current` is the cache's version. `generation` is `None` if the one that the watch's query
    /// was made for is gone.
    pub(super) fn resume_from(
        &self,
        Watch {
            version,
            query,
            not_before,
        }: Watch<'_>,
        current: ResourceVersion,
        generation: Option<&Generation>,
    ) -> Resume {
        let restore = self.restore.as_ref();
        if restore.is_some_and(|it| it.may_have_lost(version, current)) {
            let message =
                format!("resource version {version} may have been lost in a restore of etcd");
            return Resume::Expired(Status::new(410, "Expired", message));
        }
        let Some(Generation { history, gap, .. }) = generation else {
            return Resume::Forward(Miss::Syncing);
        };
        if version < self.view_since.min(current) {
            return Resume::Expired(Status::expired(version, self.view_since));
        }
        let sequence = match history.after(version) {
            Some(sequence) => sequence,
            None if self.has_expired(version) => {
                return Resume::Expired(Status::expired(version, history.base()));
            }
            None if gap.spares(query, version, history.base()) => history.first(),
            None => return Resume::Forward(Miss::PastVersion),
        };
        let first = history.from(sequence).and_then(|mut it| it.next());
        match first.zip(not_before) {
            Some((change, time)) if !change.age(time).is_zero() => {
                Resume::Forward(Miss::PastVersion)
            }
            _ => Resume::At(sequence),
        }
    }

    pub(super) fn has_expired(&self, version: ResourceVersion) -> bool {
        version <= self.expired
    }

    /// Whether the cache's objects are from before a restore of etcd.
    pub(super) fn is_undone(&self) -> bool {
        self.restore.as_ref().is_some_and(EtcdRestore::awaits_list)
    }

    pub(super) fn expire(&mut self, version: ResourceVersion) {
        self.expired = self.expired.max(version);
    }

    pub(super) fn begin_view(&mut self, version: ResourceVersion) {
        self.view_since = version;
    }

    /// Notes that etcd has gone back to before `held`, the cache's version.
    pub(super) fn note_restore(&mut self, held: ResourceVersion) {
        self.restore = Some(EtcdRestore::new(held));
    }

    pub(super) fn forget_old_restore(&mut self) {
        self.restore.take_if(|restore| restore.is_over());
    }

    /// Notes a list at `version`. If that has expired, then etcd has given it out again.
    pub(super) fn listed(&mut self, version: ResourceVersion) {
        if self.has_expired(version) {
            self.expired = ResourceVersion::default();
        }
        self.reached(version);
    }

    pub(super) fn reached(&mut self, version: ResourceVersion) {
        if let Some(restore) = &mut self.restore {
            restore.reached(version);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{past_changes::PastChange, testing::*};
    use ResourceVersion as V;
    use informerd_store::{Change, Snapshot};

    /// It was listed at version 20, and has changes at 21 and 22, a second apart. The last change
    /// before the list is known to be at 15.
    fn generation(began: Instant) -> Generation {
        let mut snapshot = Snapshot::new(type_info());
        snapshot.version = V(20);
        let mut generation = Generation::new(snapshot, Default::default(), &Default::default());
        for (version, time) in [(21, began), (22, began + SECOND)] {
            let pod = Some(pod_object("a", version).into());
            let change = Change::new(V(version), None, pod, time);
            generation.history.push(change.into());
        }
        let change = PastChange {
            version: V(15),
            namespace: "shop".into(),
            name: "a".into(),
        };
        generation.gap.learn(V(10), V(20), vec![change]);
        generation
    }

    #[test]
    fn where_a_watch_resumes() {
        let began = Instant::now();
        let generation = generation(began);
        let (held, old) = (Some(&generation), Some(began + SECOND));
        let with = |change: fn(&mut ResumeLimits)| {
            let mut limits = ResumeLimits::default();
            change(&mut limits);
            limits
        };
        let none = ResumeLimits::default();
        let expired = with(|it| it.expire(V(21)));
        let view = with(|it| it.begin_view(V(21)));
        let restored = with(|it| {
            it.note_restore(V(30));
            it.listed(V(20));
        });
        // The columns are the versions 5, 12, 17, 20, 21, 22 and 40.
        for (limits, generation, not_before, expected) in [
            (&none, held, None, "past past 0 0 1 2 2"),
            (&none, held, old, "past past past past 1 2 2"),
            (&none, None, None, "sync sync sync sync sync sync sync"),
            (&expired, held, None, "410 410 410 0 1 2 2"),
            (&view, held, None, "410 410 410 410 1 2 2"),
            (&restored, held, None, "410 410 410 0 410 410 410"),
            (&restored, None, None, "410 410 410 sync 410 410 410"),
        ] {
            let outcomes = [5, 12, 17, 20, 21, 22, 40].map(|version| {
                let watch = Watch {
                    version: V(version),
                    query: &Selection::default(),
                    not_before,
                };
                match limits.resume_from(watch, V(22), generation) {
                    Resume::At(sequence) => sequence.to_string(),
                    Resume::Expired(status) => status.code.to_string(),
                    Resume::Forward(Miss::PastVersion) => "past".into(),
                    Resume::Forward(Miss::Syncing) => "sync".into(),
                    other => panic!("{other:?}"),
                }
            });
            assert_eq!(outcomes.join(" "), expected);
        }
    }
}
