//! The attributes of a request, as `GetAuthorizerAttributes` in the apiserver's
//! `pkg/endpoints/filters/authorization.go` gives them to its authorizer.

use crate::request::RequestInfo;
use bytes::Bytes;
use informerd_cacher::ListPermission;
use informerd_wire::{GroupVersionResource, Status, fields};
use serde::Serialize;

pub(super) const ANONYMOUS: &str = "system:anonymous";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) enum Attributes<'a> {
    #[serde(rename = "resourceAttributes")]
    Resource(ResourceAttributes<'a>),
    #[serde(rename = "nonResourceAttributes")]
    Path { verb: &'a str, path: &'a str },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ResourceAttributes<'a> {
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
    attributes: Attributes<'a>,
    /// A SelfSubjectAccessReview ignores the subject.
    #[serde(flatten)]
    subject: Option<Subject>,
}

#[derive(Serialize)]
struct Subject {
    user: &'static str,
    groups: [&'static str; 1],
}

impl<'a> Attributes<'a> {
    /// The body of an access review. An anonymous caller may not review itself, so its review names
    /// it, and informerd can send that in its place.
    pub(super) fn review(self, is_anonymous: bool) -> Bytes {
        let subject = is_anonymous.then_some(Subject {
            user: ANONYMOUS,
            groups: ["system:unauthenticated"],
        });
        let spec = Spec {
            attributes: self,
            subject,
        };
        serde_json::to_vec(&Review { spec })
            .expect("it is made of strings")
            .into()
    }

    pub(super) fn page(path: &'a str) -> Self {
        Self::Path { verb: "get", path }
    }

    pub(super) fn list(resource: &'a GroupVersionResource, namespace: Option<&'a str>) -> Self {
        Self::Resource(ResourceAttributes {
            verb: "list",
            group: &resource.group,
            version: &resource.version,
            resource: &resource.plural,
            namespace: namespace.unwrap_or_default(),
            ..ResourceAttributes::default()
        })
    }

    pub(super) fn of(request: &'a RequestInfo) -> Self {
        let Some(path) = &request.path else {
            return Self::page(request.head.uri.path());
        };
        let by_query = path.name.is_none() && !path.legacy_watch && request.verb() != "create";
        let selector = |text: Option<&'a str>| {
            let raw_selector = text.filter(|value| by_query && !value.is_empty())?;
            Some(Selector { raw_selector })
        };
        let selected_name = || {
            let name = request.field_selector()?.required(fields::NAME)?;
            (by_query && !matches!(name, "." | "..") && !name.contains(['/', '%'])).then_some(name)
        };
        let own_namespace = path
            .name
            .as_deref()
            .filter(|_| path.resource.plural == "namespaces");
        Self::Resource(ResourceAttributes {
            verb: request.verb(),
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
                request
                    .fields_without_indexes
                    .as_deref()
                    .or(request.query.get("fieldSelector")),
            ),
            label_selector: selector(request.query.get("labelSelector")),
        })
    }

    /// The same verb on the whole cluster, and then on the whole namespace.
    pub(super) fn wider(&self) -> impl Iterator<Item = (ListPermission, Self)> + use<'a> {
        let scopes = match *self {
            Self::Resource(narrow) => {
                let on = |namespace| {
                    Self::Resource(ResourceAttributes {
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

    /// The verb, group, version, resource, namespace and name, if there is nothing more.
    pub(super) fn scope(&self) -> Option<[&'a str; 6]> {
        match *self {
            Self::Resource(ResourceAttributes {
                verb,
                group,
                version,
                resource,
                subresource: "",
                namespace,
                name,
                field_selector: None,
                label_selector: None,
            }) => Some([verb, group, version, resource, namespace, name]),
            _ => None,
        }
    }

    pub(super) fn is_get_by_name(&self) -> bool {
        matches!(self, Self::Resource(it) if it.verb == "get" && !it.name.is_empty())
    }

    pub(super) fn verb(&self) -> &'a str {
        match *self {
            Self::Resource(ResourceAttributes { verb, .. }) | Self::Path { verb, .. } => verb,
        }
    }

    pub(super) fn listing(mut self) -> Self {
        if let Self::Resource(attributes) = &mut self {
            attributes.verb = "list";
        }
        self
    }

    /// The apiserver's 403, in the words of `forbiddenMessage` in its
    /// `pkg/endpoints/handlers/responsewriters/errors.go`.
    pub(super) fn forbidden(&self, user: &str, reason: &str) -> Status {
        let reason = if reason.is_empty() {
            String::new()
        } else {
            format!(": {reason}")
        };
        let denied = match self {
            Self::Resource(attributes) => attributes,
            Self::Path { verb, path } => {
                let cause = format!("User {user:?} cannot {verb} path {path:?}{reason}");
                return Status::new(403, "Forbidden", format!("forbidden: {cause}"));
            }
        };
        let resource = match denied.subresource {
            "" => denied.resource.to_owned(),
            subresource => format!("{}/{subresource}", denied.resource),
        };
        let scope = match denied.namespace {
            "" => "at the cluster scope".to_owned(),
            namespace => format!("in the namespace {namespace:?}"),
        };
        let cause = format!(
            "User {user:?} cannot {} resource {resource:?} in API group {:?} {scope}{reason}",
            denied.verb, denied.group
        );
        Status::forbidden(denied.group, denied.resource, denied.name, &cause)
    }
}
