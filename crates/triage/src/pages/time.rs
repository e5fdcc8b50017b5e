//! Times as visitors write and read them. A page can't know its visitor's zone, so all are in UTC.

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use maud::{Markup, html};
use std::{str::FromStr, time::Duration};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Time {
    Ago(Duration),
    At(Timestamp),
}

impl Time {
    pub(super) fn before(self, now: Timestamp) -> Timestamp {
        let time = match self {
            Self::Ago(duration) => now.checked_sub(duration).unwrap_or_default(),
            Self::At(time) => time,
        };
        time.max(Timestamp::UNIX_EPOCH)
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_end_matches(" UTC");
        if let Ok(duration) = humantime::parse_duration(text) {
            return Ok(Self::Ago(duration));
        }
        let in_utc = |_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
        let time = text.parse().or_else(in_utc);
        time.map(Self::At)
            .map_err(|_| "it is neither a duration like 10m nor a time like 2026-03-01 12:00")
    }
}

pub(super) fn exact(time: Timestamp) -> String {
    time.strftime("%F %T").to_string()
}

/// In its largest unit of which there are two.
pub(super) fn span(since: Timestamp, until: Timestamp) -> String {
    match (until.as_second() - since.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(super) fn ago(time: Timestamp, now: Timestamp) -> Markup {
    html! { time datetime=(time) title={(exact(time)) " UTC"} { (span(time, now)) " ago" } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_the_pages_write_it() {
        let now: Timestamp = "2026-03-01T12:10:00Z".parse().unwrap();
        let read = |text: &str| text.parse::<Time>().map(|it| exact(it.before(now)));
        for noon in [
            "10m",
            "2026-03-01 12:00",
            "2026-03-01 12:00:00 UTC",
            "2026-03-01T13:00:00+01:00",
        ] {
            assert_eq!(read(noon).unwrap(), "2026-03-01 12:00:00", "{noon}");
        }
        assert_eq!(read("99999999y").unwrap(), "1970-01-01 00:00:00");
        assert!(read("noon").is_err());
    }
}
