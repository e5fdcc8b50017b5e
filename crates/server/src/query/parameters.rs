//! The parameters of a query. One that is misspelt or unreadable is refused, since ignoring it
//! would answer another question.

use super::error::QueryError;
use crate::request::ApiError;
use informerd_wire::{did_you_mean, parameters::Parameters};
use itertools::Itertools;
use std::{fmt::Display, str::FromStr};

pub struct QueryParameters<'a>(Parameters<'a>);

fn refuse(message: impl Display) -> QueryError {
    ApiError::bad_request(message).into()
}

fn invalid(name: &str, problem: impl Display) -> QueryError {
    refuse(format_args!("{name} can't be used: {problem}"))
}

impl<'a> QueryParameters<'a> {
    pub(super) fn parse(query: Option<&'a str>, known: &[&str]) -> Result<Self, QueryError> {
        let query = query.unwrap_or_default();
        let is_dropped = |pair: &&str| Parameters::parse(pair).names().next().is_none();
        if let Some(pair) = query
            .split('&')
            .filter(|it| !it.is_empty())
            .find(is_dropped)
        {
            return Err(refuse(format_args!(
                "can't read the parameter \"{pair:.100}\"; write % as %25, and ; as %3B"
            )));
        }
        let parameters = Parameters::parse(query);
        let is_unknown = |name: &&str| *name != "pretty" && !known.contains(name);
        if let Some(name) = parameters.names().find(is_unknown) {
            let name = &name[..name.floor_char_boundary(100)];
            return Err(refuse(format_args!(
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
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, QueryError> {
        let parse = |text: &str| text.parse().map_err(|problem| invalid(name, problem));
        self.0.text(name).map(parse).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<bool, QueryError> {
        match self.0.text(name) {
            None | Some("false" | "0") => Ok(false),
            Some("true" | "1") => Ok(true),
            Some(_) => Err(invalid(name, "it must be true or false")),
        }
    }

    pub fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, QueryError> {
        let missing = || refuse(format_args!("the parameter {name} is missing"));
        self.optional(name)?.ok_or_else(missing)
    }
}
