//! Who needs a cache to be proved current, and whether their reads pay for that.
//!
//! Each hit spares upstream a request, and a proof costs it one or two. So the hits are counted, and
//! a proof is made ahead of the next read only when they have paid for it twice over.

use informerd_task::Instant;
use std::time::Duration;

/// A cache counts as being read or watched for this long after it last was.
const WINDOW: Duration = Duration::from_secs(120);

const HITS_PER_PROOF: i32 = 4;

/// At the default interval, this pays for the proofs of one [`WINDOW`].
const MAX_CREDIT: i32 = 6 * HITS_PER_PROOF;

#[derive(Default)]
pub(in crate::cacher) struct Demand {
    /// The hits that have not paid for a proof yet. It is negative after a proof that few reads used.
    credit: i32,
    /// When the latest run of reads began that found no recent proof, and how many it has had.
    misses: Option<(Instant, i32)>,
    reads: Option<Spell>,
    watches: Option<Spell>,
}

/// A time of use, without a pause as long as [`WINDOW`].
#[derive(Clone, Copy)]
struct Spell {
    first: Instant,
    last: Instant,
}

impl Spell {
    fn extend(spell: &mut Option<Self>, now: Instant) {
        let first = Self::since(*spell, now).unwrap_or(now);
        *spell = Some(Self { first, last: now });
    }

    fn since(spell: Option<Self>, now: Instant) -> Option<Instant> {
        spell
            .filter(|it| now - it.last <= WINDOW)
            .map(|it| it.first)
    }
}

impl Demand {
    pub(in crate::cacher) fn note_read(&mut self, now: Instant) {
        Spell::extend(&mut self.reads, now);
    }

    pub(in crate::cacher) fn note_watch(&mut self, now: Instant) {
        Spell::extend(&mut self.watches, now);
    }

    pub(super) fn read_since(&self, now: Instant) -> Option<Instant> {
        Spell::since(self.reads, now)
    }

    pub(super) fn watched_since(&self, now: Instant) -> Option<Instant> {
        Spell::since(self.watches, now)
    }

    pub(super) fn note_hit(&mut self) {
        self.credit = MAX_CREDIT.min(self.credit + 1);
    }

    /// Takes the price of a proof ahead of the next read, if the hits have earned it.
    pub(super) fn pay_ahead(&mut self) -> bool {
        let can_pay = self.credit >= HITS_PER_PROOF;
        if can_pay {
            self.credit -= HITS_PER_PROOF;
        }
        can_pay
    }

    /// Takes the hit of a read that has a proof made for itself, and so spares upstream no request.
    pub(super) fn pay_with_read(&mut self) {
        if self.credit >= 0 {
            self.credit -= 1;
        }
    }

    /// Counts a read that found no recent proof. Returns true, and takes the price, if so many have
    /// come within `period` that a proof is likely to pay. Each one that doesn't raises that number,
    /// up to a limit.
    pub(super) fn pay_on_trust(&mut self, now: Instant, period: Duration) -> bool {
        let run = self.misses.filter(|(first, _)| now - *first <= period);
        let (first, count) = run.map_or((now, 1), |(first, count)| (first, count + 1));
        let is_likely = count + self.credit >= HITS_PER_PROOF;
        self.misses = (!is_likely).then_some((first, count));
        if is_likely {
            self.credit = (self.credit - HITS_PER_PROOF).max(-MAX_CREDIT);
        }
        is_likely
    }
}
