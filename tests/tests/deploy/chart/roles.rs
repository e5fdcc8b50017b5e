//! The roles that the chart renders, against those that `informerd rbac` prints.

use anyhow::Result;
use informerd_tests::{
    ControlPlane,
    families::{self, Release},
    shell::Shell,
    source::{self, Json},
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

#[tokio::test]
async fn types_and_indexes_get_what_informerd_rbac_prints() -> Result<()> {
    let shell = Shell::of_admin(ControlPlane::shared().await?)?;
    let types = [
        "pods",
        "secrets",
        "nodes.",
        "jobs.batch",
        "deployments.v1.apps",
        "sts.apps",
    ];
    let indexes = ["cm:a=data.a", "svc:type=spec.type", "secrets:type=type"];
    for config in [
        json!({"resources": types}),
        json!({"resources": types, "namespaces": ["a", "b"]}),
        json!({
            "resources": [{"name": "svc", "namespaces": ["a"]}, {"name": "Pod", "namespaces": ["b"]}],
            "presets": ["core"],
            "indexes": indexes,
        }),
    ] {
        let (rendered, printed) = both(&shell, &config).await?;
        assert_eq!(rendered, printed, "{config}");
    }
    Ok(())
}

#[tokio::test]
async fn every_name_of_a_built_in_type_works() -> Result<()> {
    let shell = Shell::of_admin(ControlPlane::shared().await?)?;
    let table = "kubectl api-resources --verbs watch --no-headers 2>/dev/null || true";
    let table = shell.run(table).await?;
    let custom = shell.run("kubectl get crds --output name").await?;

    let (mut plurals, mut kinds, mut short_names) = (Vec::new(), Vec::new(), Vec::new());
    for row in table.lines() {
        if let [plural, ref short @ .., _, _, kind] = Vec::from_iter(row.split_whitespace())[..]
            && !custom.contains(&format!("/{plural}."))
        {
            plurals.push(plural);
            kinds.push(kind);
            short_names.extend(short.iter().flat_map(|it| it.split(',')));
        }
    }
    assert!(plurals.len() > 50, "{table}");
    for names in [plurals, kinds, short_names] {
        let config = json!({"resources": names, "namespaces": ["a"]});
        let (rendered, printed) = both(&shell, &config).await?;
        assert_eq!(rendered, printed);
    }
    Ok(())
}

#[tokio::test]
async fn presets_get_what_informerd_rbac_prints() -> Result<()> {
    // The chart knows that these are cluster-scoped, which this cluster can't tell informerd.
    const UNSERVED: [&str; 4] = [
        "devicetaintrules.resource.k8s.io",
        "resourceclasses.resource.k8s.io",
        "clusterpropagatedversions.core.kubefed.io",
        "federatedclusterroles.types.kubefed.io",
    ];
    let cluster = ControlPlane::shared().await?;
    let shell = Shell::of_admin(cluster)?;
    for kind in families::kinds(Release::New)? {
        kind.install(&cluster.admin()).await?;
    }
    let programs = json!(["prometheus", "kube-state-metrics", "argocd", "flux"]);
    for presets in [json!(["spark", "katalyst"]), json!(["all"]), programs] {
        for namespaces in [json!([]), json!(["a"])] {
            let config = json!({"resources": [], "presets": presets, "namespaces": namespaces});
            let (mut rendered, mut printed) = both(&shell, &config).await?;
            for rights in [&mut rendered, &mut printed] {
                rights.retain(|right| !UNSERVED.iter().any(|it| right.contains(it)));
            }
            assert_eq!(rendered, printed, "{config}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn on_demand_gets_every_built_in_type_but_secrets() -> Result<()> {
    let shell = Shell::of_admin(ControlPlane::shared().await?)?;
    let served = "kubectl api-resources --verbs watch --output name 2>/dev/null || true";
    let served = shell.run(served).await?;
    let custom = shell.run("kubectl get crds --output name").await?;
    let is_wanted = |it: &&str| *it != "secrets" && !custom.contains(&format!("/{it}\n"));
    let types = Vec::from_iter(served.lines().filter(is_wanted));
    assert!(types.len() > 50, "{served}");

    for namespaces in [json!([]), json!(["a"])] {
        let named = json!({"resources": types, "namespaces": namespaces});
        let (_, needed) = both(&shell, &named).await?;
        let on_demand = json!({"onDemand": true, "namespaces": namespaces});
        let (granted, _) = both(&shell, &on_demand).await?;
        assert_eq!(needed.difference(&granted).next(), None);
        let is_too_wide = |it: &&String| it.contains("secrets") || it.contains(" *.");
        assert_eq!(granted.iter().find(is_too_wide), None);
    }
    Ok(())
}

#[tokio::test]
async fn the_newest_kinds_have_their_scopes() -> Result<()> {
    let types = "mutatingadmissionpolicies,clustertrustbundles,storageversionmigrations,\
                 podcertificaterequests,podgroups,*.admissionregistration.k8s.io";
    let command = format!(
        "helm template deploy/chart --set 'config.resources={{{types}}},config.namespaces={{a}}'"
    );
    let granted = rights(&Shell::new()?.run(&command).await?)?;
    for right in [
        "list mutatingadmissionpolicies.admissionregistration.k8s.io in *",
        "list mutatingadmissionpolicybindings.admissionregistration.k8s.io in *",
        "list clustertrustbundles.certificates.k8s.io in *",
        "list storageversionmigrations.storagemigration.k8s.io in *",
        "list podcertificaterequests.certificates.k8s.io in a",
        "list podgroups.scheduling.k8s.io in a",
    ] {
        assert!(granted.contains(right), "{right} is not in {granted:#?}");
    }
    Ok(())
}

/// The rights that the chart grants for a configuration, and those that informerd asks for.
async fn both(shell: &Shell, config: &Value) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
    shell.dir.write("config.json", config.to_string())?;
    let values = json!({"config": config});
    shell.dir.write("values.json", values.to_string())?;
    let rendered = shell
        .run("helm template deploy/chart --no-hooks -f values.json")
        .await?;
    let printed = shell
        .run("informerd rbac --auth caller --config config.json")
        .await?;
    let mut printed = rights(&printed)?;
    // The chart can't tell which types are custom.
    printed.insert("get customresourcedefinitions.apiextensions.k8s.io in *".to_owned());
    Ok((rights(&rendered)?, printed))
}

/// Without those that a wildcard among them implies.
fn rights(manifests: &str) -> Result<BTreeSet<String>> {
    let mut rights = BTreeSet::new();
    for role in source::documents(manifests)? {
        let namespace = role["metadata"]["namespace"].as_str().unwrap_or("*");
        for rule in role["rules"].items() {
            for group in rule["apiGroups"].texts() {
                for resource in rule["resources"].texts() {
                    let right =
                        |verb, resource: &str| format!("{verb} {resource}.{group} in {namespace}");
                    let verbs = rule["verbs"].texts().into_iter();
                    rights.extend(verbs.map(|it| (right(it.clone(), &resource), right(it, "*"))));
                }
            }
        }
    }
    let is_granted = |right: &String| rights.iter().any(|(it, _)| it == right);
    let needed = rights
        .iter()
        .filter(|(right, wildcard)| right == wildcard || !is_granted(wildcard));
    Ok(needed.map(|(right, _)| right.clone()).collect())
}
