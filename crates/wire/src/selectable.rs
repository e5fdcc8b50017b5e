//! The fields that each kind can be selected by, besides its name and namespace.

use crate::{Document, GroupVersionResource};
use Value::{Bool, Count, Text};
use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// The field's name in a selector, such as `spec.nodeName`.
    pub name: Cow<'static, str>,
    /// The places where the value may lie. The first that isn't empty counts.
    sources: Vec<Source>,
    value: Value,
}

/// A dotted JSON path, and the protobuf field numbers along it.
type Source = (Cow<'static, str>, &'static [u32]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    Text,
    /// A boolean, which a selector reads as `false` when it is absent.
    Bool,
    /// An integer, which a selector reads as `0` when it is absent.
    Count,
}

/// The field by which the apiserver, too, indexes pods.
pub const NODE_NAME: &str = "spec.nodeName";

impl Field {
    /// A field from a CRD's `selectableFields`.
    pub fn custom(json_path: &str) -> Option<Self> {
        let path = json_path.strip_prefix('.')?;
        (!path.contains(['[', '\\', ',', '='])).then(|| Self::new(path.to_owned(), &[], Text))
    }

    fn new(name: impl Into<Cow<'static, str>>, numbers: &'static [u32], value: Value) -> Self {
        let name = name.into();
        let sources = vec![(name.clone(), numbers)];
        Self {
            name,
            sources,
            value,
        }
    }

    fn read_from(
        name: &'static str,
        sources: &[(&'static str, &'static [u32])],
        value: Value,
    ) -> Self {
        Self {
            name: name.into(),
            sources: sources
                .iter()
                .map(|&(path, numbers)| (path.into(), numbers))
                .collect(),
            value,
        }
    }

    /// The value as a selector compares it.
    pub fn read<'a>(&self, object: &Document<'a>) -> Cow<'a, str> {
        let mut values = self
            .sources
            .iter()
            .filter_map(|it| self.read_source(it, object));
        values
            .find(|value| !value.is_empty())
            .unwrap_or(match self.value {
                Text => "".into(),
                Bool => "false".into(),
                Count => "0".into(),
            })
    }

    fn read_source<'a>(
        &self,
        (path, numbers): &Source,
        object: &Document<'a>,
    ) -> Option<Cow<'a, str>> {
        match object {
            Document::Json(object) => {
                let value = object.at(path)?;
                Some(value.string().unwrap_or(value.raw().into()))
            }
            Document::Protobuf { message, .. } => {
                let (&last, parents) = numbers.split_last()?;
                let parent = parents
                    .iter()
                    .try_fold(*message, |it, &number| it.get(number))?;
                Some(match self.value {
                    Text => parent.string(last)?.into(),
                    Bool => (parent.integer(last)? != 0).to_string().into(),
                    Count => parent.integer(last)?.to_string().into(),
                })
            }
        }
    }
}

/// The selectable fields of a built-in kind in Kubernetes 1.37. An older server may know fewer.
/// Each kind lists its own, as `ToSelectableFields` does in `pkg/registry/core/pod/strategy.go`.
pub fn built_in(resource: &GroupVersionResource) -> Vec<Field> {
    match (resource.group.as_str(), resource.plural.as_str()) {
        ("", "pods") => vec![
            Field::new(NODE_NAME, &[2, 10], Text),
            Field::read_from("spec.host", &[(NODE_NAME, &[2, 10])], Text),
            Field::new("spec.restartPolicy", &[2, 3], Text),
            Field::new("spec.schedulerName", &[2, 19], Text),
            Field::new("spec.serviceAccountName", &[2, 8], Text),
            Field::new("spec.hostNetwork", &[2, 11], Bool),
            Field::new("status.phase", &[3, 1], Text),
            Field::new("status.podIP", &[3, 6], Text),
            Field::new("status.nominatedNodeName", &[3, 11], Text),
            // The apiserver accepts this one and never gives it a value.
            Field::read_from("status.podIPs", &[], Text),
        ],
        ("", "nodes") => vec![Field::new("spec.unschedulable", &[2, 4], Bool)],
        ("", "namespaces") => vec![Field::new("status.phase", &[3, 1], Text)],
        ("", "secrets") => vec![Field::new("type", &[3], Text)],
        ("", "services") => vec![
            Field::new("spec.clusterIP", &[2, 3], Text),
            Field::new("spec.type", &[2, 4], Text),
        ],
        ("", "replicationcontrollers") => vec![Field::new("status.replicas", &[3, 1], Count)],
        ("batch", "jobs") => {
            vec![Field::read_from(
                "status.successful",
                &[("status.succeeded", &[3, 5])],
                Count,
            )]
        }
        ("", "events") => vec![
            Field::new("involvedObject.kind", &[2, 1], Text),
            Field::new("involvedObject.namespace", &[2, 2], Text),
            Field::new("involvedObject.name", &[2, 3], Text),
            Field::new("involvedObject.uid", &[2, 4], Text),
            Field::new("involvedObject.apiVersion", &[2, 5], Text),
            Field::new("involvedObject.resourceVersion", &[2, 6], Text),
            Field::new("involvedObject.fieldPath", &[2, 7], Text),
            Field::new("reason", &[3], Text),
            Field::new("type", &[9], Text),
            Field::new("reportingComponent", &[14], Text),
            Field::read_from(
                "source",
                &[("source.component", &[5, 1]), ("reportingComponent", &[14])],
                Text,
            ),
        ],
        ("events.k8s.io", "events") => vec![
            Field::new("regarding.kind", &[8, 1], Text),
            Field::new("regarding.namespace", &[8, 2], Text),
            Field::new("regarding.name", &[8, 3], Text),
            Field::new("regarding.uid", &[8, 4], Text),
            Field::new("regarding.apiVersion", &[8, 5], Text),
            Field::new("regarding.resourceVersion", &[8, 6], Text),
            Field::new("regarding.fieldPath", &[8, 7], Text),
            Field::new("reason", &[7], Text),
            Field::new("type", &[11], Text),
            Field::new("reportingController", &[4], Text),
        ],
        ("certificates.k8s.io", "certificatesigningrequests") => {
            vec![Field::new("spec.signerName", &[2, 7], Text)]
        }
        ("certificates.k8s.io", "clustertrustbundles") => {
            vec![Field::new("spec.signerName", &[2, 1], Text)]
        }
        ("certificates.k8s.io", "podcertificaterequests") => vec![
            Field::new("spec.signerName", &[2, 1], Text),
            Field::new("spec.podName", &[2, 2], Text),
            Field::new(NODE_NAME, &[2, 6], Text),
        ],
        // The alpha versions had these fields elsewhere.
        ("resource.k8s.io", "resourceslices") if !resource.version.contains("alpha") => vec![
            Field::new(NODE_NAME, &[2, 3], Text),
            Field::new("spec.driver", &[2, 1], Text),
            Field::new("spec.pool.name", &[2, 2, 1], Text),
        ],
        _ => Vec::new(),
    }
}
