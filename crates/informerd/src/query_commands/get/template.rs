//! The template of `-o jsonpath`. The rules are those of `util/jsonpath` in client-go.

use crate::terminal::go;
use anyhow::{Context, Result};
use informerd_wire::{
    json::Node,
    json_path::{BadPath, JsonPath},
};
use serde_json::Value;
use std::str::FromStr;

/// Each `range` within another takes room on the stack.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub(super) struct Template(Vec<Part>);

#[derive(Clone)]
enum Part {
    Text(String),
    Values(Path),
    Range(Path, Template),
}

/// `None` for `@`.
#[derive(Clone)]
struct Path(Option<JsonPath>);

impl FromStr for Template {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("write a template, as in jsonpath={.items[*].metadata.name}".into());
        }
        let (mut parts, mut ranges) = (Vec::new(), Vec::new());
        while let Some((before, rest)) = text.split_once('{') {
            parts.push(Part::Text(before.into()));
            let end = end_of_action(rest).ok_or("a { has no }")?;
            let action = rest[..end].trim();
            if action == "end" {
                let (path, outer) = ranges.pop().ok_or("an {end} has no {range}")?;
                let body = std::mem::replace(&mut parts, outer);
                parts.push(Part::Range(path, Self(body)));
            } else if let Some(path) = action.strip_prefix("range ") {
                ranges.push((path.trim().parse()?, std::mem::take(&mut parts)));
            } else if action.starts_with(['"', '\'']) {
                parts.push(Part::Text(
                    unquote(action).ok_or_else(|| unsupported(action))?,
                ));
            } else {
                parts.push(Part::Values(action.parse()?));
            }
            if ranges.len() > MAX_DEPTH {
                return Err(format!(
                    "more than {MAX_DEPTH} ranges are within each other"
                ));
            }
            text = &rest[end + 1..];
        }
        parts.push(Part::Text(text.into()));
        match ranges.is_empty() {
            true => Ok(Self(parts)),
            false => Err("a {range} has no {end}".into()),
        }
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "" | "@" | "$" => Ok(Self(None)),
            _ if !text.starts_with(['.', '@', '$', '[']) => Err(unsupported(text)),
            _ => Ok(Self(Some(
                text.parse().map_err(|it: BadPath| it.to_string())?,
            ))),
        }
    }
}

fn unsupported(action: &str) -> String {
    format!(
        "{{{action}}} is not supported: braces hold a path such as .spec.nodeName, a quoted text, range PATH or end"
    )
}

/// The first `}` that is not between quotes.
fn end_of_action(text: &str) -> Option<usize> {
    let (mut quote, mut chars) = (None, text.char_indices());
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (_, '\\') => _ = chars.next(),
            (Some(open), _) => quote = (open != c).then_some(open),
            (None, '"' | '\'') => quote = Some(c),
            (None, '}') => return Some(at),
            (None, _) => {}
        }
    }
    None
}

/// Takes the escapes that Go and JSON share.
fn unquote(text: &str) -> Option<String> {
    let single = text.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
    let double = single.map(|it| format!("\"{}\"", it.replace("\\'", "'").replace('"', "\\\"")));
    let json = double.as_deref().unwrap_or(text);
    serde_json::from_str(&json.replace('\t', "\\t")).ok()
}

impl Template {
    pub(super) fn render(&self, json: &str) -> Result<String> {
        let mut text = String::new();
        self.write(&Node::new(json), &mut text).map(|()| text)
    }

    fn write(&self, current: &Node<'_>, text: &mut String) -> Result<()> {
        for part in &self.0 {
            match part {
                Part::Text(own) => *text += own,
                Part::Values(path) => {
                    let values = path.find(current)?.into_iter().map(display);
                    *text += &values.collect::<Result<Vec<_>>>()?.join(" ");
                }
                Part::Range(path, body) => {
                    for item in path.find(current)? {
                        body.write(item, text)?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Path {
    /// Scripts count on `.items[0]` to fail if there is no item.
    fn find<'n, 'a>(&self, current: &'n Node<'a>) -> Result<Vec<&'n Node<'a>>> {
        let Some(path) = &self.0 else {
            return Ok(vec![current]);
        };
        let found = path.all_for_template(current);
        found.with_context(|| format!("an index of {path} is out of bounds"))
    }
}

fn display(node: &Node<'_>) -> Result<String> {
    // Go's `json.Marshal` escapes these, and they can only be within strings.
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    Ok(match serde_json::from_str(node.raw())? {
        Value::String(text) => text,
        Value::Number(number) => go::number(&number),
        other => "<>&\u{2028}\u{2029}"
            .chars()
            .fold(other.to_string(), escape),
    })
}
