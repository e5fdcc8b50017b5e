//! Where each setting came from.

use super::Config;
use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, parser::ValueSource};
use serde_json::{Map, Value};
use serde_saphyr::NonFiniteFloatPolicy;
use std::{fmt, path::Path};

/// All that a [`Config`] was made from.
#[derive(Clone, Debug, Default)]
pub(super) struct Sources {
    /// The flags and variables that were given, without clap's defaults.
    pub(super) flags: ArgMatches,
    /// The file's text, which is empty if there is no file.
    pub(super) text: String,
    /// `None` if the file is blank, or has only comments.
    pub(super) keys: Option<Map<String, Value>>,
}

/// A setting that was not left to its default.
pub(crate) struct Given {
    pub(super) key: String,
    pub(super) in_file: Option<Value>,
    /// The flag or the variable, and its value.
    passed: Option<(String, String)>,
    is_list: bool,
}

impl Sources {
    pub(super) fn new(flags: ArgMatches, text: String) -> Result<Self> {
        // Without types to go by, YAML takes the names `no` and `12e4567` for a boolean and a number.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        };
        let keys = serde_saphyr::from_str_with_options(&text, options)?;
        Ok(Self { flags, text, keys })
    }

    fn given(&self, flag: &Arg) -> Option<Given> {
        let (id, key) = (flag.get_id().as_str(), key(flag.get_id().as_str()));
        let name = match self.flags.value_source(id) {
            Some(ValueSource::CommandLine) => flag.get_long().map(|long| format!("--{long}")),
            Some(_) => flag.get_env().map(|name| name.display().to_string()),
            None => None,
        };
        let values = self.flags.get_raw(id).into_iter().flatten();
        let value = Vec::from_iter(values.map(|it| it.to_string_lossy())).join(",");
        let in_file = self.keys.as_ref().and_then(|keys| keys.get(&key)).cloned();
        (name.is_some() || in_file.is_some()).then(|| Given {
            key,
            in_file,
            passed: name.map(|name| (name, value)),
            is_list: matches!(flag.get_action(), ArgAction::Append),
        })
    }
}

impl Config {
    pub(crate) fn file(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    /// The contents of the file when it was last applied.
    pub(crate) fn file_text(&self) -> &str {
        &self.sources.text
    }

    /// The settings that were given, in the order of `--help`.
    pub(crate) fn given(&self) -> Vec<Given> {
        let given = |flag: &Arg| self.sources.given(flag);
        flags().get_arguments().filter_map(given).collect()
    }

    /// Says what is set and has no effect.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let lists = self.given().into_iter().filter(|given| given.is_list);
        let mut warnings = Vec::from_iter(lists.filter_map(|given| given.overriding()));
        warnings.extend(super::variables::unknown(&flags()));
        warnings
    }
}

impl Given {
    /// Says so if a flag or a variable overrides the file.
    pub(super) fn overriding(&self) -> Option<String> {
        let (name, _) = self.passed.as_ref().filter(|_| self.in_file.is_some())?;
        Some(format!("{name} replaces the file's {}", self.key))
    }

    /// The value as the user wrote it.
    pub(super) fn value(&self) -> String {
        match (&self.passed, &self.in_file) {
            (Some((_, text)), _) | (None, Some(Value::String(text))) => text.clone(),
            (None, value) => value.clone().unwrap_or_default().to_string(),
        }
    }
}

impl fmt::Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = self.passed.as_ref().map_or("the file", |(name, _)| name);
        write!(f, "{}: {} (from {source})", self.key, self.value())
    }
}

fn flags() -> Command {
    Config::augment_args(Command::default())
}

/// The key in the file for a field of [`Config`].
pub(super) fn key(field: &str) -> String {
    let mut words = field.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |key, word| {
        key + &word[..1].to_uppercase() + &word[1..]
    })
}
