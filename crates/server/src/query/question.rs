//! What the queries are asked. Each part checks its bounds as it is parsed, so that every front end
//! has the same ones.

use super::answer::ObjectRef;
use informerd_cacher::ResourceArg;
use informerd_wire::path::is_dns_label;
use jiff::Timestamp;
use std::{str::FromStr, time::SystemTime};

pub(super) const MAX_ITEMS: usize = 10_000;
const DEFAULT_LIMIT: usize = 500;
const MAX_TYPES: usize = 64;
const MAX_LENGTH: usize = 512;

/// Which objects have `text` in their name, a label or an image?
#[derive(Clone, Debug)]
pub struct Search {
    pub text: Text,
    pub namespace: Option<Namespace>,
    pub types: Types,
    pub limit: Limit,
}

/// What does this object own?
#[derive(Clone, Debug)]
pub struct Tree {
    pub resource: OneType,
    pub namespace: Option<Namespace>,
    pub name: Text,
}

/// What has changed?
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub since: Option<When>,
    pub until: Option<When>,
    pub namespace: Option<Namespace>,
    pub subject: Subject,
    pub manager: Option<Text>,
    /// What follows by itself, such as a change of status, is only counted.
    pub fold: bool,
    pub limit: Limit,
}

/// The objects whose changes are asked for.
#[derive(Clone, Debug)]
pub enum Subject {
    /// Those of these types, with this name if there is one.
    Types(Types, Option<Text>),
    /// One object, and all that it owns or has owned.
    Family(OneType, Text),
    /// These, as far as they are in the question's namespace or in none.
    Objects(Vec<ObjectRef>),
}

impl Default for Subject {
    fn default() -> Self {
        Self::Types(Types::default(), None)
    }
}

#[derive(Clone, Debug)]
pub struct Text(pub(super) String);

#[derive(Clone, Debug)]
pub struct Namespace(pub(super) String);

/// Types with commas between them. The default is all that are cached.
#[derive(Clone, Debug, Default)]
pub struct Types(pub(super) Vec<ResourceArg>);

#[derive(Clone, Debug)]
pub struct OneType(pub(super) ResourceArg);

/// The most items of an answer.
#[derive(Clone, Copy, Debug)]
pub struct Limit(pub(super) usize);

/// A time, a duration before now, or `now`.
#[derive(Clone, Copy, Debug)]
pub struct When(pub SystemTime);

fn bounded(text: &str) -> Result<&str, String> {
    match text.len() {
        ..=MAX_LENGTH => Ok(text),
        _ => Err(format!("it has more than {MAX_LENGTH} bytes")),
    }
}

impl Text {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Namespace {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Limit {
    pub fn new(items: usize) -> Self {
        Self(items.clamp(1, MAX_ITEMS))
    }
}

impl FromStr for Text {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(bounded(text)?.to_owned()))
    }
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match is_dns_label(bounded(text)?) {
            true => Ok(Self(text.to_owned())),
            false => Err(format!("{text:?} is no namespace's name")),
        }
    }
}

impl FromStr for Types {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.split(',').count() > MAX_TYPES {
            return Err(format!("it has more than {MAX_TYPES}"));
        }
        let types = text.split(',').map(|it| bounded(it)?.parse());
        types.collect::<Result<_, _>>().map(Self)
    }
}

impl FromStr for OneType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match bounded(text)?.contains(['*', ',']) {
            true => Err(format!("{text:?} is not one type")),
            false => text.parse().map(Self),
        }
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self(DEFAULT_LIMIT)
    }
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match bounded(text)?.parse() {
            Ok(limit @ 1..=MAX_ITEMS) => Ok(Self(limit)),
            _ => Err(format!("{text:?} is no number from 1 to {MAX_ITEMS}")),
        }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "now" {
            return Ok(Self(SystemTime::now()));
        }
        if let Ok(duration) = humantime::parse_duration(bounded(text)?) {
            let since = SystemTime::now().checked_sub(duration);
            return Ok(Self(since.unwrap_or(SystemTime::UNIX_EPOCH)));
        }
        match text.parse::<Timestamp>() {
            Ok(time) => Ok(Self(time.into())),
            Err(_) => Err(format!(
                "{text:?} is neither a duration like 10m nor a time like 2025-06-01T08:00:00Z; in a URL, write + as %2B"
            )),
        }
    }
}
