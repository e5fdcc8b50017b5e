//! `/informerd/`. It has no script, and loads nothing.

use super::{Status, Table};
use crate::stats::{INTERVALS, Interval};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub(super) const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub(super) fn render(status: &Status) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content=(status.interval_seconds);
                link rel="icon" href="data:,";
                title { "informerd" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "informerd" }
                p { (status.headline()) }
                @if let Some(traffic) = status.traffic() { p { (traffic) } }
                @for note in &status.notes { p.note { (note) } }
                h2 { "Hit rate" }
                p { (status.hit_rate()) }
                (chart(status))
                @for it in status.tables() { (table(&it)) }
            }
        }
    }
}

/// A bar for each interval, split by who answered.
fn chart(status: &Status) -> Markup {
    let bar = |x: usize,
               &Interval {
                   hits,
                   forwarded,
                   refused,
               }: &Interval| {
        let height = |count| count as f64 * 100.0 / (hits + forwarded + refused) as f64;
        let parts = [
            ("hit", hits, 0),
            ("forwarded", forwarded, hits),
            ("refused", refused, hits + forwarded),
        ];
        html! {
            g {
                title { (hits) " hits, " (forwarded) " forwarded, " (refused) " refused" }
                @for (class, count, below) in parts.into_iter().filter(|it| it.1 > 0) {
                    rect class=(class) x=(x) y=(100.0 - height(below + count)) width="0.85" height=(height(count)) {}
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
            span { @for class in ["hit", "forwarded", "refused"] { b class=(class) { "■ " } (class) " " } }
            span { "now" }
        }
    }
}

fn table(table: &Table) -> Markup {
    html! {
        h2 { (table.title) }
        @if table.rows.is_empty() {
            p { "None." }
        } @else {
            table {
                tr { @for column in table.columns { th { (column) } } }
                @for row in &table.rows { tr { @for cell in row { td { bdi { (cell) } } } } }
            }
        }
    }
}
