use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Serializer, ser::PrettyFormatter};
use std::{
    fmt::Display,
    io::{self, IsTerminal},
};

/// Escapes each character that a terminal would act on, or would not show.
pub(crate) fn plain(text: impl Display) -> String {
    let mut plain = String::new();
    for c in text.to_string().chars() {
        match is_shown(c) {
            true => plain.push(c),
            false => plain.extend(c.escape_debug()),
        }
    }
    plain
}

/// Like [`plain`], but it keeps line feeds and tabs.
pub(crate) fn plain_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(plain).join("\t");
    text.split('\n').map(line).join("\n")
}

/// JSON as kubectl indents it, with JSON's own escapes for what [`plain`] escapes.
pub(crate) fn json(value: &impl Serialize) -> Result<String> {
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(b"    ");
    value.serialize(&mut Serializer::with_formatter(&mut bytes, formatter))?;
    Ok(escape_json(str::from_utf8(&bytes)?))
}

/// Like [`json`], but on one line.
pub(crate) fn json_line(value: &impl Serialize) -> Result<String> {
    Ok(escape_json(&serde_json::to_string(value)?))
}

/// Leaves the text as it is for a script. For a terminal, it keeps only line feeds and tabs.
pub(crate) fn exact(text: String) -> String {
    match io::stdout().is_terminal() {
        true => plain_lines(&text),
        false => text,
    }
}

fn escape_json(json: &str) -> String {
    let mut text = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        // Within a string, serde has escaped the line feeds.
        if is_shown(c) || c == '\n' {
            text.push(c);
        } else {
            let mut units = [0; 2];
            let units = c.encode_utf16(&mut units).iter();
            text.extend(units.map(|unit| format!("\\u{unit:04x}")));
        }
    }
    text + "\n"
}

fn is_shown(c: char) -> bool {
    matches!(c, ' '..='~') || c.escape_debug().len() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_json_means_the_same() {
        let text = "\u{1b}[2J\u{7f}\u{9b}\u{202e}\u{e0041}\n\"é日";
        let printed = json(&[text]).unwrap();
        let escaped = r#""\u001b[2J\u007f\u009b\u202e\udb40\udc41\n\"é日""#;
        assert_eq!(printed, format!("[\n    {escaped}\n]\n"));
        assert_eq!(serde_json::from_str(&printed).ok(), Some([text.to_owned()]));
    }
}
