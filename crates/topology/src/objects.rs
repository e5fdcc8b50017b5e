//! Reads the parts of cached objects that service topology goes by.

use crate::{adapter::Key, names::SERVICE_NAME};
use informerd_store::{Object, Selection, Snapshot, TypeInfo};
use informerd_wire::{json::Node, labels::LabelSelector, options::Selectors};
use std::sync::Arc;

/// Whether the type is core v1 Endpoints, as opposed to a version of EndpointSlice.
pub(crate) fn is_endpoints(type_info: &TypeInfo) -> bool {
    type_info.resource.is("", "endpoints")
}

/// The Service that an Endpoints object or a slice belongs to.
pub(crate) fn service_of(type_info: &TypeInfo, object: &Object) -> Option<Key> {
    let name = match is_endpoints(type_info) {
        true => object.name(),
        false => object.label(SERVICE_NAME)?,
    };
    Some(Key::new(object.namespace(), name))
}

/// The Endpoints object or the slices that belong to `service`.
pub(crate) fn objects_of(snapshot: &Snapshot, service: &Key) -> Vec<Arc<Object>> {
    let Key { namespace, name } = service;
    if is_endpoints(snapshot.type_info()) {
        return Vec::from_iter(snapshot.get(Some(namespace), name).cloned());
    }
    // If the name is no label value, then no slice has it.
    let query = LabelSelector::parse(&format!("{SERVICE_NAME}={name}")).and_then(|labels| {
        let selectors = Selectors {
            labels,
            ..Selectors::default()
        };
        Selection::within(snapshot.type_info(), Some(namespace), &selectors).ok()
    });
    let slices = query.iter().flat_map(|query| snapshot.select(query, ""));
    slices.cloned().collect()
}

pub(crate) fn annotation(object: &Object, key: &str) -> Option<String> {
    object.metadata(|metadata| {
        // Most objects don't have it, and this is far quicker than parsing.
        memchr::memmem::find(metadata, key.as_bytes())?;
        let metadata = Node::from_bytes(metadata)?;
        Some(
            metadata
                .get("annotations")?
                .get(key)?
                .string()?
                .into_owned(),
        )
    })
}

pub(crate) fn to_json(type_info: &TypeInfo, object: &Object) -> Vec<u8> {
    let mut json = Vec::new();
    object.write(type_info, &mut json);
    json
}
