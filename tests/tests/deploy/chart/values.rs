//! The manifests that the chart renders from values, without installing it.

use crate::{
    cluster::Cluster,
    shell::Shell,
    source::{self, Json},
};
use anyhow::Result;
use std::collections::BTreeSet;

const TEMPLATE: &str = "helm template informerd deploy/chart --set tls.secretName=tls";

#[tokio::test]
async fn the_role_is_what_informerd_rbac_prints() -> Result<()> {
    let shell = Cluster::shared().await?.shell()?;
    let types = "pods,secrets,nodes,jobs.batch,deployments.v1.apps";
    for (values, flags) in [
        ("", ""),
        ("--set 'config.namespaces={a,b}'", "--namespace a,b"),
    ] {
        let chart = format!("{TEMPLATE} --set 'config.resources={{{types}}}' {values}");
        let least = format!("informerd rbac --auth caller --resource {types} {flags}");
        let mut expected = rights(&shell.run(&least).await?)?;
        // The chart can't tell which types are custom.
        expected.insert("get customresourcedefinitions.apiextensions.k8s.io in *".to_owned());
        assert_eq!(rights(&shell.run(&chart).await?)?, expected);
    }
    Ok(())
}

fn rights(manifests: &str) -> Result<BTreeSet<String>> {
    let mut rights = BTreeSet::new();
    for role in source::documents(manifests)? {
        let namespace = role["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in role["rules"].items() {
            for group in rule["apiGroups"].texts() {
                for resource in rule["resources"].texts() {
                    let right = |verb| format!("{verb} {resource}.{group} in {namespace}");
                    rights.extend(rule["verbs"].texts().into_iter().map(right));
                }
            }
        }
    }
    Ok(rights)
}

#[tokio::test]
async fn values_that_could_not_work_are_refused() -> Result<()> {
    let shell = Shell::new()?;
    let lint = "helm lint --strict deploy/chart --set tls.secretName=tls";
    shell.run(lint).await?;
    for (value, message) in [
        ("tls.secretName=", "needs a certificate"),
        ("replica=3", "replica"),
        ("kind=StatefulSet", "/kind"),
        ("config.auth=shared", "/config/auth"),
        ("config.resources={deployments}", "/config/resources/0"),
        ("config.presets={core}", "rbac.extraRules"),
        ("config.serviceTopology=true", "kind=DaemonSet"),
        ("tls.clientCAConfigMap=ca", "need each other"),
        ("rbac.impersonate.users={dora}", "need each other"),
    ] {
        let rendered = shell
            .attempt(&format!("{TEMPLATE} --set '{value}'"))
            .await?;
        rendered.said(1, message)?;
    }
    Ok(())
}
