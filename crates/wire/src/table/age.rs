use jiff::SignedDuration;
use std::fmt;

const SECOND: Unit = (1, 's');
const MINUTE: Unit = (60, 'm');
const HOUR: Unit = (60 * 60, 'h');
const DAY: Unit = (24 * HOUR.0, 'd');
const YEAR: Unit = (365 * DAY.0, 'y');

type Unit = (i64, char);

/// Each entry has a bound, and for an age below it the main unit and that of the remainder. The
/// steps are those of `HumanDuration` in apimachinery's `pkg/util/duration/duration.go`.
const SCALE: [(i64, Unit, Option<Unit>); 8] = [
    (2 * MINUTE.0, SECOND, None),
    (10 * MINUTE.0, MINUTE, Some(SECOND)),
    (3 * HOUR.0, MINUTE, None),
    (8 * HOUR.0, HOUR, Some(MINUTE)),
    (2 * DAY.0, HOUR, None),
    (8 * DAY.0, DAY, Some(HOUR)),
    (2 * YEAR.0, DAY, None),
    (8 * YEAR.0, YEAR, Some(DAY)),
];

/// Go's `time.Since` saturates here.
const MAX_SECONDS: i64 = i64::MAX / 1_000_000_000;

/// An age as it stands inside a JSON string of the apiserver's.
pub(super) struct Age(pub(super) SignedDuration);

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.as_secs() < -1 {
            return f.write_str(r"\u003cinvalid\u003e");
        }
        let seconds = self.0.as_secs().clamp(0, MAX_SECONDS);
        let step = SCALE.iter().find(|(bound, ..)| seconds < *bound);
        let ((major, symbol), minor) = step.map_or((YEAR, None), |step| (step.1, step.2));
        write!(f, "{}{symbol}", seconds / major)?;
        match minor {
            Some((minor, symbol)) if seconds % major >= minor => {
                write!(f, "{}{symbol}", seconds % major / minor)
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn precision_falls_with_age() {
        for (seconds, expected) in [
            (-2, r"\u003cinvalid\u003e"),
            (-1, "0s"),
            (119, "119s"),
            (120, "2m"),
            (599, "9m59s"),
            (3 * HOUR.0 - 1, "179m"),
            (3 * HOUR.0 + 59, "3h"),
            (2 * DAY.0 - 1, "47h"),
            (8 * DAY.0 - 1, "7d23h"),
            (2 * YEAR.0 + DAY.0, "2y1d"),
            (9 * YEAR.0 + DAY.0, "9y"),
        ] {
            assert_eq!(
                Age(SignedDuration::from_secs(seconds)).to_string(),
                expected
            );
        }
    }
}
