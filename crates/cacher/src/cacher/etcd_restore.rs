//! The versions that an etcd restore has taken back.
//!
//! etcd gives those numbers out again, for other changes. A watch that resumed from one of them
//! would be accepted, and its client would keep objects that no longer exist.

use informerd_wire::ResourceVersion;
use std::{collections::HashSet, time::Duration};
use tokio::time::Instant;

/// How long the lost versions are refused. It is not for ever, because a forwarded list may have
/// given a client one of those numbers anew.
const LIFETIME: Duration = Duration::from_secs(300);

pub(super) struct EtcdRestore {
    noticed: Instant,
    /// The cache's version before the restore.
    last_lost: ResourceVersion,
    /// The versions up to `last_lost` that the cache has had since.
    reused: HashSet<ResourceVersion>,
    awaits_list: bool,
}

impl EtcdRestore {
    pub(super) fn new(last_lost: ResourceVersion) -> Self {
        Self {
            noticed: Instant::now(),
            last_lost,
            reused: HashSet::new(),
            awaits_list: true,
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.noticed.elapsed() > LIFETIME
    }

    pub(super) fn awaits_list(&self) -> bool {
        self.awaits_list
    }

    pub(super) fn reached(&mut self, version: ResourceVersion) {
        self.awaits_list = false;
        if version <= self.last_lost {
            self.reused.insert(version);
        }
    }

    /// Whether a client may have `version` from before the restore. The cache is at `current`.
    /// While that is within the lost range, so is any version ahead of it.
    pub(super) fn may_have_lost(&self, version: ResourceVersion, current: ResourceVersion) -> bool {
        version.min(current) <= self.last_lost && !self.reused.contains(&version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_versions_from_after_the_restore_are_trusted() {
        let mut restore = EtcdRestore::new(ResourceVersion(100));
        [50, 60]
            .map(ResourceVersion)
            .into_iter()
            .for_each(|it| restore.reached(it));
        let trusted = |current| {
            let versions = [40, 50, 55, 60, 100, 110].into_iter();
            Vec::from_iter(versions.filter(|it| {
                !restore.may_have_lost(ResourceVersion(*it), ResourceVersion(current))
            }))
        };
        assert_eq!(trusted(60), [50, 60]);
        assert_eq!(trusted(101), [50, 60, 110]);
    }
}
