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
