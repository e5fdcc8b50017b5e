//! The parameters of a query. One that is misspelt or unreadable is refused, since ignoring it
//! would answer another question.

use crate::request::ApiError;
use informerd_cacher::ResourceArg;
use informerd_wire::{did_you_mean, parameters::Parameters, path::is_dns_label};
use itertools::Itertools;
use jiff::Timestamp;
use std::{fmt::Display, time::SystemTime};

const DEFAULT_LIMIT: usize = 500;
pub(super) const MAX_ITEMS: usize = 10_000;
const MAX_TYPES: usize = 64;
/// For any value but that of `types`, and for each type in that.
const MAX_LENGTH: usize = 512;

pub(super) struct QueryParameters<'a>(Parameters<'a>);

fn invalid(name: &str, problem: impl Display) -> ApiError {
    ApiError::bad_request(format_args!("{name} can't be used: {problem}"))
}

impl<'a> QueryParameters<'a> {
    pub(super) fn parse(query: Option<&'a str>, known: &[&str]) -> Result<Self, ApiError> {
        let query = query.unwrap_or_default();
        let is_dropped = |pair: &&str| Parameters::parse(pair).names().next().is_none();
        if let Some(pair) = query
            .split('&')
            .filter(|it| !it.is_empty())
            .find(is_dropped)
        {
            return Err(ApiError::bad_request(format_args!(
                "can't read the parameter \"{pair:.100}\"; write % as %25, and ; as %3B"
            )));
        }
        let parameters = Parameters::parse(query);
        let is_unknown = |name: &&str| *name != "pretty" && !known.contains(name);
        if let Some(name) = parameters.names().find(is_unknown) {
            let name = &name[..name.floor_char_boundary(100)];
            return Err(ApiError::bad_request(format_args!(
                "there is no parameter {name:?} here, only {}{}",
                known.join(", "),
                did_you_mean(name, known.iter().copied())
            )));
        }
        if let Some(name) = parameters.names().duplicates().next() {
            return Err(invalid(name, "it is given twice"));
        }
        Ok(Self(parameters))
    }

    /// An empty value counts as none, as it does for the apiserver.
    pub(super) fn text(&self, name: &str) -> Result<Option<&str>, ApiError> {
        self.0.text(name).map(|it| bounded(name, it)).transpose()
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, ApiError> {
        let missing = || ApiError::bad_request(format_args!("the parameter {name} is missing"));
        self.text(name)?.ok_or_else(missing)
    }

    pub(super) fn namespace(&self) -> Result<Option<&str>, ApiError> {
        match self.text("namespace")? {
            Some(text) if !is_dns_label(text) => Err(invalid(
                "namespace",
                format_args!("{text:?} is no namespace's name"),
            )),
            namespace => Ok(namespace),
        }
    }

    pub(super) fn one_type(&self) -> Result<ResourceArg, ApiError> {
        match self.required("type")? {
            text if text.contains(['*', ',']) => {
                Err(invalid("type", format_args!("{text:?} is not one type")))
            }
            text => text.parse().map_err(|problem| invalid("type", problem)),
        }
    }

    /// Empty if the query is about all cached types.
    pub(super) fn types(&self) -> Result<Vec<ResourceArg>, ApiError> {
        let types = self
            .0
            .text("types")
            .into_iter()
            .flat_map(|it| it.split(','));
        if types.clone().count() > MAX_TYPES {
            return Err(invalid(
                "types",
                format_args!("it has more than {MAX_TYPES}"),
            ));
        }
        let parse = |text| {
            let arg = bounded("types", text)?.parse();
            arg.map_err(|problem| invalid("types", problem))
        };
        types.map(parse).collect()
    }

    pub(super) fn limit(&self) -> Result<usize, ApiError> {
        let Some(text) = self.text("limit")? else {
            return Ok(DEFAULT_LIMIT);
        };
        match text.parse() {
            Ok(limit @ 1..=MAX_ITEMS) => Ok(limit),
            _ => Err(invalid(
                "limit",
                format_args!("{text:?} is no number from 1 to {MAX_ITEMS}"),
            )),
        }
    }

    pub(super) fn since(&self) -> Result<Option<SystemTime>, ApiError> {
        let Some(text) = self.text("since")? else {
            return Ok(None);
        };
        if let Ok(duration) = humantime::parse_duration(text) {
            let since = SystemTime::now().checked_sub(duration);
            return Ok(Some(since.unwrap_or(SystemTime::UNIX_EPOCH)));
        }
        match text.parse::<Timestamp>() {
            Ok(time) => Ok(Some(time.into())),
            Err(_) => Err(invalid(
                "since",
                format_args!(
                    "{text:?} is neither a duration like 10m nor a time like 2025-06-01T08:00:00Z; in a URL, write + as %2B"
                ),
            )),
        }
    }
}

fn bounded<'a>(name: &str, text: &'a str) -> Result<&'a str, ApiError> {
    match text.len() {
        ..=MAX_LENGTH => Ok(text),
        _ => Err(invalid(
            name,
            format_args!("it has more than {MAX_LENGTH} bytes"),
        )),
    }
}
