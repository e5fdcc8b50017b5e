use super::fields::Fields;
use crate::request::ApiError;
use informerd_cacher::{Memo, MemoSpan, Memory, ValueReader};
use informerd_store::{Object, Snapshot, TypeInfo};
use informerd_wire::{
    did_you_mean,
    json::UNPACED,
    json_path::{JsonPath, Scalars},
    list_query::QueryPath,
    table::{Column, Layout, Timestamp, age_cell},
    value::{Reading, Scalar},
};
use std::sync::Arc;

/// A query's path, bound to one type.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) path: QueryPath,
    place: Place,
    /// It only tells whether there is anything at the path.
    is_presence: bool,
    values: Memo<Vec<Scalar>>,
    /// For a column of ages, the times that they count from. The ages themselves would go stale.
    since: Memo<Option<Timestamp>>,
}

#[derive(Clone)]
enum Place {
    Field(JsonPath, Reading, Arc<TypeInfo>),
    Column(Column),
    Ages(Column),
}

/// Which memos a source is to use.
#[derive(Clone, Copy)]
pub(super) struct Recall<'a> {
    pub(super) memory: &'a Arc<Memory>,
    pub(super) snapshot: &'a Snapshot,
    pub(super) span: MemoSpan,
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
            (QueryPath::Column(name), Some(table)) => match table.column(name) {
                Some(column) if table.is_age(&column) => Place::Ages(column),
                Some(column) => Place::Column(column),
                None => return Err(unknown_column(name, table.column_names())),
            },
            (QueryPath::Column(name), None) => {
                return Err(ApiError::bad_request(format_args!(
                    "the cache holds no Table of this type, and so no column {name:?}; use a field's path"
                )));
            }
        };
        Ok(Self {
            path: path.clone(),
            place,
            is_presence: false,
            values: Memo::default(),
            since: Memo::default(),
        })
    }

    /// A source with one value if the object has this field, whatever it holds, or a cell that is
    /// not blank. Otherwise it has none.
    pub(super) fn into_presence(self) -> Self {
        Self {
            is_presence: true,
            values: Memo::default(),
            ..self
        }
    }

    /// From now on, shares what it reads with all queries of this path.
    pub(super) fn remember(
        &mut self,
        Recall {
            memory,
            snapshot,
            span,
        }: Recall<'_>,
    ) {
        let name = self.name();
        self.values = memory.memo(snapshot, span, &name, |values: &Vec<Scalar>| {
            size_of_val(&values[..]) + values.iter().map(Scalar::heap_size).sum::<usize>()
        });
        if let Place::Ages(_) = self.place {
            self.since = memory.memo(snapshot, span, &name, |_| 0);
        }
    }

    /// A copy for the cacher. It has no memos, since the cacher reads each change only once.
    pub(super) fn reader(&self) -> Arc<dyn ValueReader> {
        Arc::new(Self {
            values: Memo::default(),
            since: Memo::default(),
            ..self.clone()
        })
    }

    pub(super) fn column(&self) -> Option<&Column> {
        match &self.place {
            Place::Field(..) => None,
            Place::Column(column) | Place::Ages(column) => Some(column),
        }
    }

    /// See [`JsonPath::passes`].
    pub(super) fn passes(&self) -> usize {
        match &self.place {
            Place::Field(path, ..) => path.passes(),
            Place::Column(_) | Place::Ages(_) => 1,
        }
    }

    pub(super) fn read<'a>(&'a self, fields: &'a Fields<'_>) -> Scalars<'a> {
        let (object, pace) = (fields.object, fields.pace);
        if let Some(since) = self.age_since(fields) {
            return self.of_cell(Some(age_cell(since, fields.now)));
        }
        if let Some(known) = self.values.get(object) {
            return known.into();
        }
        match self.read_anew(fields).into_vec() {
            Ok(mut values) => {
                values.shrink_to_fit();
                self.values.insert(object, pace, values).into()
            }
            Err(too_many) => too_many,
        }
    }

    /// The time that the object's cell counts from, if that tells an age.
    pub(super) fn age_since(&self, fields: &Fields<'_>) -> Option<Timestamp> {
        let Place::Ages(column) = &self.place else {
            return None;
        };
        let read = || fields.object.row()?.age_since(column);
        *self.since.get_or_read(fields.object, fields.pace, read)
    }

    fn read_anew<'a>(&'a self, fields: &'a Fields<'_>) -> Scalars<'a> {
        match &self.place {
            Place::Field(path, reading, type_info) => {
                let json = fields.json_for(path, type_info);
                match self.is_presence {
                    true => presence(path.is_in(json, fields.pace)),
                    false => path.scalars_in(json, *reading, fields.pace),
                }
            }
            Place::Column(column) | Place::Ages(column) => self.of_cell(
                fields
                    .object
                    .row()
                    .and_then(|it| it.cell(column, fields.now)),
            ),
        }
    }

    fn of_cell(&self, cell: Option<Scalar>) -> Scalars<'static> {
        match self.is_presence {
            true => presence(cell.is_some_and(|it| it.value.is_some() && !it.text.is_empty())),
            false => Scalars::from_iter(cell),
        }
    }
}

impl ValueReader for Source {
    fn name(&self) -> String {
        match self.is_presence {
            true => format!("presence of {}", self.path),
            false => format!("values at {}", self.path),
        }
    }

    fn cost(&self, object: &Object) -> usize {
        object.item_length().saturating_mul(self.passes())
    }

    fn values(&self, object: &Object) -> Option<Vec<Scalar>> {
        let fields = Fields::of(object, Timestamp::now(), UNPACED);
        self.read_anew(&fields).into_vec().ok()
    }
}

fn presence(is_present: bool) -> Scalars<'static> {
    Scalars::from_iter(is_present.then(|| Scalar::parse("", Reading::Name)))
}

fn unknown_column(name: &str, known: &[String]) -> ApiError {
    let hint = did_you_mean(name, known.iter().map(String::as_str));
    ApiError::bad_request(format_args!(
        "there is no column {name:?}; this type has {}{hint}",
        known.join(", ")
    ))
}
