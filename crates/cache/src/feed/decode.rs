//! From what upstream sends to what the store holds.

use crate::{
    Cache, Object, Schema,
    cache::Edit,
    upstream::{Error, Event},
};
use informerd_wire::{
    Document, Malformed, Version, annotations,
    event::{EventType, ends_initial_events},
    json::Node,
    list,
    query::Parameters,
    table,
};

pub(super) const OTHER_COLUMNS: Malformed = Malformed("a Table with other columns than before");

pub(super) struct Decoded {
    pub(super) version: Version,
    /// `None` for a bookmark.
    pub(super) edit: Option<Edit>,
    pub(super) ends_initial_events: bool,
}

/// The parameters of every list and watch. A Table brings each object's exact bytes beside its row.
pub(super) fn query(schema: &Schema) -> Parameters<'static> {
    let mut query = Parameters::default();
    schema.tuning.narrowing.add_to(&mut query);
    if schema.table.is_some() {
        query.set("includeObject", "Object");
    }
    query
}

pub(super) fn accept(schema: &Schema) -> &'static str {
    match schema.table {
        Some(_) => table::ACCEPT,
        None => schema.encoding.media_type(),
    }
}

pub(super) fn event(cache: &Cache, schema: &Schema, event: &Event) -> Result<Decoded, Error> {
    let (event, document) = event.decode()?;
    let object = match &schema.table {
        Some(_) => objects(cache, schema, &document)?
            .pop()
            .ok_or(Malformed("an event without a row"))?,
        None => Object::new(schema, &document, None, &cache.shared.memory.meter)?,
    };
    let mut decoded = Decoded {
        version: object.version(),
        edit: None,
        ends_initial_events: false,
    };
    match event {
        EventType::Deleted => decoded.edit = Some(Edit::Delete(object)),
        EventType::Bookmark => {
            let periodic = object.without_annotations(annotations::END_OF_LIST);
            decoded.ends_initial_events =
                object.metadata(|it| ends_initial_events(schema.encoding, it));
            schema.bookmark.get_or_init(|| periodic);
            if decoded.ends_initial_events {
                schema.end_bookmark.get_or_init(|| object);
            }
        }
        _ => decoded.edit = Some(Edit::Put(object)),
    }
    Ok(decoded)
}

/// The objects of a list or a Table.
pub(super) fn objects(
    cache: &Cache,
    schema: &Schema,
    page: &Document<'_>,
) -> Result<Vec<Object>, Malformed> {
    let meter = &cache.shared.memory.meter;
    let (layout, table) = match (&schema.table, page) {
        (Some(layout), Document::Json(table)) if table::is_table(table) => (layout, table),
        (Some(_), _) => return Err(OTHER_COLUMNS),
        (None, _) => {
            return list::items(page)
                .map(|it| Object::new(schema, &it, None, meter))
                .collect();
        }
    };
    if !layout.describes(table) {
        return Err(OTHER_COLUMNS);
    }
    let object = |row: &Node<'_>| {
        let object = row
            .get("object")
            .ok_or(Malformed("a row without its object"))?;
        let object = Node::new(object.raw());
        let row = layout.row(row, &object)?;
        Object::new(schema, &Document::Json(object), Some(row), meter)
    };
    table.each("rows").map(object).collect()
}
