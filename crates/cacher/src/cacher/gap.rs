use crate::past_changes::PastChange;
use informerd_store::Selection;
use informerd_wire::ResourceVersion;
use std::time::Duration;
use tokio::time::Instant;

/// After a failure, upstream is not asked the same question for this long.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

/// What is known of the changes before a cache's history. `base` is always where that begins.
#[derive(Default)]
pub(super) struct Gap {
    known: Option<Known>,
    /// The oldest version that a waiting watch has. One question covers all the later ones.
    wanted: Option<ResourceVersion>,
    failure: Option<Failure>,
}

struct Known {
    after: ResourceVersion,
    until: ResourceVersion,
    changes: Vec<PastChange>,
}

struct Failure {
    at: Instant,
    versions: Hopeless,
}

/// The versions that upstream can't show the changes after.
#[derive(Clone, Copy)]
pub(super) enum Hopeless {
    UpTo(ResourceVersion),
    All,
}

impl Gap {
    /// Whether a watch of `query` from `version` is known to miss nothing before `base`.
    pub(super) fn spares(
        &self,
        query: &Selection,
        version: ResourceVersion,
        base: ResourceVersion,
    ) -> bool {
        let concerns = |change: &PastChange| {
            change.version > version && query.may_match(&change.namespace, &change.name)
        };
        self.changes(version, base)
            .is_some_and(|changes| !changes.iter().any(concerns))
    }

    fn changes(&self, version: ResourceVersion, base: ResourceVersion) -> Option<&[PastChange]> {
        let known = self.known.as_ref()?;
        (known.after <= version && known.until == base).then_some(&known.changes)
    }

    /// Notes that a watch waits for the changes after `version`. Returns false if it need not.
    pub(super) fn want(&mut self, version: ResourceVersion, base: ResourceVersion) -> bool {
        let is_hopeless = |failure: &Failure| match failure.versions {
            _ if failure.at.elapsed() >= RETRY_PAUSE => false,
            Hopeless::UpTo(failed) => version <= failed,
            Hopeless::All => true,
        };
        let is_wanted = version < base
            && self.changes(version, base).is_none()
            && !self.failure.as_ref().is_some_and(is_hopeless);
        if is_wanted {
            self.wanted = Some(self.wanted.unwrap_or(version).min(version));
        }
        is_wanted
    }

    pub(super) fn take_wanted(&mut self) -> Option<ResourceVersion> {
        self.wanted.take()
    }

    pub(super) fn learn(
        &mut self,
        after: ResourceVersion,
        until: ResourceVersion,
        changes: Vec<PastChange>,
    ) {
        self.known = Some(Known {
            after,
            until,
            changes,
        });
    }

    pub(super) fn give_up(&mut self, versions: Hopeless) {
        self.failure = Some(Failure {
            at: Instant::now(),
            versions,
        });
    }
}
