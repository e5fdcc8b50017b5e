//! A view into JSON text that parses only the levels that are visited, so an object may nest to
//! any depth and every value can be copied byte for byte.

mod members;
mod scan;

pub use self::members::{Members, Pace, UNPACED};

use self::scan::Scanner;
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, cell::OnceCell, ops::Range};

#[derive(Debug)]
pub struct Node<'a> {
    raw: &'a str,
    children: OnceCell<Vec<Child<'a>>>,
}

/// A member of an object, or with an empty key an item of an array.
type Child<'a> = (Cow<'a, str>, Node<'a>);

impl<'a> Node<'a> {
    /// Text that isn't JSON gives a node without children.
    pub fn new(raw: &'a str) -> Self {
        let children = OnceCell::new();
        Self { raw, children }
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Option<Self> {
        Some(Self::new(str::from_utf8(bytes).ok()?.trim_ascii()))
    }

    pub fn raw(&self) -> &'a str {
        self.raw
    }

    pub fn members(&self) -> &[Child<'a>] {
        self.read_ahead(1)
    }

    /// Parses `levels` levels in one pass over the text, where visiting them one after the other
    /// would take a pass for each. It has no effect once the members have been read.
    pub fn read_ahead(&self, levels: usize) -> &[Child<'a>] {
        self.children
            .get_or_init(|| read_children(self.raw, levels).unwrap_or_default())
    }

    /// The member called `key` of the object in `text`, which is read only as far as that member.
    pub fn find(text: &'a str, key: &str) -> Option<Self> {
        Self::find_nested(text, [key])
    }

    /// Like [`Self::find`], with each of `keys` in the member that the key before it names.
    pub(crate) fn find_nested<'k>(
        text: &'a str,
        keys: impl IntoIterator<Item = &'k str>,
    ) -> Option<Self> {
        let mut scanner = Scanner::new(text);
        for key in keys {
            let mut members = scanner.open()?;
            while scanner.next_key(&mut members)?? != key {
                scanner.skip_value()?;
            }
        }
        scanner.skip_value().map(Self::new)
    }

    /// Like [`Self::get`], and keeps what has been parsed of the member.
    pub fn into_member(self, key: &str) -> Option<Self> {
        self.members();
        let (_, value) = self
            .children
            .into_inner()?
            .into_iter()
            .find(|(name, _)| name == key)?;
        Some(value).filter(|value| value.raw != "null")
    }

    pub fn into_items(self) -> impl Iterator<Item = Self> {
        self.members();
        self.children
            .into_inner()
            .into_iter()
            .flatten()
            .map(|(_, item)| item)
    }

    pub fn items(&self) -> impl Iterator<Item = &Self> {
        self.members().iter().map(|(_, item)| item)
    }

    /// The member called `key`, unless it is `null`.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let (_, value) = self.members().iter().find(|(name, _)| name == key)?;
        Some(value).filter(|value| value.raw != "null")
    }

    /// Follows a dotted path.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    /// The items of the array at `path`.
    pub fn each(&self, path: &str) -> impl Iterator<Item = &Self> {
        self.at(path).into_iter().flat_map(Self::items)
    }

    pub fn string(&self) -> Option<Cow<'a, str>> {
        string(self.raw)
    }

    /// The text of a string, a number or a boolean.
    pub(crate) fn scalar(&self) -> Option<Cow<'a, str>> {
        match self.raw.as_bytes().first()? {
            b'{' | b'[' | b'n' => None,
            b'"' => self.string(),
            _ => Some(self.raw.into()),
        }
    }

    /// The string at `path`.
    pub fn text(&self, path: &str) -> Option<Cow<'a, str>> {
        self.at(path)?.string()
    }

    /// The integer at `path`.
    pub fn integer(&self, path: &str) -> Option<i64> {
        self.at(path)?.raw.parse().ok()
    }

    /// A copy of this object in which the member `key` has another value, or is left out.
    pub fn with(&self, key: &str, value: Option<&str>) -> Vec<u8> {
        let mut copied = 0;
        let members = self.members().iter().filter_map(|(name, old)| {
            let span = self.span_of(old);
            let label = self.raw[copied..span.start].trim_start_matches(|c| c != '"');
            copied = span.end;
            Some([label, if name == key { value? } else { old.raw }])
        });
        let mut out = vec![b'{'];
        write_each(&mut out, members, |out, member| put(out, &member));
        out.push(b'}');
        out
    }

    /// Where `inner`, which must be a node within this one, lies in this one's text.
    pub fn span_of(&self, inner: &Self) -> Range<usize> {
        let start = inner.raw.as_ptr().addr() - self.raw.as_ptr().addr();
        start..start + inner.raw.len()
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn string(raw: &str) -> Option<Cow<'_, str>> {
    serde_json::from_str(raw).ok().map(|Text(text)| text)
}

fn read_children(text: &str, levels: usize) -> Option<Vec<Child<'_>>> {
    let mut scanner = Scanner::new(text);
    let children = scan_children(&mut scanner, levels)?;
    scanner.is_at_end().then_some(children)
}

fn scan_children<'a>(scanner: &mut Scanner<'a>, levels: usize) -> Option<Vec<Child<'a>>> {
    let (mut container, mut children) = (scanner.open()?, Vec::new());
    while let Some(key) = scanner.next_key(&mut container)? {
        let value = match scanner.container_start().filter(|_| levels > 1) {
            Some(start) => Node {
                children: scan_children(scanner, levels - 1)?.into(),
                raw: scanner.text_since(start),
            },
            None => Node::new(scanner.skip_value()?),
        };
        children.push((key, value));
    }
    Some(children)
}

/// Appends each of `parts`.
pub fn put(out: &mut Vec<u8>, parts: &[&str]) {
    for part in parts {
        out.extend_from_slice(part.as_bytes());
    }
}

/// Appends `items`, with commas between them.
pub(crate) fn write_each<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write_item: impl FnMut(&mut Vec<u8>, T),
) {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_item(out, item);
    }
}

pub(crate) fn to_vec(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("structs of strings and integers always serialize")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_bytes() {
        let node = Node::new(r#"{"a":{"b":"\u003c","n":null,"c":[1.50,2]}}"#);
        assert_eq!(node.text("a.b").as_deref(), Some("<"));
        assert!(node.at("a.n").is_none());
        let array = node.at("a.c").unwrap();
        assert_eq!(&node.raw()[node.span_of(array)], "[1.50,2]");
        assert_eq!(node.each("a.c").count(), 2);
    }

    #[test]
    fn an_edit_leaves_other_members_as_they_were() {
        let node = Node::new(r#"{"a":1,"\u003c":{"a":2.0}}"#);
        assert_eq!(
            node.with("a", Some("[]")),
            br#"{"a":[],"\u003c":{"a":2.0}}"#
        );
        assert_eq!(node.with("a", None), br#"{"\u003c":{"a":2.0}}"#);
    }

    #[test]
    fn depth_is_no_obstacle() {
        let (open, close) = ("[".repeat(100_000), "]".repeat(100_000));
        let text = format!(r#"{{"deep":{open}{close},"n":1}}"#);
        assert_eq!(Node::new(&text).integer("n"), Some(1));
    }

    #[test]
    fn reading_ahead_agrees_with_serde_on_every_small_edit() {
        fn value(node: &Node<'_>) -> serde_json::Value {
            let members = node.members().iter();
            match node.raw().trim_start().chars().next() {
                Some('{') => members
                    .map(|(key, member)| (key.clone(), value(member)))
                    .collect(),
                Some('[') => node.items().map(value).collect(),
                _ => serde_json::from_str(node.raw()).unwrap(),
            }
        }
        let text = r#"{"a": [1,{"b\n":-2.5e3,"c":[]},"]"] ,"d":{"e":true}}"#;
        let replacements = ["", ",", ":", "]", "}", "[", "{", "\"", " ", "1", "\\"];
        for (at, new) in (0..text.len()).flat_map(|at| replacements.map(|new| (at, new))) {
            let edited = [&text[..at], new, &text[at + 1..]].concat();
            let expected = serde_json::from_str::<serde_json::Value>(&edited).ok();
            for levels in 1..=5 {
                let node = Node::new(&edited);
                let found = (!node.read_ahead(levels).is_empty()).then(|| value(&node));
                assert_eq!(found, expected, "{edited}");
            }
        }
    }

    #[test]
    fn cut_text_has_no_members() {
        assert!(Node::new(r#"{"a":1,"b":"#).get("a").is_none());
    }
}
