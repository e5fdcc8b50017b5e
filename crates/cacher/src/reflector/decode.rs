//! From what upstream sends to what the store holds.

use crate::{Cacher, WatchEvent, cacher::Edit};
use informerd_store::{MemoryPool, Object, TypeInfo};
use informerd_upstream::{Error, Fetched};
use informerd_wire::{
    Document, Malformed, ResourceVersion, annotations,
    event::{EventType, ends_initial_events},
    json::Node,
    list,
    query::Parameters,
    table,
};

pub(super) const OTHER_COLUMNS: Malformed = Malformed("a Table with other columns than before");

/// The levels of an object that are read for each one: its sections, such as `spec`, and their fields.
const OBJECT_LEVELS: usize = 2;
/// The levels around an object in a list, and in a Table, where it is also within a row.
const LIST_LEVELS: usize = 2;
const TABLE_LEVELS: usize = 3;

pub(super) struct Decoded {
    pub(super) version: ResourceVersion,
    /// `None` for a bookmark.
    pub(super) edit: Option<Edit>,
    pub(super) ends_initial_events: bool,
}

/// The parameters of every list and watch.
pub(super) fn query(type_info: &TypeInfo) -> Parameters<'static> {
    let mut query = type_info.selectors.query();
    include_objects(type_info, &mut query);
    query
}

/// A Table brings each object's exact bytes beside its row.
pub(super) fn include_objects(type_info: &TypeInfo, query: &mut Parameters<'_>) {
    if type_info.table.is_some() {
        query.set("includeObject", "Object");
    }
}

pub(super) fn accept(type_info: &TypeInfo) -> &'static str {
    match type_info.table {
        Some(_) => table::ACCEPT,
        None => type_info.encoding.media_type(),
    }
}

pub(super) fn event(
    cacher: &Cacher,
    type_info: &TypeInfo,
    event: &impl WatchEvent,
) -> Result<Decoded, Error> {
    let around = type_info.table.as_ref().map_or(0, |_| TABLE_LEVELS);
    let (event, document) = event.decode(around + OBJECT_LEVELS)?;
    let entry = match &type_info.table {
        Some(_) => entries(type_info, document)?
            .pop()
            .ok_or(Malformed("an event without a row"))?,
        None => document,
    };
    let object = object(type_info, entry, &cacher.context.memory.pool)?;
    let version = object.version();
    let is_marked = || object.metadata(|it| ends_initial_events(type_info.encoding, it));
    let ends_initial_events = event == EventType::Bookmark && is_marked();
    let edit = match event {
        EventType::Deleted => Some(Edit::Delete(object)),
        EventType::Bookmark => {
            type_info
                .bookmark
                .get_or_init(|| object.without_annotations(annotations::END_OF_LIST));
            if ends_initial_events {
                type_info.end_bookmark.get_or_init(|| object);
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
/// the reflector can use a streaming list itself.
pub(super) fn end_of_empty_list(
    cacher: &Cacher,
    type_info: &TypeInfo,
    event: &impl WatchEvent,
) -> Result<bool, Error> {
    let (kind, document) = event.decode(1)?;
    let is_table = matches!(&document, Document::Json(json) if table::is_table(json));
    if type_info.table.is_none() || is_table {
        return Ok(self::event(cacher, type_info, event)?.ends_initial_events);
    }
    // Before 1.34 a streaming list is never a Table. Clients' plain ones can still be served.
    let bookmark = Object::new(type_info, &document, None, &cacher.context.memory.pool)?;
    if kind == EventType::Bookmark
        && bookmark.metadata(|it| ends_initial_events(type_info.encoding, it))
    {
        type_info.end_bookmark.get_or_init(|| bookmark);
    }
    Ok(false)
}

/// The objects of one page of a list. This takes milliseconds, and can run on any thread.
pub(super) fn page(
    type_info: &TypeInfo,
    page: &Fetched,
    pool: &MemoryPool,
) -> Result<Vec<Object>, Malformed> {
    let document = page.document()?;
    let around = type_info
        .table
        .as_ref()
        .map_or(LIST_LEVELS, |_| TABLE_LEVELS);
    document.read_ahead(around + OBJECT_LEVELS);
    let entries = entries(type_info, document)?.into_iter();
    entries
        .map(|entry| object(type_info, entry, pool))
        .collect()
}

/// The items or rows of a list or a Table, each for [`object`].
fn entries<'a>(type_info: &TypeInfo, page: Document<'a>) -> Result<Vec<Document<'a>>, Malformed> {
    match (&type_info.table, page) {
        (None, page) => list::items(page),
        (Some(layout), Document::Json(table))
            if table::is_table(&table) && layout.describes(&table) =>
        {
            let rows = table
                .into_member("rows")
                .into_iter()
                .flat_map(Node::into_items);
            Ok(rows.map(Document::Json).collect())
        }
        (Some(_), _) => Err(OTHER_COLUMNS),
    }
}

fn object(
    type_info: &TypeInfo,
    entry: Document<'_>,
    pool: &MemoryPool,
) -> Result<Object, Malformed> {
    const NO_OBJECT: Malformed = Malformed("a row without its object");
    let (layout, row) = match (&type_info.table, entry) {
        (Some(layout), Document::Json(row)) => (layout, row),
        (_, item) => return Object::new(type_info, &item, None, pool),
    };
    let cells = layout.row(&row, row.get("object").ok_or(NO_OBJECT)?)?;
    let object = Document::Json(row.into_member("object").ok_or(NO_OBJECT)?);
    Object::new(type_info, &object, Some(cells), pool)
}
