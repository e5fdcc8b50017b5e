//! The defaults that the apiserver gives an object in a GET or a LIST, but not in a watch event.
//!
//! They are the `defaultOnRead` functions in `pkg/registry/core/service/storage/storage.go` and
//! `pkg/registry/core/persistentvolumeclaim/storage/storage.go`. Before Kubernetes 1.38, events from
//! the watch cache skip them.

use crate::{Document, GroupVersionResource};

/// A field of `spec`, by its name and its number in protobuf.
type Field = (&'static str, u32);

const CLUSTER_IP: Field = ("clusterIP", 3);
const TYPE: Field = ("type", 4);
const CLUSTER_IPS: Field = ("clusterIPs", 18);
const IP_FAMILIES: Field = ("ipFamilies", 19);
const INTERNAL_TRAFFIC_POLICY: Field = ("internalTrafficPolicy", 22);
const DATA_SOURCE: Field = ("dataSource", 7);
const DATA_SOURCE_REF: Field = ("dataSourceRef", 8);

/// Whether a list may have other bytes for the object of an event.
pub fn may_apply(resource: &GroupVersionResource, object: &Document<'_>) -> bool {
    let has = |field| value(object, field).is_some_and(|it| !it.is_empty());
    match (&*resource.group, &*resource.plural) {
        ("", "services") if value(object, TYPE) == Some(b"ExternalName") => {
            has(INTERNAL_TRAFFIC_POLICY)
        }
        ("", "services") => !has(IP_FAMILIES) || has(CLUSTER_IP) != has(CLUSTER_IPS),
        ("", "persistentvolumeclaims") => has(DATA_SOURCE) != has(DATA_SOURCE_REF),
        _ => false,
    }
}

fn value<'a>(object: &Document<'a>, (name, number): Field) -> Option<&'a [u8]> {
    match object {
        Document::Json(object) => {
            let value = object.get("spec")?.get(name)?;
            Some(value.raw().trim_matches('"').as_bytes())
        }
        Document::Protobuf { message, .. } => Some(message.get(2)?.get(number)?.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Node;

    #[test]
    fn only_objects_that_a_read_would_change_are_named() {
        let usual = r#""clusterIP":"None","clusterIPs":["None"],"ipFamilies":["IPv4"]"#;
        let external = r#""type":"ExternalName","internalTrafficPolicy":"Cluster""#;
        let (source, both) = (
            r#""dataSource":{"name":"a"}"#,
            r#""dataSource":{"name":"a"},"dataSourceRef":{"name":"a"}"#,
        );
        for (plural, spec, expected) in [
            ("services", usual, false),
            ("services", r#""type":"ExternalName""#, false),
            ("services", external, true),
            ("services", r#""clusterIP":"None""#, true),
            ("services", r#""clusterIP":"a","ipFamilies":["IPv4"]"#, true),
            ("persistentvolumeclaims", "", false),
            ("persistentvolumeclaims", both, false),
            ("persistentvolumeclaims", source, true),
            ("pods", source, false),
        ] {
            let text = format!(r#"{{"spec":{{{spec}}}}}"#);
            let resource = GroupVersionResource::new("", "v1", plural);
            let found = may_apply(&resource, &Document::Json(Node::new(&text)));
            assert_eq!(found, expected, "{plural} {text}");
        }
    }
}
