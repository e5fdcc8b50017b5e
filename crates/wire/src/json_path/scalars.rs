use super::{JsonPath, walk::items};
use crate::{
    json::{Node, Pace},
    value::{Reading, Scalar},
};
use std::{borrow::Cow, ops::Deref, sync::Arc};

/// A path with more values than this is followed again for each pass over them.
const MAX_HELD: usize = 256;

/// The strings, numbers and booleans at a path, also as the items of an array. However many there
/// are, only a few are in memory at once.
pub struct Scalars<'a> {
    /// All of them, or else the first few.
    held: Held,
    /// Where the others are, if there may be more.
    source: Option<Source<'a>>,
}

enum Held {
    Own(Vec<Scalar>),
    Shared(Arc<Vec<Scalar>>),
}

impl Deref for Held {
    type Target = [Scalar];

    fn deref(&self) -> &[Scalar] {
        match self {
            Self::Own(scalars) => scalars,
            Self::Shared(scalars) => scalars,
        }
    }
}

#[derive(Clone, Copy)]
struct Source<'a> {
    path: &'a JsonPath,
    json: &'a str,
    reading: Reading,
    pace: Pace<'a>,
}

impl<'a> Source<'a> {
    fn read(self) -> impl Iterator<Item = Scalar> + 'a {
        let values = self.path.values_in(self.json, self.pace);
        let values = values.flat_map(move |it| items(it, self.pace).chain([it]));
        values.filter_map(move |it| Scalar::of(&Node::new(it), self.reading))
    }
}

impl<'a> Scalars<'a> {
    pub(super) fn at(path: &'a JsonPath, json: &'a str, reading: Reading, pace: Pace<'a>) -> Self {
        let source = Source {
            path,
            json,
            reading,
            pace,
        };
        let held = Vec::from_iter(source.read().take(MAX_HELD));
        Self {
            source: (held.len() == MAX_HELD).then_some(source),
            held: Held::Own(held),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(crate) fn has_several(&self) -> bool {
        self.held.len() > 1
    }

    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, Scalar>> {
        let held = self.held.iter().map(Cow::Borrowed);
        held.chain(rest(self.source).map(Cow::Owned))
    }

    /// Fails if there are too many to hold.
    pub fn into_vec(self) -> Result<Vec<Scalar>, Self> {
        match self.held {
            _ if self.source.is_some() => Err(self),
            Held::Own(scalars) => Ok(scalars),
            Held::Shared(scalars) => Ok(Arc::unwrap_or_clone(scalars)),
        }
    }
}

/// There seldom are any, so the box keeps the iterator small.
fn rest(source: Option<Source<'_>>) -> impl Iterator<Item = Scalar> {
    let rest = source.map(|it| Box::new(it.read().skip(MAX_HELD)));
    rest.into_iter().flatten()
}

impl Default for Scalars<'_> {
    fn default() -> Self {
        Self::from_iter(None)
    }
}

impl From<Arc<Vec<Scalar>>> for Scalars<'_> {
    fn from(scalars: Arc<Vec<Scalar>>) -> Self {
        Self {
            held: Held::Shared(scalars),
            source: None,
        }
    }
}

impl FromIterator<Scalar> for Scalars<'_> {
    fn from_iter<I: IntoIterator<Item = Scalar>>(scalars: I) -> Self {
        Self {
            held: Held::Own(scalars.into_iter().collect()),
            source: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::UNPACED;

    #[test]
    fn all_values_are_given_and_only_a_few_are_held() {
        let path: JsonPath = "v".parse().unwrap();
        for count in [1, MAX_HELD - 1, MAX_HELD, MAX_HELD + 1, 10 * MAX_HELD] {
            let numbers = Vec::from_iter((0..count).map(|it| it.to_string()));
            let json = format!(r#"{{"v":[null,{},[7]]}}"#, numbers.join(","));
            let scalars = path.scalars_in(&json, Reading::Any, UNPACED);
            assert!(scalars.held.len() <= MAX_HELD);
            assert!(scalars.iter().map(|it| it.text.clone()).eq(numbers));
            assert_eq!(scalars.into_vec().is_ok(), count < MAX_HELD);
        }
    }
}
