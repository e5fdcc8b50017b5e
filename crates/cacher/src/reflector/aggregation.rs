//! Keeps the types of aggregated API servers out of the caches.
//!
//! Such a server may show each user other objects, as OpenShift's does with projects. The APIService
//! of a group and version says who serves it. An identity that may not read APIServices has to go by
//! discovery, which any user may read, and which the aggregator passes on to that same server.

use crate::{ListWatch, collection::Collection, pages::retry_throttled, sync_error::SyncError};
use informerd_upstream::Purpose;
use informerd_wire::{
    DEFINING, Document, Encoding, GroupVersionResource, Malformed, json::Node,
    parameters::Parameters,
};

const JSON: &str = Encoding::Json.media_type();

/// The groups of kube-apiserver whose names have no dot, apart from the core group.
const PLAIN_GROUPS: [&str; 5] = ["apps", "autoscaling", "batch", "extensions", "policy"];

/// The verbs of a custom type, and of one whose CRD is being deleted, in the order of `sync` in
/// apiextensions-apiserver's `pkg/apiserver/customresource_discovery_controller.go`. Servers that
/// are built on k8s.io/apiserver sort theirs.
const CRD_VERBS: [&str; 2] = [
    "delete deletecollection get list patch create update watch",
    "delete deletecollection get list watch",
];

/// What upstream said when it was asked for a type's CRD.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Crd {
    Found,
    Missing,
    Unknown,
}

/// The name of the APIService that routes a type's requests.
pub(super) fn api_service(resource: &GroupVersionResource) -> String {
    format!("{}.{}", resource.version, resource.group)
}

/// Whether kube-apiserver has a group of this name. It may still lack this version of it.
pub(super) fn is_own_group(resource: &GroupVersionResource) -> bool {
    match resource.group.contains('.') {
        true => resource.is_built_in(),
        false => resource.group.is_empty() || PLAIN_GROUPS.contains(&&*resource.group),
    }
}

/// Fails unless kube-apiserver is shown to serve the type itself.
pub(super) async fn rule_out(
    collection: &Collection<impl ListWatch>,
    crd: Crd,
) -> Result<(), SyncError> {
    let resource = &collection.id.resource;
    if resource.group.is_empty() {
        return Ok(());
    }
    let name = api_service(resource);
    // A list by name takes only the right that the watch of APIServices needs anyway.
    let mut query = Parameters::default();
    query.set("fieldSelector", format!("metadata.name={name}"));
    let (group, plural) = DEFINING[1];
    let url = query.url(&GroupVersionResource::new(group, "v1", plural).collection_path(None));
    match retry_throttled(|| collection.upstream.fetch(Purpose::Discovery, &url, JSON)).await {
        Ok(list) => {
            let list = json(list.document()?)?;
            let is_remote = |it: &Node<'_>| {
                it.text("metadata.name").as_deref() == Some(&*name)
                    && it.at("spec.service").is_some()
            };
            match list.each("items").any(is_remote) {
                true => Err(SyncError::Aggregated),
                false => Ok(()),
            }
        }
        // A server without an aggregator.
        Err(error)
            if error.code() == Some(404) && (is_own_group(resource) || crd == Crd::Found) =>
        {
            Ok(())
        }
        Err(error) if matches!(error.code(), Some(403 | 404)) => {
            let path = resource.discovery_path();
            let discovery =
                retry_throttled(|| collection.upstream.fetch(Purpose::Discovery, &path, JSON))
                    .await?;
            is_local(resource, &json(discovery.document()?)?, crd)
                .then_some(())
                .ok_or(SyncError::MaybeAggregated)
        }
        Err(error) => Err(error.into()),
    }
}

/// A CRD alone shows nothing, since an APIService can take its group and version over.
pub(crate) fn is_local(resource: &GroupVersionResource, discovery: &Node<'_>, crd: Crd) -> bool {
    let is_named = |entry: &&Node<'_>| entry.text("name").as_deref() == Some(&*resource.plural);
    let Some(entry) = discovery.each("resources").find(is_named) else {
        return false;
    };
    let verbs = Vec::from_iter(entry.each("verbs").filter_map(Node::string)).join(" ");
    let is_custom = CRD_VERBS.contains(&&*verbs) && crd != Crd::Missing;
    // Only a type that its server keeps in etcd has this hash.
    entry.get("storageVersionHash").is_some() && (is_custom || is_own_group(resource))
}

pub(crate) fn json(document: Document<'_>) -> Result<Node<'_>, Malformed> {
    match document {
        Document::Json(node) if !node.members().is_empty() => Ok(node),
        _ => Err(Malformed("JSON that can't be read")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn discovery_must_show_a_built_in_or_a_custom_type() {
        let sorted = "create delete deletecollection get list patch update watch";
        for (group, verbs, is_stored, crd, expected) in [
            ("apps", sorted, true, Crd::Unknown, true),
            ("node.k8s.io", sorted, true, Crd::Missing, true),
            ("node.k8s.io", sorted, false, Crd::Missing, false),
            ("projects", sorted, true, Crd::Unknown, false),
            ("projects.k8s.io", sorted, true, Crd::Unknown, false),
            ("example.com", CRD_VERBS[0], true, Crd::Unknown, true),
            ("example.com", CRD_VERBS[0], true, Crd::Missing, false),
            ("example.com", sorted, true, Crd::Found, false),
        ] {
            let entry = json!({
                "name": "things",
                "verbs": Vec::from_iter(verbs.split(' ')),
                "storageVersionHash": is_stored.then_some("x"),
            });
            let discovery = json!({"resources": [entry]}).to_string();
            let resource = GroupVersionResource::new(group, "v1", "things");
            let found = is_local(&resource, &Node::new(&discovery), crd);
            assert_eq!(found, expected, "{group} {discovery}");
        }
    }
}
