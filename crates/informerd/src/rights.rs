//! The rights that a configuration needs.

use crate::config::{Auth, Config};
use informerd_cacher::{CacheConfig, Preflight, ResourceOptions};
use informerd_server::CREDENTIAL_ID;
use informerd_wire::{CRDS, DEFINING, GroupVersionResource};
use std::{collections::BTreeSet, fmt};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Right {
    /// `None` for the whole cluster.
    pub(crate) namespace: Option<String>,
    pub(crate) group: String,
    pub(crate) resource: String,
    /// `None` for every object.
    pub(crate) name: Option<String>,
    pub(crate) verb: &'static str,
    /// RBAC ignores selectors, but the Node authorizer and webhooks may require them.
    pub(crate) field_selector: String,
    pub(crate) label_selector: String,
    pub(crate) need: Need,
}

/// What is lost without a right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Cache,
    /// The cache of a type that the cluster may come to serve.
    LaterCache,
    ForwardedGets,
    /// A GET in a cache with selectors, which an authorizer may allow for some names only.
    ForwardedGetsBySelector,
    /// The writes of `--allow-writes-to`. Its callers may need only some of the verbs.
    Writes,
    Tables,
    Discovery,
    Certificates,
    CredentialId,
}

pub(crate) fn needed(
    config: &Config,
    caches: &CacheConfig,
    preflight: &Preflight,
) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    for planned in &preflight.planned {
        let GroupVersionResource { group, plural, .. } = planned.resource();
        let list = Right::new(Need::Cache, "list", (group, plural));
        rights.extend(list.for_cache(config.auth, planned.namespace(), &planned.options));
    }
    for want in &preflight.unresolved {
        let namespaces = caches.namespaces_of(&want.namespaces, want.options.role);
        let everywhere = namespaces.is_empty().then_some(None);
        for namespace in namespaces.iter().map(|it| Some(&**it)).chain(everywhere) {
            if let Some(resource) = want.arg.group_and_name() {
                let list = Right::new(Need::LaterCache, "list", resource);
                rights.extend(list.for_cache(config.auth, namespace, &want.options));
            }
        }
    }
    for api in &preflight.writable {
        let GroupVersionResource { group, plural, .. } = &api.resource;
        let namespaces = if api.namespaced {
            &caches.namespaces[..]
        } else {
            &[]
        };
        let everywhere = namespaces.is_empty().then_some(None);
        for namespace in namespaces.iter().cloned().map(Some).chain(everywhere) {
            rights.extend(
                ["get", "create", "update", "patch", "delete"].map(|verb| Right {
                    namespace: namespace.clone(),
                    ..Right::new(Need::Writes, verb, (group, plural))
                }),
            );
        }
    }
    for resource in DEFINING {
        rights.extend(["list", "watch"].map(|verb| Right::new(Need::Discovery, verb, resource)));
    }
    if config.client_ca.is_some() {
        const AUTHENTICATION: &str = "authentication.k8s.io";
        let names = [
            ("", "users"),
            ("", "groups"),
            ("", "serviceaccounts"),
            (AUTHENTICATION, "uids"),
        ];
        rights.extend(names.map(|it| Right::new(Need::Certificates, "impersonate", it)));
        let extra = format!("userextras/{CREDENTIAL_ID}");
        rights.insert(Right::new(
            Need::CredentialId,
            "impersonate",
            (AUTHENTICATION, &extra),
        ));
    }
    rights
}

impl Right {
    /// The right to all objects of a type, in the whole cluster.
    fn new(need: Need, verb: &'static str, (group, resource): (&str, &str)) -> Self {
        Self {
            namespace: None,
            group: group.to_owned(),
            resource: resource.to_owned(),
            name: None,
            verb,
            field_selector: String::new(),
            label_selector: String::new(),
            need,
        }
    }

    /// The rights that one cache needs, given the right to list its whole type.
    fn for_cache(
        mut self,
        auth: Auth,
        namespace: Option<&str>,
        options: &ResourceOptions,
    ) -> Vec<Self> {
        let selectors = &options.selectors;
        self.namespace = namespace.map(str::to_owned);
        self.name = selectors.name().map(str::to_owned);
        let selecting = |verb| Self {
            verb,
            field_selector: selectors.fields().to_owned(),
            label_selector: selectors.labels().to_owned(),
            ..self.clone()
        };
        let mut rights = vec![selecting("list"), selecting("watch")];
        if !options.is_served_unchanged() {
            return rights;
        }
        let resource = GroupVersionResource::new(&self.group, "", &self.resource);
        if !resource.is_built_in() {
            let name = (self.resource != "*").then(|| resource.qualified());
            rights.push(Self {
                name,
                ..Self::new(Need::Tables, "get", CRDS)
            });
        }
        if auth == Auth::Shared {
            let need = match self.need {
                Need::Cache if selectors.is_none() => Need::ForwardedGets,
                Need::Cache => Need::ForwardedGetsBySelector,
                later => later,
            };
            rights.push(Self {
                verb: "get",
                need,
                ..self
            });
        }
        rights
    }
}

impl Need {
    /// Whether reads fail, or all miss, without this right.
    pub(crate) fn is_essential(self) -> bool {
        matches!(self, Self::Cache | Self::ForwardedGets)
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cache => "the type is not cached",
            Self::LaterCache => "a type that is installed later is not cached",
            Self::ForwardedGets => "a GET that has to be forwarded fails",
            Self::ForwardedGetsBySelector => "a GET that has to be forwarded may fail",
            Self::Writes => "such a request fails, in spite of --allow-writes-to",
            Self::Tables => "a custom type's Tables and field selectors are forwarded",
            Self::Discovery => "discovery is forwarded",
            Self::Certificates => "certificates work only for the names that it may",
            Self::CredentialId => "authorizers don't learn which certificate a caller has",
        })
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            self.verb,
            GroupVersionResource::new(&self.group, "", &self.resource).qualified()
        )?;
        if let Some(name) = &self.name {
            write!(f, "/{name}")?;
        }
        self.namespace
            .iter()
            .try_for_each(|it| write!(f, " in {it}"))
    }
}
