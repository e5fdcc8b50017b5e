//! Finds the queries whose answer would mislead: those with a path that no object has, those with a
//! pattern for a value, and those that order values by one of another kind. Each search ends at the
//! first object that dispels the doubt, which is mostly the first of all.

use super::{fields::Fields, filter::Test, source::Source};
use crate::request::ApiError;
use informerd_wire::value::{Kind, Scalar};
use std::borrow::Cow;

pub(super) struct Survey<F> {
    /// Gives the objects that the selectors match, of which there is at least one. A caller may
    /// learn nothing about any others.
    pub(super) objects: F,
}

impl<'a, F, I> Survey<F>
where
    F: Fn() -> I,
    I: Iterator<Item = Fields<'a>>,
{
    /// The warning on the path of a sort or a count, if it needs one.
    pub(super) fn of_source(&self, source: &Source) -> Option<String> {
        self.unless_any(source, |object| !source.read(object).is_empty())
    }

    /// The warnings on a condition.
    pub(super) fn of_test(&self, test: &Test) -> Result<Vec<String>, ApiError> {
        let Test {
            source,
            other,
            predicate,
        } = test;
        let left = self.of_source(source);
        let right = other.as_ref().and_then(|other| {
            let warning = self.unless_any(other, |object| {
                !other.read(object).is_empty() || predicate.is_spelled_in(&source.read(object))
            });
            Some(warning? + "; if that is meant as text, put it in quotes")
        });
        let mut warnings = Vec::from_iter(left.into_iter().chain(right));
        warnings.extend(self.of_pattern(test));
        if warnings.is_empty()
            && predicate.is_ordering()
            && let Some(misfit) = self.misfit(test)
        {
            let advice = advice(source, misfit.kind());
            // A word among numbers is usual, as is the name of a port.
            match misfit.is_word() {
                true => warnings.push(advice),
                false => return Err(ApiError::bad_request(advice)),
            }
        }
        Ok(warnings)
    }

    /// A sign such as `*` may be meant as itself, as among a Role's verbs, if some value has it.
    fn of_pattern(&self, test: &Test) -> Option<String> {
        let sign = test.predicate.pattern_sign()?;
        let has_sign = |object| {
            test.source
                .read(&object)
                .iter()
                .any(|it| it.text.contains(sign))
        };
        (!(self.objects)().any(has_sign)).then(|| {
            format!(
                "no value at {} has a {sign}, and a condition takes no patterns; write A,B for either, and ~ for contains",
                test.source.path
            )
        })
    }

    /// The warning on a condition that no object meets, but that one would in other letter case.
    pub(super) fn of_case(&self, test: &Test) -> Option<String> {
        let Test {
            source, predicate, ..
        } = test;
        let mut spelling = None;
        for object in (self.objects)() {
            let (found, others) = test.read(&object);
            if predicate.holds(&found, &others) {
                return None;
            }
            let near_miss = || {
                let named = found.iter().find(|it| predicate.names_in_any_case(it));
                named.map(Cow::into_owned)
            };
            spelling = spelling.or_else(near_miss);
        }
        Some(format!(
            "= tells upper from lower case, and {} has the value {:?}",
            source.path, spelling?.text
        ))
    }

    fn unless_any(&self, source: &Source, has: impl Fn(&Fields<'_>) -> bool) -> Option<String> {
        // An unknown column has been refused, and a blank one is no mistake.
        let is_known = source.column().is_some() || (self.objects)().any(|object| has(&object));
        (!is_known).then(|| format!("no object has a value at {}", source.path))
    }

    /// A value that has no order with the right side, unless some other surely has one.
    fn misfit(&self, test: &Test) -> Option<Scalar> {
        let mut misfit = None::<Scalar>;
        for object in (self.objects)() {
            let (found, others) = test.read(&object);
            let note = |value: &Scalar| {
                if misfit.as_ref().is_none_or(Scalar::is_word) {
                    misfit = Some(value.clone());
                }
            };
            if test.predicate.fits(&found, &others, note) {
                return None;
            }
        }
        misfit
    }
}

/// It shows no value, since that could be a Secret's.
fn advice(source: &Source, kind: Kind) -> String {
    let (values, example) = match kind {
        Kind::Number | Kind::NumberOrDuration => (
            "numbers",
            "3, 500m or 1Gi, or as a path like .spec.replicas",
        ),
        Kind::Duration => ("durations", "90s or 1h30m"),
        Kind::Time => (
            "times",
            "now-20m or 2026-03-01T12:00:00Z, or use column:Age",
        ),
        Kind::Text => ("text", "them, such as 2/2 for a ratio"),
    };
    format!(
        "the values at {} are {values}, and have no order with the right side; write it like {example}",
        source.path
    )
}
