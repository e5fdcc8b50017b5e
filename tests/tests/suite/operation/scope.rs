//! The choice of what to cache: `--resource`, `--namespace` and `--on-demand`.

use crate::support::{CRDS, Fixture, warm};
use anyhow::Result;
use informerd_tests::{OrWait, eventually, unique};
use serde_json::json;

#[tokio::test]
async fn a_resource_is_spelled_as_for_kubectl() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.widgets().await?;
    let whole_group = format!("*.{}", widgets.group);
    let more = [
        "--resource",
        "deployments.apps,jobs.v1.batch",
        "--resource",
        "*.policy",
        "--resource",
        &whole_group,
    ];
    let served = fixture.serve("po,ConfigMap,limitrange,pods", &more).await?;

    let cached = [
        fixture.core("pods"),
        fixture.core("configmaps"),
        fixture.core("limitranges"),
        fixture.path("/apis/apps/v1", "deployments"),
        fixture.path("/apis/batch/v1", "jobs"),
        fixture.path("/apis/policy/v1", "poddisruptionbudgets"),
        widgets.within(&fixture.namespace),
    ];
    served.hits(cached).await?;
    served
        .forwarded(&fixture.path("/apis/apps/v1", "replicasets"), "not-cached")
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_listed_type_may_come_and_go() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = Fixture::new_widgets();
    let path = widgets.within(&fixture.namespace);
    let served = fixture.serve(&widgets.resource(), &[]).await?;
    served.same(&path).await?.code(404)?;

    fixture
        .admin
        .create(CRDS, &widgets.definition("Namespaced"))
        .await?;
    served.settle(&path).await?;
    served.hit(&path).await?.success()?;

    fixture
        .admin
        .delete(&format!("{CRDS}/{}", widgets.resource()))
        .await?;
    eventually("the type to be gone", || async {
        served.same(&path).await.or_wait()?.code(404)
    })
    .await?;
    served.informerd.ready().await
}

#[tokio::test]
async fn reads_beyond_the_namespace_are_forwarded() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b"]).await?;
    let served = fixture
        .serve(
            "configmaps,namespaces",
            &["--namespace", &fixture.namespace],
        )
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
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let user = unique("limited");
    fixture
        .grant(
            &user,
            &["get", "list", "watch"],
            "configmaps",
            Some(&fixture.namespace),
        )
        .await?;

    for flags in [
        &[
            "--resource",
            "configmaps",
            "--namespace",
            &fixture.namespace,
        ][..],
        &["--on-demand"],
    ] {
        let served = fixture
            .start(fixture.informerd_as(&user)?.args(flags))
            .await?;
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
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let (user, verbs) = (unique("limited"), ["list", "watch"]);
    fixture
        .grant(&user, &verbs, "configmaps", Some(&fixture.namespace))
        .await?;
    let served = fixture.start(fixture.informerd_as(&user)?).await?;
    warm(&served.proxy, &path).await?;
    let narrow = served
        .proxy
        .watch(&format!("{path}?watch=true"))
        .await?
        .hit()?;

    fixture.grant(&user, &verbs, "configmaps", None).await?;
    warm(&served.proxy, "/api/v1/configmaps?labelSelector=absent").await?;
    assert_eq!(narrow.finish().await?[0].summary(), "ADDED a");
    assert_eq!(warm(&served.proxy, &path).await?.names()?, ["a"]);
    Ok(())
}

#[tokio::test]
async fn on_demand_caches_what_clients_read() -> Result<()> {
    let fixture = Fixture::new().await?;
    let [config_maps, widgets] = fixture.both(&["a"]).await?;
    let leases = fixture.path("/apis/coordination.k8s.io/v1", "leases");
    fixture
        .fill(&leases, [json!({"metadata": {"name": "a"}})])
        .await?;

    // `--on-demand` is the default when no resource is given.
    for flags in [&[][..], &["--resource", "nodes", "--on-demand"]] {
        let served = fixture.start(fixture.informerd().args(flags)).await?;
        let own = fixture
            .control_plane
            .audit()
            .by_user(served.informerd.user())?;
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
        served.same(&fixture.core("nothings")).await?.code(404)?;
    }
    Ok(())
}
