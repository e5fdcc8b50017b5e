//! Just enough protobuf to tell which objects an answer holds.

use anyhow::{Context, Result, bail};

/// An encoded message.
#[derive(Clone, Copy, Default)]
pub(super) struct Proto<'a>(pub(super) &'a [u8]);

enum Field<'a> {
    Number(u64),
    Bytes(Proto<'a>),
}

impl<'a> Proto<'a> {
    /// The object inside Kubernetes' envelope.
    pub(super) fn unwrap_envelope(self) -> Result<Self> {
        Self(self.0.strip_prefix(b"k8s\0").context("no envelope")?).child(2)
    }

    pub(super) fn children(self, number: u64) -> Result<Vec<Self>> {
        let child = |field| match field {
            Field::Bytes(child) => Some(child),
            Field::Number(_) => None,
        };
        Ok(self.fields(number)?.into_iter().filter_map(child).collect())
    }

    pub(super) fn child(self, number: u64) -> Result<Self> {
        Ok(self.children(number)?.pop().unwrap_or_default())
    }

    pub(super) fn text(self, number: u64) -> Result<&'a str> {
        Ok(std::str::from_utf8(self.child(number)?.0)?)
    }

    pub(super) fn number(self, number: u64) -> Result<u64> {
        match self.fields(number)?.pop() {
            Some(Field::Number(value)) => Ok(value),
            _ => bail!("field {number} is no number"),
        }
    }

    fn fields(self, number: u64) -> Result<Vec<Field<'a>>> {
        let (mut rest, mut found) = (self.0, Vec::new());
        while !rest.is_empty() {
            let (tag, value) = (varint(&mut rest)?, varint(&mut rest)?);
            let field = match tag & 7 {
                0 => Field::Number(value),
                2 => {
                    let bytes = rest.split_off(..usize::try_from(value)?);
                    Field::Bytes(Self(bytes.context("a field is cut short")?))
                }
                other => bail!("unexpected wire type {other}"),
            };
            if tag >> 3 == number {
                found.push(field);
            }
        }
        Ok(found)
    }
}

fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first().context("a number is cut short")?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    bail!("a number is too long")
}
