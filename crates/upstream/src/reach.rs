//! Whether upstream is out of reach, for those who have something stale to answer with.
//!
//! A request on a silent link takes a minute to fail. One small probe says so sooner, and for all.

use crate::{Error, Upstream, session::Session};
use informerd_task::{Flight, Instant, SingleFlight};
use parking_lot::Mutex;
use std::{future::pending, sync::Arc, time::Duration};
use tokio::time::{sleep, timeout};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// The least time between two probes of an outage.
const PROBE_PAUSE: Duration = Duration::from_secs(1);
/// An outage that was found within this time is taken to last while the next probe is under way.
const OUTAGE_LIFETIME: Duration = Duration::from_secs(10);
/// A request that is answered within this time causes no probe.
const PATIENCE: Duration = Duration::from_millis(250);
/// A plugin that needs no network is done within this time, and its credentials say who the user is.
const LOGIN_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Reach {
    last: Mutex<Option<Finding>>,
    probes: SingleFlight<()>,
}

#[derive(Clone, Copy)]
struct Finding {
    at: Instant,
    is_reachable: bool,
}

impl Upstream {
    /// Whether a probe has failed, and upstream has answered nothing since.
    pub fn is_offline(&self) -> bool {
        self.finding().is_some_and(|it| !it.is_reachable)
    }

    /// Sends a probe, unless an outage is known already.
    pub async fn is_reachable(&self) -> bool {
        self.answers_after(Instant::now()).await
    }

    /// Resolves if upstream turns out to be out of reach. It is for racing against a request.
    pub async fn outage(&self) {
        let asked = Instant::now();
        if !self.is_offline() {
            sleep(PATIENCE).await;
        }
        if !self.0.outlasts_outages || self.answers_after(asked).await {
            pending().await
        }
    }

    async fn answers_after(&self, asked: Instant) -> bool {
        let (probes, runtime) = (&self.0.reach.probes, &self.0.runtime);
        let probe = |flight| self.clone().probe(flight);
        if let Some(outage) = self.finding().filter(|it| !it.is_reachable)
            && outage.at.elapsed() < OUTAGE_LIFETIME
        {
            if outage.at.elapsed() >= PROBE_PAUSE {
                probes.start(runtime, probe);
            }
            return false;
        }
        let reuse = |(): &()| self.finding().filter(|it| it.at >= asked).map(drop);
        let _ = probes.run(runtime, reuse, probe).await;
        !self.is_offline()
    }

    /// The session for a request. A login that needs the network fails or hangs in an outage, and
    /// the outage is then the error. Any other failure of a login is the user's to see.
    pub(crate) async fn session(&self) -> Result<Arc<Session>, Error> {
        let sessions = &self.0.sessions;
        if !self.0.outlasts_outages {
            return sessions.unexpired().await;
        }
        let hung = async {
            sleep(LOGIN_PATIENCE).await;
            self.outage().await;
        };
        let cause = tokio::select! {
            session = sessions.unexpired() => match session {
                // The link may just have come back, which ends the pause between two logins.
                Err(_) if self.is_reachable().await => return sessions.unexpired().await,
                Err(Error::Credentials(_)) => "it is out of reach, and the login has failed",
                session => return session,
            },
            () = hung => "it is out of reach, and the login is still waiting",
        };
        Err(Error::Connect(cause.into()))
    }

    pub(crate) fn note_reach(&self, is_reachable: bool) {
        let at = Instant::now();
        let before = self
            .0
            .reach
            .last
            .lock()
            .replace(Finding { at, is_reachable });
        if is_reachable && before.is_some_and(|it| !it.is_reachable) {
            self.0.sessions.end_pause();
        }
    }

    fn finding(&self) -> Option<Finding> {
        *self.0.reach.last.lock()
    }

    async fn probe(self, _flight: Flight<()>) {
        let sent = Instant::now();
        let answered = timeout(PROBE_TIMEOUT, self.clone().answers()).await;
        let has_answered_another = self.finding().is_some_and(|it| it.at > sent);
        self.note_reach(answered == Ok(true) || has_answered_another);
    }
}
