use super::{Number, Reading, Text, Value, duration};
use crate::json::Node;
use jiff::{SignedDuration, Timestamp, civil, fmt::temporal::Pieces};
use std::cmp::Ordering;

/// A field or a cell, both as it is written and by its meaning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    pub text: String,
    /// `None` for a cell that only says that there is no value, such as `<none>`.
    pub value: Option<Value>,
    kind: Kind,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A number or a quantity.
    Number,
    Duration,
    /// A value such as `5m`, which is a quantity when compared with a quantity, and a duration when
    /// compared with a duration.
    NumberOrDuration,
    Time,
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Origin {
    JsonNumber,
    /// A string that may only happen to spell a number, as `007` and `1.10` do.
    Identifier,
    Other,
}

/// Whether two values have an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Yes,
    /// They have an order only if an ambiguous value such as `5m` is of the other's kind, which
    /// can't be told.
    Perhaps,
    No,
}

impl Scalar {
    /// Returns `None` unless `node` is a string, a number or a boolean.
    pub(crate) fn of(node: &Node<'_>, reading: Reading) -> Option<Self> {
        let text = node.scalar()?;
        if node.raw().starts_with(['"', 't', 'f']) {
            return Some(Self::parse(text, reading));
        }
        let reading = match reading {
            Reading::Seconds => Reading::Seconds,
            _ => Reading::Any,
        };
        Some(Self {
            origin: Origin::JsonNumber,
            ..Self::parse(text, reading)
        })
    }

    /// Reads a string. It can spell a number, since quantities are strings.
    pub fn parse(text: impl Into<String>, reading: Reading) -> Self {
        let text: String = text.into();
        let has_unit = text.ends_with(char::is_alphabetic);
        let (value, kind) = match reading {
            Reading::Name => Some((Value::Text(Text::name(&text)), Kind::Text)),
            Reading::Version => Some((Value::Text(Text::version(&text)), Kind::Text)),
            Reading::Label if !has_unit => None,
            Reading::Seconds if !has_unit => span(&format!("{text}s")).or_else(|| meaning(&text)),
            Reading::Seconds => span(&text).or_else(|| meaning(&text)),
            Reading::Quantity => Number::parse(&text)
                .map(|it| (Value::Number(it), Kind::Number))
                .or_else(|| meaning(&text)),
            Reading::Label | Reading::Any => meaning(&text),
        }
        .unwrap_or_else(|| (Value::Text(Text::any(&text)), Kind::Text));
        let origin = match reading {
            Reading::Name | Reading::Version | Reading::Label => Origin::Identifier,
            Reading::Any if kind == Kind::Number && !has_unit => Origin::Identifier,
            _ => Origin::Other,
        };
        let value = Some(value);
        Self {
            text,
            value,
            kind,
            origin,
        }
    }

    /// An age has its exact value, of which its `text` is only the largest units.
    pub(crate) fn age(text: String, age: SignedDuration) -> Self {
        Self {
            text,
            value: Some(Value::Number(Number::of_duration(age))),
            kind: Kind::Duration,
            origin: Origin::Other,
        }
    }

    /// The time that is `offset` after `now`.
    pub(crate) fn time(text: String, now: Timestamp, offset: SignedDuration) -> Self {
        Self {
            text,
            value: Some(Value::Time(now.as_duration().saturating_add(offset))),
            kind: Kind::Time,
            origin: Origin::Other,
        }
    }

    /// The number that Go leaves out of an object.
    pub(crate) fn zero() -> Self {
        Self::of(&Node::new("0"), Reading::Any).expect("it is a number")
    }

    pub fn heap_size(&self) -> usize {
        self.text.capacity() + self.value.as_ref().map_or(0, Value::heap_size)
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn is_json_number(&self) -> bool {
        self.origin == Origin::JsonNumber
    }

    pub(crate) fn is_identifier(&self) -> bool {
        self.origin == Origin::Identifier
    }

    /// Whether it is text such as `http`, and not such as `1/2` or `v1.33.2`.
    pub fn is_word(&self) -> bool {
        self.kind == Kind::Text && self.digits().is_none()
    }

    /// Two identifiers are equal only if they are spelled alike.
    pub(crate) fn equals(&self, other: &Self) -> bool {
        self.text == other.text
            || (self.kind != Kind::Text
                && self.value == other.value
                && !(self.is_identifier() && other.is_identifier())
                && self.order(other).is_some())
    }

    /// Values have an order only with their like, so that the port `http` is not above 1024.
    pub(crate) fn order(&self, other: &Self) -> Option<Ordering> {
        match (self.value.as_ref()?, other.value.as_ref()?) {
            (Value::Number(a), Value::Number(b)) => {
                let kinds = [self.kind, other.kind];
                let clash = kinds.contains(&Kind::Number) && kinds.contains(&Kind::Duration);
                (!clash || a.is_zero() || b.is_zero()).then(|| a.cmp(b))
            }
            (Value::Time(a), Value::Time(b)) => Some(a.cmp(b)),
            (Value::Time(_), _) => is_day_or_month(&other.text).then(|| self.text.cmp(&other.text)),
            (_, Value::Time(_)) => is_day_or_month(&self.text).then(|| self.text.cmp(&other.text)),
            (Value::Text(a), Value::Text(b)) => match (self.digits(), other.digits()) {
                (Some(_), Some(_)) if self.has_v() != other.has_v() => self.version_order(other),
                (None, Some(_)) if !other.has_v() || self.text.is_empty() => None,
                _ => Some(a.cmp(b)),
            },
            // A version with one dot reads as a number.
            (Value::Text(_), _) if !self.has_v() && self.text.matches('.').count() < 2 => None,
            _ => self.version_order(other),
        }
    }

    fn version_order(&self, other: &Self) -> Option<Ordering> {
        Some(Text::version(self.digits()?).cmp(&Text::version(other.digits()?)))
    }

    pub(crate) fn fit(&self, other: &Self) -> Fit {
        match self.order(other) {
            None => Fit::No,
            Some(_) if (self.kind, other.kind) == (Kind::NumberOrDuration, Kind::Number) => {
                Fit::Perhaps
            }
            Some(_) => Fit::Yes,
        }
    }

    /// The text, if that begins with a digit after any `v`.
    fn digits(&self) -> Option<&str> {
        let text = self.text.strip_prefix('v').unwrap_or(&self.text);
        text.starts_with(|c: char| c.is_ascii_digit())
            .then_some(text)
    }

    fn has_v(&self) -> bool {
        self.text.starts_with('v')
    }
}

fn meaning(text: &str) -> Option<(Value, Kind)> {
    if text.starts_with(char::is_alphabetic) {
        return None;
    }
    let kind = match text.ends_with('m') {
        true => Kind::NumberOrDuration,
        false => Kind::Number,
    };
    Number::parse(text)
        .map(|number| (Value::Number(number), kind))
        .or_else(|| Some((Value::Time(time(text)?), Kind::Time)))
        .or_else(|| span(text))
}

fn span(text: &str) -> Option<(Value, Kind)> {
    let number = Number::of_duration(duration::parse(text)?);
    Some((Value::Number(number), Kind::Duration))
}

/// Reads RFC 3339. jiff alone would take ISO 8601's other forms too.
fn time(text: &str) -> Option<SignedDuration> {
    const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
    let separators = [(4, b'-'), (7, b'-'), (10, b'T'), (13, b':'), (16, b':')];
    let is_at = |(at, separator)| text.as_bytes().get(at) == Some(&separator);
    let is_time = separators.into_iter().all(is_at);
    let pieces = is_time.then(|| Pieces::parse(text).ok())??;
    let local = pieces.date().to_datetime(pieces.time()?);
    let offset = SignedDuration::from_secs(pieces.to_numeric_offset()?.seconds().into());
    Some(local.duration_since(EPOCH) - offset)
}

/// Whether it is like `2026-03-01` or `2026-03`, with which times have the order of their text.
fn is_day_or_month(text: &str) -> bool {
    let shape = text
        .bytes()
        .map(|it| if it.is_ascii_digit() { b'0' } else { it });
    shape.clone().eq(*b"0000-00-00") || shape.eq(*b"0000-00")
}
