use super::fields::Fields;
use crate::request::ApiError;
use informerd_store::TypeInfo;
use informerd_wire::{
    did_you_mean,
    json_path::{JsonPath, Scalars},
    list_query::QueryPath,
    table::{Column, Layout},
    value::Reading,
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

    /// See [`JsonPath::passes`].
    pub(super) fn passes(&self) -> usize {
        match &self.place {
            Place::Field(path, ..) => path.passes(),
            Place::Column(_) => 1,
        }
    }

    pub(super) fn read<'a>(&'a self, fields: &'a Fields<'_>) -> Scalars<'a> {
        match &self.place {
            Place::Field(path, reading, type_info) => {
                path.scalars_in(fields.json_for(path, type_info), *reading, fields.pace)
            }
            Place::Column(column) => Scalars::from_iter(
                fields
                    .object
                    .row()
                    .and_then(|it| it.cell(column, fields.now)),
            ),
        }
    }

    /// Whether the object has this field, whatever it holds, or a cell that is not blank.
    pub(super) fn exists(&self, fields: &Fields<'_>) -> bool {
        match &self.place {
            Place::Field(path, _, type_info) => {
                path.is_in(fields.json_for(path, type_info), fields.pace)
            }
            Place::Column(_) => {
                let mut cells = self.read(fields).into_values();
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
