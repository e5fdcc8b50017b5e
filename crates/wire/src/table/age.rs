use crate::json::Node;
use jiff::{SignedDuration, Timestamp};
use std::{fmt, ops::Range};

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

/// The age of a time that has yet to come.
const FUTURE: &str = r"\u003cinvalid\u003e";

/// An age as it stands inside a JSON string of the apiserver's.
pub(super) struct Age(pub(super) SignedDuration);

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.as_secs() < -1 {
            return f.write_str(FUTURE);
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

/// The age that kubectl prints. Two clocks may differ, so a later `time` is `0s` old.
pub fn age(time: Timestamp, now: Timestamp) -> String {
    Age(now.duration_since(time.min(now))).to_string()
}

/// The words in some JSON text that look like an age, or like a duration of Go's.
pub(super) fn lookalikes(json: &str) -> impl Iterator<Item = Range<usize>> {
    let is_duration = |word: &&str| {
        word.starts_with(|c: char| c.is_ascii_digit())
            && word.ends_with(|c: char| c.is_ascii_alphabetic())
            && word
                .chars()
                .all(|c| c.is_ascii_digit() || ".smhdy".contains(c))
    };
    let words = json.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    let words = words.map(|word| word.trim_matches('.')).filter(is_duration);
    words.chain(json.matches(FUTURE)).map(|word| {
        let start = word.as_ptr().addr() - json.as_ptr().addr();
        start..start + word.len()
    })
}

/// Reads a time as Go's `time.Parse` reads RFC 3339, which also takes an hour of one digit, a
/// comma before the fraction, and a fraction of any length. Go's zero time stands for none.
pub(super) fn timestamp(value: &Node<'_>) -> Option<Timestamp> {
    const GO_ZERO_TIME: i64 = -62_135_596_800;
    let shape = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "0");
    let text = value.string()?;
    let (date, rest) = text.split_once('T')?;
    let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let is_valid = shape(date) == "0000-00-00"
        && matches!(&*shape(clock), "0:00:00" | "00:00:00")
        && !clock.ends_with("60")
        && fraction.bytes().all(|it| it.is_ascii_digit())
        && matches!(&*shape(zone), "Z" | "+00:00" | "-00:00");
    let time: Timestamp = format!("{date}T{clock:0>8}.{fraction:.9}{zone}")
        .parse()
        .ok()?;
    (is_valid && time.as_second() != GO_ZERO_TIME).then_some(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_go_reads_them() {
        for (text, expected) in [
            ("2026-01-02T03:04:05,5Z", Some("2026-01-02T03:04:05.5Z")),
            (
                "2026-01-02T03:04:05.123456789999Z",
                Some("2026-01-02T03:04:05.123456789Z"),
            ),
            ("2026-01-02T3:04:05-01:00", Some("2026-01-02T04:04:05Z")),
            ("2026-01-02T03:04:05.Z", None),
            ("2026-01-02T03:04:60Z", None),
            ("2026-01-02t03:04:05z", None),
            ("2026-01-02T03:04:05+0100", None),
            ("0001-01-01T00:00:00.000Z", None),
        ] {
            let found = timestamp(&Node::new(&format!("{text:?}")));
            assert_eq!(
                found.map(|it| it.to_string()).as_deref(),
                expected,
                "{text}"
            );
        }
    }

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
