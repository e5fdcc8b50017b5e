//! Indented JSON, for people at a terminal.

use crate::parameters::Parameters;
use memchr::memchr2;

/// Whether the query or the `User-Agent` makes the apiserver indent its answer: see `isPrettyPrint`
/// in its `pkg/endpoints/handlers/negotiation/negotiate.go`.
pub fn wanted(query: &Parameters<'_>, user_agent: &[u8]) -> bool {
    match query.text("pretty") {
        Some(value) => matches!(value, "1" | "t" | "T" | "true" | "True" | "TRUE"),
        None => ["curl", "Wget", "Mozilla/5.0"]
            .iter()
            .any(|agent| user_agent.starts_with(agent.as_bytes())),
    }
}

/// Indents a stream of compact JSON as Go's `json.Indent` does, and leaves its values untouched.
#[derive(Debug, Default)]
pub struct Indenter {
    depth: usize,
    place: Place,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Place {
    #[default]
    BetweenTokens,
    /// At the start of an object or array, which stays on one line if it is empty.
    JustOpened,
    InString,
    AfterBackslash,
}

impl Indenter {
    /// Consumes `compact` until it is empty or `out` holds `enough` bytes: the indentation of a
    /// deep object can be thousands of times its size.
    pub fn indent(&mut self, compact: &mut &[u8], out: &mut Vec<u8>, enough: usize) {
        let mut rest = *compact;
        while out.len() < enough && !rest.is_empty() {
            let text = &rest[..rest.len().min(enough - out.len())];
            let consumed = match self.place {
                Place::InString => self.copy_string(text, 0, out),
                Place::AfterBackslash => self.copy_string(text, 1, out),
                _ if text[0].is_ascii_whitespace() => 1,
                _ => self.write_token(text, out),
            };
            rest = &rest[consumed..];
        }
        *compact = rest;
    }

    /// Writes a string or one byte from the start of `text`, and returns how much that was.
    fn write_token(&mut self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let byte = text[0];
        let closes = matches!(byte, b'}' | b']');
        self.depth = self.depth.saturating_sub(closes.into());
        if closes != (self.place == Place::JustOpened) {
            self.write_line_break(out);
        }
        self.place = Place::BetweenTokens;
        match byte {
            b'"' => return self.copy_string(text, 1, out),
            b':' => out.extend_from_slice(b": "),
            b',' => {
                out.push(byte);
                self.write_line_break(out);
            }
            b'{' | b'[' => {
                out.push(byte);
                self.depth += 1;
                self.place = Place::JustOpened;
            }
            _ => out.push(byte),
        }
        1
    }

    /// Copies `text` through the first quote or backslash after `skipped` bytes, and returns how
    /// much that was.
    fn copy_string(&mut self, text: &[u8], skipped: usize, out: &mut Vec<u8>) -> usize {
        let length;
        (length, self.place) = match memchr2(b'"', b'\\', &text[skipped..]).map(|at| skipped + at) {
            Some(at) if text[at] == b'"' => (at + 1, Place::BetweenTokens),
            Some(at) => (at + 1, Place::AfterBackslash),
            None => (text.len(), Place::InString),
        };
        out.extend_from_slice(&text[..length]);
        length
    }

    fn write_line_break(&self, out: &mut Vec<u8>) {
        let end = out.len() + 1 + 2 * self.depth;
        // A copy of a fixed length takes no call, and is enough for most lines.
        out.extend_from_slice(b"\n                               ");
        out.resize(end, b' ');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indents_across_chunks() {
        let deep = format!("{}7{}", "[".repeat(20), "]".repeat(20));
        let compact =
            format!(r#"{{"a":[1,{{}},[],{{"b":"\\\",{{:\\"}}],"c":null,"d":{deep},"e":""}}"#);
        let value: serde_json::Value = serde_json::from_str(&compact).unwrap();
        for (size, enough) in (1..9).flat_map(|size| [1, 2, 5, usize::MAX].map(|it| (size, it))) {
            let (mut indenter, mut whole) = (Indenter::default(), Vec::new());
            for mut chunk in compact.as_bytes().chunks(size) {
                while !chunk.is_empty() {
                    let mut out = Vec::new();
                    indenter.indent(&mut chunk, &mut out, enough);
                    whole.extend(out);
                }
            }
            assert_eq!(String::from_utf8(whole).unwrap(), format!("{value:#}"));
        }
    }
}
