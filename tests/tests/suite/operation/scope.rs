//! What is cached: `--resource`, `--namespace` and `--on-demand`.

use crate::support::{Bed, CRDS, warm};
use anyhow::Result;
use informerd_tests::{eventually, unique};
use serde_json::json;

#[tokio::test]
async fn a_resource_is_spelled_as_for_kubectl() -> Result<()> {
    let bed = Bed::new().await?;
    let widgets = bed.widgets().await?;
    let whole_group = format!("*.{}", widgets.group);
    let more = [
        "--resource",
        "deployments.apps,jobs.v1.batch",
        "--resource",
        "*.policy",
        "--resource",
        &whole_group,
    ];
    let served = bed.serve("po,ConfigMap,limitrange,pods", &more).await?;

    let cached = [
        bed.core("pods"),
        bed.core("configmaps"),
        bed.core("limitranges"),
        bed.path("/apis/apps/v1", "deployments"),
        bed.path("/apis/batch/v1", "jobs"),
        bed.path("/apis/policy/v1", "poddisruptionbudgets"),
        widgets.within(&bed.namespace),
    ];
    served.hits(cached).await?;
    served
        .forwarded(&bed.path("/apis/apps/v1", "replicasets"), "not-cached")
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_listed_type_may_come_and_go() -> Result<()> {
    let bed = Bed::new().await?;
    let widgets = Bed::new_widgets();
    let path = widgets.within(&bed.namespace);
    let served = bed.serve(&widgets.resource(), &[]).await?;
    served.same(&path).await?.code(404)?;

    bed.admin
        .create(CRDS, &widgets.definition("Namespaced"))
        .await?;
    served.settle(&path).await?;
    served.hit(&path).await?.success()?;

    bed.admin
        .delete(&format!("{CRDS}/{}", widgets.resource()))
        .await?;
    eventually("the type to be gone", || async {
        served.same(&path).await?.code(404)
    })
    .await?;
    served.informerd.ready().await
}

#[tokio::test]
async fn reads_beyond_the_namespace_are_forwarded() -> Result<()> {
    let bed = Bed::new().await?;
    let path = bed.config_maps(&["a", "b"]).await?;
    let served = bed
        .serve("configmaps,namespaces", &["--namespace", &bed.namespace])
        .await?;

    assert_eq!(served.pages(&path, 1).await?.len(), 2);
    served.hit(&format!("{path}/absent")).await?.code(404)?;
    served.hit("/api/v1/namespaces/default").await?.success()?;
    let beyond = [
        "/api/v1/namespaces/kube-system/configmaps",
        "/api/v1/namespaces/default/configmaps/a",
        "/api/v1/configmaps?labelSelector=absent",
    ];
    for path in beyond {
        served.forwarded(path, "outside-scope").await?;
    }
    let watch = served.proxy.watch("/api/v1/configmaps?watch=true").await?;
    assert_eq!(watch.head.forward_reason(), Some("outside-scope"));
    Ok(())
}

#[tokio::test]
async fn rights_in_one_namespace_are_enough() -> Result<()> {
    let bed = Bed::new().await?;
    let path = bed.config_maps(&["a"]).await?;
    let user = unique("limited");
    bed.grant(
        &user,
        &["get", "list", "watch"],
        "configmaps",
        Some(&bed.namespace),
    )
    .await?;

    for flags in [
        &["--resource", "configmaps", "--namespace", &bed.namespace][..],
        &["--on-demand"],
    ] {
        let served = bed.start(bed.informerd_as(&user)?.args(flags)).await?;
        warm(&served.proxy, &path).await?;
        assert_eq!(served.hit(&path).await?.names()?, ["a"]);
        for forbidden in [
            "/api/v1/configmaps",
            "/api/v1/namespaces/default/configmaps",
        ] {
            served.proxy.get(forbidden).await?.code(403)?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_cache_of_all_namespaces_takes_over_from_that_of_one() -> Result<()> {
    let bed = Bed::new().await?;
    let path = bed.config_maps(&["a"]).await?;
    let (user, verbs) = (unique("limited"), ["list", "watch"]);
    bed.grant(&user, &verbs, "configmaps", Some(&bed.namespace))
        .await?;
    let served = bed.start(bed.informerd_as(&user)?).await?;
    warm(&served.proxy, &path).await?;
    let narrow = served
        .proxy
        .watch(&format!("{path}?watch=true"))
        .await?
        .hit()?;

    bed.grant(&user, &verbs, "configmaps", None).await?;
    warm(&served.proxy, "/api/v1/configmaps?labelSelector=absent").await?;
    assert_eq!(narrow.finish().await?[0].summary(), "ADDED a");
    assert_eq!(warm(&served.proxy, &path).await?.names()?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn on_demand_caches_what_clients_read() -> Result<()> {
    let bed = Bed::new().await?;
    let [config_maps, widgets] = bed.both(&["a"]).await?;
    let leases = bed.path("/apis/coordination.k8s.io/v1", "leases");
    bed.fill(&leases, [json!({"metadata": {"name": "a"}})])
        .await?;

    // It is the default when no resource is given.
    for flags in [&[][..], &["--resource", "nodes", "--on-demand"]] {
        let served = bed.start(bed.informerd().args(flags)).await?;
        let own = bed.control_plane.audit().by_user(served.informerd.user())?;
        assert!(
            own.iter()
                .all(|request| !request.uri.contains("configmaps")),
            "{own:#?}"
        );

        served.forwarded(&leases, "not-cached").await?;
        for path in [&config_maps, &format!("{widgets}/a")] {
            served.same(path).await?.success()?;
            warm(&served.proxy, path).await?;
            served.hit(path).await?;
        }
        served.forwarded(&leases, "not-cached").await?;
        served.same(&bed.core("nothings")).await?.code(404)?;
    }
    Ok(())
}
