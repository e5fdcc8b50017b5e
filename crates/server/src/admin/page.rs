//! `/informerd/`. It refreshes itself, so it has no form, and it reads no cache.

use super::{
    status::{Context, Status},
    tables::Table,
};
use crate::{
    frame::{Frame, Tab, error_page},
    prefix::{PrefixSegments, cluster_prefix},
    request::{ApiError, Response},
    stats::{INTERVALS, Interval},
};
use maud::{Markup, html};

/// `others` are the tabs of the extension's pages.
fn tabs(mut others: Vec<Tab>) -> Vec<Tab> {
    others.push(Tab {
        name: "Status",
        href: "./".into(),
        is_current: true,
    });
    others
}

/// A caller who may not read the status may still have a use for the `others`.
pub(super) fn refusal(error: ApiError, others: Vec<Tab>) -> Response {
    let frame = Frame {
        tabs: tabs(others),
        ..Frame::default()
    };
    error_page(error, |explanation| frame.around(explanation))
}

pub(super) fn render(status: &Status, others: Vec<Tab>, prefix: PrefixSegments) -> Markup {
    let frame = Frame {
        subject: None,
        context: status.upstream.as_ref().and_then(|it| it.context.clone()),
        tabs: tabs(others),
        head: html! { meta http-equiv="refresh" content=(status.interval_seconds); },
    };
    frame.around(&html! {
        h1 { "Status" }
        p { (status.headline()) }
        @if let Some(reach) = status.reach() { p { (reach) } }
        @for sentence in status.savings() { p { (sentence) } }
        @for note in &status.notes { p.note { (note) } }
        @if let Some(contexts) = status.contexts_table() {
            (table(&contexts, |row| context_page(&status.contexts[row], &status.contexts, prefix)))
        }
        h2 { "Hit rate" }
        p { (status.hit_rate()) }
        (chart(status))
        @for it in status.cluster_tables() { (table(&it, |_| None)) }
    })
}

/// The current context may have no prefix, and its page is this one.
fn context_page(context: &Context, all: &[Context], own: PrefixSegments) -> Option<String> {
    let name = context
        .cluster
        .context
        .as_ref()
        .filter(|_| !context.current)?;
    let all = all.iter().filter_map(|it| it.cluster.context.as_deref());
    let up = "../".repeat(own.0);
    Some(format!("{up}..{}/informerd/", cluster_prefix(name, all)))
}

/// The parts of a bar, from the bottom up, by their names and classes.
fn parts(interval: &Interval) -> [(&'static str, u64); 4] {
    [
        ("hit", interval.hits),
        ("missed", interval.misses()),
        ("uncacheable", interval.uncacheable),
        ("refused", interval.refused),
    ]
}

/// A bar for each interval, split by who answered.
fn chart(status: &Status) -> Markup {
    let bar = |x: usize, interval: &Interval| {
        let parts = parts(interval);
        let sum = |parts: &[(_, u64)]| parts.iter().map(|(_, count)| count).sum::<u64>();
        let height = |count| count as f64 * 100.0 / sum(&parts) as f64;
        html! {
            g {
                title { (parts.map(|(name, count)| format!("{count} {name}")).join(", ")) }
                @for (at, &(class, count)) in parts.iter().enumerate() {
                    @if count > 0 {
                        rect class=(class) x=(x) y=(100.0 - height(sum(&parts[..=at]))) width="0.85" height=(height(count)) {}
                    }
                }
            }
        }
    };
    html! {
        svg viewBox={"0 0 " (INTERVALS) " 100"} preserveAspectRatio="none" role="img" aria-label=(status.hit_rate()) {
            @for (x, interval) in (0..INTERVALS).rev().zip(status.intervals.iter().rev()) { (bar(x, interval)) }
        }
        p.axis {
            span { (INTERVALS as u64 * status.interval_seconds / 60) " min ago" }
            span { "From the bottom up: " @for (class, _) in parts(&Interval::default()) { b class=(class) { "■\u{a0}" } (class) " " } }
            span { "now" }
        }
    }
}

/// `link` gives the target of a row's first cell, by the row's number.
fn table(table: &Table, link: impl Fn(usize) -> Option<String>) -> Markup {
    let length = |cell: &str| if cell.len() <= 20 { "short" } else { "long" };
    html! {
        h2 { (table.title) }
        @if table.rows.is_empty() {
            p { "None." }
        } @else {
            .wide { table {
                tr { @for column in table.columns { th { (column) } } }
                @for (number, row) in table.rows.iter().enumerate() {
                    tr {
                        @for (column, cell) in row.iter().enumerate() {
                            @match link(number).filter(|_| column == 0) {
                                Some(page) => td.(length(cell)) { a href=(page) { bdi { (cell) } } },
                                None => td.(length(cell)) { bdi { (cell) } },
                            }
                        }
                    }
                }
            } }
        }
    }
}
