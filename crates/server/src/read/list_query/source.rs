use crate::request::ApiError;
use informerd_store::{Object, TypeInfo};
use informerd_wire::{
    did_you_mean,
    json_path::JsonPath,
    list_query::QueryPath,
    table::{Column, Layout, Timestamp},
    value::{Reading, Scalar},
};
use std::sync::Arc;

/// A query's path, bound to one type.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) path: QueryPath,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Field(JsonPath, Reading, Arc<TypeInfo>),
    Column(Column),
}

impl Source {
    /// `table` is `None` if the type's Table can't be served.
    pub(super) fn new(
        path: &QueryPath,
        type_info: &Arc<TypeInfo>,
        table: Option<&Layout>,
    ) -> Result<Self, ApiError> {
        let place = match (path, table) {
            (QueryPath::Field(field), _) => {
                Place::Field(field.clone(), path.reading(), type_info.clone())
            }
            (QueryPath::Column(name), Some(table)) => {
                let column = table.column(name).map(Place::Column);
                column.ok_or_else(|| unknown_column(name, table.column_names()))?
            }
            (QueryPath::Column(name), None) => {
                return Err(ApiError::bad_request(format_args!(
                    "the cache holds no Table of this type, and so no column {name:?}; use a field's path"
                )));
            }
        };
        let path = path.clone();
        Ok(Self { path, place })
    }

    pub(super) fn column(&self) -> Option<&Column> {
        match &self.place {
            Place::Field(..) => None,
            Place::Column(column) => Some(column),
        }
    }

    /// The values of `object`, with any age as of `now`.
    pub(super) fn read(&self, object: &Object, now: Timestamp) -> Vec<Scalar> {
        match &self.place {
            Place::Field(path, reading, type_info) => object.scalars(type_info, path, *reading),
            Place::Column(column) => {
                Vec::from_iter(object.row().and_then(|it| it.cell(column, now)))
            }
        }
    }

    /// Whether `object` has this field, whatever it holds, or a cell that is not blank.
    pub(super) fn exists(&self, object: &Object, now: Timestamp) -> bool {
        match &self.place {
            Place::Field(path, _, type_info) => object.has(type_info, path),
            Place::Column(_) => {
                let mut cells = self.read(object, now).into_iter();
                cells.any(|cell| cell.value.is_some() && !cell.text.is_empty())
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
