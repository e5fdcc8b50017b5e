use jiff::SignedDuration;
use std::cmp::Ordering;

/// The most decimal digits that always fit in a `u64`.
const HEAD: usize = 19;

/// A decimal number of any length. It is exact, since a float would take two long IDs for the same.
/// Each number has one form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Number {
    sign: i8,
    /// The power of ten of the first digit.
    magnitude: i32,
    /// The first digits, filled up with zeros to [`HEAD`].
    head: u64,
    /// Any further digits, up to the last that is not zero.
    tail: Box<[u8]>,
}

impl Number {
    /// `digits` times ten to the `exponent`. Returns `None` if the magnitude is out of range.
    fn new(is_negative: bool, digits: &[u8], exponent: i32) -> Option<Self> {
        let Some(first) = digits.iter().position(|it| *it != 0) else {
            return Some(Self::default());
        };
        let significant = &digits[first..=digits.iter().rposition(|it| *it != 0)?];
        let digit = |at| significant.get(at).copied().map_or(0, u64::from);
        Some(Self {
            sign: if is_negative { -1 } else { 1 },
            magnitude: exponent.checked_add((digits.len() - first - 1).try_into().ok()?)?,
            head: (0..HEAD).fold(0, |head, at| head * 10 + digit(at)),
            tail: significant.get(HEAD..).unwrap_or_default().into(),
        })
    }

    /// Reads a Kubernetes quantity, which every JSON number is too.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let decimal = &unsigned[..unsigned.len() - suffix.len()];
        let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let (factor, exponent) = scale(suffix)?;
        Self::new(
            text.starts_with('-'),
            &multiply(whole.bytes().chain(fraction.bytes()), factor),
            exponent.checked_sub(fraction.len().try_into().ok()?)?,
        )
    }

    /// A duration, on the scale on which a minute is a thousandth. So `1m` has one value, which is
    /// in its place among durations and among quantities, and no order depends on which other
    /// values a page or a cluster has.
    pub(crate) fn of_duration(duration: SignedDuration) -> Self {
        // A nanosecond is 10/6 times ten to the -14, so rounding makes no two durations equal.
        const EXPONENT: i32 = -14;
        let units = duration.as_nanos().unsigned_abs() * 10 / 6;
        match units.checked_ilog10() {
            // This is every age below 190 years.
            Some(magnitude) if magnitude < HEAD as u32 => Self {
                sign: duration.signum(),
                magnitude: EXPONENT + magnitude as i32,
                head: units as u64 * 10_u64.pow(HEAD as u32 - 1 - magnitude),
                tail: Box::default(),
            },
            _ => {
                let digits = multiply(units.to_string().bytes(), 1);
                Self::new(duration.is_negative(), &digits, EXPONENT)
                    .expect("it has fewer than 40 digits")
            }
        }
    }

    pub(super) fn is_zero(&self) -> bool {
        self.sign == 0
    }

    pub(super) fn heap_size(&self) -> usize {
        self.tail.len()
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        let [own, others] = [self, other].map(|it| (it.magnitude, it.head, &it.tail));
        self.sign.cmp(&other.sign).then_with(|| match self.sign {
            ..0 => others.cmp(&own),
            _ => own.cmp(&others),
        })
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The digits of a product. `factor` is 2^60 at most, so ten times as much fits.
fn multiply(ascii: impl DoubleEndedIterator<Item = u8>, factor: u64) -> Vec<u8> {
    let (mut ascii, mut digits, mut carry) = (ascii.rev().peekable(), Vec::new(), 0);
    while ascii.peek().is_some() || carry > 0 {
        carry += ascii.next().map_or(0, |it| u64::from(it - b'0')) * factor;
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
    digits.reverse();
    digits
}

/// The factor and the power of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u64, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    let step = |suffixes: &[&str]| suffixes.iter().position(|it| *it == suffix);
    match (step(&BINARY), step(&DECIMAL)) {
        (Some(step), _) => Some((1024 << (10 * step), 0)),
        (_, Some(step)) => Some((1, 3 * step as i32 - 9)),
        _ => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}
