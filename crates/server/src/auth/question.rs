//! What the apiserver would ask its authorizer about a request.

use super::{Identity, review::ANONYMOUS};
use crate::call::Call;
use bytes::Bytes;
use informerd_cacher::ListPermission;
use informerd_wire::{Status, fields};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) enum Question<'a> {
    #[serde(rename = "resourceAttributes")]
    Resource(Attributes<'a>),
    #[serde(rename = "nonResourceAttributes")]
    Path { verb: &'a str, path: &'a str },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attributes<'a> {
    pub(super) verb: &'a str,
    pub(super) group: &'a str,
    pub(super) version: &'a str,
    pub(super) resource: &'a str,
    pub(super) subresource: &'a str,
    pub(super) namespace: &'a str,
    pub(super) name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) field_selector: Option<Selector<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) label_selector: Option<Selector<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Selector<'a> {
    raw_selector: &'a str,
}

#[derive(Serialize)]
struct Review<'a> {
    spec: Spec<'a>,
}

#[derive(Serialize)]
struct Spec<'a> {
    #[serde(flatten)]
    question: Question<'a>,
    /// A review of oneself ignores this.
    #[serde(flatten)]
    subject: Option<Subject>,
}

#[derive(Serialize)]
struct Subject {
    user: &'static str,
    groups: [&'static str; 1],
}

impl<'a> Question<'a> {
    /// The body of the access review that asks this about `identity`.
    pub(super) fn review(self, identity: &Identity) -> Bytes {
        let subject = identity.is_anonymous().then_some(Subject {
            user: ANONYMOUS,
            groups: ["system:unauthenticated"],
        });
        self.encode(subject)
    }

    /// The body of a review of informerd's own rights.
    pub(super) fn own_review(self) -> Bytes {
        self.encode(None)
    }

    fn encode(self, subject: Option<Subject>) -> Bytes {
        let spec = Spec {
            question: self,
            subject,
        };
        serde_json::to_vec(&Review { spec })
            .expect("it is made of strings")
            .into()
    }

    pub(super) fn page(path: &'a str) -> Self {
        Self::Path { verb: "get", path }
    }

    pub(super) fn of(call: &'a Call<'_>) -> Self {
        let Some(path) = &call.path else {
            return Self::page(call.head.uri.path());
        };
        let by_query = path.name.is_none() && !path.legacy_watch && call.verb() != "create";
        let selector = |text: Option<&'a str>| {
            let raw_selector = text.filter(|it| by_query && !it.is_empty())?;
            Some(Selector { raw_selector })
        };
        let selected_name = || {
            let name = call.field_selector()?.required(fields::NAME)?;
            (by_query && !matches!(name, "." | "..") && !name.contains(['/', '%'])).then_some(name)
        };
        let own_namespace = path
            .name
            .as_deref()
            .filter(|_| path.resource.plural == "namespaces");
        Self::Resource(Attributes {
            verb: call.verb(),
            group: &path.resource.group,
            version: &path.resource.version,
            resource: &path.resource.plural,
            subresource: path.subresource.as_deref().unwrap_or_default(),
            namespace: path
                .namespace
                .as_deref()
                .or(own_namespace)
                .unwrap_or_default(),
            name: path
                .name
                .as_deref()
                .or_else(selected_name)
                .unwrap_or_default(),
            field_selector: selector(
                call.extensions
                    .known_fields
                    .as_deref()
                    .or(call.query.get("fieldSelector")),
            ),
            label_selector: selector(call.query.get("labelSelector")),
        })
    }

    /// The same verb on each whole scope around it, widest first.
    pub(super) fn wider(&self) -> impl Iterator<Item = (ListPermission, Self)> + use<'a> {
        let scopes = match *self {
            Self::Resource(narrow) => {
                let on = |namespace| {
                    Self::Resource(Attributes {
                        namespace,
                        name: "",
                        field_selector: None,
                        label_selector: None,
                        ..narrow
                    })
                };
                let namespaced = !narrow.namespace.is_empty() && narrow.resource != "namespaces";
                [
                    Some((ListPermission::Cluster, on(""))),
                    namespaced.then(|| (ListPermission::Namespace, on(narrow.namespace))),
                ]
            }
            Self::Path { .. } => [None; 2],
        };
        scopes.into_iter().flatten()
    }

    /// The verb and the type, and the namespace, of a question that names no object.
    pub(super) fn scope(&self) -> Option<([&'a str; 4], &'a str)> {
        match self {
            Self::Resource(it) if it.subresource.is_empty() => {
                Some(([it.verb, it.group, it.version, it.resource], it.namespace))
            }
            _ => None,
        }
    }

    pub(super) fn listing(mut self) -> Self {
        if let Self::Resource(attributes) = &mut self {
            attributes.verb = "list";
        }
        self
    }

    /// The apiserver's 403.
    pub(super) fn forbidden(&self, user: &str, reason: &str) -> Status {
        let reason = if reason.is_empty() {
            String::new()
        } else {
            format!(": {reason}")
        };
        let it = match self {
            Self::Resource(attributes) => attributes,
            Self::Path { verb, path } => {
                let cause = format!("User {user:?} cannot {verb} path {path:?}{reason}");
                return Status::new(403, "Forbidden", format!("forbidden: {cause}"));
            }
        };
        let resource = match it.subresource {
            "" => it.resource.to_owned(),
            subresource => format!("{}/{subresource}", it.resource),
        };
        let scope = match it.namespace {
            "" => "at the cluster scope".to_owned(),
            namespace => format!("in the namespace {namespace:?}"),
        };
        let cause = format!(
            "User {user:?} cannot {} resource {resource:?} in API group {:?} {scope}{reason}",
            it.verb, it.group
        );
        Status::forbidden(it.group, it.resource, it.name, &cause)
    }
}
