//! How current a cache is. Two things must be recent for a hit: a sign of life, and a proof.
//!
//! A sign of life is any byte on the watch's connection. It shows that upstream is there, but not
//! that events arrive in time. That takes a proof.
//!
//! A probe that is sent at time T returns etcd's revision R. Once the cache is known to have every
//! change up to R, it has every change that was committed before T. The time since T is its lag.
//!
//! Reads need a lag within `max_lag`, and watchers within the much longer `max_watch_lag`. A cache is
//! proved only as often as its [`Demand`] requires.

mod demand;
mod proofs;

use self::demand::Demand;
use crate::{CacheLimits, Liveness, Role};
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::{collections::VecDeque, time::Duration};

/// How long a proof may take: a probe, and a watch of three seconds.
pub(crate) const PROOF_TIMEOUT: Duration = Duration::from_secs(4);

/// Strict reads can send many probes while a cache is behind.
const MAX_PROBES: usize = 8;

pub(super) struct Freshness {
    role: Role,
    /// While no watch is open, when upstream was last heard.
    last_heard: Instant,
    /// When the reflector's task last ran. Pings go on while its thread is blocked.
    last_tick: Instant,
    /// Whether the proof was overdue when that was last logged.
    was_overdue: bool,
    /// The latest probe whose revision the cache is known to have.
    proved: Probe,
    /// The later probes, oldest first.
    unproved: VecDeque<Probe>,
    /// Upstream is another instance, which sends its own proofs along with the events.
    is_handed_proofs: bool,
    pub(super) demand: Demand,
    /// When the work on a proof for reads last began, and why.
    pursued: Option<(Instant, Need)>,
    wanted: Option<Wanted>,
}

/// A proof that reads are waiting for.
#[derive(Clone, Copy)]
struct Wanted {
    /// The proof's probe must be no older than this.
    since: Instant,
    until: Instant,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Probe {
    pub(crate) sent: Instant,
    pub(crate) revision: ResourceVersion,
}

/// Whether a cache's last proof is recent enough for a hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Proof {
    Recent,
    /// It isn't, but only because no read has needed a newer one. It may still do for watchers.
    Lapsed,
    /// A newer one is needed and doesn't come. The cache has been in doubt since this time.
    Overdue(Instant),
}

/// Why a proof is to be made now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Reads are waiting for it.
    Urgent,
    /// The last one is about to be too old for the cache's readers or watchers.
    Due,
}

impl Freshness {
    pub(super) fn new(role: Role) -> Self {
        Self {
            role,
            last_heard: Instant::now(),
            last_tick: Instant::now(),
            was_overdue: false,
            proved: Probe {
                sent: Instant::now(),
                revision: ResourceVersion::default(),
            },
            unproved: VecDeque::new(),
            is_handed_proofs: false,
            demand: Demand::default(),
            pursued: None,
            wanted: None,
        }
    }

    pub(super) fn note_heard(&mut self, time: Instant) {
        self.last_heard = time;
    }

    /// Does what depends on the time alone. Returns whether a proof is to be made.
    pub(super) fn tick(&mut self, now: Instant, limits: &CacheLimits) -> bool {
        self.last_tick = now;
        self.pursued = self.pursuit(now, limits);
        if self.pursued.is_none() && self.is_due_for_reads(now, limits) && self.demand.pay_ahead() {
            self.pursued = Some((now, Need::Due));
        }
        self.need(now, limits).is_some()
    }

    fn is_due_for_reads(&self, now: Instant, limits: &CacheLimits) -> bool {
        now - self.proved.sent >= limits.proof_interval().max(self.patience(limits.max_lag()))
    }

    /// Up to what lag to wait for the instance that is upstream to hand on its next proof.
    fn patience(&self, bound: Duration) -> Duration {
        match self.is_handed_proofs {
            true => bound.saturating_sub(PROOF_TIMEOUT + Duration::from_secs(1)),
            false => Duration::ZERO,
        }
    }

    /// When upstream last gave a sign of life. `watch` is the connection of the open watch.
    pub(super) fn last_heard(&self, watch: Option<&dyn Liveness>) -> Instant {
        watch.map_or(self.last_heard, |it| it.last_heard().min(self.last_tick))
    }

    /// For how long the cache has been in doubt, if upstream is silent or the proof is overdue.
    pub(super) fn staleness(
        &self,
        now: Instant,
        watch: Option<&dyn Liveness>,
        limits: &CacheLimits,
    ) -> Option<Duration> {
        let silence = now - self.last_heard(watch);
        match self.proof(now, limits) {
            Proof::Overdue(since) => Some(silence.max(now - since)),
            _ => Some(silence).filter(|silence| *silence > limits.max_staleness),
        }
    }

    pub(super) fn proved(&self) -> Probe {
        self.proved
    }

    /// A consistent list is a proof, and makes the earlier probes meaningless: etcd may have been restored.
    pub(super) fn listed(&mut self, list: Probe) {
        self.proved = list;
        self.unproved.clear();
    }

    fn add(&mut self, probe: Probe) {
        // A higher revision than this was another etcd's, and would hold up the probes behind it.
        self.unproved
            .retain(|it| it.revision <= probe.revision || it.sent > probe.sent);
        self.unproved.truncate(MAX_PROBES - 1);
        self.unproved.push_back(probe);
    }

    /// Notes that the cache has every change up to `version`.
    pub(super) fn advance(&mut self, version: ResourceVersion) {
        while let Some(probe) = self
            .unproved
            .pop_front_if(|probe| probe.revision <= version)
        {
            if probe.sent > self.proved.sent {
                self.proved = probe;
            }
        }
    }

    /// Takes over a proof from the instance that is upstream.
    fn hand_over(&mut self, proof: Probe) {
        self.is_handed_proofs = true;
        self.proved.sent = self.proved.sent.max(proof.sent);
        self.proved.revision = self.proved.revision.max(proof.revision);
    }

    /// Notes a change at `version`, which is later than `held`. A list can't show that the events of
    /// an object which has come and gone are still on their way, so such an event lapses the proof.
    pub(super) fn note_change(
        &mut self,
        held: ResourceVersion,
        version: ResourceVersion,
        limits: &CacheLimits,
    ) {
        if version <= self.proved.revision {
            let lapsed = Instant::now().checked_sub(limits.max_lag() + Duration::from_millis(1));
            self.listed(Probe {
                sent: lapsed.map_or(self.proved.sent, |it| it.min(self.proved.sent)),
                revision: held,
            });
        }
    }

    /// Notes that a read waits up to `limit` for a proof of the time `since`. The latest such time
    /// serves all.
    fn want(&mut self, since: Instant, limit: Duration, now: Instant) {
        if !self.is_wanted(now) {
            self.demand.pay_with_read();
        }
        let until = now + limit;
        self.wanted = Some(Wanted {
            since: self.wanted.map_or(since, |it| it.since.max(since)),
            until: self.wanted.map_or(until, |it| it.until.max(until)),
        });
    }

    /// Has a lapsed proof renewed for a read, unless that is under way. A read that `is_worth_it`
    /// gets one for itself, and others once there are many. Returns whether one is on its way.
    fn renew(&mut self, is_worth_it: bool, now: Instant, limits: &CacheLimits) -> bool {
        if self.pursuit(now, limits).is_some() {
            return true;
        }
        if is_worth_it {
            self.demand.pay_with_read();
        } else if !self.demand.pay_on_trust(now, limits.max_lag()) {
            return false;
        }
        self.pursued = Some((now, Need::Urgent));
        true
    }

    fn is_wanted(&self, now: Instant) -> bool {
        self.wanted
            .is_some_and(|it| self.proved.sent < it.since && now < it.until)
    }

    /// The revision that would give the wanted proof, if a probe has told it already.
    fn wanted_revision(&self, now: Instant) -> Option<ResourceVersion> {
        let since = self.wanted.filter(|_| self.is_wanted(now))?.since;
        let probe = self.unproved.iter().find(|probe| probe.sent >= since)?;
        Some(probe.revision)
    }

    /// Since when reads have needed a proof that has yet to come.
    fn pursuit(&self, now: Instant, limits: &CacheLimits) -> Option<(Instant, Need)> {
        let (since, _) = self.pursued?;
        let has_come = !self.is_due_for_reads(now, limits)
            || (self.proved.sent >= since && now - self.proved.sent <= limits.max_lag());
        let is_still_read = self.demand.read_since(now).is_some_and(|it| it <= since);
        self.pursued.filter(|_| is_still_read && !has_come)
    }

    /// Since when watchers need a new proof, which may be in the future.
    fn due_for_watchers(&self, now: Instant, limits: &CacheLimits) -> Option<Instant> {
        let bound = limits.max_watch_lag();
        let interval = (bound - limits.max_lag()).max(self.patience(bound));
        Some(
            self.demand
                .watched_since(now)?
                .max(self.proved.sent + interval),
        )
    }

    pub(super) fn need(&self, now: Instant, limits: &CacheLimits) -> Option<Need> {
        match self.pursuit(now, limits) {
            _ if self.is_wanted(now) => Some(Need::Urgent),
            Some((since, need)) if now - since < PROOF_TIMEOUT => Some(need),
            Some(_) => Some(Need::Due),
            None => (self.due_for_watchers(now, limits)? <= now).then_some(Need::Due),
        }
    }

    /// Whether the cache is being read, and kept within the bound for reads.
    pub(super) fn is_being_read(&self, now: Instant, limits: &CacheLimits) -> bool {
        self.demand.read_since(now).is_some() && self.proof(now, limits) != Proof::Lapsed
    }

    pub(super) fn proof(&self, now: Instant, limits: &CacheLimits) -> Proof {
        let lag = now - self.proved.sent;
        if lag <= limits.max_lag() || !self.role.promises_freshness() {
            return Proof::Recent;
        }
        let for_watchers = self.due_for_watchers(now, limits);
        let for_watchers = for_watchers.filter(|_| lag > limits.max_watch_lag());
        let for_reads = self.pursuit(now, limits).map(|(since, _)| since);
        match for_reads.into_iter().chain(for_watchers).min() {
            Some(since) if now - since >= PROOF_TIMEOUT => {
                // In an outage, a cache is trusted until a proof is needed. One that can't catch
                // up with an answered probe may have been behind all along.
                let is_behind = self
                    .unproved
                    .back()
                    .is_some_and(|probe| probe.sent >= since);
                Proof::Overdue(match is_behind {
                    true => self.proved.sent,
                    false => since.max(self.proved.sent),
                })
            }
            _ => Proof::Lapsed,
        }
    }
}
