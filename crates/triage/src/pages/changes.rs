//! A list of changes, with the gaps between them.

use super::{
    parts::{link, link_to_history},
    place::{Place, object_href},
    time::{ago, exact},
};
use informerd_server::answer::{ChangeItem, ChangeType, Covered, Detail, Gap};
use itertools::{Either, Itertools};
use jiff::{SignedDuration, tz::Offset};
use maud::{Markup, html};
use std::{cmp::Reverse, collections::BTreeSet};

/// A longer diff is folded after this many lines.
const OPEN_LINES: usize = 12;

/// A time in which some types were not watched.
pub(super) struct Unseen<'a> {
    pub(super) gap: Gap,
    types: BTreeSet<&'a str>,
}

/// The latest first. Gaps that overlap are joined, since a restart leaves one in each type.
pub(super) fn gaps(covered: &[Covered]) -> Vec<Unseen<'_>> {
    let each = covered.iter().flat_map(|covered| {
        covered.gaps.iter().map(|&gap| Unseen {
            gap,
            types: [&*covered.resource].into(),
        })
    });
    let latest_first = each.sorted_by_key(|it| Reverse(it.gap.until));
    let joined = latest_first.coalesce(|mut later, earlier| {
        if earlier.gap.until < later.gap.since {
            return Err((later, earlier));
        }
        later.gap.since = later.gap.since.min(earlier.gap.since);
        later.types.extend(earlier.types);
        Ok(later)
    });
    joined.collect()
}

/// Takes both with the latest first.
pub(super) fn table(place: &Place, changes: &[ChangeItem], gaps: &[Unseen<'_>]) -> Markup {
    let time = |row: &Either<&ChangeItem, &Unseen<'_>>| row.either(|it| it.time, |it| it.gap.until);
    let (changes, gaps) = (changes.iter(), gaps.iter().map(Either::Right));
    let rows = changes
        .map(Either::Left)
        .merge_by(gaps, |a, b| time(a) >= time(b));
    html! {
        table.list.changes { @for row in rows { (row.either(|it| change(place, it), gap)) } }
    }
}

fn gap(Unseen { gap, types }: &Unseen<'_>) -> Markup {
    html! {
        tr.gap {
            td { b { "Gap" } }
            td.text {
                "From " (exact(gap.since)) " to " (exact(gap.until)) " UTC, informerd did not see "
                (types.iter().join(", ")) ". What changed then shows only as a net difference, if at all."
            }
        }
    }
}

fn change(place: &Place, item: &ChangeItem) -> Markup {
    let (object, within) = (&item.object, place.value("namespace"));
    let day = |time| Offset::UTC.to_datetime(time).date();
    let just_before = item.time.checked_sub(SignedDuration::from_micros(1)).ok();
    let just_before = just_before.filter(|_| place.has_record && item.change != ChangeType::Added);
    html! {
        tr {
            td {
                @if item.delayed { "before " }
                @if day(item.time) != day(place.now) { (day(item.time)) " " }
                (item.time.strftime("%T")) " UTC"
                div.dim { (ago(item.time, place.now)) }
            }
            td.text {
                @match item.change {
                    ChangeType::Added => { (link(object, within)) b { " created" } },
                    ChangeType::Modified => { (link(object, within)) " changed" },
                    ChangeType::Deleted => { (link_to_history(object, within)) b.bad { " deleted" } },
                }
                @if let Some(user) = &item.user { " by " b { bdi { (user) } } }
                @if let Some(manager) = &item.manager { " with " bdi { (manager) } }
                @if let Some(time) = just_before {
                    span.dim { " · " } a href=(place.at_moment(time, &object_href(object))) { "just before" }
                }
                (diff(item))
            }
        }
    }
}

fn diff(item: &ChangeItem) -> Markup {
    let lines = |detail| Vec::from_iter(item.diff.iter().flat_map(|it| it.lines(detail)));
    let (brief, full) = (lines(Detail::Brief), lines(Detail::Full));
    let open = &brief[..brief.len().min(OPEN_LINES)];
    html! {
        @if !open.is_empty() { (block(open)) }
        @if open != full { details { summary.dim { "In full" } (block(&full)) } }
        @if item.truncated { div.dim { "More fields have changed." } }
    }
}

fn block(lines: &[String]) -> Markup {
    let class = |line: &str| match line.get(..3) {
        Some("  +") => Some("added"),
        Some("  -") => Some("removed"),
        _ => None,
    };
    html! { .diff { @for line in lines { div class=[class(line)] { (line) } } } }
}
