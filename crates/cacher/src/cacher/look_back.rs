//! Serves a watch that resumes from before a cache's history, if it has missed nothing.
//!
//! A new replica's history begins at its own list, and the watchers that move to it from another
//! have older versions. Most of them watch objects that have not changed since.

use super::{Cacher, state::State};
use crate::past_changes::{PastChange, SHORT_WATCH};
use informerd_store::Selection;
use informerd_wire::ResourceVersion;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout};

/// How long a watch waits to learn what it has missed, before it is forwarded.
const TIMEOUT: Duration = SHORT_WATCH.saturating_mul(3);

/// After a failure, upstream is not asked about that version or an older one for this long.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

impl State {
    /// Whether a watch of `query` from `version` can begin with the first change in history.
    pub(super) fn misses_nothing_before_history(
        &self,
        version: ResourceVersion,
        query: &Selection,
    ) -> bool {
        let concerns = |change: &PastChange| {
            change.version > version && query.may_match(&change.namespace, &change.name)
        };
        self.changes_before_history(version)
            .is_some_and(|changes| !changes.iter().any(concerns))
    }

    fn changes_before_history(&self, version: ResourceVersion) -> Option<&[PastChange]> {
        let (after, until, changes) = self.gap.known.as_ref()?;
        (*after <= version && *until == self.history.base()).then_some(changes)
    }

    /// Notes that a watch waits for the changes after `version`. Returns false if it need not.
    fn want_changes_after(&mut self, version: ResourceVersion) -> bool {
        let is_hopeless =
            |(failed, at): (_, Instant)| version <= failed && at.elapsed() < RETRY_PAUSE;
        let is_wanted = self.expired < version
            && version < self.history.base()
            && self.changes_before_history(version).is_none()
            && !self.gap.failed.is_some_and(is_hopeless);
        if is_wanted {
            self.gap.wanted = Some(self.gap.wanted.unwrap_or(version).min(version));
        }
        is_wanted
    }
}

impl Cacher {
    /// Asks upstream which objects changed between `version` and history, unless that is known.
    pub async fn look_before_history(self: &Arc<Self>, version: ResourceVersion) {
        // A view can change while its objects' versions don't.
        if self.options.transformed_by.is_some() {
            return;
        }
        let is_wanted = || self.state.lock().want_changes_after(version);
        let look = async {
            while is_wanted() {
                let _turn = self.looking_back.lock().await;
                if is_wanted() {
                    self.ask_for_past_changes().await;
                }
            }
        };
        let _ = timeout(TIMEOUT, look).await;
    }

    async fn ask_for_past_changes(self: &Arc<Self>) {
        // The probe also brings the apiserver's own cache up to date, so that a bookmark follows.
        let revision = self.revision().await;
        let (after, until, lists) = {
            let mut state = self.state.lock();
            (state.gap.wanted.take(), state.history.base(), state.lists)
        };
        let Some(after) = after else {
            return;
        };
        let changes = match revision {
            Some(_) => self.revisions.past_changes(after, until).await,
            None => Ok(None),
        };
        let mut state = self.state.lock();
        match changes {
            Ok(Some(changes)) if (state.lists, state.history.base()) == (lists, until) => {
                state.gap.known = Some((after, until, changes));
            }
            Err(_) => state.gap.failed = Some((after, Instant::now())),
            // The type is busy, or upstream sends no bookmark. Later versions would fare no better.
            Ok(_) => state.gap.failed = Some((ResourceVersion(u64::MAX), Instant::now())),
        }
    }
}
