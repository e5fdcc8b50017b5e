//! Values that are written the same way in a flag, a variable and the configuration file.

use informerd_wire::path::is_dns_label;
use serde::{Deserialize, Deserializer, de::Error};
use std::{fmt::Display, str::FromStr, time::Duration};

/// A duration from a tenth of a second, which timers can keep, to a year, which clocks can add.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Period(#[serde(deserialize_with = "period")] pub(crate) Duration);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Namespace(pub(crate) String);

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = Duration::from_millis(100)..=Duration::from_secs(366 * 24 * 3600);
        match humantime::parse_duration(text) {
            Ok(duration) if range.contains(&duration) => Ok(Self(duration)),
            Ok(_) => Err("it must be between 100ms and a year".into()),
            Err(_) => Err("expected a duration, such as 500ms, 10s or 5m".into()),
        }
    }
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl TryFrom<String> for Namespace {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match is_dns_label(&name) {
            true => Ok(Self(name)),
            false => Err(format!(
                "{name:?} can't name a namespace: use lowercase letters, digits and dashes"
            )),
        }
    }
}

fn period<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parsed(deserializer).map(|Period(duration)| duration)
}

/// Reads a string of the file as its flag would be read.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let text = String::deserialize(deserializer)?;
    text.parse()
        .map_err(|error| D::Error::custom(format!("invalid value {text:?}: {error}")))
}
