//! The annotations that the apiserver adds to an object on its way out.

use crate::{Encoding, GroupVersionResource, json::Node, protobuf::Message};
use std::borrow::Cow;

const FIELD: u32 = 12;

/// The annotations of the bookmark that ends a streaming list.
pub const END_OF_LIST: &[&str] = &["k8s.io/initial-events-end", LIST_BLUEPRINT];

const LIST_BLUEPRINT: &str = "kubernetes.io/initial-events-list-blueprint";

/// Whether the JSON `metadata` of such a bookmark embeds an empty list, as in 1.32 and 1.33.
pub fn has_list_blueprint(metadata: &[u8]) -> bool {
    Node::from_bytes(metadata).is_some_and(|it| {
        it.get("annotations")
            .and_then(|it| it.get(LIST_BLUEPRINT))
            .is_some()
    })
}

/// Annotations that stand for a field this version lacks. Metadata-only answers are made before
/// the conversion to it, and so don't have them.
pub fn from_conversion(resource: &GroupVersionResource) -> &'static [&'static str] {
    match (&*resource.group, &*resource.version, &*resource.plural) {
        ("apps", _, "daemonsets") => &["deprecated.daemonset.template.generation"],
        ("autoscaling", "v1" | "v2beta1", "horizontalpodautoscalers") => &[
            "autoscaling.alpha.kubernetes.io/behavior",
            "autoscaling.alpha.kubernetes.io/conditions",
            "autoscaling.alpha.kubernetes.io/current-metrics",
            "autoscaling.alpha.kubernetes.io/metrics",
            "autoscaling.alpha.kubernetes.io/scale-down-tolerance",
            "autoscaling.alpha.kubernetes.io/scale-up-tolerance",
        ],
        _ => &[],
    }
}

/// The bytes of `metadata`, less these annotations.
pub fn without<'a>(encoding: Encoding, metadata: &'a [u8], keys: &[&str]) -> Cow<'a, [u8]> {
    let edited = match encoding {
        _ if keys.is_empty() => None,
        Encoding::Json => json_without(metadata, keys),
        Encoding::Protobuf => Some(Message(metadata).without(FIELD, |entry| {
            entry.string(1).is_some_and(|key| keys.contains(&key))
        })),
    };
    edited.map_or(Cow::Borrowed(metadata), Cow::Owned)
}

fn json_without(metadata: &[u8], keys: &[&str]) -> Option<Vec<u8>> {
    let metadata = Node::from_bytes(metadata)?;
    let mut rest = metadata.get("annotations")?.raw().to_owned();
    for key in keys {
        rest = String::from_utf8(Node::new(&rest).with(key, None)).ok()?;
    }
    Some(metadata.with("annotations", Some(&*rest).filter(|it| *it != "{}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::partial::to_protobuf;

    #[test]
    fn only_the_named_ones_go() {
        let both = br#"{"name":"n","annotations":{"a":"1","b":"2"}}"#;
        let message = |json| Message(&to_protobuf(json)).get(1).unwrap().0.to_vec();
        for (keys, rest) in [
            (&["a"][..], &br#"{"name":"n","annotations":{"b":"2"}}"#[..]),
            (&["b", "a"], br#"{"name":"n"}"#),
            (&["c"], both),
        ] {
            assert_eq!(without(Encoding::Json, both, keys), rest);
            assert_eq!(
                without(Encoding::Protobuf, &message(both), keys),
                message(rest)
            );
        }
    }
}
