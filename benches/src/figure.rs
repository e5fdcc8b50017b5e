//! A measured number, and the bound that it should keep.

use serde::Serialize;
use std::fmt;

/// The most CPU that work may take, as a multiple of what the baseline takes.
const MAX_BASELINE_RATIO: f64 = 1.1;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Figure {
    pub(crate) value: f64,
    #[serde(serialize_with = "trimmed")]
    unit: &'static str,
    target: Option<Target>,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Target {
    pub(crate) stake: Stake,
    #[serde(flatten)]
    bound: Bound,
    met: bool,
}

/// What it means to miss a target.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Stake {
    /// Nothing fails, since the figure depends on the machine and on other programs' speed.
    Wish,
    /// The docs state the bound.
    Promise,
    /// informerd has become slower than `--baseline`.
    Regression,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
enum Bound {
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

    /// The ratio of informerd's CPU to the baseline's, for the same work.
    pub(crate) fn of_baseline(informerd: f64, baseline: f64) -> Self {
        let bound = Bound::AtMost(MAX_BASELINE_RATIO);
        Self::ratio(informerd, baseline).with(Stake::Regression, Some(bound))
    }

    pub(crate) fn promised_at_most(self, bound: f64) -> Self {
        self.with(Stake::Promise, Some(Bound::AtMost(bound)))
    }

    /// A [wish](Stake::Wish).
    pub(crate) fn at_most(self, bound: impl Into<Option<f64>>) -> Self {
        self.with(Stake::Wish, bound.into().map(Bound::AtMost))
    }

    /// A [wish](Stake::Wish).
    pub(crate) fn at_least(self, bound: impl Into<Option<f64>>) -> Self {
        self.with(Stake::Wish, bound.into().map(Bound::AtLeast))
    }

    pub(crate) fn missed(&self) -> Option<Target> {
        self.target.filter(|target| !target.met)
    }

    fn with(self, stake: Stake, bound: Option<Bound>) -> Self {
        let target = bound.map(|bound| {
            let met = match bound {
                Bound::AtMost(bound) => self.value <= bound,
                Bound::AtLeast(bound) => self.value >= bound,
            };
            Target { stake, bound, met }
        });
        Self { target, ..self }
    }
}

fn trimmed<S: serde::Serializer>(unit: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(unit.trim())
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", number(self.value), self.unit)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bound {
            Bound::AtMost(bound) => write!(f, "at most {}", number(bound)),
            Bound::AtLeast(bound) => write!(f, "at least {}", number(bound)),
        }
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
