//! `/informerd/`. It has no script, and loads nothing.

use super::{
    status::{Context, Status},
    tables::Table,
};
use crate::{
    prefix::cluster_prefix,
    stats::{INTERVALS, Interval},
};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub(super) const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub(super) fn render(status: &Status) -> Markup {
    let context = status.upstream.as_ref().and_then(|it| it.context.as_ref());
    let title = html! { "informerd" @if let Some(name) = context { ": " (name) } };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content=(status.interval_seconds);
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                p { (status.headline()) }
                @if let Some(reach) = status.reach() { p { (reach) } }
                @for sentence in status.savings() { p { (sentence) } }
                @for note in &status.notes { p.note { (note) } }
                @if let Some(contexts) = status.contexts_table() {
                    (table(&contexts, |row| context_page(&status.contexts[row], &status.contexts)))
                }
                h2 { "Hit rate" }
                p { (status.hit_rate()) }
                (chart(status))
                @for it in status.cluster_tables() { (table(&it, |_| None)) }
            }
        }
    }
}

/// The current context may have no prefix, and its page is this one.
fn context_page(context: &Context, all: &[Context]) -> Option<String> {
    let name = context
        .cluster
        .context
        .as_ref()
        .filter(|_| !context.current)?;
    let all = all.iter().filter_map(|it| it.cluster.context.as_deref());
    Some(format!("{}/informerd/", cluster_prefix(name, all)))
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
            span { @for (class, _) in parts(&Interval::default()) { b class=(class) { "■ " } (class) " " } }
            span { "now" }
        }
    }
}

/// `link` gives the target of a row's first cell, by the row's number.
fn table(table: &Table, link: impl Fn(usize) -> Option<String>) -> Markup {
    html! {
        h2 { (table.title) }
        @if table.rows.is_empty() {
            p { "None." }
        } @else {
            table {
                tr { @for column in table.columns { th { (column) } } }
                @for (number, row) in table.rows.iter().enumerate() {
                    tr {
                        @for (column, cell) in row.iter().enumerate() {
                            @match link(number).filter(|_| column == 0) {
                                Some(page) => td { a href=(page) { bdi { (cell) } } },
                                None => td { bdi { (cell) } },
                            }
                        }
                    }
                }
            }
        }
    }
}
