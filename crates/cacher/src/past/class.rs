//! Tells what people did from what followed by itself.

use informerd_wire::{GroupVersionResource, json::Node};
use itertools::Itertools;

/// From the most interesting to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeClass {
    Direct,
    /// The object has a controller, as a Deployment's pods do, and nothing shows a person's hand.
    Controlled,
    /// Only `status` changed, or the whole kind reports a status.
    Status,
}

/// These change along with anything else.
const BOOKKEEPING: [&str; 3] = ["generation", "managedFields", "resourceVersion"];

impl ChangeClass {
    /// Takes an object before and after a change.
    pub fn of<'a>(
        resource: &GroupVersionResource,
        before: Option<&Node<'a>>,
        after: Option<&Node<'a>>,
    ) -> Self {
        for object in before.iter().chain(&after) {
            object.read_ahead(2);
        }
        let is_controller =
            |it: &Node<'_>| it.get("controller").is_some_and(|it| it.raw() == "true");
        let has_controller = |it: &Node<'_>| it.each("metadata.ownerReferences").any(is_controller);
        let class = match before.zip(after) {
            _ if is_report(resource) => Self::Status,
            Some((before, after)) if intent(before).eq(intent(after)) => Self::Status,
            _ if after.or(before).is_some_and(has_controller) => Self::Controlled,
            _ => return Self::Direct,
        };
        // An Event may say that kubectl has made it, and is still only a report.
        let earlier = Vec::from_iter(before.into_iter().flat_map(entries_by_hand));
        let mut later = after.into_iter().flat_map(entries_by_hand);
        match !resource.is_event() && later.any(|it| !earlier.contains(&it)) {
            true => Self::Direct,
            false => class,
        }
    }

    /// Whether a field manager is a tool that people type into.
    pub fn is_by_hand(manager: &str) -> bool {
        manager.starts_with("kubectl") || manager == "k9s"
    }
}

fn is_report(resource: &GroupVersionResource) -> bool {
    resource.is_event()
        || resource.is("", "endpoints")
        || resource.is("discovery.k8s.io", "endpointslices")
        || resource.is("coordination.k8s.io", "leases")
}

/// The members of an object and of its metadata that are neither status nor bookkeeping.
fn intent<'n>(object: &'n Node<'_>) -> impl Iterator<Item = (&'n str, &'n str)> {
    let metadata = object.get("metadata").map_or(&[][..], Node::members).iter();
    let metadata = metadata.filter(|(key, _)| !BOOKKEEPING.contains(&&**key));
    let others = object.members().iter();
    let others = others.filter(|(key, _)| key != "metadata" && key != "status");
    metadata
        .chain(others)
        .map(|(key, value)| (&**key, value.raw()))
}

fn entries_by_hand<'a>(object: &Node<'a>) -> Vec<&'a str> {
    // Most objects have none, and a search is quicker than parsing the entries.
    let may_have = |it: &&Node<'_>| {
        ["\"kubectl", "\"k9s\""]
            .iter()
            .any(|name| it.raw().contains(name))
    };
    let entries = object.at("metadata.managedFields").filter(may_have);
    let is_by_hand = |it: &&Node<'_>| {
        it.text("manager")
            .is_some_and(|it| ChangeClass::is_by_hand(&it))
    };
    let entries = entries.into_iter().flat_map(Node::items);
    entries.filter(is_by_hand).map(Node::raw).collect_vec()
}

#[cfg(test)]
mod tests {
    use super::{ChangeClass::*, *};
    use serde_json::{Value, json};

    fn class(plural: &str, before: Option<&Value>, after: Option<&Value>) -> ChangeClass {
        let [before, after] = [before, after].map(|it| it.map(Value::to_string));
        let [before, after] = [&before, &after].map(|it| it.as_deref().map(Node::new));
        let resource = GroupVersionResource::new("", "v1", plural);
        ChangeClass::of(&resource, before.as_ref(), after.as_ref())
    }

    #[test]
    fn only_what_follows_by_itself_is_folded() {
        let pod = json!({
            "metadata": {"resourceVersion": "1", "managedFields": [{"manager": "kubectl-run"}]},
            "spec": {"nodeName": "a"},
            "status": {"phase": "Pending"},
        });
        let with = |object: &Value, section: &str, key: &str, value: Value| {
            let mut object = object.clone();
            object[section][key] = value;
            object
        };
        let running = with(&pod, "status", "phase", json!("Running"));
        let running = with(&running, "metadata", "resourceVersion", json!("2"));
        let patched = json!([{"manager": "kubectl-patch", "subresource": "status"}]);
        let patched = with(&running, "metadata", "managedFields", patched);
        let labelled = with(&pod, "metadata", "labels", json!({"a": "b"}));
        let owned = with(
            &pod,
            "metadata",
            "ownerReferences",
            json!([{"controller": true}]),
        );
        let bound = with(&owned, "spec", "nodeName", json!("b"));
        for (plural, before, after, expected) in [
            ("pods", Some(&pod), Some(&running), Status),
            ("pods", Some(&pod), Some(&patched), Direct),
            ("pods", Some(&pod), Some(&labelled), Direct),
            ("pods", Some(&pod), None, Direct),
            ("pods", Some(&owned), Some(&bound), Controlled),
            ("pods", Some(&owned), None, Controlled),
            ("pods", None, Some(&owned), Direct),
            ("events", None, Some(&pod), Status),
        ] {
            assert_eq!(
                class(plural, before, after),
                expected,
                "{before:?} {after:?}"
            );
        }
    }
}
