//! The rights that a configuration takes.

use crate::config::{Auth, Config};
use informerd_cache::{Role, Survey, Wanted};
use informerd_wire::{CRDS, DEFINING, Resource};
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
    pub(crate) need: Need,
}

/// What is lost without a right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Cache,
    /// The cache of a type that the cluster may come to serve.
    LaterCache,
    ForwardedGets,
    Tables,
    Discovery,
    Certificates,
}

pub(crate) fn needed(config: &Config, wanted: &Wanted, survey: &Survey) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    let mut add = |need,
                   verbs: &[&'static str],
                   (group, resource): (&str, &str),
                   namespace: Option<&str>,
                   name: Option<String>| {
        rights.extend(verbs.iter().map(|verb| Right {
            namespace: namespace.map(str::to_owned),
            group: group.to_owned(),
            resource: resource.to_owned(),
            name: name.clone(),
            verb,
            need,
        }));
    };
    let mut cache = |need, (group, plural): (&str, &str), namespace: Option<&str>, role| {
        add(need, &["list", "watch"], (group, plural), namespace, None);
        if config.auth == Auth::Shared && role == Role::Served {
            let need = if need == Need::Cache {
                Need::ForwardedGets
            } else {
                need
            };
            add(need, &["get"], (group, plural), namespace, None);
        }
        let resource = Resource::new(group, "", plural);
        if !resource.is_built_in() && role == Role::Served {
            let name = (plural != "*").then(|| resource.qualified());
            add(Need::Tables, &["get"], CRDS, None, name);
        }
    };
    for planned in &survey.planned {
        let Resource { group, plural, .. } = planned.resource();
        cache(
            Need::Cache,
            (&**group, &**plural),
            planned.namespace(),
            planned.role(),
        );
    }
    for want in &survey.open {
        let namespaces = wanted.namespaces_of(&want.namespaces, want.tuning.role);
        let everywhere = namespaces.is_empty().then_some(None);
        for namespace in namespaces.iter().map(|it| Some(&**it)).chain(everywhere) {
            if let Some(of) = want.spelling.group_and_name() {
                cache(Need::LaterCache, of, namespace, want.tuning.role);
            }
        }
    }
    for of in DEFINING {
        add(Need::Discovery, &["list", "watch"], of, None, None);
    }
    if config.client_ca.is_some() {
        for of in [
            ("", "users"),
            ("", "groups"),
            ("", "serviceaccounts"),
            ("authentication.k8s.io", "uids"),
        ] {
            add(Need::Certificates, &["impersonate"], of, None, None);
        }
    }
    rights
}

impl Need {
    /// Whether reads fail, or all miss, without it.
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
            Self::Tables => "a custom type's Tables and field selectors are forwarded",
            Self::Discovery => "discovery is forwarded",
            Self::Certificates => "certificates work only for the names that it may",
        })
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            self.verb,
            Resource::new(&self.group, "", &self.resource).qualified()
        )?;
        if let Some(name) = &self.name {
            write!(f, "/{name}")?;
        }
        self.namespace
            .iter()
            .try_for_each(|it| write!(f, " in {it}"))
    }
}
