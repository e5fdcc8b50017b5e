//! From the events that upstream sends to what the store holds.

pub(super) use crate::items::{accept, include_objects, page, query};

use crate::{
    Cacher, WatchEvent,
    cacher::Edit,
    items::{OBJECT_LEVELS, TABLE_LEVELS, entries, object},
};
use informerd_store::{Object, TypeInfo};
use informerd_upstream::Error;
use informerd_wire::{
    Document, Malformed, ResourceVersion, annotations,
    event::{EventType, ends_initial_events},
    json::Node,
    read_defaults, table,
};

pub(super) struct Decoded {
    pub(super) version: ResourceVersion,
    /// `None` for a bookmark.
    pub(super) edit: Option<Edit>,
    pub(super) ends_initial_events: bool,
    /// A list may have other bytes for the object.
    pub(super) may_lack_defaults: bool,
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
    let may_lack_defaults = matches!(event, EventType::Added | EventType::Modified)
        && may_lack_defaults(type_info, &entry);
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
            } else {
                type_info.watch_cache.set(true);
            }
            None
        }
        _ => Some(Edit::Put(object)),
    };
    Ok(Decoded {
        version,
        edit,
        ends_initial_events,
        may_lack_defaults,
    })
}

fn may_lack_defaults(type_info: &TypeInfo, entry: &Document<'_>) -> bool {
    let may_apply = |object: &Document<'_>| read_defaults::may_apply(&type_info.resource, object);
    match (&type_info.table, entry) {
        (Some(_), Document::Json(row)) => row
            .get("object")
            .is_some_and(|it| may_apply(&Document::Json(Node::new(it.raw())))),
        _ => may_apply(entry),
    }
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
