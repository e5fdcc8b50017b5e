//! How a string is quoted. See `encode.go`, `resolve.go` and `emitterc.go` in go-yaml v2.

use jiff::civil::Date;

/// What YAML 1.1 reads as a boolean, a null or a float.
const WORDS: [&str; 38] = [
    "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON", "n", "N", "no", "No",
    "NO", "false", "False", "FALSE", "off", "Off", "OFF", "~", "null", "Null", "NULL", ".nan",
    ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

impl Style {
    pub(super) fn of(text: &str) -> Self {
        let is_multiline = text.contains('\n');
        if !text.chars().all(|c| c == '\n' || is_printable(c)) {
            Self::DoubleQuoted
        } else if is_multiline && !text.ends_with(' ') && !text.contains(" \n") {
            Self::Literal
        } else if is_multiline || reads_as_other_type(text) {
            Self::DoubleQuoted
        } else if has_indicator(text) {
            Self::SingleQuoted
        } else {
            Self::Plain
        }
    }
}

/// A character as it is written between double quotes.
pub(super) fn escape(c: char) -> String {
    let named = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{2028}\u{2029}".chars();
    match named.zip("0abtnvfre\"\\NLP".chars()).find(|it| it.0 == c) {
        Some((_, name)) => format!("\\{name}"),
        None if is_printable(c) => c.into(),
        None => match u32::from(c) {
            code @ ..0x100 => format!("\\x{code:02X}"),
            code @ ..0x10000 => format!("\\u{code:04X}"),
            code => format!("\\U{code:08X}"),
        },
    }
}

/// go-yaml also prints Unicode's two separators, which parsers disagree about.
fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(c, '\u{feff}' | '\u{2028}' | '\u{2029}')
}

fn has_indicator(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "]
            .iter()
            .any(|it| text.starts_with(it))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

fn reads_as_other_type(text: &str) -> bool {
    let may_be_number = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    text.is_empty()
        || WORDS.contains(&text)
        || (may_be_number
            && (is_number(&text.replace('_', "")) || is_base_60(text) || is_time(text)))
}

fn is_number(text: &str) -> bool {
    let unsigned = text
        .strip_prefix(['+', '-'])
        .unwrap_or(text)
        .to_ascii_lowercase();
    let has_radix = |(prefix, radix)| {
        let digits = unsigned.strip_prefix(prefix);
        digits.is_some_and(|it| u64::from_str_radix(it, radix).is_ok())
    };
    text.parse().is_ok_and(f64::is_finite)
        || [("0x", 16), ("0o", 8), ("0b", 2)]
            .into_iter()
            .any(has_radix)
}

/// Such as `1:30`.
fn is_base_60(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_digits = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '_');
    whole.split_once(':').is_some_and(|(first, rest)| {
        let is_place =
            |it: &str| matches!(it.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
        first.starts_with(|c: char| c.is_ascii_digit())
            && is_digits(first)
            && is_digits(fraction)
            && rest.split(':').all(is_place)
    })
}

/// A date, alone or with a time. That has a zone if it follows a `T`, and else none.
fn is_time(text: &str) -> bool {
    let (date, time) = text.split_at(text.find(['T', 't', ' ']).unwrap_or(text.len()));
    let shape = String::from_iter(time.split(|c: char| c.is_ascii_digit()));
    let shapes = ["", " ::", "T::Z", "T::+:", "T::-:"];
    date.find('-') == Some(4)
        && Date::strptime("%Y-%m-%d", date).is_ok()
        && shapes.contains(&&*shape.replace("::.", "::").replace('t', "T"))
}
