//! Paths into an object: the part of Kubernetes' JSONPath dialect that CRDs use for dates, and
//! for informerd's own paths a little more.

use crate::json::Node;
use std::{borrow::Cow, str::FromStr};

const MAX_STEPS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct JsonPath(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadPath {
    #[error(
        "{0:?} is no path; write it like spec.containers[*].image, spec.slots.*.node or metadata.labels['a.b/c']"
    )]
    Syntax(String),
    #[error("{0:?} picks some of an array's items; only [*] will do here")]
    PicksItems(String),
    #[error("there are more than {0} paths")]
    TooMany(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    /// `.key`, in which a dot may be escaped.
    Key(String),
    /// `[2]`, or from the end `[-1]`.
    Index(isize),
    /// `[*]`
    Every,
    /// `[?(@.path=="value")]`
    Where { path: String, value: String },
}

/// informerd's own: the first dot is optional, `.*` is each member, and `['key']` is any key.
impl FromStr for JsonPath {
    type Err = BadPath;

    fn from_str(text: &str) -> Result<Self, BadPath> {
        let path = Self::parse(
            &format!(".{}", text.strip_prefix('.').unwrap_or(text)),
            own_step,
        );
        path.ok_or_else(|| BadPath::Syntax(text.to_owned()))
    }
}

type Parsed<'a> = Option<(Step, &'a str)>;

impl JsonPath {
    /// Returns `None` unless the apiserver is known to read it in the same way.
    pub(crate) fn of_column(text: &str) -> Option<Self> {
        Self::parse(text, step)
    }

    fn parse(mut text: &str, step: fn(&str) -> Parsed<'_>) -> Option<Self> {
        let mut steps = Vec::new();
        while !text.is_empty() && steps.len() < MAX_STEPS {
            let (step, rest) = step(text)?;
            steps.push(step);
            text = rest;
        }
        text.is_empty().then_some(Self(steps))
    }

    pub fn all<'n, 'a>(&self, object: &'n Node<'a>) -> Vec<&'n Node<'a>> {
        let mut found = vec![object];
        for step in &self.0 {
            found = found.into_iter().flat_map(|it| step.take(it)).collect();
        }
        found
    }

    /// The strings, numbers and booleans at this path, also as the items of an array.
    pub fn scalars<'a>(&self, object: &Node<'a>) -> Vec<Cow<'a, str>> {
        let mut found = Vec::new();
        for node in self.all(object) {
            push_scalars(node, &mut found);
        }
        found
    }

    /// Like [`Self::scalars`], but reads `json` only as far as it must, and keeps nothing of the
    /// members that it passes.
    pub fn scalars_in<'a>(&self, json: &'a str) -> Vec<Cow<'a, str>> {
        let mut found = Vec::new();
        find_scalars(&self.0, json, &mut found);
        found
    }

    /// The one member of an object that this path leads into, if it names one.
    pub fn first_key(&self) -> Option<&str> {
        self.0.first()?.key()
    }
}

fn find_scalars<'a>(steps: &[Step], json: &'a str, found: &mut Vec<Cow<'a, str>>) {
    let keys = steps.iter().map_while(Step::key);
    match (
        Node::find_nested(json, keys.clone()),
        &steps[keys.count()..],
    ) {
        (None, _) => {}
        (Some(node), []) => push_scalars(&node, found),
        (Some(node), [step, rest @ ..]) => {
            for item in step.take(&node) {
                find_scalars(rest, item.raw(), found);
            }
        }
    }
}

fn push_scalars<'a>(node: &Node<'a>, found: &mut Vec<Cow<'a, str>>) {
    match node.raw().starts_with('[') {
        true => found.extend(node.items().filter_map(Node::scalar)),
        false => found.extend(node.scalar()),
    }
}

fn step(text: &str) -> Parsed<'_> {
    match text.split_at_checked(1)? {
        (".", rest) => key(rest),
        ("[", rest) => subscript(rest),
        _ => None,
    }
}

fn own_step(text: &str) -> Parsed<'_> {
    let quoted = |(open, close)| text.strip_prefix(open)?.split_once(close);
    match [("['", "']"), ("[\"", "\"]")].into_iter().find_map(quoted) {
        Some((key, rest)) => Some((Step::Key(key.to_owned()), rest)),
        None => text
            .strip_prefix(".*")
            .map_or_else(|| step(text), |rest| Some((Step::Every, rest))),
    }
}

impl Step {
    fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            _ => None,
        }
    }

    fn take<'n, 'a>(&self, node: &'n Node<'a>) -> Vec<&'n Node<'a>> {
        match self {
            Self::Key(key) => Vec::from_iter(node.get(key)),
            Self::Index(index) => {
                let from_end = node.members().len().checked_add_signed(*index);
                let index = usize::try_from(*index).ok().or(from_end);
                Vec::from_iter(index.and_then(|index| node.items().nth(index)))
            }
            Self::Every => node.items().collect(),
            Self::Where { path, value } => {
                let items = node.items();
                items
                    .filter(|item| item.text(path).is_some_and(|it| it == *value))
                    .collect()
            }
        }
    }
}

fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || "-_./".contains(c))
}

fn key(text: &str) -> Parsed<'_> {
    let mut delimiters = text.match_indices(['.', '[']).map(|(at, _)| at);
    let end = delimiters.find(|&at| !text[..at].ends_with('\\'));
    let (key, rest) = text.split_at(end.unwrap_or(text.len()));
    let key = key.replace(r"\.", ".");
    is_plain(&key).then_some((Step::Key(key), rest))
}

fn subscript(text: &str) -> Parsed<'_> {
    let (inside, rest) = text.split_once(']')?;
    let step = match inside.strip_prefix("?(@.") {
        Some(filter) => {
            let (path, quoted) = filter.strip_suffix(')')?.split_once("==")?;
            let (path, quotes) = (path.trim(), ['"', '\'']);
            let value = quoted.trim().strip_prefix(quotes)?.strip_suffix(quotes)?;
            (is_plain(path) && is_plain(value)).then(|| Step::Where {
                path: path.to_owned(),
                value: value.to_owned(),
            })?
        }
        None if inside == "*" => Step::Every,
        None if inside == "-1:" => Step::Index(-1),
        None => Step::Index(inside.parse().ok()?),
    };
    Some((step, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_first_match() {
        let object = Node::new(r#"{"a.b":0,"c":[{"t":"x","at":1},{"t":"Ready","at":2},{"at":3}]}"#);
        for (path, expected) in [
            (r".a\.b", Some("0")),
            (".c[*].at", Some("1")),
            (r#".c[?(@.t == "Ready")].at"#, Some("2")),
            (".c[-1:].at", Some("3")),
            (".c[7].at", None),
        ] {
            let found = JsonPath::of_column(path)
                .expect(path)
                .all(&object)
                .first()
                .copied();
            assert_eq!(found.map(Node::raw), expected, "{path}");
        }
    }

    #[test]
    fn the_rest_of_the_dialect_is_refused() {
        for path in ["..at", ".c[0:2]", ".c[?(@.n>1)]", ".*", "é"] {
            assert!(JsonPath::of_column(path).is_none(), "{path}");
        }
    }
}
