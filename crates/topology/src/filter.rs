//! Removes the endpoints that are not on given nodes from an Endpoints object or a slice.

use crate::{
    names::HOSTNAME,
    objects::{is_endpoints, to_json},
};
use informerd_store::{Object, TypeInfo};
use informerd_wire::json::Node;
use std::collections::BTreeSet;

/// Returns the object with only the endpoints on `nodes`, or `None` if it has no others.
pub(crate) fn keep_on_nodes(
    type_info: &TypeInfo,
    object: &Object,
    nodes: &BTreeSet<String>,
) -> Option<Vec<u8>> {
    let json = to_json(type_info, object);
    let whole = Node::from_bytes(&json)?;
    let is_visible = |node: Option<&Node<'_>>| {
        node.and_then(Node::string)
            .is_some_and(|it| nodes.contains(&*it))
    };
    let by_name = |it: &Node<'_>| is_visible(it.get("nodeName"));
    let edited = match &*type_info.resource.version {
        _ if is_endpoints(type_info) => keep_addresses(&whole, by_name)?,
        "v1beta1" => keep_endpoints(&whole, |it| {
            is_visible(it.get("topology").and_then(|it| it.get(HOSTNAME)))
        })?,
        _ => keep_endpoints(&whole, by_name)?,
    };
    (edited != json).then_some(edited)
}

/// A slice with nothing left is still delivered, or its clients would keep dead backends.
fn keep_endpoints(slice: &Node<'_>, wanted: impl Fn(&Node<'_>) -> bool) -> Option<Vec<u8>> {
    let kept = slice.get("endpoints")?.items().filter(|it| wanted(it));
    Some(slice.with(
        "endpoints",
        Some(array(kept.map(Node::raw)).as_deref().unwrap_or("[]")),
    ))
}

/// A subset that is left without addresses, ready or not, is dropped.
fn keep_addresses(endpoints: &Node<'_>, wanted: impl Fn(&Node<'_>) -> bool) -> Option<Vec<u8>> {
    let filter = |subset: &Node<'_>| {
        let (mut text, mut any) = (subset.raw().to_owned(), false);
        for key in ["addresses", "notReadyAddresses"] {
            let kept = array(subset.each(key).filter(|it| wanted(it)).map(Node::raw));
            any |= kept.is_some();
            text = String::from_utf8(Node::new(&text).with(key, kept.as_deref())).ok()?;
        }
        any.then_some(text)
    };
    let subsets: Vec<_> = endpoints
        .get("subsets")?
        .items()
        .filter_map(filter)
        .collect();
    Some(endpoints.with(
        "subsets",
        array(subsets.iter().map(String::as_str)).as_deref(),
    ))
}

/// The JSON array of `items`, or `None` if there are none.
fn array<'a>(items: impl Iterator<Item = &'a str>) -> Option<String> {
    let items: Vec<_> = items.collect();
    (!items.is_empty()).then(|| format!("[{}]", items.join(",")))
}
