//! The faults of a run, dealt from a shuffled deck so that each comes up.

use super::{
    MAX_LAG, TOLERANCE,
    cluster::{Cluster, pick},
    record::{Kind, Record},
};
use crate::{
    Client, OrWait, eventually,
    faults::{Action, Break, FaultyRelay, Pace, SecondApiserver, Seen, compact},
    version, wait_for,
};
use anyhow::{Context, Result};
use fastrand::Rng;
use http::Method;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// How long a slow pace lasts. Clients need time to read after a cache has fallen too far behind.
const SLOW_FOR: Duration = MAX_LAG.saturating_add(Duration::from_secs(2));

#[derive(Clone, Copy, Debug)]
enum Fault {
    Lag,
    Cut,
    CutMidEvent,
    Freeze,
    Silence,
    Outage,
    Expiry,
    Compaction,
    Throttling,
    ServerErrors,
    Forbidden,
    LostWrites,
    Restart,
    LaggingApiserver,
    LateWatches,
    Backlog,
    FrozenGateway,
}

const DECK: [Fault; 17] = {
    use Fault::*;
    [
        Lag,
        Cut,
        CutMidEvent,
        Freeze,
        Silence,
        Outage,
        Expiry,
        Compaction,
        Throttling,
        ServerErrors,
        Forbidden,
        LostWrites,
        Restart,
        LaggingApiserver,
        LateWatches,
        Backlog,
        FrozenGateway,
    ]
};

pub(super) struct Faults {
    pub(super) cluster: Cluster,
    pub(super) relay: FaultyRelay,
    pub(super) second: SecondApiserver,
    pub(super) etcd: Client,
    pub(super) informerd: Client,
    pub(super) rng: Rng,
}

impl Faults {
    /// Injects one fault after another, each kind at least once, and returns how many. The cache
    /// must recover from each.
    pub(super) async fn inject_for(&mut self, duration: Duration) -> Result<usize> {
        let start = Instant::now();
        let (mut deck, mut count) = (Vec::new(), 0);
        while count < DECK.len() || start.elapsed() < duration {
            let Some(fault) = deck.pop() else {
                deck = DECK.to_vec();
                self.rng.shuffle(&mut deck);
                continue;
            };
            // Watches that the last fault had forwarded get time to come back to the cache.
            self.pause(1500..2500).await;
            let (began, version) = (start.elapsed(), self.cluster.tick().await?);
            println!("{began:7.1?}  version {version}: {fault:?}");
            self.inject(fault).await?;
            self.recovery()
                .await
                .with_context(|| format!("after {fault:?}"))?;
            self.relay.forget();
            count += 1;
        }
        Ok(count)
    }

    async fn inject(&mut self, fault: Fault) -> Result<()> {
        match fault {
            Fault::Lag => {
                self.lag().await;
                self.pause(500..1000).await;
            }
            Fault::Cut => {
                self.lag().await;
                self.relay.network.cut();
            }
            Fault::CutMidEvent => {
                let how = pick(&mut self.rng, &[Break::EndMidEvent, Break::ResetMidEvent]);
                self.relay.break_reflectors(how);
            }
            Fault::Freeze => {
                self.relay.network.freeze();
                // Nothing is mended: informerd has to notice.
                return Ok(());
            }
            Fault::Silence => {
                self.relay.network.pause();
                sleep(TOLERANCE + Duration::from_secs(1)).await;
            }
            Fault::Outage => {
                self.relay.network.unplug();
                self.pause(500..3000).await;
            }
            Fault::Expiry => self.expire().await?,
            Fault::Compaction => {
                let version = self.cluster.tick().await?;
                // The apiservers' own watches of etcd get time to pass that version.
                self.lag().await;
                compact(&self.etcd, version).await?;
                self.relay.break_reflectors(Break::End);
            }
            Fault::Throttling => self.refuse(Action::Throttle(1)).await,
            Fault::ServerErrors => {
                let code = pick(&mut self.rng, &[500, 503, 504]);
                self.refuse(Action::Refuse(code)).await;
            }
            Fault::Forbidden => self.refuse(Action::Refuse(403)).await,
            Fault::LostWrites => {
                let mut rng = self.rng.fork();
                self.relay.set_rule(move |seen: &Seen| match seen.method {
                    Method::GET => Action::Pass,
                    _ => pick(&mut rng, &[Action::LoseAnswer, Action::MaskAnswer(500)]),
                });
                self.lag().await;
                self.pause(500..1000).await;
            }
            Fault::Restart => {
                self.relay.move_to(self.second.admin.clone());
                self.pause(0..500).await;
                self.second.restart().await?;
            }
            Fault::LaggingApiserver => {
                self.relay.move_to(self.cluster.direct.clone());
                self.recovery().await?;
                self.second.etcd.pause();
                self.pause(500..1000).await;
                self.relay.move_to(self.second.admin.clone());
                if self.rng.bool() {
                    self.expire().await?;
                    self.relay.release();
                }
                self.pause(500..1000).await;
            }
            Fault::LateWatches => {
                // The first late events arrive before the fault ends.
                self.slow_down(Pace::Late(MAX_LAG + Duration::from_secs(1)))
                    .await;
            }
            Fault::Backlog => self.slow_down(Pace::Trickle(Duration::from_secs(1))).await,
            Fault::FrozenGateway => self.slow_down(Pace::Frozen).await,
        }
        self.cluster.journal.add(Record::Mended(Instant::now()));
        self.second.etcd.mend();
        self.relay.network.mend();
        self.relay.set_pace(Pace::Prompt);
        self.relay.clear_rule();
        self.relay.release();
        Ok(())
    }

    /// Lets the caches fall behind while they still look live.
    async fn lag(&mut self) {
        self.relay.hold("");
        self.pause(200..800).await;
    }

    /// Lets the caches fall further behind than a hit may be, while pings are answered.
    async fn slow_down(&self, pace: Pace) {
        self.relay.set_pace(pace);
        sleep(SLOW_FOR).await;
    }

    async fn expire(&mut self) -> Result<()> {
        self.lag().await;
        self.relay.expire_before(self.cluster.tick().await?);
        self.relay.break_reflectors(Break::End);
        Ok(())
    }

    /// Ends the reflectors, and meets most requests with `action` for a while.
    async fn refuse(&mut self, action: Action) {
        let mut rng = self.rng.fork();
        self.relay
            .set_rule(move |_| pick(&mut rng, &[action, action, action, Action::Pass]));
        self.relay.break_reflectors(Break::End);
        self.pause(500..2000).await;
    }

    /// Waits until every type is answered from the cache, and is up to date.
    async fn recovery(&self) -> Result<()> {
        for kind in Kind::ALL {
            let (path, written) = self.cluster.signal(kind).await?;
            eventually("the cache to recover", || async {
                // A forwarded request may hang on a frozen connection.
                let response = timeout(Duration::from_secs(1), self.informerd.get(&path))
                    .await
                    .or_wait()?
                    .or_wait()?;
                let object = response.hit()?.success()?.json()?;
                wait_for!(version(&object) >= written, "{path} is behind");
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn pause(&mut self, milliseconds: std::ops::Range<u64>) {
        sleep(Duration::from_millis(self.rng.u64(milliseconds))).await;
    }
}
