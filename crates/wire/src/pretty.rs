//! Indented JSON, for people at a terminal.

use crate::parameters::Parameters;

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
    in_string: bool,
    escaped: bool,
    /// The last byte opened an object or array, which stays on one line if it is empty.
    just_opened: bool,
}

impl Indenter {
    /// Consumes `compact` until it is empty or `out` holds `enough` bytes: the indentation of a
    /// deep object can be thousands of times its size.
    pub fn indent(&mut self, compact: &mut &[u8], out: &mut Vec<u8>, enough: usize) {
        while out.len() < enough
            && let Some(&byte) = compact.split_off_first()
        {
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                out.push(byte);
            } else if !byte.is_ascii_whitespace() {
                self.write_syntax(byte, out);
            }
        }
    }

    fn write_syntax(&mut self, byte: u8, out: &mut Vec<u8>) {
        let closes = matches!(byte, b'}' | b']');
        self.depth = self.depth.saturating_sub(closes.into());
        if closes != self.just_opened {
            self.write_line_break(out);
        }
        out.push(byte);
        self.just_opened = matches!(byte, b'{' | b'[');
        self.depth += usize::from(self.just_opened);
        match byte {
            b',' => self.write_line_break(out),
            b':' => out.push(b' '),
            b'"' => self.in_string = true,
            _ => {}
        }
    }

    fn write_line_break(&self, out: &mut Vec<u8>) {
        out.push(b'\n');
        out.resize(out.len() + 2 * self.depth, b' ');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indents_across_chunks() {
        let compact = r#"{"a":[1,{},[],{"b":"\\\",{:\\"}],"c":null}"#;
        let (mut indenter, mut out) = (Indenter::default(), Vec::new());
        for mut chunk in compact.as_bytes().chunks(3) {
            indenter.indent(&mut chunk, &mut out, usize::MAX);
        }
        let value: serde_json::Value = serde_json::from_str(compact).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), format!("{value:#}"));
    }
}
