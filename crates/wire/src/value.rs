//! The values that queries compare.

mod number;

pub use self::number::Number;
use jiff::Timestamp;

/// The meaning of a string, a number or a boolean. Values of different kinds are in the order of
/// the variants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    /// A number or a quantity, or the seconds of an age.
    Number(Number),
    Time(Timestamp),
    Text(Box<str>),
}

impl Value {
    /// A string means the same as the number that it spells, since quantities and labels are strings.
    pub fn parse(text: &str) -> Self {
        Number::parse(text)
            .map(Self::Number)
            .or_else(|| time(text).map(Self::Time))
            .unwrap_or_else(|| Self::Text(text.into()))
    }

    pub fn heap_size(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Number(_) | Self::Time(_) => 0,
        }
    }
}

/// A field or a cell, both as it is written and by its meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub text: String,
    /// `None` for a cell that only says that there is no value, such as `<none>`.
    pub value: Option<Value>,
}

impl Scalar {
    pub fn parse(text: impl Into<String>) -> Self {
        let text = text.into();
        let value = Some(Value::parse(&text));
        Self { text, value }
    }
}

/// Reads RFC 3339. jiff alone would take ISO 8601's other forms too.
fn time(text: &str) -> Option<Timestamp> {
    let separators = [(4, b'-'), (7, b'-'), (10, b'T'), (13, b':'), (16, b':')];
    let is_at = |(at, separator)| text.as_bytes().get(at) == Some(&separator);
    separators
        .into_iter()
        .all(is_at)
        .then(|| text.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_in_one_order() {
        let rising: &[&[&str]] = &[
            &["-1Ki", "-1024"],
            &["-9"],
            &["-0.5", "-500m"],
            &["0", "-0", "0.00", "0Gi", "0e9"],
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
            &["1e300"],
            &["2026-01-01T00:00:00Z", "2026-01-01T01:00:00+01:00"],
            &["2026-01-01T00:00:00.5Z"],
            &[""],
            &["."],
            &["1.2.3"],
            &["1K"],
            &["1e"],
            &["2026-01-01"],
            &["NaN"],
            &["a"],
        ];
        let ranked = rising.iter().enumerate();
        let ranked = ranked.flat_map(|(rank, equal)| equal.iter().map(move |text| (rank, text)));
        for (rank, text) in ranked.clone() {
            for (other_rank, other) in ranked.clone() {
                let order = Value::parse(text).cmp(&Value::parse(other));
                assert_eq!(order, rank.cmp(&other_rank), "{text:?} and {other:?}");
            }
        }
    }
}
