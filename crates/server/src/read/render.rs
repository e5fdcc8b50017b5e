//! Writes held objects in the form that the client asked for.

use super::{
    chunk::{self, CHUNK},
    gzip::GzipCache,
};
use bytes::Bytes;
use informerd_cacher::{Cacher, PendingItems, Revoked};
use informerd_store::{EventForm, Object, TypeInfo};
use informerd_task::YieldBudget;
use informerd_wire::{
    Encoding, TypeOrigin,
    accept::{Include, Representation},
    annotations,
    event::EventType,
    list::{ListEnvelope, ListMeta},
    partial::{self, Transcoded},
    projection::Projection,
    protobuf,
    table::Timestamp,
};
use std::{borrow::Cow, iter, mem, sync::Arc};

#[derive(Clone)]
pub(super) struct Renderer {
    type_info: Arc<TypeInfo>,
    representation: Representation,
    /// A projection applies only to whole objects in JSON.
    projection: Option<Arc<Projection>>,
    drops_managed_fields: bool,
}

/// A list's body in chunks, each made when the client is ready for it.
pub(super) struct Chunks {
    renderer: Renderer,
    envelope: ListEnvelope,
    /// `None` once all are written.
    objects: Option<PendingItems>,
    /// What goes before the next item.
    separator: &'static [u8],
    /// The length of a short list, were its objects in their own form.
    expected: usize,
    /// What has been written of the next chunk.
    begun: Vec<u8>,
    /// An object that is a chunk by itself, and is not copied for each stalled client.
    large: Option<Bytes>,
    /// A chunk also ends where a run of objects does.
    has_runs: bool,
}

impl Renderer {
    /// Objects can be written as a Table only if the type has one.
    pub(super) fn new(
        type_info: Arc<TypeInfo>,
        representation: Representation,
        projection: Option<Arc<Projection>>,
    ) -> Self {
        Self {
            type_info,
            representation,
            projection,
            drops_managed_fields: false,
        }
    }

    pub(super) fn dropping_managed_fields(mut self, is_asked: bool) -> Self {
        self.drops_managed_fields = is_asked && !self.type_info.drop_managed_fields;
        self
    }

    /// The copy to write in the place of `object`, if the client wants less of it.
    fn trimmed(&self, object: &Object) -> Option<Object> {
        self.drops_managed_fields
            .then(|| object.without_managed_fields())
    }

    /// The length of the objects as they are written.
    async fn total(&self, objects: &[Arc<Object>], length: impl Fn(&Object) -> usize) -> usize {
        let length = |it: &Object| length(self.trimmed(it).as_ref().unwrap_or(it));
        total(objects, length).await
    }

    /// The renderer for a bookmark, which keeps all its fields. The mark that ends a streaming list is in
    /// the metadata of its object.
    pub(super) fn for_bookmark(&self, ends_list: bool) -> Self {
        let representation = match self.representation {
            Representation::Table(Include::Nothing) if ends_list => {
                Representation::Table(Include::Metadata)
            }
            representation => representation,
        };
        Self {
            type_info: self.type_info.clone(),
            representation,
            projection: None,
            drops_managed_fields: false,
        }
    }

    /// Whether the bookmark that ends a streaming list can be written in this form. Before 1.34
    /// it has no Table row, and it embeds an empty list in the form that was asked for.
    pub(super) fn can_mark_end_of_list(&self) -> bool {
        self.type_info
            .end_bookmark()
            .is_some_and(|bookmark| match self.representation {
                Representation::Object(_) => true,
                Representation::Table(_) => bookmark.row().is_some(),
                Representation::Metadata(_) => !bookmark.metadata(annotations::has_list_blueprint),
            })
    }

    /// What makes the bytes of an event the same for two watchers.
    pub(super) fn form(&self, event: EventType, is_gzip: bool) -> EventForm {
        EventForm {
            representation: self.representation,
            event,
            projection: self.projection.clone(),
            drops_managed_fields: self.drops_managed_fields,
            is_gzip,
        }
    }

    pub(super) fn writes_whole_objects(&self) -> bool {
        matches!(self.representation, Representation::Object(_))
            && !self.projects()
            && !self.drops_managed_fields
    }

    fn projects(&self) -> bool {
        self.projection.is_some()
    }

    /// Whether two objects differ only in their versions, and in fields that the projection leaves out.
    pub(super) fn hides_change(&self, before: &Object, after: &Object) -> bool {
        let shown = |object: &Object| {
            let mut out = Vec::new();
            self.write_object(object, false, &mut out);
            out
        };
        self.projects() && shown(&before.with_resource_version(after.version())) == shown(after)
    }

    pub(super) fn type_info(&self) -> &TypeInfo {
        &self.type_info
    }

    pub(super) fn representation(&self) -> Representation {
        self.representation
    }

    pub(super) fn encoding(&self) -> Encoding {
        self.representation.encoding()
    }

    /// Writes one object for a GET or an event. Of a watch's Tables, only the first has `columns`.
    pub(super) fn write_object(&self, object: &Object, columns: bool, out: &mut Vec<u8>) {
        let trimmed = self.trimmed(object);
        let object = trimmed.as_ref().unwrap_or(object);
        if let Some(projection) = &self.projection {
            let mut whole = Vec::with_capacity(object.item_length() + 128);
            object.write(&self.type_info, &mut whole);
            return projection.put(&whole, out);
        }
        match (self.representation, &self.type_info.table) {
            (Representation::Table(_), Some(layout)) => {
                let meta = ListMeta {
                    version: Some(object.version()),
                    ..ListMeta::default()
                };
                out.extend(layout.envelope(&meta, columns).head);
                out.push(b'[');
                self.write_item(object, out);
                out.extend_from_slice(b"]}");
            }
            (Representation::Metadata(Encoding::Json), _) => self.write_item(object, out),
            (Representation::Metadata(Encoding::Protobuf), _) => {
                let (transcoded, mut message) = (self.transcoded(object), Vec::new());
                object.metadata(|metadata| transcoded.put(metadata, &mut message));
                protobuf::write_envelope(out, partial::API_VERSION, partial::KIND, &message);
            }
            _ => {
                out.reserve(object.item_length() + 128);
                object.write(&self.type_info, out);
            }
        }
    }

    fn shown<'a>(&self, metadata: &'a [u8]) -> Cow<'a, [u8]> {
        let unwanted = annotations::from_conversion(&self.type_info.resource);
        annotations::without(Encoding::Json, metadata, unwanted)
    }

    fn transcoded<'a>(&self, object: &'a Object) -> Cow<'a, Transcoded> {
        object.transcoded(|metadata| {
            Transcoded::new(&partial::to_protobuf(&self.shown(metadata)), metadata)
        })
    }

    fn write_item(&self, object: &Object, out: &mut Vec<u8>) {
        let write_metadata = |out: &mut _| {
            object.metadata(|it| partial::write_json(self.type_info.origin, &self.shown(it), out))
        };
        match (self.representation, object.row()) {
            (Representation::Table(include), Some(row)) => {
                row.put(now(&self.type_info), out, |out| match include {
                    Include::Nothing => out.extend_from_slice(b"null"),
                    Include::Printed => partial::write_printed(
                        object.name(),
                        object.namespace(),
                        object.labels(),
                        out,
                    ),
                    Include::Metadata => write_metadata(out),
                    Include::Object => object.write(&self.type_info, out),
                })
            }
            (Representation::Metadata(Encoding::Json), _) => write_metadata(out),
            (Representation::Metadata(Encoding::Protobuf), _) => {
                let transcoded = self.transcoded(object);
                protobuf::write_length(out, 2, transcoded.length());
                object.metadata(|metadata| transcoded.put(metadata, out));
            }
            _ if self.projects() => self.write_object(object, false, out),
            _ => object.write_item(out),
        }
    }

    /// Puts objects in the order of the apiserver's Table, where that isn't the order of their keys.
    pub(super) fn rank(&self, objects: &mut [Arc<Object>]) {
        if let (Representation::Table(_), Some(layout)) =
            (self.representation, &self.type_info.table)
            && layout.is_ranked()
        {
            objects.sort_by_key(|it| it.row().map(|row| row.rank));
        }
    }

    pub(super) async fn list(
        &self,
        cache: &Cacher,
        objects: Vec<Arc<Object>>,
        meta: &ListMeta,
    ) -> Chunks {
        let TypeInfo {
            api_version,
            list_kind,
            origin,
            ..
        } = &*self.type_info;
        let (mut envelope, no_items) = match (self.representation, &self.type_info.table) {
            (Representation::Table(_), Some(layout)) => {
                (layout.envelope(meta, true), layout.no_rows())
            }
            (Representation::Metadata(Encoding::Json), _) => (
                ListEnvelope::json(
                    TypeOrigin::BuiltIn,
                    partial::API_VERSION,
                    partial::LIST_KIND,
                    meta,
                ),
                "null",
            ),
            (Representation::Metadata(Encoding::Protobuf), _) => {
                let length = |it: &Object| protobuf::field_length(self.transcoded(it).length());
                let length = self.total(&objects, length).await;
                (
                    ListEnvelope::protobuf(partial::API_VERSION, partial::LIST_KIND, meta, length),
                    "",
                )
            }
            (Representation::Object(Encoding::Protobuf), _) => {
                let length = self.total(&objects, Object::item_length).await;
                (
                    ListEnvelope::protobuf(api_version, list_kind, meta, length),
                    "",
                )
            }
            _ if objects.is_empty() && self.type_info.omits_empty_items => (
                ListEnvelope::without_items(api_version, list_kind, meta),
                "",
            ),
            _ => (
                ListEnvelope::json(*origin, api_version, list_kind, meta),
                "[]",
            ),
        };
        if objects.is_empty() {
            envelope.head.extend_from_slice(no_items.as_bytes());
        } else if self.encoding() == Encoding::Json {
            envelope.head.push(b'[');
            envelope.tail.insert(0, b']');
        }
        let expected = objects
            .iter()
            .try_fold(envelope.head.len() + envelope.tail.len(), |sum, it| {
                (sum < CHUNK).then(|| sum + it.item_length() + 1)
            });
        Chunks {
            renderer: self.clone(),
            expected: expected.unwrap_or(CHUNK),
            begun: Vec::new(),
            envelope,
            objects: Some(cache.track(objects)),
            separator: b"",
            large: None,
            has_runs: false,
        }
    }
}

/// The time that ages count up to.
pub(super) fn now(type_info: &TypeInfo) -> Timestamp {
    type_info.frozen_at.unwrap_or_else(Timestamp::now)
}

/// A protobuf list begins with its length, which takes a while to find for many objects.
async fn total(objects: &[Arc<Object>], length: impl Fn(&Object) -> usize) -> usize {
    let (mut total, mut budget) = (0, YieldBudget::default());
    for some in objects.chunks(16) {
        total += some.iter().map(|it| length(it)).sum::<usize>();
        budget.maybe_yield().await;
    }
    total
}

impl Chunks {
    /// The list in chunks that later lists will have too. Its head, with its version, goes alone.
    pub(super) fn in_runs(mut self) -> impl Iterator<Item = Result<Bytes, Revoked>> {
        self.has_runs = true;
        iter::once(Ok(mem::take(&mut self.envelope.head).into())).chain(self)
    }

    /// The list in gzip. Only whole objects are the same in each list that has them.
    pub(super) fn into_gzip(
        self,
        cache: Arc<GzipCache>,
    ) -> impl Iterator<Item = Result<Bytes, Revoked>> {
        let separator: &[u8] = match self.renderer.encoding() {
            Encoding::Json => b",",
            Encoding::Protobuf => b"",
        };
        cache.list(
            self.envelope,
            self.objects.expect("none has been written"),
            separator,
        )
    }
}

impl Iterator for Chunks {
    type Item = Result<Bytes, Revoked>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(large) = self.large.take() {
            return Some(Ok(large));
        }
        let objects = self.objects.as_ref()?;
        objects.note_progress();
        let (mut chunk, mut read) = (mem::take(&mut self.begun), 0);
        if chunk.is_empty() {
            chunk = chunk::buffer(self.expected);
        }
        chunk.append(&mut mem::take(&mut self.envelope.head));
        while chunk.len() < CHUNK && self.large.is_none() {
            // It may take megabytes of objects to fill a chunk with a few fields of each.
            if read > 2 * CHUNK {
                self.begun = chunk;
                return Some(Ok(Bytes::new()));
            }
            match objects.pop() {
                Ok(Some(object)) => {
                    read += object.item_length();
                    let object = self.renderer.trimmed(&object).map_or(object, Arc::new);
                    let start = chunk.len();
                    chunk.extend_from_slice(self.separator);
                    match self.renderer.representation {
                        Representation::Object(_)
                            if object.item_length() > CHUNK && !self.renderer.projects() =>
                        {
                            self.large = object.clone().lend_item(&mut chunk);
                        }
                        _ => self.renderer.write_item(&object, &mut chunk),
                    }
                    if self.renderer.encoding() == Encoding::Json {
                        self.separator = b",";
                    }
                    if self.has_runs && chunk::ends_run(&object, chunk.len() - start) {
                        break;
                    }
                }
                Ok(None) => {
                    chunk.append(&mut self.envelope.tail);
                    self.objects = None;
                    break;
                }
                Err(revoked) => return Some(Err(revoked)),
            }
        }
        Some(Ok(chunk.into()))
    }
}
