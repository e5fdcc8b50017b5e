//! A moment, as people type it.

use jiff::{
    Timestamp, ToSpan,
    civil::{DateTime, Time},
    tz::TimeZone,
};
use std::{env, fs, path::Path, str::FromStr, time::Duration};

const FORMS: &str = "expected a duration such as 20m, a local time such as 14:05 or '2026-03-01 14:05', \
    or a time such as 2026-03-01T12:00:00Z";

#[derive(Clone, Copy, Debug)]
pub(crate) struct When {
    /// By this machine's clock.
    pub(crate) time: Timestamp,
    /// Present if it was given as a duration.
    ago: Option<Duration>,
}

impl When {
    /// A duration stays one, so that it counts from the clock that has timed the changes.
    pub(crate) fn to_parameter(self) -> String {
        match self.ago {
            Some(ago) => humantime::format_duration(ago).to_string(),
            None => self.time.to_string(),
        }
    }

    /// Nobody who types `20m` means a fraction of a second.
    pub(crate) fn moment(self) -> Timestamp {
        let second = Timestamp::from_second(self.time.as_second()).ok();
        let is_rough = self.ago.is_some_and(|it| it.as_secs() > 0);
        second.filter(|_| is_rough).unwrap_or(self.time)
    }

    fn parse(
        text: &str,
        now: Timestamp,
        zone: impl FnOnce() -> Option<TimeZone>,
    ) -> Result<Self, String> {
        let ago = match text {
            "now" => Some(Duration::ZERO),
            _ => humantime::parse_duration(text.strip_suffix("ago").unwrap_or(text)).ok(),
        };
        let time = match (ago, text.parse()) {
            (Some(ago), _) => now.checked_sub(ago).map_err(|_| "that is too long ago")?,
            (None, Ok(time)) => time,
            (None, Err(_)) => local_time(text, now, zone)?,
        };
        Ok(Self { time, ago })
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, Timestamp::now(), local_zone)
    }
}

/// A time without a day is the latest one that has passed.
fn local_time(
    text: &str,
    now: Timestamp,
    zone: impl FnOnce() -> Option<TimeZone>,
) -> Result<Timestamp, &'static str> {
    // jiff would also read `20` as an hour, and pass over a zone that it can't look up.
    let is_digits = text.bytes().all(|it| b"0123456789-:.T ".contains(&it));
    if !is_digits || !text.contains([':', '-']) {
        return Err(FORMS);
    }
    let zone =
        zone().ok_or("this machine's time zone is unknown; end the time with Z or +01:00")?;
    let today = zone.to_datetime(now);
    let time_of_day =
        Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H:%M:%S%.f", text));
    let time = match time_of_day {
        Ok(time) if time <= today.time() => today.date().to_datetime(time),
        Ok(time) => today.date().saturating_sub(1.day()).to_datetime(time),
        Err(_) => text.parse::<DateTime>().map_err(|_| FORMS)?,
    };
    zone.to_ambiguous_timestamp(time).unambiguous().map_err(
        |_| "the clocks changed then, so add the day and an offset, as in 2026-03-29T02:30+01:00",
    )
}

/// The zone that tzset(3) finds.
fn local_zone() -> Option<TimeZone> {
    let read = |file: &Path| TimeZone::tzif("local", &fs::read(file).ok()?).ok();
    let default = Path::new("/etc/localtime");
    match env::var("TZ")
        .as_deref()
        .map(|it| it.trim_start_matches(':'))
    {
        Err(_) if default.exists() => read(default),
        Err(_) | Ok("" | "UTC") => Some(TimeZone::UTC),
        Ok(name) => read(&Path::new("/usr/share/zoneinfo").join(name))
            .or_else(|| TimeZone::posix(name).ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moment(text: &str) -> Result<String, String> {
        let now = "2026-04-01T10:00:00.5Z".parse().unwrap();
        let berlin = || TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok();
        When::parse(text, now, berlin).map(|it| it.moment().to_string())
    }

    #[test]
    fn it_takes_what_people_type() {
        for (text, expected) in [
            ("now", "2026-04-01T10:00:00.5Z"),
            ("1h30m", "2026-04-01T08:30:00Z"),
            ("20m ago", "2026-04-01T09:40:00Z"),
            ("2026-03-01T12:00:00.25Z", "2026-03-01T12:00:00.25Z"),
            ("2026-03-01 12:00-05:00", "2026-03-01T17:00:00Z"),
            ("2026-03-01 12:00", "2026-03-01T11:00:00Z"),
            ("2026-03-30", "2026-03-29T22:00:00Z"),
            ("9:15", "2026-04-01T07:15:00Z"),
            ("23:15:30", "2026-03-31T21:15:30Z"),
        ] {
            assert_eq!(moment(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn it_guesses_nothing() {
        for (text, expected) in [
            ("", "expected a duration"),
            ("20", "expected a duration"),
            ("yesterday", "expected a duration"),
            ("14:05Z", "expected a duration"),
            ("14:05-05:00", "expected a duration"),
            ("2026-03-01T12:00[Asia/Tokyo]", "expected a duration"),
            ("2026-03-29 02:30", "the clocks changed"),
            ("99999years", "too long ago"),
        ] {
            let error = moment(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
