//! The figures of one run, as tables in Markdown and as JSON.

use crate::figure::Stake;
pub(crate) use crate::figure::{Figure, number};
use serde::Serialize;
use std::{fmt, slice};

pub(crate) const MB: f64 = 1e6;

#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub(crate) machine: String,
    pub(crate) requests: Vec<Request>,
    figures: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    work: String,
    #[serde(flatten)]
    figure: Figure,
    note: String,
}

/// The cost of one kind of request.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    pub(crate) query: &'static str,
    pub(crate) form: &'static str,
    /// The mean size of an answer.
    pub(crate) bytes: f64,
    /// informerd's CPU for each request, in microseconds.
    #[serde(rename = "cpuMicroseconds")]
    pub(crate) informerd: f64,
    pub(crate) less_than_apiserver: Option<Figure>,
    pub(crate) of_nginx: Option<Figure>,
    pub(crate) of_baseline: Option<Figure>,
}

impl Request {
    const HEADINGS: [&str; 3] = [
        "Less than the apiserver's",
        "Of nginx's",
        "Of the baseline's",
    ];

    /// The comparisons with other servers, in the order of [`Self::HEADINGS`].
    fn ratios(&self) -> [Option<Figure>; 3] {
        [self.less_than_apiserver, self.of_nginx, self.of_baseline]
    }

    /// A row of the table, with the ratios that have these indexes.
    fn row(&self, columns: &[usize]) -> String {
        let Self { query, form, .. } = self;
        let (size, cpu) = (number(self.bytes / 1e3), number(self.informerd));
        let mut row = format!("| {form} | {query} | {size} | {cpu} |");
        for &column in columns {
            let ratio = self.ratios()[column].map(|ratio| ratio.to_string());
            row += &format!(" {} |", ratio.unwrap_or_default());
        }
        row
    }
}

/// The indexes of the ratios that any of `requests` has.
fn filled_columns(requests: &[Request]) -> Vec<usize> {
    let is_filled = |&column: &usize| {
        requests
            .iter()
            .any(|request| request.ratios()[column].is_some())
    };
    (0..Request::HEADINGS.len()).filter(is_filled).collect()
}

impl Report {
    pub(crate) fn add(&mut self, work: impl Into<String>, figure: Figure, note: impl Into<String>) {
        let (work, note) = (work.into(), note.into());
        eprintln!("  {work}: {figure} {note}");
        self.figures.push(Row { work, figure, note });
    }

    pub(crate) fn add_request(&mut self, request: Request) {
        eprintln!("  {request}");
        self.requests.push(request);
    }

    /// Whether there is no regression and no broken promise.
    pub(crate) fn passes(&self) -> bool {
        self.misses(Stake::Regression).is_empty() && self.misses(Stake::Promise).is_empty()
    }

    /// The targets that were missed, under a heading for each stake.
    pub(crate) fn verdict(&self) -> String {
        let mut text = String::new();
        for (stake, heading) in [
            (Stake::Wish, "Wishes that were not met, which fail nothing"),
            (Stake::Promise, "Broken promises"),
            (Stake::Regression, "Regressions"),
        ] {
            let misses = self.misses(stake);
            if !misses.is_empty() {
                text += &format!("\n{heading}:\n{}", misses.concat());
            }
        }
        text
    }

    fn misses(&self, stake: Stake) -> Vec<String> {
        let ratios = self.requests.iter().flat_map(|request| {
            let Request { form, query, .. } = request;
            let columns = Request::HEADINGS.into_iter().zip(request.ratios());
            columns.filter_map(move |(heading, ratio)| {
                Some((format!("{form}, {query}. {heading}"), ratio?))
            })
        });
        let others = self
            .figures
            .iter()
            .map(|row| (row.work.clone(), row.figure));
        let line = |(work, figure): (String, Figure)| {
            let target = figure.missed().filter(|target| target.stake == stake)?;
            Some(format!("  {work}: {figure}, not {target}\n"))
        };
        ratios.chain(others).filter_map(line).collect()
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.row(&filled_columns(slice::from_ref(self))))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Measured on {}.", self.machine)?;
        if !self.requests.is_empty() {
            let columns = filled_columns(&self.requests);
            write!(f, "\n| Form | Request | KB | informerd's CPU, µs |")?;
            for &column in &columns {
                write!(f, " {} |", Request::HEADINGS[column])?;
            }
            writeln!(f, "\n|---|---|--:|--:|{}", "--:|".repeat(columns.len()))?;
            for request in &self.requests {
                writeln!(f, "{}", request.row(&columns))?;
            }
        }
        if !self.figures.is_empty() {
            writeln!(f, "\n| Work | informerd | Note |\n|---|--:|---|")?;
        }
        self.figures
            .iter()
            .try_for_each(|Row { work, figure, note }| {
                writeln!(f, "| {work} | {figure} | {note} |")
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_is_slower_than_the_baseline_fails_the_run() {
        let mut report = Report::default();
        report.requests.push(Request {
            query: "GET",
            form: "JSON",
            bytes: 2e3,
            informerd: 60.0,
            less_than_apiserver: None,
            of_nginx: None,
            of_baseline: Some(Figure::of_baseline(60.0, 50.0)),
        });
        let table = "| Form | Request | KB | informerd's CPU, µs | Of the baseline's |\n\
            |---|---|--:|--:|--:|\n\
            | JSON | GET | 2 | 60 | 1.2x |\n";
        assert!(report.to_string().ends_with(table), "{report}");
        assert!(!report.passes());
        let miss = "\nRegressions:\n  JSON, GET. Of the baseline's: 1.2x, not at most 1.1\n";
        assert_eq!(report.verdict(), miss);
    }

    #[test]
    fn a_broken_promise_fails_the_run_and_a_wish_is_only_named() {
        let (ratio, time) = (Figure::ratio(8.0, 10.0), Figure::new(f64::NAN, " ms"));
        for (figure, cell, heading, passes) in [
            (ratio.promised_at_most(0.8), "0.8x", None, true),
            (ratio.promised_at_most(0.7), "0.8x", Some("Broken"), false),
            (time.promised_at_most(5.0), "NaN ms", Some("Broken"), false),
            (ratio.at_most(0.7), "0.8x", Some("Wishes"), true),
            (ratio.at_least(30.0), "0.8x", Some("Wishes"), true),
            (Figure::new(1_234_567.0, " MB"), "1,234,567 MB", None, true),
        ] {
            let mut report = Report::default();
            report.add("Work", figure, "");
            assert!(
                report.to_string().contains(&format!("| Work | {cell} |")),
                "{report}"
            );
            assert_eq!(report.verdict().split_whitespace().next(), heading);
            assert_eq!(report.passes(), passes);
        }
    }

    #[test]
    fn json_has_each_figure_with_its_target() {
        let mut report = Report::default();
        report.add("Work", Figure::new(6.5, " ms").at_most(5.0), "A note");
        let target = serde_json::json!({"stake": "wish", "atMost": 5.0, "met": false});
        assert_eq!(
            serde_json::json!(report)["figures"][0],
            serde_json::json!({"work": "Work", "value": 6.5, "unit": "ms", "target": target, "note": "A note"})
        );
    }
}
