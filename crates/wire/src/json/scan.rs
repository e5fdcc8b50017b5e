//! Steps through the members of JSON objects and arrays. serde can give either a value's text or
//! its members, but not both in one pass. It still checks each value that is skipped.

use serde::de::IgnoredAny;
use std::borrow::Cow;

/// A position in JSON text. A method returns `None` where the text isn't JSON.
pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

/// An object or an array that the scanner is in.
pub(super) struct Container {
    close: u8,
    has_members: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// Enters the next value, which must be an object or an array.
    pub(super) fn open(&mut self) -> Option<Container> {
        let close = match self.peek()? {
            b'{' => b'}',
            b'[' => b']',
            _ => return None,
        };
        self.at += 1;
        Some(Container {
            close,
            has_members: false,
        })
    }

    /// Moves to the next member's value and returns its key, which is empty in an array. After the
    /// last member it leaves the container, and returns `Some(None)`.
    pub(super) fn next_key(&mut self, container: &mut Container) -> Option<Option<Cow<'a, str>>> {
        if self.take(container.close).is_some() {
            return Some(None);
        }
        if std::mem::replace(&mut container.has_members, true) {
            self.take(b',')?;
        }
        if container.close == b']' {
            return Some(Some(Cow::Borrowed("")));
        }
        self.peek()?;
        let mut strings = serde_json::Deserializer::from_str(&self.text[self.at..]).into_iter();
        let Key(key) = strings.next()?.ok()?;
        self.at += strings.byte_offset();
        self.take(b':').map(|()| Some(key))
    }

    /// Passes over the next value, and returns its text.
    pub(super) fn skip_value(&mut self) -> Option<&'a str> {
        self.peek()?;
        let start = self.at;
        let mut values = serde_json::Deserializer::from_str(&self.text[start..]).into_iter();
        let IgnoredAny = values.next()?.ok()?;
        self.at += values.byte_offset();
        Some(self.text_since(start))
    }

    /// Where the next value begins, if it is an object or an array.
    pub(super) fn container_start(&mut self) -> Option<usize> {
        matches!(self.peek()?, b'{' | b'[').then_some(self.at)
    }

    pub(super) fn text_since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    pub(super) fn is_at_end(&mut self) -> bool {
        self.peek().is_none()
    }

    fn take(&mut self, expected: u8) -> Option<()> {
        (self.peek()? == expected).then(|| self.at += 1)
    }

    /// The next byte that isn't white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }
}

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
