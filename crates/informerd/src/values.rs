//! Values that are written the same way in a flag, a variable and the configuration file.

use clap::ValueEnum;
use informerd_wire::path::is_dns_label;
use serde::Deserialize;
use std::{str::FromStr, time::Duration};

/// A duration from a tenth of a second, which timers can keep, to a year, which clocks can add.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub(crate) struct Period(pub(crate) Duration);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub(crate) struct Namespace(pub(crate) String);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Consistency {
    /// Strict for the reads with which a controller checks before it deletes, and otherwise live
    Auto,
    /// As fresh as an informer, and never behind a write made through this instance
    Live,
    /// Linearizable: prove the cache current, or forward
    Strict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Gzip {
    /// For clients on other hosts
    Remote,
    /// For every client that asks
    Always,
    /// For none
    Never,
}

/// A label or an annotation.
pub(crate) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl From<Consistency> for informerd_server::Consistency {
    fn from(value: Consistency) -> Self {
        match value {
            Consistency::Auto => Self::Auto,
            Consistency::Live => Self::Live,
            Consistency::Strict => Self::Strict,
        }
    }
}

impl From<Gzip> for informerd_server::Gzip {
    fn from(value: Gzip) -> Self {
        match value {
            Gzip::Remote => Self::Remote,
            Gzip::Always => Self::Always,
            Gzip::Never => Self::Never,
        }
    }
}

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

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
            .map_err(|error| format!("invalid value {text:?}: {error}"))
    }
}
