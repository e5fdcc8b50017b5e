//! The syntax of `where`.

use super::{BadQuery, QueryPath, path::COLUMN};
use crate::{
    json_path::find_outside_brackets,
    value::{Comparison, parse_duration},
};
use jiff::SignedDuration;
use std::str::FromStr;

/// The value of one `where`.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub path: QueryPath,
    /// The path on the right side, if there is one.
    pub other: Option<QueryPath>,
    pub(super) operator: Operator,
    /// The test holds if it does for any of these.
    pub(super) operands: Vec<Operand>,
    /// The right side as it was written.
    pub(super) spelling: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Exists,
    Absent,
    Contains,
    NotContains,
    Compare(Comparison),
}

impl Operator {
    pub(super) fn is_ordering(self) -> bool {
        use Comparison::{Equal, NotEqual};
        matches!(self, Self::Compare(it) if it != Equal && it != NotEqual)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Operand {
    pub(super) text: String,
    pub(super) meaning: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    Literal,
    /// `null` or `<none>`, which also stand for having no value.
    Nothing,
    /// `now`, or such as `now-20m`.
    FromNow(SignedDuration),
}

const SIGNS: [char; 5] = ['=', '!', '<', '>', '~'];

/// Other languages' operators. Most would pass for `=` and a value that matches nothing.
const FOREIGN_OPERATORS: [&str; 4] = ["==", "=~", "=>", "<>"];

const CONJUNCTIONS: [&str; 6] = ["&&", "||", " and ", " or ", " AND ", " OR "];

/// A value that begins like this is a path.
const ROOTS: [&str; 8] = [
    "spec.",
    "status.",
    "metadata.",
    "data.",
    COLUMN,
    ".",
    "{.",
    "$.",
];

impl FromStr for Condition {
    type Err = BadQuery;

    fn from_str(text: &str) -> Result<Self, BadQuery> {
        // As in a label selector, a path alone asks whether it exists.
        let (operator, alone) = match text.strip_prefix('!') {
            Some(path) => (Operator::Absent, path),
            None => (Operator::Exists, text),
        };
        match end_of_path(alone) {
            None => Ok(Self {
                path: alone.parse()?,
                other: None,
                operator,
                operands: Vec::new(),
                spelling: String::new(),
            }),
            Some(_) if operator == Operator::Absent => Err(BadQuery::UnknownOperator("!".into())),
            Some(end) => Self::with_value(&text[..end], &text[end..]),
        }
    }
}

impl Condition {
    /// `rest` begins with the operator.
    fn with_value(path: &str, rest: &str) -> Result<Self, BadQuery> {
        let (operator, value) = strip_operator(rest)?;
        if path.ends_with(' ') || value.starts_with(' ') {
            let symbol = &rest[..rest.len() - value.len()];
            return Err(BadQuery::SpaceAround(symbol.to_owned()));
        }
        let other = match operator {
            _ if operator.is_ordering() => rooted_path(value).or_else(|| dotted_path(value)),
            Operator::Compare(_) => rooted_path(value),
            _ => None,
        };
        let operands = match other {
            Some(_) => Vec::new(),
            None if operator.is_ordering() => vec![bound(value)?],
            None => list(value)?,
        };
        let path: QueryPath = path.parse()?;
        if path.is_plural() && other.as_ref().is_some_and(QueryPath::is_plural) {
            return Err(BadQuery::BothPlural);
        }
        Ok(Self {
            path,
            other,
            operator,
            operands,
            spelling: value.to_owned(),
        })
    }

    /// Whether its value moves as time passes.
    pub fn counts_from_now(&self) -> bool {
        let mut operands = self.operands.iter();
        operands.any(|it| matches!(it.meaning, Meaning::FromNow(_)))
    }
}

/// Where the operator begins. A path may have any character within its brackets.
fn end_of_path(text: &str) -> Option<usize> {
    match text.starts_with(COLUMN) {
        true => text.find(SIGNS),
        false => find_outside_brackets(text, &SIGNS),
    }
}

fn strip_operator(text: &str) -> Result<(Operator, &str), BadQuery> {
    let unknown = |symbol: &str| BadQuery::UnknownOperator(symbol.to_owned());
    if let Some(symbol) = FOREIGN_OPERATORS.iter().find(|it| text.starts_with(**it)) {
        return Err(unknown(symbol));
    }
    // A cell such as `<none>` may follow `=`.
    if text.starts_with("=<") && !text.contains('>') {
        return Err(unknown("=<"));
    }
    let strip = |symbol, operator| Some((operator, text.strip_prefix::<&str>(symbol)?));
    let compare = || Comparison::strip(text, "=").map(|(it, rest)| (Operator::Compare(it), rest));
    strip("~", Operator::Contains)
        .or_else(|| strip("!~", Operator::NotContains))
        .or_else(compare)
        .ok_or_else(|| unknown("!"))
}

/// The one value of `<`, `<=`, `>` or `>=`.
fn bound(value: &str) -> Result<Operand, BadQuery> {
    let [mut operand] = <[_; 1]>::try_from(list(value)?).map_err(|_| BadQuery::OrderedList)?;
    let offset = value.strip_prefix("now");
    if let Some(offset) = offset.filter(|it| !it.starts_with(char::is_alphanumeric)) {
        let offset = match offset {
            "" => Some(SignedDuration::ZERO),
            _ => parse_duration(offset),
        };
        operand.meaning = Meaning::FromNow(offset.ok_or_else(|| BadQuery::NoTime(value.into()))?);
    }
    Ok(operand)
}

fn rooted_path(value: &str) -> Option<QueryPath> {
    let rest = ROOTS.iter().find_map(|root| value.strip_prefix(root))?;
    let is_fraction = rest.starts_with(|c: char| c.is_ascii_digit());
    value.parse().ok().filter(|_| !is_fraction)
}

/// Nobody orders by text such as `series.count`, so there it is a path whatever it begins with.
fn dotted_path(value: &str) -> Option<QueryPath> {
    let is_key = |key: &str| key.starts_with(char::is_alphabetic) && !key.contains([':', '/']);
    let before_brackets = value.split('[').next()?;
    let is_path = value.contains(['.', '[']) && before_brackets.split('.').all(is_key);
    value.parse().ok().filter(|_| is_path)
}

/// Values with commas between them.
fn list(value: &str) -> Result<Vec<Operand>, BadQuery> {
    let (mut operands, mut rest) = (Vec::new(), value);
    loop {
        let (operand, after) = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                let (text, after) = until(&rest[1..], quote);
                let after = after.strip_prefix(quote).ok_or(BadQuery::Quote)?;
                let meaning = Meaning::Literal;
                (Operand { text, meaning }, after)
            }
            _ => {
                let (text, after) = until(rest, ',');
                check_for_conjunctions(&text)?;
                if !operands.is_empty() || !after.is_empty() {
                    check_in_list(&text, operands.is_empty())?;
                }
                let meaning = match &*text {
                    "null" | "<none>" => Meaning::Nothing,
                    _ => Meaning::Literal,
                };
                (Operand { text, meaning }, after)
            }
        };
        operands.push(operand);
        match after {
            "" => return Ok(operands),
            _ => rest = after.strip_prefix(',').ok_or(BadQuery::Quote)?,
        }
    }
}

/// Refuses a value that goes on with another condition, as in `a=1 && b=2`.
fn check_for_conjunctions(text: &str) -> Result<(), BadQuery> {
    let joins = |word: &&str| {
        let rest = text.split_once(word).map(|(_, rest)| rest);
        rest.and_then(end_of_path).is_some_and(|end| end > 0)
    };
    match CONJUNCTIONS.into_iter().find(joins) {
        Some(word) => Err(BadQuery::Conjunction(word.trim())),
        None => Ok(()),
    }
}

/// Refuses what is more likely a mistake than one of several values.
fn check_in_list(text: &str, is_first: bool) -> Result<(), BadQuery> {
    if text.is_empty() {
        Err(BadQuery::EmptyInList)
    } else if text.trim() != text {
        Err(BadQuery::SpaceAround(",".into()))
    } else if !is_first && end_of_path(text).is_some_and(|end| end > 0) {
        Err(BadQuery::ConditionInList(text.to_owned()))
    } else {
        Ok(())
    }
}

/// Splits `text` before the first `end` that is not escaped. A backslash is an escape only before
/// `end` and before itself.
fn until(text: &str, end: char) -> (String, &str) {
    let (mut taken, mut chars) = (String::new(), text.char_indices().peekable());
    while let Some((at, c)) = chars.next() {
        if c == end {
            return (taken, &text[at..]);
        }
        let escaped = chars.next_if(|(_, next)| c == '\\' && [end, '\\'].contains(next));
        taken.push(escaped.map_or(c, |(_, escaped)| escaped));
    }
    (taken, "")
}
