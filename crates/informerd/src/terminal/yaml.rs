//! YAML as kubectl prints it. No crate lays it out the same way, and scripts compare the two.
//!
//! The rules are those of `emitterc.go` and `sorter.go` in go-yaml v2.

mod style;

use self::style::Style;
use super::go;
use serde_json::{Map, Value};
use std::cmp::Ordering;

/// A string is folded at the first space after this column.
const WIDTH: usize = 80;
const INDENT: usize = 2;
/// A longer key is written as `? key`.
const MAX_SIMPLE_KEY: usize = 128;

pub(crate) fn yaml(value: &Value) -> String {
    let mut writer = Writer::default();
    writer.value(value, None);
    writer.indent(0);
    writer.text
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
    /// The line has more than indentation and the signs that count as such.
    has_content: bool,
}

impl Writer {
    /// `parent` is the indentation of the collection that holds `value`.
    fn value(&mut self, value: &Value, parent: Option<usize>) {
        let indent = parent.map_or(0, |it| it + INDENT);
        match value {
            Value::Object(members) if !members.is_empty() => self.members(members, indent),
            Value::Array(items) if !items.is_empty() => {
                // A list that follows its key is indented no further.
                let indent = parent.filter(|_| self.has_content).unwrap_or(indent);
                for item in items {
                    self.sign('-', indent);
                    self.value(item, Some(indent));
                }
            }
            Value::String(text) => self.string(text, Style::of(text), Some(indent)),
            Value::Number(number) => self.word(&go::number(number)),
            other => self.word(&other.to_string()),
        }
    }

    fn members(&mut self, members: &Map<String, Value>, indent: usize) {
        // `sort_by` may panic, since go-yaml's order is not a total one.
        let mut keys = Vec::<&String>::with_capacity(members.len());
        for key in members.keys() {
            keys.insert(
                keys.partition_point(|it| natural_order(it, key).is_lt()),
                key,
            );
        }
        for key in keys {
            if key.len() <= MAX_SIMPLE_KEY && !key.contains(['\n', '\r']) {
                self.indent(indent);
                self.string(key, Style::of(key), None);
                self.push(':');
            } else {
                self.sign('?', indent);
                self.string(key, Style::of(key), Some(indent + INDENT));
                self.sign(':', indent);
            }
            self.value(&members[key], Some(indent));
        }
    }

    /// Without an `indent`, the string stays on one line.
    fn string(&mut self, text: &str, style: Style, indent: Option<usize>) {
        let quote = match style {
            Style::Literal => return self.literal(text, indent.unwrap_or_default()),
            Style::Plain => "",
            Style::SingleQuoted => "'",
            Style::DoubleQuoted => "\"",
        };
        self.word(quote);
        for (at, c) in text.char_indices() {
            let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
            let may_fold = c == ' '
                && self.column > WIDTH
                && !(before.is_empty() || before.ends_with(' ') || after.is_empty())
                && (style == Style::DoubleQuoted || !after.starts_with(' '));
            match (indent.filter(|_| may_fold), style) {
                (Some(indent), _) => {
                    self.indent(indent);
                    self.push_str(if after.starts_with(' ') { "\\" } else { "" });
                }
                (None, Style::SingleQuoted) if c == '\'' => self.push_str("''"),
                (None, Style::DoubleQuoted) => self.push_str(&style::escape(c)),
                (None, _) => self.push(c),
            }
        }
        self.push_str(quote);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.word(if text.starts_with([' ', '\n']) {
            "|2"
        } else {
            "|"
        });
        match text.strip_suffix('\n') {
            None => self.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => self.push('+'),
            Some(_) => {}
        }
        self.push('\n');
        for line in text.split_inclusive('\n') {
            if line != "\n" {
                self.indent(indent);
            }
            self.push_str(line);
        }
    }

    fn sign(&mut self, sign: char, indent: usize) {
        self.indent(indent);
        self.push(sign);
        self.has_content = false;
    }

    /// Moves to `column`, on a new line unless this one is still blank.
    fn indent(&mut self, column: usize) {
        if self.has_content || self.column > column {
            self.push('\n');
        }
        self.push_str(&" ".repeat(column - self.column));
        self.has_content = false;
    }

    fn word(&mut self, word: &str) {
        if self.column > 0 && !self.text.ends_with(' ') {
            self.push(' ');
        }
        self.push_str(word);
    }

    fn push_str(&mut self, text: &str) {
        text.chars().for_each(|c| self.push(c));
    }

    fn push(&mut self, c: char) {
        self.text.push(c);
        self.has_content = c != '\n';
        self.column = if self.has_content { self.column + 1 } else { 0 };
    }
}

/// Letters come after other characters, and digits count as numbers.
fn natural_order(a: &str, b: &str) -> Ordering {
    let mut pairs = a.char_indices().zip(b.chars());
    let Some(((at, x), y)) = pairs.find(|((_, x), y)| x != y) else {
        return a.len().cmp(&b.len());
    };
    if x.is_alphabetic() || y.is_alphabetic() {
        return (x.is_alphabetic(), x).cmp(&(y.is_alphabetic(), y));
    }
    let mut earlier = a[..at].bytes().rev().take_while(u8::is_ascii_digit);
    let start = i64::from((x == '0' || y == '0') && earlier.any(|it| it != b'0'));
    let number = |text: &str| {
        let digits = text[at..].bytes().take_while(u8::is_ascii_digit);
        digits.fold((start, 0), |(sum, count), digit| {
            (
                sum.wrapping_mul(10).wrapping_add((digit - b'0').into()),
                count + 1,
            )
        })
    };
    (number(a), x).cmp(&(number(b), y))
}
