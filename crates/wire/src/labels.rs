//! Label selectors, as `Parse` reads them in apimachinery's `pkg/labels/selector.go`.

use crate::path::is_dns_subdomain;
use std::{collections::BTreeSet, iter::Peekable};

/// Requirements that must all hold. A selector without any matches every object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub key: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    Present,
    Absent,
    In(BTreeSet<String>),
    /// The label has none of these values, or is absent.
    NotIn(BTreeSet<String>),
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    pub fn parse(text: &str) -> Option<Self> {
        let mut tokens = Tokens(text).peekable();
        let mut requirements = Vec::new();
        while tokens.peek().is_some() {
            if !requirements.is_empty() {
                tokens.next_if_eq(&",")?;
            }
            requirements.push(requirement(&mut tokens)?);
        }
        Some(Self(requirements))
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// Whether every object that this selector matches is sure to match `wider` too.
    pub fn implies(&self, wider: &Self) -> bool {
        let follows = |it: &Requirement| {
            self.0
                .iter()
                .any(|own| own.key == it.key && own.test.implies(&it.test))
        };
        wider.0.iter().all(follows)
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|each| each.test.passes(label(&each.key)))
    }
}

impl Test {
    fn implies(&self, wider: &Self) -> bool {
        match (self, wider) {
            (Self::In(values), _) => values.iter().all(|it| wider.passes(Some(it))),
            (Self::Absent, _) => wider.passes(None),
            (Self::NotIn(more), Self::NotIn(fewer)) => more.is_superset(fewer),
            (Self::Above(high), Self::Above(low)) | (Self::Below(low), Self::Below(high)) => {
                high >= low
            }
            (Self::Present | Self::Above(_) | Self::Below(_), Self::Present) => true,
            _ => false,
        }
    }

    fn passes(&self, value: Option<&str>) -> bool {
        let number = || value?.parse::<i64>().ok();
        match self {
            Self::Present => value.is_some(),
            Self::Absent => value.is_none(),
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
const SYMBOLS: [&str; 9] = ["!=", "==", "!", "=", "(", ")", ",", "<", ">"];

/// Splits a selector into symbols and words.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start_matches(SPACE);
        let ends_word = |c| SPACE.contains(&c) || "!=(),<>".contains(c);
        let length = match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => symbol.len(),
            None => text.find(ends_word).unwrap_or(text.len()),
        };
        let (token, rest) = text.split_at(length);
        self.0 = rest;
        Some(token).filter(|token| !token.is_empty())
    }
}

fn requirement(tokens: &mut Peekable<Tokens<'_>>) -> Option<Requirement> {
    let negated = tokens.next_if_eq(&"!").is_some();
    let key = tokens.next().filter(|key| is_key(key))?.to_owned();
    let test = match tokens.next_if(|&token| token != ",") {
        None if negated => Test::Absent,
        None => Test::Present,
        Some(_) if negated => return None,
        Some("=" | "==") => Test::In([operand(tokens)?].into()),
        Some("!=") => Test::NotIn([operand(tokens)?].into()),
        Some("in") => Test::In(set(tokens)?),
        Some("notin") => Test::NotIn(set(tokens)?),
        Some(">") => Test::Above(operand(tokens)?.parse().ok()?),
        Some("<") => Test::Below(operand(tokens)?.parse().ok()?),
        Some(_) => return None,
    };
    Some(Requirement { key, test })
}

fn operand(tokens: &mut Peekable<Tokens<'_>>) -> Option<String> {
    match tokens.next_if(|&token| token != ",") {
        None => Some(String::new()),
        Some(word) => is_name(word).then(|| word.to_owned()),
    }
}

/// A stray comma stands for the empty value. `parseIdentifiersList` in that Go file takes commas
/// two at a time, and rejects a pair right before the closing parenthesis.
fn set(tokens: &mut Peekable<Tokens<'_>>) -> Option<BTreeSet<String>> {
    tokens.next_if_eq(&"(")?;
    let mut values = BTreeSet::new();
    if tokens.peek() == Some(&")") {
        values.insert(String::new());
    }
    while tokens.next_if_eq(&")").is_none() {
        match tokens.next()? {
            "," => {
                let doubled = tokens.next_if_eq(&",").is_some();
                let last = tokens.peek() == Some(&")");
                if doubled && last {
                    return None;
                }
                if doubled || last || values.is_empty() {
                    values.insert(String::new());
                }
            }
            word if is_name(word) && matches!(tokens.peek(), Some(&("," | ")"))) => {
                values.insert(word.to_owned());
            }
            _ => return None,
        }
    }
    Some(values)
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name(name),
        None => is_name(key),
    }
}

fn is_name(name: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(selector: &str) -> bool {
        let labels = [("app", "web"), ("n", "7"), ("empty", ""), ("in", "in")];
        let selector = LabelSelector::parse(selector).expect(selector);
        selector.matches(|key| Some(labels.iter().find(|label| label.0 == key)?.1))
    }

    #[test]
    fn every_operator_selects() {
        let selectors = " |app|!x|app==web|x!=y|empty=|empty in ()|empty in (v,,,)|in in (in)\
                         |app in(a, web), n>05 ,n<8|x notin (y)|a.b/c!=";
        for selector in selectors.split('|') {
            assert!(selects(selector), "{selector}");
        }
        for selector in "x|!app|app=|app=web,app=db|app>1|n>7|x in ()".split('|') {
            assert!(!selects(selector), "{selector}");
        }
    }

    #[test]
    fn bad_syntax_is_refused() {
        let selectors = "k=v,|,k|!k=v|k=v=w|k>=5|k IN (v)|k in v|k>-1|k>|k in (v,,)|k in (,,)\
                         |k in (a b)|k in (a|A/b|k=v\0|a b|k= =v";
        for selector in selectors.split('|') {
            assert_eq!(LabelSelector::parse(selector), None, "{selector}");
        }
    }
}
