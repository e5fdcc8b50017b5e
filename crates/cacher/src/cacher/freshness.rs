//! How current a cache is. Two things must be recent for a hit: a sign of life, and a proof.
//!
//! A sign of life is any byte on the watch's connection. It shows that upstream is there, but not
//! that events arrive in time. That takes a proof.
//!
//! A probe that is sent at time T returns etcd's revision R. Once the cache is known to have every
//! change up to R, it has every change that was committed before T. The time since T is its lag.

mod proofs;

pub(super) use self::proofs::SharedProbe;

use crate::{CacheLimits, Liveness, Role};
use informerd_task::Instant;
use informerd_wire::ResourceVersion;
use std::{collections::VecDeque, time::Duration};

/// A cache counts as being read for this long after a read. Only then is it worth a proof.
const READ_WINDOW: Duration = Duration::from_secs(120);

/// How long a proof may take: a probe, and a watch of three seconds.
pub(crate) const PROOF_TIMEOUT: Duration = Duration::from_secs(4);

/// How long a read that must be current waits for a proof.
const WANTED_FOR: Duration = Duration::from_secs(3);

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
    reads: Option<Reads>,
    wanted: Option<Wanted>,
}

/// The reads since the cache was last idle.
#[derive(Clone, Copy)]
struct Reads {
    first: Instant,
    last: Instant,
}

/// A proof that reads need before the next one is due.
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
    /// It isn't, but only because nobody was reading the cache.
    Lapsed,
    /// The cache is being read, and has been in doubt since this time.
    Overdue(Instant),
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
            reads: None,
            wanted: None,
        }
    }

    pub(super) fn note_heard(&mut self, time: Instant) {
        self.last_heard = time;
    }

    pub(super) fn note_tick(&mut self, now: Instant) {
        self.last_tick = now;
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

    /// Notes that a read needs a proof of the time `since`. The latest such time serves all.
    fn want(&mut self, since: Instant, now: Instant) {
        self.wanted = Some(Wanted {
            since: self.wanted.map_or(since, |it| it.since.max(since)),
            until: now + WANTED_FOR,
        });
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

    /// Returns true if the cache was idle until now.
    pub(super) fn note_read(&mut self, now: Instant) -> bool {
        let since = self.read_since(now);
        self.reads = Some(Reads {
            first: since.unwrap_or(now),
            last: now,
        });
        since.is_none()
    }

    pub(super) fn read_since(&self, now: Instant) -> Option<Instant> {
        let Reads { first, last } = self.reads?;
        (now - last <= READ_WINDOW).then_some(first)
    }

    pub(super) fn proof(&self, now: Instant, limits: &CacheLimits) -> Proof {
        match self.read_since(now) {
            _ if !self.role.promises_freshness() => Proof::Recent,
            _ if now - self.proved.sent <= limits.max_lag() => Proof::Recent,
            Some(since) if now - since >= PROOF_TIMEOUT => {
                // In an outage, an idle cache is trusted until its first read. A cache that can't
                // catch up with an answered probe may have been behind all along.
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
