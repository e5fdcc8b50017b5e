//! The values that queries compare.

mod comparison;
mod duration;
mod number;
mod reading;
mod scalar;
mod text;

pub use self::{
    number::Number,
    reading::Reading,
    scalar::{Fit, Kind, Scalar},
    text::{Text, fold_case},
};

pub(crate) use self::{comparison::Comparison, duration::parse as parse_duration};

use jiff::SignedDuration;

/// The meaning of a string, a number or a boolean, by which it is sorted. Values of different kinds
/// are in the order of the variants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// A number, a quantity, or a duration.
    Number(Number),
    /// A time, as its distance from the Unix epoch. jiff's `Timestamp` can't hold the date that
    /// X.509 uses for "never".
    Time(SignedDuration),
    Text(Text),
}

impl Value {
    pub fn heap_size(&self) -> usize {
        match self {
            Self::Text(text) => text.0.len(),
            Self::Number(number) => number.heap_size(),
            Self::Time(_) => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The texts within one entry of `rising` have the same value.
    fn assert_rising(reading: Reading, rising: &[&[&str]]) {
        let value = |text: &str| Scalar::parse(text, reading).value;
        let ranked = rising.iter().enumerate();
        let ranked = ranked.flat_map(|(rank, equal)| equal.iter().map(move |text| (rank, text)));
        for (rank, text) in ranked.clone() {
            for (other_rank, other) in ranked.clone() {
                let order = value(text).cmp(&value(other));
                assert_eq!(order, rank.cmp(&other_rank), "{text:?} and {other:?}");
            }
        }
    }

    #[test]
    fn values_are_in_one_order() {
        let long = |sign: &str, last: &str| format!("{sign}1{}{last}", "0".repeat(50));
        assert_rising(
            Reading::Any,
            &[
                &[&long("-", "1")],
                &[&long("-", "0"), "-1e51"],
                &["-1Ki", "-1024"],
                &["-9"],
                &["-0.5", "-500m"],
                &["0", "-0", "0.00", "0Gi", "0e9", "0s"],
                &["1n", "1e-9"],
                &["0.1", "100m", ".1", "100000u"],
                &["1", "+1", "1.", "001", "1000m"],
                &["9"],
                &["1k", "1e3", "1E+3"],
                &["1.5Gi", "1536Mi", "1610612736"],
                &["9007199254740992"],
                &["9007199254740993"],
                &["1E", "1e18"],
                &["1Ei"],
                &[&long("", "0")],
                &[&long("", "1")],
                &[&long("", "Ki"), &format!("1024{}", "0".repeat(50))],
                &["1e300"],
                &["2026-01-01T00:00:00Z", "2026-01-01T01:00:00+01:00"],
                &["2026-01-01T00:00:00.5Z"],
                &["9999-12-31T23:59:59Z"],
                &[""],
                &["."],
                &["1.2.3"],
                &["1.10.0"],
                &["9%"],
                &["9/10"],
                &["10%"],
                &["10/10"],
                &["10.0.0.10"],
                &["10.0.0.9"],
                &["1K"],
                &["1e"],
                &["2026-01-01"],
                &["NaN"],
                &["nginx:1.9"],
                &["nginx:1.10"],
                &["v1.33.9"],
                &["v1.33.10"],
                &["v2"],
                &["v10"],
                &["web-10"],
                &["web-9"],
            ],
        );
    }

    #[test]
    fn a_minute_is_in_its_place_among_durations() {
        assert_rising(
            Reading::Any,
            &[
                &["-1h"],
                &["1ns"],
                &["2ns"],
                &["500ms", "0.5s", "500000µs"],
                &["30s", "0.5m"],
                &["1m", "60s", "1m0s"],
                &["1m1ns"],
                &["90m", "1.5h", "1h30m"],
                &["1w", "7d"],
                &["1y", "365d"],
                &["190y"],
                &["191y"],
            ],
        );
        assert_rising(Reading::Seconds, &[&["30", "30s"], &["60", "1m"], &["61"]]);
    }

    #[test]
    fn identifiers_are_no_numbers() {
        let rising: &[&[&str]] = &[&["1.1"], &["1.9"], &["1.10"], &["9"], &["10"]];
        assert_rising(Reading::Version, rising);
        assert_rising(Reading::Label, rising);
        assert_rising(Reading::Name, &[&["9"], &["10"], &["v10"], &["v9"]]);
        assert_rising(Reading::Name, &[&["1Gi"], &["512Mi"]]);
        assert_rising(Reading::Label, &[&["512Mi"], &["1Gi"]]);
    }
}
