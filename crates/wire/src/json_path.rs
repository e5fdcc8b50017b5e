//! Paths into an object, in kubectl's dialect of JSONPath. Where kubectl would fail on an object,
//! as for an index beyond the end of an array, a path here leads nowhere.
//!
//! The rules are those of `util/jsonpath/jsonpath.go` in client-go.

mod filter;
mod marks;
mod parse;
mod scalars;
#[cfg(test)]
mod tests;
mod walk;

pub use self::{
    parse::{quote, split_list},
    scalars::Scalars,
};

pub(crate) use self::{marks::Marks, parse::find_outside_brackets};

use self::filter::Filter;
use crate::{
    json::{Node, Pace, UNPACED},
    value::Reading,
};
use std::{borrow::Cow, collections::HashSet, fmt, num::NonZeroUsize, str::FromStr};

/// How many levels down `..` looks. Each takes room on the stack.
const MAX_DESCENT: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct JsonPath {
    pub(crate) steps: Vec<Step>,
    text: Box<str>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadPath {
    #[error(
        "{0:?} is no path; write it like spec.containers[*].image, metadata.labels['a.b/c'] or status.conditions[?(@.type==\"Ready\")].status"
    )]
    Syntax(String),
    #[error("there are more than {0} paths")]
    TooMany(usize),
    #[error(
        "these paths would read each object too often; use `..` in two of them at most, and not within another"
    )]
    TooCostly,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    /// `.key` or `['key']`
    Key(String),
    /// `['a.b']`, which is the member `a.b`. If there is none it is `.a.b`, as it is to kubectl.
    Dotted { key: String, parts: Vec<String> },
    /// `[*]` or `.*`
    Every,
    /// `[2]`, or from the end `[-1]`.
    Index(isize),
    /// `[start:end:stride]`
    Slice {
        start: Option<isize>,
        end: Option<isize>,
        stride: NonZeroUsize,
    },
    /// `[0,2]` or `['a','b']`
    Union(Vec<Step>),
    /// `..`
    Descent,
    /// `[?(@.type=="Ready")]`
    Filter(Filter),
}

impl FromStr for JsonPath {
    type Err = BadPath;

    fn from_str(text: &str) -> Result<Self, BadPath> {
        Ok(Self {
            steps: parse::path(text).ok_or_else(|| BadPath::Syntax(text.to_owned()))?,
            text: text.into(),
        })
    }
}

/// As it was written.
impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl JsonPath {
    /// The path of a CRD's column. Returns `None` unless the apiserver is known to find the same
    /// first value, although it fails where this type passes over something.
    pub(crate) fn of_column(text: &str) -> Option<Self> {
        let is_lenient = [".*", ".[", "['", "[\""].iter().any(|it| text.contains(it));
        let is_sure = |step: &Step| match step {
            Step::Key(_) | Step::Every | Step::Index(_) => true,
            Step::Slice { start, end, .. } => (*start, *end) == (Some(-1), None),
            Step::Filter(filter) => filter.is_string_equality(),
            Step::Dotted { .. } | Step::Union(_) | Step::Descent => false,
        };
        let path = text.parse::<Self>().ok()?;
        (text.starts_with('.') && !is_lenient && path.steps.iter().all(is_sure)).then_some(path)
    }

    /// The values in kubectl's order. This parses each level that it visits into `object`, which
    /// suits a caller that follows many paths in one small object.
    pub fn all<'n, 'a>(&self, object: &'n Node<'a>) -> Vec<&'n Node<'a>> {
        follow(&self.steps, object)
    }

    /// As kubectl's templates find them: with the members that are `null`, and `None` if an index
    /// or a slice goes beyond its array.
    pub fn all_for_template<'n, 'a>(&self, object: &'n Node<'a>) -> Option<Vec<&'n Node<'a>>> {
        let found = match self.steps.split_last() {
            Some((Step::Key(key), parents)) => {
                let parents = follow(parents, object).into_iter();
                let members = parents.filter_map(|it| it.members().iter().find(|it| it.0 == *key));
                members.map(|(_, value)| value).collect()
            }
            _ => self.all(object),
        };
        (!self.is_out_of_bounds(object)).then_some(found)
    }

    fn is_out_of_bounds(&self, object: &Node<'_>) -> bool {
        self.steps.iter().enumerate().any(|(at, step)| {
            let mut arrays = match step {
                Step::Index(_) | Step::Slice { .. } => follow(&self.steps[..at], object),
                _ => return false,
            };
            arrays.retain(|it| it.raw().starts_with('['));
            arrays
                .iter()
                .any(|it| step.is_beyond(it.members().len() as isize))
        })
    }

    /// The strings, numbers and booleans at this path, also as the items of an array.
    pub fn scalars<'a>(&self, object: &Node<'a>) -> Vec<Cow<'a, str>> {
        let mut found = Vec::new();
        for node in self.all(object) {
            match node.raw().starts_with('[') {
                true => found.extend(node.items().filter_map(Node::scalar)),
                false => found.extend(node.scalar()),
            }
        }
        found
    }

    /// The texts of the values that [`Self::all`] finds, without the memory of a tree.
    pub(crate) fn values_in<'a>(
        &'a self,
        json: &'a str,
        pace: Pace<'a>,
    ) -> impl Iterator<Item = &'a str> {
        walk::walk(&self.steps, json, pace)
    }

    /// Like [`Self::scalars`], but keeps nothing of the members that it passes.
    pub fn scalars_in<'a>(
        &'a self,
        json: &'a str,
        reading: Reading,
        pace: Pace<'a>,
    ) -> Scalars<'a> {
        Scalars::at(self, json, reading, pace)
    }

    /// Whether this path leads to anything but `null`.
    pub fn is_in(&self, json: &str, pace: Pace<'_>) -> bool {
        self.values_in(json, pace).any(|it| it != "null")
    }

    /// How many times one of its steps may read the same text. That is once for a plain path.
    pub fn passes(&self) -> usize {
        passes(&self.steps)
    }

    /// The one member of an object that this path leads into, if it names one.
    pub fn first_key(&self) -> Option<&str> {
        self.steps.first()?.key()
    }

    /// The members that it names on its way.
    pub(crate) fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.steps.iter().filter_map(|step| match step {
            Step::Key(key) | Step::Dotted { key, .. } => Some(key.as_str()),
            _ => None,
        })
    }

    /// Whether it asks for several values. A filter is mostly meant to find one item.
    pub(crate) fn is_plural(&self) -> bool {
        self.steps.iter().any(|step| {
            matches!(
                step,
                Step::Every | Step::Slice { .. } | Step::Union(_) | Step::Descent
            )
        })
    }
}

fn passes(steps: &[Step]) -> usize {
    steps.iter().rfold(1, |later, step| match step {
        // A byte is within one of the values that this gives for each level above it.
        Step::Descent => later.saturating_mul(MAX_DESCENT),
        Step::Union(members) => later.max(members.len()),
        Step::Filter(filter) => later.max(filter.passes()),
        _ => later,
    })
}

/// Gives each value once, so that the work can't multiply with each step.
fn follow<'n, 'a>(steps: &[Step], start: &'n Node<'a>) -> Vec<&'n Node<'a>> {
    steps.iter().fold(vec![start], |nodes, step| {
        let (mut found, mut seen) = (Vec::new(), Seen::default());
        match step {
            Step::Union(members) => {
                for member in members {
                    let taken = nodes.iter().flat_map(|node| member.take(node));
                    found.extend(taken.filter(|node| seen.is_new(node)));
                }
            }
            Step::Descent => {
                for node in nodes {
                    descend(node, MAX_DESCENT, &mut seen, &mut found);
                }
            }
            _ => found.extend(nodes.into_iter().flat_map(|node| step.take(node))),
        }
        found
    })
}

#[derive(Default)]
struct Seen(HashSet<*const u8>);

impl Seen {
    fn is_new(&mut self, node: &Node<'_>) -> bool {
        self.0.insert(node.raw().as_ptr())
    }
}

/// Like `evalRecursive`, this gives only the values that have members or characters.
fn descend<'n, 'a>(
    node: &'n Node<'a>,
    levels: usize,
    seen: &mut Seen,
    found: &mut Vec<&'n Node<'a>>,
) {
    let members = node.read_ahead(levels);
    let has_characters = node.raw().starts_with('"') && node.raw() != r#""""#;
    if (has_characters || !members.is_empty()) && seen.is_new(node) {
        found.push(node);
        for (_, member) in members.iter().filter(|_| levels > 1) {
            descend(member, levels - 1, seen, found);
        }
    }
}

impl Step {
    fn key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            _ => None,
        }
    }

    /// See `evalArray`.
    fn is_beyond(&self, length: isize) -> bool {
        let position = |index: isize| if index < 0 { index + length } else { index };
        let (start, end) = match *self {
            Self::Index(index) => (position(index), position(index).saturating_add(1)),
            Self::Slice { start, end, .. } => {
                (start.map_or(0, position), end.map_or(length, position))
            }
            _ => return false,
        };
        start != end && !(0 <= start && start < end && end <= length)
    }

    fn take<'n, 'a>(&self, node: &'n Node<'a>) -> Vec<&'n Node<'a>> {
        let items = || match node.raw().starts_with('[') {
            true => node.members(),
            false => &[],
        };
        let position = |index: isize| match usize::try_from(index) {
            Ok(index) => Some(index),
            Err(_) => items().len().checked_add_signed(index),
        };
        match self {
            Self::Key(key) => Vec::from_iter(node.get(key)),
            Self::Dotted { key, parts } => {
                let nested = || parts.iter().try_fold(node, |node, key| node.get(key));
                Vec::from_iter(node.get(key).or_else(nested))
            }
            Self::Every => node.items().collect(),
            Self::Index(index) => {
                Vec::from_iter(position(*index).and_then(|at| Some(&items().get(at)?.1)))
            }
            Self::Slice { start, end, stride } => {
                let bound = |index| position(index).unwrap_or(0);
                let before_end = items().iter().take(end.map_or(usize::MAX, bound));
                let within = before_end.skip(start.map_or(0, bound));
                within.step_by(stride.get()).map(|(_, item)| item).collect()
            }
            Self::Filter(filter) => node
                .items()
                .filter(|it| filter.admits(it.raw(), UNPACED))
                .collect(),
            Self::Union(_) | Self::Descent => follow(std::slice::from_ref(self), node),
        }
    }
}
