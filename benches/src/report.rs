//! The figures of one run, the targets that they must meet, and their tables in Markdown.

use std::{fmt, slice};

pub(crate) const MB: f64 = 1e6;

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) machine: String,
    pub(crate) requests: Vec<Request>,
    figures: Vec<(String, Figure, String)>,
}

/// The cost of one kind of request.
pub(crate) struct Request {
    pub(crate) query: &'static str,
    pub(crate) form: &'static str,
    /// The mean size of an answer.
    pub(crate) bytes: f64,
    /// informerd's CPU for each request, in microseconds.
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

#[derive(Clone, Copy)]
pub(crate) struct Figure {
    pub(crate) value: f64,
    unit: &'static str,
    target: Option<Target>,
}

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    /// The unit follows the number, with any space that it needs.
    pub(crate) fn new(value: f64, unit: &'static str) -> Self {
        Self {
            value,
            unit,
            target: None,
        }
    }

    pub(crate) fn ratio(of: f64, to: f64) -> Self {
        Self::new(of / to, "x")
    }

    pub(crate) fn at_most(self, bound: impl Into<Option<f64>>) -> Self {
        Self {
            target: bound.into().map(Target::AtMost),
            ..self
        }
    }

    pub(crate) fn at_least(self, bound: impl Into<Option<f64>>) -> Self {
        Self {
            target: bound.into().map(Target::AtLeast),
            ..self
        }
    }

    fn is_met(&self) -> bool {
        self.target.is_none_or(|target| match target {
            Target::AtMost(bound) => self.value <= bound,
            Target::AtLeast(bound) => self.value >= bound,
        })
    }
}

impl Report {
    pub(crate) fn add(&mut self, work: impl Into<String>, figure: Figure, note: impl Into<String>) {
        let (work, note) = (work.into(), note.into());
        eprintln!("  {work}: {figure} {note}");
        self.figures.push((work, figure, note));
    }

    pub(crate) fn meets_targets(&self) -> bool {
        let ratios = self.requests.iter().flat_map(Request::ratios).flatten();
        let mut figures = ratios.chain(self.figures.iter().map(|it| it.1));
        figures.all(|figure| figure.is_met())
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = (number(self.value), self.unit);
        let (sign, bound) = match self.target {
            None => return write!(f, "{value}{unit}"),
            Some(Target::AtMost(bound)) => ('≤', number(bound)),
            Some(Target::AtLeast(bound)) => ('≥', number(bound)),
        };
        match self.is_met() {
            true => write!(f, "{value}{unit} ({sign} {bound})"),
            false => write!(f, "**{value}{unit}, missed** ({sign} {bound})"),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.row(&filled_columns(slice::from_ref(self))))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Measured on {}. Targets are in brackets.", self.machine)?;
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
            .try_for_each(|(work, figure, note)| writeln!(f, "| {work} | {figure} | {note} |"))
    }
}

/// Formats a number with about three digits, and commas between the thousands.
pub(crate) fn number(value: f64) -> String {
    match value {
        999.5..1e15 => {
            let whole = value.round() as u64;
            format!("{},{:03}", number((whole / 1000) as f64), whole % 1000)
        }
        100.0.. => format!("{value:.0}"),
        10.0.. => ((value * 10.0).round() / 10.0).to_string(),
        _ => ((value * 100.0).round() / 100.0).to_string(),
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
            of_baseline: Some(Figure::ratio(60.0, 50.0).at_most(1.1)),
        });
        let table = "| Form | Request | KB | informerd's CPU, µs | Of the baseline's |\n\
            |---|---|--:|--:|--:|\n\
            | JSON | GET | 2 | 60 | **1.2x, missed** (≤ 1.1) |\n";
        assert!(report.to_string().ends_with(table), "{report}");
        assert!(!report.meets_targets());
    }

    #[test]
    fn a_miss_shows_and_fails_the_run() {
        for (figure, text) in [
            (Figure::ratio(8.0, 10.0).at_most(0.8), "0.8x (≤ 0.8)"),
            (
                Figure::ratio(81.0, 100.0).at_most(0.8),
                "**0.81x, missed** (≤ 0.8)",
            ),
            (
                Figure::ratio(59.0, 2.0).at_least(30.0),
                "**29.5x, missed** (≥ 30)",
            ),
            (
                Figure::new(f64::NAN, " ms").at_most(5.0),
                "**NaN ms, missed** (≤ 5)",
            ),
            (Figure::new(1_234_567.0, " MB"), "1,234,567 MB"),
        ] {
            let mut report = Report::default();
            report.add("Work", figure, "");
            assert!(
                report.to_string().contains(&format!("| Work | {text} |")),
                "{report}"
            );
            assert_eq!(report.meets_targets(), !text.contains("missed"));
        }
    }
}
