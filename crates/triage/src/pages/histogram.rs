//! The picture of when changes happened. Each bar leads to its own time.

use super::{parts::count, place::Place, time::exact};
use jiff::Timestamp;
use maud::{Markup, html};

const MAX_BARS: i64 = 60;
const DAY: i64 = 86_400;
/// In seconds. A longer bar has whole days.
const ROUND_STEPS: [i64; 14] = [
    1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200,
];

/// Its times are in seconds. As for a query, a bar has its end and not its start.
pub(super) struct Histogram {
    start: i64,
    step: i64,
    counts: Vec<usize>,
    /// From and to, in bars.
    unseen: Vec<(f64, f64)>,
}

fn second_up(time: Timestamp) -> i64 {
    time.as_second() + i64::from(time.subsec_nanosecond() > 0)
}

impl Histogram {
    pub(super) fn new(since: Timestamp, until: Timestamp) -> Self {
        let end = second_up(until);
        let since = since.as_second().min(end - 1);
        let least = (end - since - 1) / MAX_BARS + 1;
        let round = ROUND_STEPS.into_iter().find(|it| *it >= least);
        let step = round.unwrap_or((least / DAY + 1) * DAY);
        let start = since - since.rem_euclid(step);
        Self {
            start,
            step,
            counts: vec![0; ((end - start - 1) / step + 1) as usize],
            unseen: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, time: Timestamp) {
        let bar = (second_up(time) - self.start - 1).max(0) / self.step;
        let last = self.counts.len() - 1;
        self.counts[last.min(bar as usize)] += 1;
    }

    pub(super) fn add_unseen(&mut self, since: Timestamp, until: Timestamp) {
        let [from, to] = [since, until].map(|time| {
            let seconds = time.as_duration().as_secs_f64() - self.start as f64;
            (seconds / self.step as f64).clamp(0.0, self.counts.len() as f64)
        });
        self.unseen.extend((from < to).then_some((from, to)));
    }

    fn start_of(&self, bar: usize) -> Timestamp {
        Timestamp::from_second(self.start + bar as i64 * self.step).unwrap_or_default()
    }

    /// Its lengths are percentages, so that the hatching keeps its angle at any width.
    pub(super) fn render(&self, place: &Place) -> Markup {
        let most = self.counts.iter().copied().max().unwrap_or(0);
        let across = |bars: f64| format!("{:.2}%", bars * 100.0 / self.counts.len() as f64);
        let bar = |(index, &changes): (usize, &usize)| {
            let (since, until) = (self.start_of(index), self.start_of(index + 1));
            let href = place.with(&[("since", &exact(since)), ("until", &exact(until))]);
            // One change among thousands must still show.
            let height = (changes as f64 * 95.0 / most as f64).max(5.0);
            html! {
                a href=(href) {
                    title { (count(changes, "change")) " from " (exact(since)) " to " (exact(until)) " UTC" }
                    rect.column x=(across(index as f64)) width=(across(1.0)) height="100%" {}
                    rect.bar x=(across(index as f64 + 0.08)) width=(across(0.84))
                        y=(format!("{:.1}%", 100.0 - height)) height=(format!("{height:.1}%")) {}
                }
            }
        };
        let step = std::time::Duration::from_secs(self.step.unsigned_abs());
        html! {
            svg role="group" aria-label="When the changes happened" {
                pattern #hatching width="8" height="8" patternUnits="userSpaceOnUse" patternTransform="rotate(45)" {
                    rect width="2" height="8" fill="#8888" {}
                }
                @for &(from, to) in &self.unseen {
                    rect x=(across(from)) width=(across(to - from)) height="100%" fill="url(#hatching)" {}
                }
                @for it in self.counts.iter().enumerate().filter(|(_, it)| **it > 0) { (bar(it)) }
            }
            p.axis {
                span { (exact(self.start_of(0))) }
                span {
                    @if most > 0 { "A bar is " (humantime::format_duration(step)) ", and the tallest has " (most) ". " }
                    @if !self.unseen.is_empty() { "Hatched times were not read." }
                }
                span { (exact(self.start_of(self.counts.len()))) " UTC" }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64) -> Timestamp {
        Timestamp::from_millisecond(milliseconds).unwrap()
    }

    #[test]
    fn a_change_is_in_the_bar_whose_link_finds_it() {
        let mut histogram = Histogram::new(at(61_000), at(3_600_000));
        for time in [61_001, 120_000, 120_001, 3_600_000] {
            histogram.add(at(time));
        }
        let bars = histogram.counts.iter().enumerate();
        let bars = bars.filter(|(_, count)| **count > 0);
        let starts = bars.map(|(bar, count)| (histogram.start_of(bar).as_second(), *count));
        assert_eq!(Vec::from_iter(starts), [(60, 2), (120, 1), (3540, 1)]);
    }

    #[test]
    fn any_times_make_a_few_bars() {
        let times = [at(0), at(1), at(59_500), at(1 << 41), Timestamp::MAX];
        for (since, until) in times.into_iter().flat_map(|a| times.map(|b| (a, b))) {
            let bars = Histogram::new(since, until).counts.len() as i64;
            assert!((1..=MAX_BARS + 1).contains(&bars), "{since} {until}");
        }
    }
}
