//! The path and query of a GET, as one validated value. The valid combinations are those of
//! `ValidateListOptions` in apimachinery's
//! `pkg/apis/meta/internalversion/validation/validation.go`.

use crate::{
    ContinueToken, ResourceVersion,
    fields::{self, FieldSelector},
    labels::LabelSelector,
    parameters::Parameters,
    path::ResourcePath,
    shard::Shard,
};
use std::{num::NonZeroUsize, time::Duration};

#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    Get(Get),
    List(List),
    Watch(Watch),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Get {
    pub name: String,
    pub at: VersionMatch,
}

#[derive(Clone, Debug, PartialEq)]
pub struct List {
    pub selectors: Selectors,
    pub at: VersionMatch,
    /// The apiserver's watch cache ignores the limit at [`VersionMatch::Any`]: see
    /// `computeListLimit` in its `pkg/storage/cacher/cacher.go`.
    pub limit: Option<NonZeroUsize>,
    pub token: Option<ContinueToken>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    pub selectors: Selectors,
    pub start: Start,
    pub bookmarks: bool,
    /// The request says `sendInitialEvents`, which a server without streaming lists refuses.
    pub needs_streaming: bool,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selectors {
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub shard: Option<Shard>,
}

impl Selectors {
    fn requirements(&self) -> usize {
        self.labels.requirements().len()
            + self.fields.terms().len()
            + self.shard.as_ref().map_or(0, Shard::requirements)
    }

    /// Whether every object that these selectors match is sure to match `wider` too.
    pub fn implies(&self, wider: &Self) -> bool {
        self.labels.implies(&wider.labels)
            && self.fields.implies(&wider.fields)
            && (wider.shard.is_none() || wider.shard == self.shard)
    }
}

/// Which state a read wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionMatch {
    /// No resourceVersion: the apiserver reads linearizably.
    Latest,
    /// Version `0`.
    Any,
    Least(ResourceVersion),
    Exactly(ResourceVersion),
}

/// Where a watch begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The watch first sends this state as ADDED events, and then a bookmark if `marked`.
    State { at: VersionMatch, marked: bool },
    /// The watch sends only the changes after this state.
    Changes(VersionMatch),
    /// The watch resumes with the changes after this version.
    After(ResourceVersion),
}

/// Why a request is left to the apiserver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsupported {
    Malformed,
    UnknownParameter,
    /// The selector has more than [`MAX_REQUIREMENTS`].
    LongSelector,
}

/// The most requirements that all selectors may have together. Each change is matched against a
/// watch's selectors before the next is applied, so long ones would slow the whole cache.
pub const MAX_REQUIREMENTS: usize = 100;

pub(crate) const KNOWN: [&str; 14] = [
    "allowWatchBookmarks",
    "continue",
    "fieldSelector",
    "includeObject",
    "labelSelector",
    "limit",
    "pretty",
    "resourceVersion",
    "resourceVersionMatch",
    "sendInitialEvents",
    "shardSelector",
    "timeout",
    "timeoutSeconds",
    "watch",
];

impl Read {
    pub fn parse(path: &ResourcePath, query: &Parameters<'_>) -> Result<Self, Unsupported> {
        // Only a release that knows shards would call an unreadable one malformed.
        let shard = query.text("shardSelector").map(Shard::parse);
        if shard == Some(None) || query.names().any(|name| !KNOWN.contains(&name)) {
            return Err(Unsupported::UnknownParameter);
        }
        if !path.regular || !query.intact() || !query.text("timeout").is_none_or(is_go_duration) {
            return Err(Unsupported::Malformed);
        }
        let read = match &path.name {
            _ if is_watch(path, query) => watch(path, query).map(Self::Watch),
            Some(name) => get(name, query).map(Self::Get),
            None => list(query).map(Self::List),
        };
        let read = read.ok_or(Unsupported::Malformed)?;
        match read.selectors().map_or(0, Selectors::requirements) {
            ..=MAX_REQUIREMENTS => Ok(read),
            _ => Err(Unsupported::LongSelector),
        }
    }

    /// The state that the answer starts from; `None` for a watch that resumes.
    pub fn at(&self) -> Option<VersionMatch> {
        match self {
            Self::Get(Get { at, .. }) | Self::List(List { at, .. }) => Some(*at),
            Self::Watch(watch) => match watch.start {
                Start::State { at, .. } | Start::Changes(at) => Some(at),
                Start::After(_) => None,
            },
        }
    }

    pub fn selectors(&self) -> Option<&Selectors> {
        match self {
            Self::Get(_) => None,
            Self::List(List { selectors, .. }) | Self::Watch(Watch { selectors, .. }) => {
                Some(selectors)
            }
        }
    }

    /// Whether the answer holds a whole collection.
    pub fn lists(&self) -> bool {
        match self {
            Self::Get(_) => false,
            Self::List(_) => true,
            Self::Watch(watch) => matches!(watch.start, Start::State { .. }),
        }
    }
}

pub fn is_watch(path: &ResourcePath, query: &Parameters<'_>) -> bool {
    path.legacy_watch || (path.name.is_none() && query.flag("watch") == Some(true))
}

/// The state that `resourceVersion` asks for, before `resourceVersionMatch` has its say.
pub fn version(query: &Parameters<'_>) -> Option<VersionMatch> {
    match query.text("resourceVersion") {
        None => Some(VersionMatch::Latest),
        Some("0") => Some(VersionMatch::Any),
        Some(text) => ResourceVersion::parse(text).map(VersionMatch::Least),
    }
}

fn get(name: &str, query: &Parameters<'_>) -> Option<Get> {
    Some(Get {
        name: name.to_owned(),
        at: version(query)?,
    })
}

fn list(query: &Parameters<'_>) -> Option<List> {
    if query.get("sendInitialEvents").is_some() {
        return None;
    }
    integer(query, "timeoutSeconds")?;
    let asked = version(query)?;
    let limit = usize::try_from(integer(query, "limit")?).ok();
    let limit = limit.and_then(NonZeroUsize::new);
    let token = match query.text("continue") {
        Some(text) => Some(ContinueToken::decode(text)?),
        None => None,
    };
    let at = match (asked, query.text("resourceVersionMatch"), &token) {
        // Whether a later page at version 0 obeys its limit depends on the apiserver's release.
        (VersionMatch::Any, _, Some(_)) if limit.is_some() => return None,
        (VersionMatch::Latest | VersionMatch::Any, None, Some(token)) => {
            VersionMatch::Exactly(token.version)
        }
        (_, _, Some(_)) => return None,
        (VersionMatch::Least(version), Some("Exact"), _) => VersionMatch::Exactly(version),
        (VersionMatch::Least(version), None, _) if limit.is_some() => {
            VersionMatch::Exactly(version)
        }
        (_, None, _) | (VersionMatch::Any | VersionMatch::Least(_), Some("NotOlderThan"), _) => {
            asked
        }
        _ => return None,
    };
    Some(List {
        selectors: selectors(query)?,
        at,
        limit,
        token,
    })
}

fn watch(path: &ResourcePath, query: &Parameters<'_>) -> Option<Watch> {
    integer(query, "limit")?;
    let seconds = u32::try_from(integer(query, "timeoutSeconds")?).ok()?;
    let mut selectors = selectors(query)?;
    let initial = query.flag("sendInitialEvents");
    let matching = query.text("resourceVersionMatch");
    if query.text("continue").is_some()
        || matching != initial.map(|_| "NotOlderThan")
        || (path.legacy_watch && initial.is_some())
    {
        return None;
    }
    if let Some(name) = &path.name {
        if !selectors.fields.terms().is_empty() {
            return None;
        }
        selectors.fields = FieldSelector::requiring(fields::NAME, name);
    }
    let bookmarks = query.flag("allowWatchBookmarks").unwrap_or(false);
    let start = match (version(query)?, initial) {
        (VersionMatch::Least(version), None | Some(false)) => Start::After(version),
        (at, Some(false)) => Start::Changes(at),
        (at, _) => Start::State {
            at,
            marked: bookmarks && !path.legacy_watch,
        },
    };
    Some(Watch {
        selectors,
        start,
        bookmarks,
        needs_streaming: initial.is_some(),
        timeout: (seconds > 0).then(|| Duration::from_secs(seconds.into())),
    })
}

fn selectors(query: &Parameters<'_>) -> Option<Selectors> {
    Some(Selectors {
        labels: LabelSelector::parse(query.get("labelSelector").unwrap_or_default())?,
        fields: FieldSelector::parse(query.get("fieldSelector").unwrap_or_default())?,
        shard: query.text("shardSelector").and_then(Shard::parse),
    })
}

/// The name and the value of a parameter that is malformed, whatever the others say.
pub(crate) fn unreadable<'a>(query: &'a Parameters<'_>) -> Option<(&'static str, &'a str)> {
    KNOWN.into_iter().find_map(|name| {
        let text = query.get(name)?;
        let is_readable = match name {
            "labelSelector" => LabelSelector::parse(text).is_some(),
            "fieldSelector" => FieldSelector::parse(text).is_some(),
            "shardSelector" => text.is_empty() || Shard::parse(text).is_some(),
            "limit" | "timeoutSeconds" => integer(query, name).is_some(),
            "resourceVersion" => version(query).is_some(),
            "timeout" => is_go_duration(text),
            _ => true,
        };
        (!is_readable).then_some((name, text))
    })
}

/// An absent integer is zero.
fn integer(query: &Parameters<'_>, name: &str) -> Option<i64> {
    query.get(name).map_or(Some(0), |text| text.parse().ok())
}

/// Accepts the durations that clients write, such as `32s` and `7m20.5s`.
fn is_go_duration(mut text: &str) -> bool {
    while !text.is_empty() {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let amount = text[..text.len() - unit.len()].parse::<f64>();
        let rest = ["ms", "s", "m", "h"].map(|name| unit.strip_prefix(name));
        match (amount, rest.into_iter().flatten().next()) {
            (Ok(..100_000.0), Some(rest)) => text = rest,
            _ => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests;
