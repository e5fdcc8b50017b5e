//! `where`, `sortBy` and `countBy`. The apiserver knows none of them, so unlike the other parsers
//! these explain a refusal.

mod condition;
mod counts;
mod error;
mod path;
mod predicate;
mod sort;
mod token;

pub use self::{
    condition::Condition,
    counts::{Count, CountsForm, RankedCount},
    error::BadQuery,
    path::QueryPath,
    predicate::Predicate,
    sort::{SortBy, SortKey},
    token::Position,
};

use self::token::QueryToken;
use crate::{
    ResourceVersion, did_you_mean,
    options::{self, Read, VersionMatch},
    parameters::Parameters,
    path::ResourcePath,
    projection,
};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroUsize,
    str::FromStr,
};

pub const WHERE: &str = "where";
pub const SORT_BY: &str = "sortBy";
pub const COUNT_BY: &str = "countBy";
pub const PARAMETERS: [&str; 3] = [WHERE, SORT_BY, COUNT_BY];

/// Each condition reads each object again.
const MAX_CONDITIONS: usize = 16;
const MAX_PARAMETER_BYTES: usize = 4096;

/// What a LIST or a WATCH asks for beyond the Kubernetes API.
#[derive(Clone, Debug, PartialEq)]
pub struct ListQuery {
    pub conditions: Vec<Condition>,
    pub order: Order,
    /// Unlike a plain list's, this limit holds at every resourceVersion.
    pub limit: Option<NonZeroUsize>,
    hash: u64,
    token: Option<QueryToken>,
}

/// What becomes of the objects that meet the conditions.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// They stay in the apiserver's order.
    Keys,
    Sorted(SortBy),
    Counted(QueryPath),
}

/// Why the parameters of a request make no query.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadParameters {
    #[error("{0}={1:?} can't be used: {2}")]
    Value(&'static str, String, BadQuery),
    #[error("{0} may have {MAX_PARAMETER_BYTES} bytes at most")]
    TooLong(&'static str),
    #[error("{WHERE} may be given {MAX_CONDITIONS} times at most")]
    TooManyConditions,
    #[error("a request may have one {SORT_BY} or one {COUNT_BY}, and no more")]
    SeveralOrders,
    #[error("a watch takes {WHERE}, but neither {SORT_BY} nor {COUNT_BY}")]
    OrderedWatch,
    #[error("there is no parameter {0:?}{hint}", hint = did_you_mean(.0, known_parameters()))]
    Unknown(String),
    #[error("{0}={1:.200?} can't be read")]
    Unreadable(&'static str, String),
    #[error("the continue token is not from this query; repeat the request that gave it")]
    ForeignToken,
    #[error("the continue token has its own resourceVersion, so the request may name none")]
    TokenAndVersion,
}

impl ListQuery {
    /// Takes the query out of the `parameters` of a LIST or a WATCH, with its continue token.
    pub fn take(
        path: &ResourcePath,
        parameters: &mut Parameters<'_>,
    ) -> Result<Self, BadParameters> {
        let is_unknown = |name: &&str| known_parameters().all(|it| it != *name);
        if let Some(name) = parameters.names().find(is_unknown) {
            return Err(BadParameters::Unknown(name.to_owned()));
        }
        if let Some((name, text)) = options::unreadable(parameters) {
            return Err(BadParameters::Unreadable(name, text.to_owned()));
        }
        let conditions = parse_each(parameters, WHERE)?;
        if conditions.len() > MAX_CONDITIONS {
            return Err(BadParameters::TooManyConditions);
        }
        let sorted = parse_each(parameters, SORT_BY)?
            .into_iter()
            .map(Order::Sorted);
        let counted = parse_each(parameters, COUNT_BY)?
            .into_iter()
            .map(Order::Counted);
        let mut orders = sorted.chain(counted);
        let order = orders.next().unwrap_or(Order::Keys);
        if orders.next().is_some() {
            return Err(BadParameters::SeveralOrders);
        }
        let mut query = Self {
            conditions,
            order,
            limit: parameters.get("limit").and_then(|it| it.parse().ok()),
            hash: hash(path, parameters),
            token: None,
        };
        if !options::is_watch(path, parameters) {
            query.token = take_token(parameters, query.hash)?;
        } else if query.order != Order::Keys {
            return Err(BadParameters::OrderedWatch);
        }
        PARAMETERS.into_iter().for_each(|it| parameters.remove(it));
        Ok(query)
    }

    /// Makes `read` ask for the state of the first page, if this is a later one.
    pub fn pin(&self, read: &mut Read) {
        if let (Read::List(list), Some(token)) = (read, &self.token) {
            list.at = VersionMatch::Exactly(token.version());
        }
    }

    pub fn counts(&self) -> bool {
        matches!(self.order, Order::Counted(_))
    }

    /// Where the page begins, unless it is the first.
    pub fn position(&self) -> Option<&Position> {
        Some(&self.token.as_ref()?.position)
    }

    /// The token for the page of this query that begins at `position`.
    pub fn token(&self, version: ResourceVersion, position: Position) -> String {
        QueryToken::new(self.hash, version, position).encode()
    }
}

/// Whether `name` is one of [`PARAMETERS`], or is meant to be, as `sortby` and `sort-by` are.
pub fn is_meant_for_query(name: &str) -> bool {
    let letters = || name.bytes().filter(|it| !b"-_".contains(it));
    let is_alike = |known: &&str| {
        let known = known.bytes().map(|it| it.to_ascii_lowercase());
        letters().map(|it| it.to_ascii_lowercase()).eq(known)
    };
    PARAMETERS.iter().any(is_alike)
}

fn known_parameters<'a>() -> impl Iterator<Item = &'a str> {
    let own = PARAMETERS.into_iter().chain([projection::PARAMETER]);
    own.chain(options::KNOWN)
}

fn parse_each<T: FromStr<Err = BadQuery>>(
    parameters: &Parameters<'_>,
    name: &'static str,
) -> Result<Vec<T>, BadParameters> {
    let parse = |text: &str| match text.len() {
        ..=MAX_PARAMETER_BYTES => text
            .parse()
            .map_err(|error| BadParameters::Value(name, text.to_owned(), error)),
        _ => Err(BadParameters::TooLong(name)),
    };
    parameters.all(name).map(parse).collect()
}

fn take_token(
    parameters: &mut Parameters<'_>,
    hash: u64,
) -> Result<Option<QueryToken>, BadParameters> {
    let Some(text) = parameters.text("continue") else {
        return Ok(None);
    };
    let token = QueryToken::decode(text).filter(|token| token.query == hash);
    let token = token.ok_or(BadParameters::ForeignToken)?;
    if let Some(VersionMatch::Least(_)) = options::version(parameters) {
        return Err(BadParameters::TokenAndVersion);
    }
    parameters.remove("continue");
    Ok(Some(token))
}

/// This hasher has no random key, so that another instance's token counts as expired, not as wrong.
fn hash(path: &ResourcePath, parameters: &Parameters<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&path.resource, &path.namespace).hash(&mut hasher);
    for name in PARAMETERS
        .into_iter()
        .chain(["labelSelector", "fieldSelector", "shardSelector"])
    {
        let mut values = Vec::from_iter(parameters.all(name).filter(|it| !it.is_empty()));
        values.sort_unstable();
        values.hash(&mut hasher);
    }
    hasher.finish()
}
