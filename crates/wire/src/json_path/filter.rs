//! What stands within `[?(…)]`. See `evalFilter` in client-go's `util/jsonpath/jsonpath.go`.

use super::{Step, passes, walk::first};
use crate::{
    json::{Node, Pace},
    value::{Comparison, Reading, Scalar, Value},
};

/// Tests that must all hold. kubectl takes only one, but it can take several to tell the items of a
/// list apart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Filter(pub(super) Vec<Test>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Test {
    Has(Vec<Step>),
    Lacks(Vec<Step>),
    Compare(Operand, Comparison, Operand),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Operand {
    /// From the item.
    Path(Vec<Step>),
    /// A string, a number or a boolean, as JSON.
    Literal(String),
}

impl Filter {
    pub(super) fn passes(&self) -> usize {
        let of_operand = |operand: &Operand| match operand {
            Operand::Path(path) => passes(path),
            Operand::Literal(_) => 0,
        };
        let of_test = |test: &Test| match test {
            Test::Has(path) | Test::Lacks(path) => passes(path),
            Test::Compare(left, _, right) => of_operand(left) + of_operand(right),
        };
        self.0.iter().map(of_test).sum()
    }

    pub(super) fn admits(&self, item: &str, pace: Pace<'_>) -> bool {
        self.0.iter().all(|test| match test {
            Test::Has(path) => first(path, item, pace).is_some(),
            Test::Lacks(path) => first(path, item, pace).is_none(),
            Test::Compare(left, comparison, right) => {
                let holds = || {
                    compare(
                        &left.value(item, pace)?,
                        *comparison,
                        &right.value(item, pace)?,
                    )
                };
                holds().unwrap_or(false)
            }
        })
    }

    /// Whether it has the form `@.key=="text"`.
    pub(super) fn is_string_equality(&self) -> bool {
        match &self.0[..] {
            [Test::Compare(Operand::Path(path), Comparison::Equal, Operand::Literal(json))] => {
                path.iter().all(|step| step.key().is_some()) && json.starts_with('"')
            }
            _ => false,
        }
    }
}

impl Operand {
    fn value<'a>(&'a self, item: &'a str, pace: Pace<'a>) -> Option<Node<'a>> {
        Some(Node::new(match self {
            Self::Path(path) => first(path, item, pace)?,
            Self::Literal(json) => json,
        }))
    }
}

/// kubectl fails on a string beside a number or a boolean, where their texts are compared here. It
/// puts `"512Mi"` above `"1Gi"`, where their values are compared here.
fn compare<'a>(left: &Node<'a>, comparison: Comparison, right: &Node<'a>) -> Option<bool> {
    let by_text = left.scalar()?.cmp(&right.scalar()?);
    let by_value = || {
        let [left, right] = [left, right].map(|it| Scalar::of(it, Reading::Any)?.value);
        match (left?, right?) {
            (Value::Number(left), Value::Number(right)) => Some(left.cmp(&right)),
            _ => None,
        }
    };
    let strings = [left, right].map(|it| it.raw().starts_with('"'));
    let order = match comparison {
        Comparison::Equal | Comparison::NotEqual if strings.contains(&true) => by_text,
        Comparison::Equal | Comparison::NotEqual => by_value().unwrap_or(by_text),
        _ => by_value().or((strings == [true; 2]).then_some(by_text))?,
    };
    Some(comparison.admits(order))
}
