//! `informerd rbac`.

use crate::{
    config::{Auth, Config},
    rights::{self, Right},
    terminal::say,
    wiring,
};
use anyhow::{Context, Result};
use clap::Args;
use informerd_cacher::Preflight;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use kube::api::ObjectMeta;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Args)]
pub(crate) struct Rbac {
    /// Of the roles and their bindings [default: informerd, and the service account's]
    #[arg(long)]
    name: Option<String>,

    /// Also bind them to this service account
    #[arg(long, value_name = "NAMESPACE:NAME", value_parser = service_account)]
    service_account: Option<Subject>,

    #[command(flatten)]
    config: Config,
}

impl Rbac {
    /// Resolves the types' names through the cluster's discovery, which any user may read.
    pub(crate) fn run(self, config: &Config) -> Result<()> {
        let caches = wiring::cache_config(config);
        let preflight = config.cluster().run(async |upstream| {
            Preflight::take(&upstream, &caches)
                .await
                .context("can't read discovery")
        })?;
        preflight
            .warnings
            .iter()
            .for_each(|it| eprintln!("warning: {it}"));
        if caches.on_demand {
            say(
                "# Types that are cached on demand take list and watch too. The ClusterRole view has most.",
            );
        }
        if config.auth == Auth::Shared {
            say("# In shared mode, also grant whatever else its callers are to do through it.");
        }
        if config.client_ca.is_some() {
            eprintln!(
                "warning: the right to impersonate anyone is the right to be cluster-admin; narrow it with resourceNames"
            );
        }
        let rights = rights::needed(config, &caches, &preflight);
        for namespace in BTreeSet::from_iter(rights.iter().map(|it| &it.namespace)) {
            self.print_role(
                namespace.clone(),
                rules(rights.iter().filter(|it| it.namespace == *namespace)),
            )?;
        }
        Ok(())
    }

    /// ClusterRoles have no namespace, so the roles of two applications need different names.
    fn name(&self) -> String {
        let account = self
            .service_account
            .iter()
            .flat_map(|it| it.namespace.iter().chain([&it.name]));
        let default = || account.fold("informerd".to_owned(), |name, part| name + "." + part);
        self.name.clone().unwrap_or_else(default)
    }

    fn print_role(&self, namespace: Option<String>, rules: Vec<PolicyRule>) -> Result<()> {
        let (is_wide, rules) = (namespace.is_none(), Some(rules));
        let metadata = ObjectMeta {
            name: Some(self.name()),
            namespace,
            ..ObjectMeta::default()
        };
        match (is_wide, metadata.clone()) {
            (true, metadata) => print(&ClusterRole {
                metadata,
                rules,
                aggregation_rule: None,
            })?,
            (false, metadata) => print(&Role { metadata, rules })?,
        }
        let Some(subject) = self.service_account.clone() else {
            return Ok(());
        };
        let kind = if is_wide { "ClusterRole" } else { "Role" };
        let role_ref = RoleRef {
            api_group: "rbac.authorization.k8s.io".to_owned().into(),
            kind: kind.into(),
            name: self.name(),
        };
        let subjects = Some(vec![subject]);
        match is_wide {
            true => print(&ClusterRoleBinding {
                metadata,
                role_ref,
                subjects,
            }),
            false => print(&RoleBinding {
                metadata,
                role_ref,
                subjects,
            }),
        }
    }
}

/// Makes one rule for each group and set of verbs. Rights to single objects get their own rules.
fn rules<'a>(rights: impl Iterator<Item = &'a Right>) -> Vec<PolicyRule> {
    let mut verbs = BTreeMap::<_, BTreeSet<_>>::new();
    for right in rights {
        verbs
            .entry((&right.group, &right.resource, &right.name))
            .or_default()
            .insert(right.verb);
    }
    let mut rules = BTreeMap::<_, (BTreeSet<_>, Vec<_>)>::new();
    for ((group, resource, name), verbs) in verbs {
        let (resources, names) = rules
            .entry((group, verbs, name.as_ref().map(|_| resource)))
            .or_default();
        resources.insert(resource.clone());
        names.extend(name.clone());
    }
    let rules = rules
        .into_iter()
        .map(|((group, verbs, _), (resources, names))| PolicyRule {
            api_groups: Some(vec![group.clone()]),
            resources: Some(Vec::from_iter(resources)),
            resource_names: Some(names).filter(|it| !it.is_empty()),
            verbs: verbs.into_iter().map(String::from).collect(),
            non_resource_urls: None,
        });
    rules.collect()
}

fn print(object: &impl Serialize) -> Result<()> {
    say(format_args!(
        "---\n{}",
        serde_saphyr::to_string(object)?.trim_end()
    ));
    Ok(())
}

fn service_account(text: &str) -> Result<Subject, &'static str> {
    let (namespace, name) = text.split_once(':').ok_or("expected NAMESPACE:NAME")?;
    Ok(Subject {
        kind: "ServiceAccount".into(),
        namespace: Some(namespace.into()),
        name: name.into(),
        api_group: None,
    })
}
