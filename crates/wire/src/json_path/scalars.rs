use super::{JsonPath, walk::items};
use crate::{
    json::{Node, Pace},
    value::{Reading, Scalar},
};
use std::borrow::Cow;

/// A path with more values than this is followed again for each pass over them.
const MAX_HELD: usize = 256;

/// The strings, numbers and booleans at a path, also as the items of an array. However many there
/// are, only a few are in memory at once.
#[derive(Default)]
pub struct Scalars<'a> {
    /// All of them, or else the first few.
    held: Vec<Scalar>,
    /// Where the others are, if there may be more.
    source: Option<Source<'a>>,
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
            held,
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

    pub fn into_values(self) -> impl Iterator<Item = Scalar> + 'a {
        self.held.into_iter().chain(rest(self.source))
    }
}

fn rest(source: Option<Source<'_>>) -> impl Iterator<Item = Scalar> {
    source.into_iter().flat_map(|it| it.read().skip(MAX_HELD))
}

impl FromIterator<Scalar> for Scalars<'_> {
    fn from_iter<I: IntoIterator<Item = Scalar>>(scalars: I) -> Self {
        Self {
            held: scalars.into_iter().collect(),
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
        }
    }
}
