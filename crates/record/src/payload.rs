//! One state of an object as text. Its parts have a NUL between them, which JSON never contains.
//!
//! The first is the object as a GET has it. If the object has a Table row, then the row without its
//! ages follows, and last the JSON of the row's rank and of each age's offset and origin. Unlike in
//! `--cache-dir`, nothing about a row is worked out again, since it could not be fetched if that failed.

use crate::Error;
use informerd_store::{MemoryPool, Object, TypeInfo};
use informerd_wire::{
    Document,
    json::Node,
    table::{Row, Timestamp},
};

/// The rank, and each age's offset, second and nanosecond.
type Numbers = (i64, Vec<(usize, i64, i32)>);

pub(crate) fn of(object: &Object, type_info: &TypeInfo) -> Vec<u8> {
    let mut payload = Vec::with_capacity(object.item_length() + 512);
    object.write(type_info, &mut payload);
    if let Some(row) = object.row() {
        let (text, ages) = row.parts();
        let ages = ages
            .iter()
            .map(|(at, since)| (*at, since.as_second(), since.subsec_nanosecond()));
        payload.push(0);
        payload.extend(text.as_bytes());
        payload.push(0);
        let numbers: Numbers = (row.rank, ages.collect());
        serde_json::to_writer(&mut payload, &numbers).expect("a Vec takes every write");
    }
    payload
}

/// The object's JSON.
pub(crate) fn json(payload: &[u8]) -> &str {
    parts(payload).next().unwrap_or_default()
}

pub(crate) fn object(
    payload: &[u8],
    type_info: &TypeInfo,
    pool: &MemoryPool,
) -> Result<Object, Error> {
    let damaged = || Error::Damaged("an object can't be read");
    let mut parts = parts(payload);
    let document = Document::Json(Node::new(parts.next().ok_or_else(damaged)?));
    document.read_ahead(2);
    let row = match parts.next().zip(parts.next()) {
        Some((text, numbers)) => Some(row(text, numbers).ok_or_else(damaged)?),
        None => None,
    };
    Object::new(type_info, &document, row, pool).map_err(|_| damaged())
}

fn parts(payload: &[u8]) -> impl Iterator<Item = &str> {
    str::from_utf8(payload)
        .into_iter()
        .flat_map(|it| it.split('\0'))
}

fn row(text: &str, numbers: &str) -> Option<Row> {
    let (rank, ages): Numbers = serde_json::from_str(numbers).ok()?;
    let age = |(at, second, nanosecond)| Some((at, Timestamp::new(second, nanosecond).ok()?));
    Row::from_parts(
        text,
        ages.into_iter().map(age).collect::<Option<_>>()?,
        rank,
    )
}
