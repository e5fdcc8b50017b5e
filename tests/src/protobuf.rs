//! Just enough of Kubernetes' protobuf encoding to find names and versions in it.

/// The first bytes of an enveloped object.
const MAGIC: &[u8] = b"k8s\0";

// Paths of field numbers, from an envelope.
pub(crate) const KIND: &[u64] = &[1, 2];
pub(crate) const NAME: &[u64] = &[2, 1, 1];
pub(crate) const VERSION: &[u64] = &[2, 1, 6];
pub(crate) const LIST_VERSION: &[u64] = &[2, 1, 2];
pub(crate) const LIST_TOKEN: &[u64] = &[2, 1, 3];
pub(crate) const STATUS_CODE: &[u64] = &[2, 6];
pub(crate) const OBJECT: &[u64] = &[2];

// Paths from a watch event.
pub(crate) const EVENT_TYPE: &[u64] = &[1];
pub(crate) const EVENT_OBJECT: &[u64] = &[2, 1];

struct Field<'a> {
    number: u64,
    /// The bytes of a string or message, or the varint of a number.
    value: &'a [u8],
    /// The value with its tag and length.
    whole: &'a [u8],
}

pub(crate) fn is_enveloped(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

pub(crate) fn find<'a>(message: &'a [u8], path: &[u64]) -> Option<&'a [u8]> {
    path.iter().try_fold(message, |message, &number| {
        let mut fields = fields(message)?.into_iter();
        Some(fields.find(|field| field.number == number)?.value)
    })
}

pub(crate) fn text<'a>(message: &'a [u8], path: &[u64]) -> Option<&'a str> {
    str::from_utf8(find(message, path)?).ok()
}

pub(crate) fn number(message: &[u8], path: &[u64]) -> Option<u64> {
    take_varint(&mut find(message, path)?)
}

/// Every value of a repeated field.
pub(crate) fn repeated(message: &[u8], number: u64) -> Option<Vec<&[u8]>> {
    let fields = fields(message)?.into_iter();
    Some(
        fields
            .filter(|field| field.number == number)
            .map(|field| field.value)
            .collect(),
    )
}

/// `message` with the field at `path` replaced, and the lengths around it put right.
pub(crate) fn replace(message: &[u8], path: &[u64], value: &[u8]) -> Option<Vec<u8>> {
    let Some((&number, rest)) = path.split_first() else {
        return Some(value.to_vec());
    };
    let mut out = Vec::new();
    if is_enveloped(message) {
        out.extend(MAGIC);
    }
    for field in fields(message)? {
        if field.number == number {
            let value = replace(field.value, rest, value)?;
            write_varint(&mut out, number << 3 | 2);
            write_varint(&mut out, value.len() as u64);
            out.extend(value);
        } else {
            out.extend(field.whole);
        }
    }
    Some(out)
}

fn fields(message: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut rest = message.strip_prefix(MAGIC).unwrap_or(message);
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let start = rest;
        let tag = take_varint(&mut rest)?;
        let after_tag = rest;
        let varint = take_varint(&mut rest)?;
        let value = match tag & 7 {
            0 => &after_tag[..after_tag.len() - rest.len()],
            2 => rest.split_off(..usize::try_from(varint).ok()?)?,
            _ => return None,
        };
        fields.push(Field {
            number: tag >> 3,
            value,
            whole: &start[..start.len() - rest.len()],
        });
    }
    Some(fields)
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().position(|&byte| byte < 0x80)?;
    let groups = bytes.split_off(..=last)?.iter().rev();
    Some(groups.fold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)))
}

fn write_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
