//! Just enough protobuf to find fields and to splice messages, without their schemas.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};
use std::ops::Range;

const MAGIC: &[u8] = b"k8s\0";

/// The empty `contentEncoding` and `contentType` that end an envelope.
pub(crate) const ENVELOPE_END: &[u8] = b"\x1a\x00\x22\x00";

#[derive(Clone, Copy, Debug)]
pub struct Message<'a>(pub &'a [u8]);

struct Field<'a> {
    number: u32,
    /// The content of a length-delimited field, or the bytes of a scalar.
    value: &'a [u8],
    /// The field as it stands in the message, key included.
    whole: &'a [u8],
}

impl<'a> Message<'a> {
    /// Takes a message out of the envelope in which the apiserver sends it, and gives its kind.
    pub fn unwrap_envelope(bytes: &'a [u8]) -> Option<(&'a str, Self)> {
        let envelope = Self(bytes.strip_prefix(MAGIC)?);
        Some((envelope.get(1)?.string(2)?, envelope.get(2)?))
    }

    /// Ends early at a field that can't be read.
    fn fields(self) -> impl Iterator<Item = Field<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let start = rest;
            let (number, wire_type) = decode_key(&mut rest).ok()?;
            let length = match wire_type {
                WireType::Varint => rest.iter().position(|byte| byte & 0x80 == 0)? + 1,
                WireType::SixtyFourBit => 8,
                WireType::ThirtyTwoBit => 4,
                WireType::LengthDelimited => decode_varint(&mut rest).ok()?.try_into().ok()?,
                WireType::StartGroup | WireType::EndGroup => return None,
            };
            let value = rest.split_off(..length)?;
            let whole = &start[..start.len() - rest.len()];
            Some(Field {
                number,
                value,
                whole,
            })
        })
    }

    /// Each field's number and value.
    pub(crate) fn members(self) -> impl Iterator<Item = (u32, Self)> {
        self.fields().map(|field| (field.number, Self(field.value)))
    }

    /// Every occurrence of a repeated field.
    pub fn each(self, number: u32) -> impl Iterator<Item = Self> {
        let fields = self.fields().filter(move |field| field.number == number);
        fields.map(|field| Self(field.value))
    }

    pub fn get(self, number: u32) -> Option<Self> {
        self.each(number).next()
    }

    /// The byte range of a field's value, which is empty if the message lacks the field.
    pub fn span_of(self, number: u32) -> Range<usize> {
        self.get(number).map_or(0..0, |Self(value)| {
            let start = value.as_ptr().addr() - self.0.as_ptr().addr();
            start..start + value.len()
        })
    }

    pub fn string(self, number: u32) -> Option<&'a str> {
        str::from_utf8(self.get(number)?.0).ok()
    }

    pub fn integer(self, number: u32) -> Option<i64> {
        Some(decode_varint(&mut self.get(number)?.0).ok()?.cast_signed())
    }

    /// A copy in which field `number` has another value, or is left out.
    pub fn with(self, number: u32, value: Option<&[u8]>) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.0.len() + 8);
        for field in self.fields() {
            match value {
                _ if field.number != number => out.extend_from_slice(field.whole),
                Some(value) => write_bytes(&mut out, number, value),
                None => {}
            }
        }
        out
    }

    /// A copy without the occurrences of field `number` that are `unwanted`.
    pub fn without(self, number: u32, unwanted: impl Fn(Self) -> bool) -> Vec<u8> {
        let kept = self
            .fields()
            .filter(|it| it.number != number || !unwanted(Self(it.value)));
        kept.flat_map(|it| it.whole).copied().collect()
    }
}

pub(crate) fn write_bytes(out: &mut Vec<u8>, number: u32, value: impl AsRef<[u8]>) {
    write_length(out, number, value.as_ref().len());
    out.extend_from_slice(value.as_ref());
}

/// How long `length` bytes are as a field with a number below 16.
pub fn field_length(length: usize) -> usize {
    1 + prost::length_delimiter_len(length) + length
}

/// Begins a field of `length` bytes.
pub fn write_length(out: &mut Vec<u8>, number: u32, length: usize) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}

pub(crate) fn write_integer(out: &mut Vec<u8>, number: u32, value: i64) {
    encode_key(number, WireType::Varint, out);
    encode_varint(value.cast_unsigned(), out);
}

pub(crate) fn write_message(out: &mut Vec<u8>, number: u32, fill: impl FnOnce(&mut Vec<u8>)) {
    let mut message = Vec::new();
    fill(&mut message);
    write_bytes(out, number, message);
}

/// Writes an envelope up to its payload of `length` bytes.
pub(crate) fn begin_envelope(out: &mut Vec<u8>, api_version: &str, kind: &str, length: usize) {
    out.extend_from_slice(MAGIC);
    write_message(out, 1, |type_meta| {
        write_bytes(type_meta, 1, api_version);
        write_bytes(type_meta, 2, kind);
    });
    write_length(out, 2, length);
}

pub fn write_envelope(out: &mut Vec<u8>, api_version: &str, kind: &str, payload: &[u8]) {
    begin_envelope(out, api_version, kind, payload.len());
    out.extend_from_slice(payload);
    out.extend_from_slice(ENVELOPE_END);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_other_fields_as_they_were() {
        let message = Message(b"\x0a\x01a\x10\xac\x02\x1a\x01b");
        assert_eq!(message.integer(2), Some(300));
        assert_eq!(
            message.with(1, Some(b"xy")),
            b"\x0a\x02xy\x10\xac\x02\x1a\x01b"
        );
        assert_eq!(message.with(2, None), b"\x0a\x01a\x1a\x01b");
    }

    #[test]
    fn an_envelope_round_trips() {
        let mut bytes = Vec::new();
        write_envelope(&mut bytes, "v1", "Pod", b"\x0a\x00");
        let (kind, payload) = Message::unwrap_envelope(&bytes).unwrap();
        assert_eq!((kind, payload.0), ("Pod", &b"\x0a\x00"[..]));
    }
}
