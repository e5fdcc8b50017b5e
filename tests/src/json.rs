//! JSON values that must be of a certain type.

use anyhow::{Context, Result};
use serde_json::Value;

pub fn array(value: &Value) -> Result<&[Value]> {
    let array = value.as_array().map(Vec::as_slice);
    array.with_context(|| format!("{value} is no array"))
}

pub fn text(value: &Value) -> Result<&str> {
    let text = value.as_str();
    text.with_context(|| format!("{value} is no string"))
}
