//! The meaning of `where`.

#[cfg(test)]
mod tests;

use super::{
    BadQuery, Condition,
    condition::{Meaning, Operand, Operator},
};
use crate::{
    json_path::Scalars,
    table::Column,
    value::{Comparison, Fit, Kind, Reading, Scalar, fold_case},
};
use jiff::{Timestamp, civil::Date};

/// A condition's operator and values, ready to be held against the values at its paths.
#[derive(Clone, Debug)]
pub struct Predicate {
    operator: Operator,
    operands: Vec<Scalar>,
    spelling: String,
    has_other_path: bool,
    /// An object without a value is equal to one of the operands.
    equals_nothing: bool,
    omits_zero: bool,
}

impl Condition {
    /// The values are read as cells of `column`, if the path is one.
    pub fn predicate(&self, column: Option<&Column>, now: Timestamp) -> Predicate {
        let read = |Operand { text, meaning }: &Operand| match (self.operator, meaning, column) {
            (Operator::Contains | Operator::NotContains, ..) => {
                Scalar::parse(fold_case(text), Reading::Name)
            }
            (_, Meaning::FromNow(offset), _) => Scalar::time(text.clone(), now, *offset),
            (.., Some(column)) => column.read(text),
            (.., None) => Scalar::parse(text, self.path.reading()),
        };
        Predicate {
            operator: self.operator,
            operands: self.operands.iter().map(read).collect(),
            spelling: self.spelling.clone(),
            has_other_path: self.other.is_some(),
            equals_nothing: self
                .operands
                .iter()
                .any(|it| it.meaning == Meaning::Nothing),
            omits_zero: self.path.omits_zero(),
        }
    }
}

impl Predicate {
    /// Whether all that this asks is that the path exists, or that it doesn't.
    pub fn asks_for_presence(&self) -> bool {
        matches!(self.operator, Operator::Exists | Operator::Absent)
    }

    /// Whether this has one of `<`, `<=`, `>` and `>=`.
    pub fn is_ordering(&self) -> bool {
        self.operator.is_ordering()
    }

    /// A character of its values that is special in a glob or a regular expression.
    pub fn pattern_sign(&self) -> Option<char> {
        let mut chars = self.operands.iter().flat_map(|it| it.text.chars());
        chars.find(|it| ['*', '|', '^', '$'].contains(it))
    }

    /// Texts of which a match must have one among its values, if that can be said. It can't for a
    /// number or a time, which has many spellings.
    pub fn required_texts(&self) -> Option<impl Iterator<Item = &str>> {
        let is_by_text = self.operator == Operator::Compare(Comparison::Equal)
            && !(self.has_other_path || self.equals_nothing || self.omits_zero)
            && self.operands.iter().all(|it| it.kind() == Kind::Text);
        let operands = self.operands.iter().map(|it| &*it.text);
        is_by_text.then(|| operands.chain([&*self.spelling]))
    }

    /// About how many times it reads each value.
    pub fn passes(&self) -> usize {
        self.operands.len().max(1)
    }

    /// Takes the values at the condition's path, and those at its other path.
    pub fn holds(&self, found: &Scalars<'_>, others: &Scalars<'_>) -> bool {
        let contains = || {
            found.iter().any(|it| {
                let text = fold_case(&it.text);
                self.operands.iter().any(|it| text.contains(&it.text))
            })
        };
        let equals = || {
            (self.equals_nothing && found.iter().all(|it| it.value.is_none()))
                || self.is_spelled_in(found)
                || self.any_pair(found, others, Scalar::equals)
        };
        match self.operator {
            Operator::Exists => !found.is_empty(),
            Operator::Absent => found.is_empty(),
            Operator::Contains => contains(),
            Operator::NotContains => !contains(),
            Operator::Compare(Comparison::Equal) => equals(),
            Operator::Compare(Comparison::NotEqual) => !equals(),
            Operator::Compare(comparison) => self.any_pair(found, others, |a, b| {
                a.order(b).is_some_and(|order| comparison.admits(order))
            }),
        }
    }

    /// Whether one of `found` is the very text of the right side, and so equal to it. A field may
    /// well hold `metadata.name`, and a cell `80/TCP,443/TCP`.
    pub fn is_spelled_in(&self, found: &Scalars<'_>) -> bool {
        found.iter().any(|it| it.text == self.spelling)
    }

    /// Whether this has `=`, and `found` is on its right side if the case of letters is ignored.
    pub fn names_in_any_case(&self, found: &Scalar) -> bool {
        let is_named = |it: &Scalar| it.text.eq_ignore_ascii_case(&found.text);
        self.operator == Operator::Compare(Comparison::Equal) && self.operands.iter().any(is_named)
    }

    /// Whether some value that this would compare has an order with its counterpart. Until one
    /// has, `misfit` gets each that surely has none.
    pub fn fits(
        &self,
        found: &Scalars<'_>,
        others: &Scalars<'_>,
        mut misfit: impl FnMut(&Scalar),
    ) -> bool {
        self.any_pair(found, others, |a, b| {
            let fit = (a.value.is_some() && b.value.is_some()).then(|| a.fit(b));
            if fit == Some(Fit::No) {
                misfit(a);
            }
            fit == Some(Fit::Yes)
        })
    }

    /// Whether `test` holds for any of the values to compare. Go leaves out a number that is 0, so
    /// beside a number a missing field is that. Two arrays are compared item by item.
    fn any_pair(
        &self,
        found: &Scalars<'_>,
        others: &Scalars<'_>,
        mut test: impl FnMut(&Scalar, &Scalar) -> bool,
    ) -> bool {
        let has_number = |side: &Scalars<'_>| side.iter().any(|it| it.is_json_number());
        let zero = || Scalars::from_iter([Scalar::zero()]);
        if found.is_empty() {
            return (self.omits_zero || has_number(others)) && self.any_pair(&zero(), others, test);
        }
        if !self.has_other_path {
            return found
                .iter()
                .any(|a| self.operands.iter().any(|b| test(&a, b)));
        }
        if others.is_empty() {
            return has_number(found) && self.any_pair(found, &zero(), test);
        }
        match found.has_several() && others.has_several() {
            true => found.iter().zip(others.iter()).any(|(a, b)| test(&a, &b)),
            false => found.iter().any(|a| others.iter().any(|b| test(&a, &b))),
        }
    }

    /// Fails if this would compare ages with what is no age.
    pub fn check_for_ages(&self) -> Result<(), BadQuery> {
        let is_wrong = |it: &&Scalar| it.value.is_some() && it.kind() != Kind::Duration;
        match (self.operator, self.operands.iter().find(is_wrong)) {
            (Operator::Compare(_), Some(it)) => Err(BadQuery::NoAge(it.text.clone())),
            _ => Ok(()),
        }
    }

    /// Fails if this would order values as text, although its own is a mistyped quantity or time.
    /// As text, `512Mi` is above `1GiB`.
    pub fn check_for_typos(&self) -> Result<(), BadQuery> {
        let is_text = |it: &&Scalar| it.kind() == Kind::Text && !it.is_identifier();
        let operand = self.operands.first().filter(is_text);
        let Some(Scalar { text, .. }) = operand.filter(|_| self.is_ordering()) else {
            return Ok(());
        };
        let (date, clock) = text
            .split_at_checked("2026-03-01".len())
            .unwrap_or_default();
        if date.parse::<Date>().is_ok() && !clock.is_empty() {
            return Err(BadQuery::NoTime(text.clone()));
        }
        let number = text.trim_end_matches(char::is_alphabetic).trim_end();
        match Scalar::parse(number, Reading::Any).kind() {
            Kind::Number => Err(BadQuery::NoQuantity(text.clone())),
            _ => Ok(()),
        }
    }
}
