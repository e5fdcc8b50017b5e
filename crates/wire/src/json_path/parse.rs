//! Reads what `util/jsonpath/parser.go` in client-go reads as one path, in each of the forms that
//! `RelaxedJSONPathExpression` in kubectl's `pkg/cmd/get/customcolumn.go` allows.

use super::{
    Step,
    filter::{Filter, Operand, Test},
};
use crate::value::Comparison;
use std::{iter, num::NonZeroUsize};

/// Also the most members of a union, and the most tests of a filter.
const MAX_STEPS: usize = 32;
const MAX_DESCENTS: usize = 3;

pub(super) fn path(text: &str) -> Option<Vec<Step>> {
    let within_braces = text.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    let mut parser = Parser {
        rest: within_braces.unwrap_or(text).trim(),
        is_in_filter: false,
    };
    let first = match parser.rest.chars().next()? {
        '$' | '@' | '.' | '[' => None,
        // Only `sortBy` takes a minus, and has removed it.
        '-' => return None,
        // A template is no path.
        _ if parser.rest.starts_with("range ") => return None,
        _ => Some(parser.field()?),
    };
    let steps = parser.steps(first)?;
    (parser.rest.is_empty() && !steps.is_empty()).then_some(steps)
}

/// `text` as a string within a filter, or as a key within brackets.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}

/// Splits a list of paths at the commas that are part of none.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    iter::from_fn(move || {
        let text = rest?;
        let comma = find_outside_brackets(text, &[',']);
        rest = comma.map(|at| &text[at + 1..]);
        Some(&text[..comma.unwrap_or(text.len())])
    })
}

/// Where the first of `signs` is that is neither escaped nor within a path's brackets.
pub(crate) fn find_outside_brackets(text: &str, signs: &[char]) -> Option<usize> {
    let (mut depth, mut quote, mut chars) = (0_usize, None, text.char_indices());
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (_, '\\') => _ = chars.next(),
            (Some(open), _) => quote = (open != c).then_some(open),
            (None, '[') => depth += 1,
            (None, ']') => depth = depth.saturating_sub(1),
            (None, '\'' | '"') if depth > 0 => quote = Some(c),
            (None, _) if depth == 0 && signs.contains(&c) => return Some(at),
            (None, _) => {}
        }
    }
    None
}

/// A method returns `None` where the text is no path.
struct Parser<'a> {
    rest: &'a str,
    is_in_filter: bool,
}

impl<'a> Parser<'a> {
    fn steps(&mut self, first: Option<Step>) -> Option<Vec<Step>> {
        if first.is_none() && !self.take("$") {
            self.take("@");
        }
        let mut steps = Vec::from_iter(first);
        loop {
            if self.take("..") {
                steps.push(Step::Descent);
                steps.extend(self.field());
            } else if self.take("[") || self.take(".[") {
                steps.push(self.subscript()?);
                self.expect("]")?;
            } else if self.take(".") {
                steps.push(self.field()?);
            } else {
                break;
            }
        }
        let descents = steps.iter().filter(|it| **it == Step::Descent).count();
        (steps.len() <= MAX_STEPS && descents <= MAX_DESCENTS).then_some(steps)
    }

    fn field(&mut self) -> Option<Step> {
        let is_in_filter = self.is_in_filter;
        let ends = |c: char| {
            c.is_whitespace() || ".,[]$@{}".contains(c) || (is_in_filter && "=!<>&|)".contains(c))
        };
        match self.until(ends) {
            "" => None,
            "*" => Some(Step::Every),
            key => Some(Step::Key(unescape_key(key))),
        }
    }

    fn subscript(&mut self) -> Option<Step> {
        if !self.is_in_filter && self.take("?(") {
            self.is_in_filter = true;
            let tests = self.several("&&", Self::test)?;
            self.is_in_filter = false;
            return self.expect(")").map(|()| Step::Filter(Filter(tests)));
        }
        let mut members = self.several(",", Self::selection)?;
        match members.len() {
            1 => members.pop(),
            _ => Some(Step::Union(members)),
        }
    }

    fn selection(&mut self) -> Option<Step> {
        if let Some(quoted) = self.quoted() {
            return Some(quoted_key(quoted));
        }
        if self.take("*") {
            return Some(Step::Every);
        }
        let bound = |text: &str| match text.trim() {
            "" => Some(None),
            number => number.parse::<isize>().ok().map(Some),
        };
        let bounds = self.until(|c| ",]".contains(c)).split(':').map(bound);
        let slice = |start, end, stride: Option<isize>| {
            let stride = NonZeroUsize::new(stride.unwrap_or(1).try_into().ok()?)?;
            Some(Step::Slice { start, end, stride })
        };
        match bounds.collect::<Option<Vec<_>>>()?[..] {
            // To kubectl, `[]` is the first item.
            [index] => Some(Step::Index(index.unwrap_or(0))),
            [start, end] => slice(start, end, None),
            [start, end, stride] => slice(start, end, stride),
            _ => None,
        }
    }

    fn test(&mut self) -> Option<Test> {
        let is_negated = self.take("!");
        let left = self.operand()?;
        self.rest = self.rest.trim_start();
        let Some((comparison, rest)) = Comparison::strip(self.rest, "==") else {
            return match (left, is_negated) {
                (Operand::Path(path), false) => Some(Test::Has(path)),
                (Operand::Path(path), true) => Some(Test::Lacks(path)),
                (Operand::Literal(_), _) => None,
            };
        };
        self.rest = rest;
        (!is_negated).then_some(Test::Compare(left, comparison, self.operand()?))
    }

    fn operand(&mut self) -> Option<Operand> {
        if let Some(quoted) = self.quoted() {
            let string = serde_json::Value::from(unescape_string(quoted)?);
            return Some(Operand::Literal(string.to_string()));
        }
        if self.rest.starts_with(['@', '$', '.']) {
            return self.steps(None).map(Operand::Path);
        }
        let word = self.until(|c| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
        let is_number = word.parse().is_ok_and(f64::is_finite);
        (is_number || word.parse::<bool>().is_ok()).then(|| Operand::Literal(word.to_owned()))
    }

    fn several<T>(&mut self, separator: &str, one: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut all = vec![one(self)?];
        while self.take(separator) {
            all.push(one(self)?);
        }
        (all.len() <= MAX_STEPS).then_some(all)
    }

    /// The text between two quotes, with its escapes.
    fn quoted(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote))?;
        let text = self.until(|c| quote.contains(c));
        self.expect(quote).map(|()| text)
    }

    /// Moves to the first character that `ends` and is not escaped.
    fn until(&mut self, ends: impl Fn(char) -> bool) -> &'a str {
        let mut is_escaped = false;
        let end = self.rest.find(|c| {
            let is_end = !is_escaped && ends(c);
            is_escaped = !is_escaped && c == '\\';
            is_end
        });
        let (text, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        text
    }

    /// Passes over any spaces, and then over `token` if that follows.
    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        let rest = self.rest.strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.take(token).then_some(())
    }
}

fn quoted_key(text: &str) -> Step {
    let mut parser = Parser {
        rest: text,
        is_in_filter: false,
    };
    let mut parts = vec![unescape_key(parser.until(|c| c == '.'))];
    while parser.take(".") {
        parts.push(unescape_key(parser.until(|c| c == '.')));
    }
    match (text, unescape_key(text)) {
        ("*", _) => Step::Every,
        (_, key) if parts.len() == 1 => Step::Key(key),
        (_, key) => Step::Dotted { key, parts },
    }
}

/// A backslash makes the next character part of the key.
fn unescape_key(text: &str) -> String {
    let mut chars = text.chars();
    let next = || match chars.next()? {
        '\\' => chars.next(),
        c => Some(c),
    };
    iter::from_fn(next).collect()
}

/// Takes the escapes of Go's `strconv.UnquoteChar`.
fn unescape_string(mut text: &str) -> Option<String> {
    let mut unescaped = String::new();
    while let Some((before, escape)) = text.split_once('\\') {
        let code = |from: usize, to: usize, radix| {
            let code = u32::from_str_radix(escape.get(from..to)?, radix).ok()?;
            Some((char::from_u32(code)?, to))
        };
        let (c, length) = match escape.chars().next()? {
            'x' => code(1, 3, 16)?,
            'u' => code(1, 5, 16)?,
            'U' => code(1, 9, 16)?,
            '0'..='7' => code(0, 3, 8)?,
            c @ ('\\' | '\'' | '"') => (c, 1),
            c => (b"\x07\x08\x0c\n\r\t\x0b"["abfnrtv".find(c)?].into(), 1),
        };
        unescaped.extend(before.chars().chain([c]));
        text = &escape[length..];
    }
    Some(unescaped + text)
}
