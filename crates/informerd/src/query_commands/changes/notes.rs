//! What is said below the changes. Times are told once for all the types that share them.

use crate::{query_commands::report::some_of, terminal::remark};
use informerd_server::answer::{ChangeItem, ChangeType, Covered, Gap, InCluster, Merged};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeSet;

/// The caches of one instance begin and end at nearly the same time.
const NEARLY: SignedDuration = SignedDuration::from_secs(10);
const MAX_PERIODS: usize = 3;

/// A time in which the changes of `types` were not all seen.
#[derive(Debug, PartialEq)]
pub(super) struct Period<'a> {
    gap: Gap,
    types: BTreeSet<&'a str>,
    /// Some of the time between the gaps that it stands for was seen.
    is_broken: bool,
}

/// `time` says at which time a deleted object can be read.
pub(super) fn remark_on_table(changes: &Merged<ChangeItem>, time: &str) {
    let folded = changes.covered.iter().filter_map(|it| it.value.folded);
    match folded.sum() {
        0 => {}
        1 => remark("note: 1 change of status or by a controller is folded; --all shows it"),
        count => remark(format_args!(
            "note: {count} changes of status or by controllers are folded; --all shows them"
        )),
    }
    let is_kept = |it: &ChangeItem| it.change == ChangeType::Deleted && it.last_state.is_some();
    if changes.items.iter().any(|it| is_kept(&it.value)) {
        remark(format_args!(
            "note: a deleted object is in -o json, or with a record: informerd get KIND/NAME -o yaml --at {time}"
        ));
    }
}

/// Says which times are not known. Returns whether all is known that `since` asks for.
pub(crate) fn report_reach<'a>(
    covered: impl Iterator<Item = InCluster<&'a Covered>>,
    since: Option<Timestamp>,
) -> bool {
    let (level, mut is_whole) = (since.map_or("note", |_| "warning"), true);
    for (prefix, all) in &covered.chunk_by(InCluster::prefix) {
        let all = Vec::from_iter(all.map(|it| it.value));
        let (starts, gaps) = (late_starts(&all, since), gaps(&all));
        is_whole &= starts.is_empty() && gaps.is_empty();
        let types = BTreeSet::from_iter(all.iter().map(|it| &*it.resource));
        let subject = |period: &Period<'_>| match Vec::from_iter(&types - &period.types)[..] {
            [] if types.len() > 1 => String::new(),
            [other] if types.len() > 2 => format!("all types but {other}: "),
            _ => format!("{}: ", period.types()),
        };
        for start in starts {
            let Gap { since, until } = start.gap;
            let time = match until.duration_since(since).as_secs() {
                0 => format!("{until:.0}"),
                _ => format!("times from {since:.0} to {until:.0}"),
            };
            remark(format_args!(
                "{level}: {prefix}{}changes are known only since {time}",
                subject(&start)
            ));
        }
        for gap in gaps {
            remark(format_args!(
                "{level}: {prefix}{}{}",
                subject(&gap),
                gap.describe()
            ));
        }
    }
    is_whole || since.is_none()
}

fn late_starts<'a>(all: &[&'a Covered], asked: Option<Timestamp>) -> Vec<Period<'a>> {
    group(all.iter().filter_map(|it| {
        let since = it.since.filter(|&since| Some(since) > asked)?;
        Some((
            Gap {
                since,
                until: since,
            },
            &*it.resource,
        ))
    }))
}

fn gaps<'a>(all: &[&'a Covered]) -> Vec<Period<'a>> {
    group(
        all.iter()
            .flat_map(|&it| it.gaps.iter().map(move |gap| (*gap, &*it.resource))),
    )
}

/// Joins the gaps that nearly coincide, and then the earliest until few are left.
pub(super) fn group<'a>(gaps: impl Iterator<Item = (Gap, &'a str)>) -> Vec<Period<'a>> {
    let is_near = |a: Timestamp, b: Timestamp| a.duration_since(b).abs() <= NEARLY;
    let mut periods = Vec::<Period<'_>>::new();
    for (gap, resource) in gaps.sorted_by_key(|(it, _)| it.since) {
        let period = Period {
            gap,
            types: [resource].into(),
            is_broken: false,
        };
        let mut recent = periods
            .iter_mut()
            .rev()
            .take_while(|it| is_near(it.gap.since, gap.since));
        match recent.find(|it| is_near(it.gap.until, gap.until)) {
            Some(same) => same.join(period),
            None => periods.push(period),
        }
    }
    let excess = periods.len().saturating_sub(MAX_PERIODS);
    for period in periods
        .drain(excess.min(1)..excess.min(1) + excess)
        .collect_vec()
    {
        periods[0].join(period);
        periods[0].is_broken = true;
    }
    periods
}

impl Period<'_> {
    fn join(&mut self, later: Self) {
        self.gap.until = self.gap.until.max(later.gap.until);
        self.types.extend(later.types);
    }

    pub(super) fn types(&self) -> String {
        some_of(self.types.iter().copied())
    }

    pub(super) fn describe(&self) -> String {
        let Gap { since, until } = self.gap;
        match self.is_broken {
            true => format!("several gaps between {since:.0} and {until:.0}; -o json has each"),
            false => format!("a gap from {since:.0} to {until:.0}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(gaps: &[(i64, i64, &'static str)]) -> Vec<(i64, i64, String, bool)> {
        let time = |it| Timestamp::from_second(it).unwrap();
        let gaps = gaps.iter().map(|&(since, until, resource)| {
            let (since, until) = (time(since), time(until));
            (Gap { since, until }, resource)
        });
        let parts = |it: Period<'_>| {
            (
                it.gap.since.as_second(),
                it.gap.until.as_second(),
                it.types(),
                it.is_broken,
            )
        };
        group(gaps).into_iter().map(parts).collect()
    }

    #[test]
    fn gaps_are_told_by_time() {
        let gaps = grouped(&[(100, 160, "b"), (101, 900, "c"), (102, 163, "a")]);
        assert_eq!(
            gaps,
            [
                (100, 163, "a, b".into(), false),
                (101, 900, "c".into(), false)
            ]
        );
    }

    #[test]
    fn the_earliest_of_many_gaps_share_a_line() {
        let gaps = grouped(&[1, 2, 3, 4, 5].map(|it| (it * 100, it * 100 + 1, "a")));
        let expected = [(100, 301, true), (400, 401, false), (500, 501, false)];
        assert_eq!(
            gaps,
            expected.map(|(a, b, is_broken)| (a, b, "a".into(), is_broken))
        );
    }
}
