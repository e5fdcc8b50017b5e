use jiff::SignedDuration;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 24 * 60 * 60 * SECOND;

/// Reads a duration as Go's `time.ParseDuration` does, and also with the days, weeks and years that
/// ages and Prometheus have.
pub(crate) fn parse(text: &str) -> Option<SignedDuration> {
    let is_decimal = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut nanos) = (text.strip_prefix(['+', '-']).unwrap_or(text), 0_i128);
    loop {
        let (decimal, after) = rest.split_at(rest.find(|c| !is_decimal(c))?);
        let (unit, after) = after.split_at(after.find(is_decimal).unwrap_or(after.len()));
        let unit = in_nanos(unit)?;
        let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
        let digits: i128 = [whole, fraction].concat().parse().ok()?;
        let divisor = 10_i128.checked_pow(fraction.len().try_into().ok()?)?;
        nanos = nanos.checked_add(digits.checked_mul(unit)? / divisor)?;
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    let seconds = (nanos / SECOND).try_into().ok()?;
    let duration = SignedDuration::new(seconds, (nanos % SECOND) as i32);
    Some(if text.starts_with('-') {
        -duration
    } else {
        duration
    })
}

fn in_nanos(unit: &str) -> Option<i128> {
    Some(match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 60 * 60 * SECOND,
        "d" => DAY,
        "w" => 7 * DAY,
        "y" => 365 * DAY,
        _ => return None,
    })
}
