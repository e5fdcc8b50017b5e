/// As many decimal digits as an `i128` always has room for.
const DIGITS: u32 = 38;

/// A decimal number. It is exact, since a float would take two long IDs for the same.
///
/// Each number has one form, and both of the later fields carry its sign, so the fields' order is
/// that of the numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Number {
    sign: i8,
    /// The power of ten of the first digit.
    magnitude: i32,
    /// Filled up with zeros to [`DIGITS`].
    digits: i128,
}

impl Number {
    /// `digits` times ten to the `exponent`. Returns `None` if there are too many digits.
    pub(crate) fn new(digits: i128, exponent: i32) -> Option<Self> {
        let Some(first) = digits.unsigned_abs().checked_ilog10() else {
            return Some(Self::default());
        };
        let sign = digits.signum() as i8;
        Some(Self {
            sign,
            magnitude: exponent
                .checked_add_unsigned(first)?
                .checked_mul(sign.into())?,
            digits: digits * 10_i128.pow((DIGITS - 1).checked_sub(first)?),
        })
    }

    /// Reads a Kubernetes quantity, which every JSON number is too.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let decimal = &unsigned[..unsigned.len() - suffix.len()];
        let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
        let digits: i128 = [whole, fraction].concat().parse().ok()?;
        let (factor, exponent) = scale(suffix)?;
        let sign = if text.starts_with('-') { -1 } else { 1 };
        Self::new(
            digits.checked_mul(sign * factor)?,
            exponent.checked_sub(fraction.len().try_into().ok()?)?,
        )
    }
}

/// The factor and the power of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(i128, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let step = |suffixes: &[&str]| suffixes.iter().position(|it| *it == suffix);
    match (step(&BINARY), step(&DECIMAL)) {
        (Some(step), _) => Some((1024 << (10 * step), 0)),
        (_, Some(step)) => Some((1, 3 * step as i32 - 9)),
        _ => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}
