use informerd_store::{Object, TypeInfo};
use informerd_wire::{json::Pace, json_path::JsonPath, table::Timestamp};
use std::cell::{Cell, OnceCell};

/// An object while a query reads it. All paths share the copies of its JSON, which can't be
/// borrowed because the object's lock must not be held between turns.
pub(super) struct Fields<'a> {
    pub(super) object: &'a Object,
    /// The time as of which ages are told.
    pub(super) now: Timestamp,
    pub(super) pace: Pace<'a>,
    /// A condition has failed only for the case of some letters.
    pub(super) is_near_miss: Cell<bool>,
    metadata: OnceCell<String>,
    beside_metadata: OnceCell<String>,
    whole: OnceCell<String>,
}

impl<'a> Fields<'a> {
    pub(super) fn of(object: &'a Object, now: Timestamp, pace: Pace<'a>) -> Self {
        Self {
            object,
            now,
            pace,
            is_near_miss: Cell::new(false),
            metadata: OnceCell::new(),
            beside_metadata: OnceCell::new(),
            whole: OnceCell::new(),
        }
    }

    /// JSON in which `path` finds what it would in the object. Half of a typical object is its
    /// metadata, whose place is known, so no path has to pass it.
    pub(super) fn json_for(&self, path: &JsonPath, type_info: &TypeInfo) -> &str {
        let (object, text) = (self.object, |json| {
            String::from_utf8(json).unwrap_or_default()
        });
        match path.first_key() {
            Some("metadata") => self.metadata.get_or_init(|| text(object.only_metadata())),
            Some("apiVersion" | "kind") | None => self.whole.get_or_init(|| {
                let mut whole = Vec::new();
                object.write(type_info, &mut whole);
                text(whole)
            }),
            Some(_) => self
                .beside_metadata
                .get_or_init(|| text(object.without_metadata())),
        }
    }
}
