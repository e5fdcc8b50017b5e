//! Holds what clients observed against the true history.

use super::{
    history::{Entry, History},
    record::{Demand, Kind, Observation, Read, Record, Watch},
};
use crate::faults::{Format, Item, Message};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::{Duration, Instant},
};

#[cfg(test)]
mod tests;

/// How much of the past is kept. Nothing that a client holds on to is as old.
const RETENTION: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Promise {
    SameAnswer,
    ReadYourWrites,
    NeverBackwards,
    NoSilentStaleness,
    NoGapNoRepeat,
}

#[derive(Debug)]
pub(super) struct Violation {
    pub(super) promise: Promise,
    pub(super) what: String,
}

/// Counts of the observations that have been checked.
#[derive(Debug, Default)]
pub struct Tally {
    pub writes: u64,
    pub reads: u64,
    pub hits: u64,
    pub watches: u64,
    pub events: u64,
    pub cached_events: u64,
}

pub(super) struct Checker {
    /// How far behind a hit without a `Warning` may be.
    max_lag: Duration,
    /// How far behind the cache may be, unless it is catching up after a fault.
    tolerance: Duration,
    ticks: BTreeMap<Instant, u64>,
    mended: BTreeSet<Instant>,
    kinds: HashMap<Kind, Ledger>,
    pub(super) tally: Tally,
    pub(super) violations: Vec<(Kind, Violation)>,
}

#[derive(Default)]
struct Ledger {
    history: History,
    /// Observations that the direct watch has yet to pass.
    waiting: VecDeque<Observation>,
    /// The newest version that the cache had shown, by format and time.
    shown: HashMap<Format, BTreeMap<Instant, u64>>,
}

/// The limits that one observation is checked against, besides the history.
struct Bounds {
    /// A version that didn't exist yet when the observation ended.
    ceiling: u64,
    /// Changes seen before this time must be in the cache.
    overdue: Option<Instant>,
    max_lag: Duration,
}

impl Bounds {
    fn is_overdue(&self, entry: &Entry) -> bool {
        self.overdue.is_some_and(|time| entry.change.seen < time)
    }
}

macro_rules! require {
    ($condition:expr, $promise:ident, $($what:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(Violation { promise: Promise::$promise, what: format!($($what)+) });
        }
    };
}

impl Checker {
    pub(super) fn new(max_lag: Duration, tolerance: Duration) -> Self {
        Self {
            max_lag,
            tolerance,
            ticks: BTreeMap::new(),
            mended: BTreeSet::new(),
            kinds: HashMap::new(),
            tally: Tally::default(),
            violations: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, record: Record) {
        match record {
            Record::Truth(kind, change) => self.kinds.entry(kind).or_default().history.push(change),
            Record::Observed(kind, observation) => {
                self.kinds
                    .entry(kind)
                    .or_default()
                    .waiting
                    .push_back(observation);
            }
            Record::Mended(time) => {
                self.mended.insert(time);
            }
            Record::Tick { sent, version } => {
                self.ticks.insert(sent, version);
                if let Some(time) = sent.checked_sub(RETENTION) {
                    self.forget_before(time);
                }
            }
        }
        for kind in Kind::ALL {
            while self.check_next(kind).is_some() {}
        }
    }

    /// How many observations are yet to be checked.
    pub(super) fn waiting(&self) -> usize {
        self.kinds.values().map(|ledger| ledger.waiting.len()).sum()
    }

    /// How many things it remembers.
    pub(super) fn size(&self) -> usize {
        let size = |ledger: &Ledger| {
            ledger.history.len() + ledger.shown.values().map(BTreeMap::len).sum::<usize>()
        };
        self.ticks.len() + self.mended.len() + self.kinds.values().map(size).sum::<usize>()
    }

    fn check_next(&mut self, kind: Kind) -> Option<()> {
        let ledger = self.kinds.get_mut(&kind)?;
        let ended = ledger.waiting.front()?.ended();
        let (_, &ceiling) = self.ticks.range(ended..).next()?;
        let observation = ledger
            .waiting
            .pop_front_if(|_| ledger.history.latest >= ceiling)?;

        let mended = self.mended.range(..=ended).next_back();
        let bounds = |at: Instant| {
            let overdue = at.checked_sub(self.tolerance);
            let overdue = overdue.filter(|time| mended.is_none_or(|mended| mended < time));
            Bounds {
                ceiling,
                overdue,
                max_lag: self.max_lag,
            }
        };
        let (request, verdict) = match &observation {
            Observation::Write(write) => {
                self.tally.writes += 1;
                ledger.history.acknowledge(write);
                return Some(());
            }
            Observation::Read(read) => {
                self.tally.reads += 1;
                self.tally.hits += u64::from(read.hit);
                (
                    &read.request,
                    ledger.check_read(read, &bounds(read.started)),
                )
            }
            Observation::Watch(watch) => {
                let events = watch.messages.len() as u64;
                self.tally.watches += 1;
                self.tally.events += events;
                self.tally.cached_events += if watch.hit { events } else { 0 };
                (
                    &watch.request,
                    ledger.check_watch(watch, &bounds(watch.ended)),
                )
            }
        };
        if let Err(mut violation) = verdict {
            violation.what = format!("{request}: {}", violation.what);
            self.violations.push((kind, violation));
        }
        Some(())
    }

    fn forget_before(&mut self, time: Instant) {
        self.ticks = self.ticks.split_off(&time);
        self.mended = self.mended.split_off(&time);
        for ledger in self.kinds.values_mut() {
            ledger.history.forget_before(time);
            for shown in ledger.shown.values_mut() {
                *shown = shown.split_off(&time);
            }
        }
    }
}

impl Ledger {
    fn check_read(&mut self, read: &Read, bounds: &Bounds) -> Result<(), Violation> {
        let (scope, items) = (&read.scope, &read.items);
        // A 404 has no version, so it gets the benefit of the doubt.
        let stated = read.version.or(items.first().map(|item| item.version));
        let version = stated.unwrap_or_else(|| self.history.last_empty(scope, bounds.ceiling));
        require!(
            version <= bounds.ceiling,
            SameAnswer,
            "version {version} did not exist yet"
        );
        let truth = self.history.state(scope, version);
        require!(
            Item::all_show(items, &truth),
            SameAnswer,
            "it holds {items:?}, but version {version} is {truth:?}"
        );
        match read.demand {
            Demand::Exact(wanted) => {
                require!(version == wanted, SameAnswer, "it is at version {version}");
                return Ok(());
            }
            Demand::NotOlderThan(wanted) => {
                require!(version >= wanted, SameAnswer, "it is at version {version}");
            }
            Demand::Unset | Demand::Zero | Demand::Strict => {}
        }

        let missed = self.history.changes(scope, version);
        for entry in &missed {
            let (key, at) = (&entry.change.key, entry.change.version);
            require!(
                entry.acknowledged.is_none_or(|time| time >= read.started),
                ReadYourWrites,
                "at version {version}, it lacks the write of {key}@{at}"
            );
            require!(
                read.demand != Demand::Strict || entry.change.seen >= read.started,
                NoSilentStaleness,
                "strict and at version {version}, it lacks {key}@{at}"
            );
            // A change is seen after it was committed, so this errs in informerd's favour.
            let lag = read.started.saturating_duration_since(entry.change.seen);
            let is_too_old = bounds.is_overdue(entry) || (!read.warned && lag > bounds.max_lag);
            require!(
                !(read.hit && is_too_old),
                NoSilentStaleness,
                "at version {version}, it lacks {key}@{at}, made {lag:?} earlier"
            );
        }

        if read.hit {
            // A get is as new as the last moment at which it was true.
            let until = missed.first().map(|entry| entry.change.version - 1);
            let newest = read.version.or(until).unwrap_or(u64::MAX);
            let shown = self.shown_before(read.format, read.started);
            require!(
                newest >= shown,
                NeverBackwards,
                "version {newest} came after {shown}"
            );
            self.show(read.format, read.ended, stated.unwrap_or(0));
        }
        Ok(())
    }

    fn check_watch(&mut self, watch: &Watch, bounds: &Bounds) -> Result<(), Violation> {
        let changes = self.history.changes(&watch.scope, watch.after);
        let mut due = changes.into_iter().peekable();
        let (mut position, mut last_change) = (watch.after, 0);
        for message in &watch.messages {
            let next = due.peek().and_then(|entry| entry.event(&watch.scope));
            let out_of_place =
                format!("after version {position} came {message:?}, with {next:?} due");
            match (message, &next) {
                (Message::Change(verb, item), Some(Message::Change(true_verb, truth))) => {
                    require!(
                        item.version == truth.version,
                        NoGapNoRepeat,
                        "{out_of_place}"
                    );
                    require!(
                        verb == true_verb && item.shows(truth),
                        SameAnswer,
                        "{out_of_place}"
                    );
                    (position, last_change) = (item.version, item.version);
                    due.next();
                }
                (&Message::Bookmark(version), _) => {
                    let limit = due
                        .peek()
                        .map_or(bounds.ceiling, |entry| entry.change.version);
                    require!(
                        (position..limit).contains(&version),
                        NoGapNoRepeat,
                        "{out_of_place}"
                    );
                    position = version;
                }
                (Message::Error(_), _) => {}
                _ => {
                    require!(false, NoGapNoRepeat, "{out_of_place}");
                }
            }
        }

        if watch.hit {
            let had_time = bounds.overdue.is_some_and(|time| watch.started < time);
            require!(
                !(had_time && due.peek().is_some_and(|entry| bounds.is_overdue(entry))),
                NoSilentStaleness,
                "it stayed open but silent after version {position}"
            );
            self.show(watch.format, watch.ended, last_change);
        }
        Ok(())
    }

    fn shown_before(&self, format: Format, time: Instant) -> u64 {
        let last = self
            .shown
            .get(&format)
            .and_then(|shown| shown.range(..time).next_back());
        last.map_or(0, |(_, &version)| version)
    }

    fn show(&mut self, format: Format, time: Instant, version: u64) {
        if version > self.shown_before(format, time) {
            self.shown.entry(format).or_default().insert(time, version);
        }
    }
}
