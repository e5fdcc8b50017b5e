use super::{BadQuery, QueryPath, path::COLUMN};
use crate::{
    table::Column,
    value::{Scalar, Value},
};
use jiff::civil::Date;
use std::{cmp::Ordering, str::FromStr};

/// The value of one `where`.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub path: QueryPath,
    operator: Operator,
    operand: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Contains,
}

/// An operator comes before any that it begins with.
const OPERATORS: [(&str, Operator); 7] = [
    ("!=", Operator::NotEqual),
    ("<=", Operator::LessOrEqual),
    (">=", Operator::GreaterOrEqual),
    ("=", Operator::Equal),
    ("<", Operator::Less),
    (">", Operator::Greater),
    ("~", Operator::Contains),
];

/// Other languages' operators. Most would pass for `=` and a value that matches nothing.
const FOREIGN_OPERATORS: [&str; 5] = ["==", "=~", "=>", "!~", "<>"];

impl FromStr for Condition {
    type Err = BadQuery;

    fn from_str(text: &str) -> Result<Self, BadQuery> {
        let Some(end) = end_of_path(text) else {
            // The operator may be within a bracket that was never closed.
            text.parse::<QueryPath>()?;
            return Err(BadQuery::NoOperator);
        };
        let (path, rest) = text.split_at(end);
        let unknown = |symbol: &str| BadQuery::UnknownOperator(symbol.to_owned());
        if let Some(symbol) = FOREIGN_OPERATORS.iter().find(|it| rest.starts_with(**it)) {
            return Err(unknown(symbol));
        }
        let known = OPERATORS.into_iter().find(|(it, _)| rest.starts_with(it));
        let (symbol, operator) = known.ok_or_else(|| unknown("!"))?;
        let operand = &rest[symbol.len()..];
        if path.ends_with(' ') || operand.starts_with(' ') {
            return Err(BadQuery::SpaceAround(symbol));
        }
        Ok(Self {
            path: path.parse()?,
            operator,
            operand: operand.to_owned(),
        })
    }
}

/// Where the operator begins. A path may have any character within its brackets.
fn end_of_path(text: &str) -> Option<usize> {
    let mut awaited = None;
    for (at, c) in text.char_indices() {
        match (awaited, c) {
            (None, '=' | '!' | '<' | '>' | '~') => return Some(at),
            (None, '[') if !text.starts_with(COLUMN) => awaited = Some(']'),
            (Some(']'), '\'' | '"') => awaited = Some(c),
            (Some(']'), ']') => awaited = None,
            (Some(quote), _) if quote == c => awaited = Some(']'),
            _ => {}
        }
    }
    None
}

/// A condition's operator and value, ready to be held against the values at its path.
#[derive(Clone, Debug)]
pub struct Predicate {
    operator: Operator,
    operand: Scalar,
}

impl Condition {
    /// The value is read as a cell of `column`, if the path is one.
    pub fn predicate(&self, column: Option<&Column>) -> Predicate {
        let operand = match (self.operator, column) {
            (Operator::Contains, _) => Scalar::parse(self.operand.to_lowercase()),
            (_, Some(column)) => column.read(&self.operand),
            (_, None) => Scalar::parse(&self.operand),
        };
        let operator = self.operator;
        Predicate { operator, operand }
    }
}

impl Predicate {
    pub fn holds(&self, found: &[Scalar]) -> bool {
        let Self { operator, operand } = self;
        let is_equal =
            |it: &Scalar| it.text == operand.text || self.order(it) == Some(Ordering::Equal);
        let any =
            |test: fn(Ordering) -> bool| found.iter().filter_map(|it| self.order(it)).any(test);
        match operator {
            Operator::Equal => found.iter().any(is_equal),
            Operator::NotEqual => !found.iter().any(is_equal),
            Operator::Less => any(Ordering::is_lt),
            Operator::LessOrEqual => any(Ordering::is_le),
            Operator::Greater => any(Ordering::is_gt),
            Operator::GreaterOrEqual => any(Ordering::is_ge),
            Operator::Contains => found
                .iter()
                .any(|it| it.text.to_lowercase().contains(&operand.text)),
        }
    }

    /// Fails if this would compare ages with what is no age.
    pub fn check_for_ages(&self) -> Result<(), BadQuery> {
        match (self.operator, &self.operand.value) {
            (Operator::Contains, _) | (_, None | Some(Value::Number(_))) => Ok(()),
            _ => Err(BadQuery::NoAge(self.operand.text.clone())),
        }
    }

    /// Fails if this would order values by their bytes, although its own is a mistyped quantity or
    /// time. By bytes, `512Mi` is above `1GiB`.
    pub fn check_for_typos(&self) -> Result<(), BadQuery> {
        use Operator::{Contains, Equal, NotEqual};
        let Some(Value::Text(text)) = &self.operand.value else {
            return Ok(());
        };
        if matches!(self.operator, Equal | NotEqual | Contains) {
            return Ok(());
        }
        let (date, clock) = text
            .split_at_checked("2026-03-01".len())
            .unwrap_or_default();
        if date.parse::<Date>().is_ok() && !clock.is_empty() {
            return Err(BadQuery::NoTime(text.to_string()));
        }
        let number = text.trim_end_matches(char::is_alphabetic).trim_end();
        match Value::parse(number) {
            Value::Number(_) => Err(BadQuery::NoQuantity(text.to_string())),
            _ => Ok(()),
        }
    }

    /// A number has an order only with numbers, so that the port `http` is not above 1024. The same
    /// goes for times. Text has an order with anything, since a name may happen to be a number.
    fn order(&self, found: &Scalar) -> Option<Ordering> {
        match (found.value.as_ref()?, self.operand.value.as_ref()?) {
            (Value::Number(found), Value::Number(operand)) => Some(found.cmp(operand)),
            (Value::Time(found), Value::Time(operand)) => Some(found.cmp(operand)),
            (_, Value::Text(operand)) => Some(found.text.as_str().cmp(operand)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn some_value_must_match_and_for_inequality_none_may() {
        let object = r#"{"ports":[80,"http"],"cpu":"500m","at":"2026-03-01T00:00:00Z","m":{"a=b":"Ärger"},
            "c":[{"type":"Ready","status":"False"},{"type":"Other","status":"True"}]}"#;
        for (text, expected) in [
            ("ports=80", true),
            ("ports!=80", false),
            ("ports>80", false),
            ("ports>=80", true),
            ("ports>g", true),
            ("cpu=0.5", true),
            ("cpu<500m", false),
            ("cpu<=500m", true),
            ("at>2026-03-01T00:30:00+01:00", true),
            ("at<2026-03-02", true),
            ("m['a=b']~äRG", true),
            ("m['a=b']=ärger", false),
            (r#"c[?(@.type=="Ready")].status=True"#, false),
            ("c[*].status=True", true),
            ("absent=", false),
            ("absent!=x", true),
            ("absent~", false),
            ("cpu~", true),
        ] {
            let condition: Condition = text.parse().expect(text);
            let QueryPath::Field(path) = &condition.path else {
                panic!("{text} has no field");
            };
            let found = Vec::from_iter(path.scalars_in(object).into_iter().map(Scalar::parse));
            assert_eq!(condition.predicate(None).holds(&found), expected, "{text}");
        }
    }
}
