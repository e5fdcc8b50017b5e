//! Serves a watch that resumes from before a cache's history, if it has missed nothing.
//!
//! A new replica's history begins at its own list, and the watchers that move to it from another
//! have older versions. Most of them watch objects that have not changed since.

use super::{Cacher, gap::Hopeless, generation::Generation, state::State};
use crate::past_changes::SHORT_WATCH;
use informerd_wire::ResourceVersion;
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

/// How long a watch waits to learn what it has missed, before it is forwarded.
const TIMEOUT: Duration = SHORT_WATCH.saturating_mul(3);

impl State {
    /// Notes that a watch waits for the changes after `version`. Returns false if it need not.
    fn want_changes_after(&mut self, version: ResourceVersion) -> bool {
        let want = |it: &mut Generation| it.gap.want(version, it.history.base());
        !self.resume_limits.has_expired(version) && self.generation.as_mut().is_some_and(want)
    }
}

impl Cacher {
    /// Asks upstream which objects changed between `version` and history, unless that is known.
    pub async fn look_before_history(self: &Arc<Self>, version: ResourceVersion) {
        // A view can change while its objects' versions don't.
        if self.options.is_view() {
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

    /// Returns early, at any `?`, if no watch waits any more or the objects are gone.
    async fn ask_for_past_changes(self: &Arc<Self>) -> Option<()> {
        // The probe also brings the apiserver's own cache up to date, so that a bookmark follows.
        let revision = self.revision().await;
        let start = |it: &Generation| (it.snapshot.generation(), it.history.base());
        let (after, asked @ (_, until)) = {
            let mut state = self.state.lock();
            let generation = state.generation.as_mut()?;
            (generation.gap.take_wanted()?, start(generation))
        };
        let changes = match revision {
            Some(_) => self.revisions.past_changes(after, until).await,
            None => Ok(None),
        };
        let mut state = self.state.lock();
        let generation = state.generation.as_mut()?;
        match changes {
            Ok(Some(changes)) if start(generation) == asked => {
                generation.gap.learn(after, until, changes);
            }
            Err(_) => generation.gap.give_up(Hopeless::UpTo(after)),
            // The type is busy, or upstream sends no bookmark. Later versions would fare no better.
            Ok(_) => generation.gap.give_up(Hopeless::All),
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Resumed, testing::*};
    use futures_util::future::join_all;
    use informerd_store::Selection;
    use tokio::time::sleep;

    /// The last change before the cache's list at version 10 was at 4.
    async fn listed_late() -> (Apiserver, Arc<Cacher>) {
        let server = Apiserver::with_pods(&["a", "b", "c"]);
        server.script().revision = 10;
        let cacher = server.cacher().await;
        server.take_requests();
        (server, cacher)
    }

    /// Describes what a watch from `version` gets at first, or why it is forwarded.
    async fn watch_from(cacher: &Arc<Cacher>, version: u64) -> String {
        let (snapshot, version) = (cacher.snapshot().unwrap(), ResourceVersion(version));
        cacher.look_before_history(version).await;
        match cacher.resume(&snapshot, Selection::default(), version, false) {
            Ok(Resumed::Watching(mut watcher)) => drain(&mut watcher).await,
            Ok(Resumed::Expired(_)) => "expired".into(),
            Err(miss) => format!("{miss:?}"),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn watches_share_one_question_and_only_those_that_missed_nothing_are_served() {
        let (server, cacher) = listed_late().await;
        server.put("d");
        server.script().delays_probes = true;
        let outcomes = join_all([7, 4, 3].map(|version| watch_from(&cacher, version))).await;
        assert_eq!(outcomes, ["Added d@11", "Added d@11", "PastVersion"]);
        assert_eq!(server.take_reads(), [Request::Watch { from: 3 }]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_expired_version_is_asked_about_once_and_a_later_one_is_still_served() {
        let (server, cacher) = listed_late().await;
        server.script().compacted = 6;
        for (version, expected) in [(5, "PastVersion"), (4, "PastVersion"), (7, "")] {
            assert_eq!(watch_from(&cacher, version).await, expected);
        }
        assert_eq!(
            server.take_reads(),
            [5, 7].map(|from| Request::Watch { from })
        );
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_bookmark_no_version_is_asked_about_for_half_a_minute() {
        let (server, cacher) = listed_late().await;
        server.script().omits_bookmarks = true;
        for version in [5, 7] {
            assert_eq!(watch_from(&cacher, version).await, "PastVersion");
        }
        server.script().omits_bookmarks = false;
        sleep(30 * SECOND).await;
        assert_eq!(watch_from(&cacher, 8).await, "");
        assert_eq!(
            server.take_reads(),
            [5, 8].map(|from| Request::Watch { from })
        );
    }
}
