use crate::request::ApiError;
use informerd_store::{Object, TypeInfo};
use informerd_wire::{
    did_you_mean,
    json_path::JsonPath,
    list_query::QueryPath,
    table::{Column, Layout, Timestamp},
    value::Scalar,
};
use std::sync::Arc;

/// A query's path, bound to one type.
#[derive(Clone)]
pub(super) enum Source {
    Field(JsonPath, Arc<TypeInfo>),
    Column(Column),
}

impl Source {
    /// `table` is `None` if the type's Table can't be served.
    pub(super) fn new(
        path: &QueryPath,
        type_info: &Arc<TypeInfo>,
        table: Option<&Layout>,
    ) -> Result<Self, ApiError> {
        match (path, table) {
            (QueryPath::Field(path), _) => Ok(Self::Field(path.clone(), type_info.clone())),
            (QueryPath::Column(name), Some(table)) => {
                let column = table.column(name).map(Self::Column);
                column.ok_or_else(|| unknown_column(name, table.column_names()))
            }
            (QueryPath::Column(name), None) => Err(ApiError::bad_request(format_args!(
                "the cache holds no Table of this type, and so no column {name:?}; use a field's path"
            ))),
        }
    }

    pub(super) fn column(&self) -> Option<&Column> {
        match self {
            Self::Field(..) => None,
            Self::Column(column) => Some(column),
        }
    }

    /// The values of `object`, with any age as of `now`.
    pub(super) fn read(&self, object: &Object, now: Timestamp) -> Vec<Scalar> {
        match self {
            Self::Field(path, type_info) => {
                let texts = object.scalars(type_info, path).into_iter();
                texts.map(Scalar::parse).collect()
            }
            Self::Column(column) => {
                Vec::from_iter(object.row().and_then(|it| it.cell(column, now)))
            }
        }
    }
}

fn unknown_column(name: &str, known: &[String]) -> ApiError {
    let hint = did_you_mean(name, known.iter().map(String::as_str));
    ApiError::bad_request(format_args!(
        "there is no column {name:?}; this type has {}{hint}",
        known.join(", ")
    ))
}
