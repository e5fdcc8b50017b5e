//! From what upstream sends to what the store holds.

use crate::{Cache, Object, TypeInfo, cache::Edit};
use informerd_upstream::{Error, Event};
use informerd_wire::{
    Document, Malformed, ResourceVersion, annotations,
    event::{EventType, ends_initial_events},
    json::Node,
    list,
    query::Parameters,
    table,
};

pub(super) const OTHER_COLUMNS: Malformed = Malformed("a Table with other columns than before");

pub(super) struct Decoded {
    pub(super) version: ResourceVersion,
    /// `None` for a bookmark.
    pub(super) edit: Option<Edit>,
    pub(super) ends_initial_events: bool,
}

/// The parameters of every list and watch.
pub(super) fn query(schema: &TypeInfo) -> Parameters<'static> {
    let mut query = Parameters::default();
    schema.tuning.narrowing.add_to(&mut query);
    include_objects(schema, &mut query);
    query
}

/// A Table brings each object's exact bytes beside its row.
pub(super) fn include_objects(schema: &TypeInfo, query: &mut Parameters<'_>) {
    if schema.table.is_some() {
        query.set("includeObject", "Object");
    }
}

pub(super) fn accept(schema: &TypeInfo) -> &'static str {
    match schema.table {
        Some(_) => table::ACCEPT,
        None => schema.encoding.media_type(),
    }
}

pub(super) fn event(cache: &Cache, schema: &TypeInfo, event: &Event) -> Result<Decoded, Error> {
    let (event, document) = event.decode()?;
    let entry = match &schema.table {
        Some(_) => entries(schema, &document)?
            .pop()
            .ok_or(Malformed("an event without a row"))?,
        None => document,
    };
    let object = object(cache, schema, entry)?;
    let version = object.version();
    let is_marked = || object.metadata(|it| ends_initial_events(schema.encoding, it));
    let ends_initial_events = event == EventType::Bookmark && is_marked();
    let edit = match event {
        EventType::Deleted => Some(Edit::Delete(object)),
        EventType::Bookmark => {
            schema
                .bookmark
                .get_or_init(|| object.without_annotations(annotations::END_OF_LIST));
            if ends_initial_events {
                schema.end_bookmark.get_or_init(|| object);
            }
            None
        }
        _ => Some(Edit::Put(object)),
    };
    Ok(Decoded {
        version,
        edit,
        ends_initial_events,
    })
}

/// Learns from the only event of an empty streaming list how upstream ends those. Returns whether
/// the feed can use a streaming list itself.
pub(super) fn end_of_empty_list(
    cache: &Cache,
    schema: &TypeInfo,
    event: &Event,
) -> Result<bool, Error> {
    let (kind, document) = event.decode()?;
    let is_table = matches!(&document, Document::Json(json) if table::is_table(json));
    if schema.table.is_none() || is_table {
        return Ok(self::event(cache, schema, event)?.ends_initial_events);
    }
    // Before 1.34 a streaming list is never a Table. Clients' plain ones can still be served.
    let bookmark = Object::new(schema, &document, None, &cache.shared.memory.meter)?;
    if kind == EventType::Bookmark
        && bookmark.metadata(|it| ends_initial_events(schema.encoding, it))
    {
        schema.end_bookmark.get_or_init(|| bookmark);
    }
    Ok(false)
}

/// The items or rows of a list or a Table, each for [`object`].
pub(super) fn entries<'a>(
    schema: &TypeInfo,
    page: &Document<'a>,
) -> Result<Vec<Document<'a>>, Malformed> {
    match (&schema.table, page) {
        (None, _) => Ok(list::items(page).collect()),
        (Some(layout), Document::Json(table))
            if table::is_table(table) && layout.describes(table) =>
        {
            let rows = table.each("rows");
            Ok(rows.map(|it| Document::Json(Node::new(it.raw()))).collect())
        }
        (Some(_), _) => Err(OTHER_COLUMNS),
    }
}

pub(super) fn object(
    cache: &Cache,
    schema: &TypeInfo,
    entry: Document<'_>,
) -> Result<Object, Malformed> {
    let meter = &cache.shared.memory.meter;
    let (Some(layout), Document::Json(row)) = (&schema.table, &entry) else {
        return Object::new(schema, &entry, None, meter);
    };
    let object = row
        .get("object")
        .ok_or(Malformed("a row without its object"))?;
    let object = Node::new(object.raw());
    let row = layout.row(row, &object)?;
    Object::new(schema, &Document::Json(object), Some(row), meter)
}
