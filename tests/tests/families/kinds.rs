//! Every kind of every preset, held against the apiserver.

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, try_join_all};
use informerd_tests::{
    ControlPlane, Differential, Informerd, accept,
    families::{self, Kind, Release},
    query, samples,
};
use serde_json::json;

#[tokio::test]
async fn every_kind_is_warm_and_answers_as_the_apiserver_does() -> Result<()> {
    check_all(&ControlPlane::builder().start().await?, Release::New).await
}

#[tokio::test]
async fn so_is_every_kind_of_an_old_cluster() -> Result<()> {
    let (control_plane, _guard) = crate::old_control_plane().await?;
    check_all(control_plane, Release::Old).await
}

async fn check_all(control_plane: &ControlPlane, release: Release) -> Result<()> {
    let (admin, kinds) = (control_plane.admin(), families::kinds(release)?);
    let count = |preset| kinds.iter().filter(|it| it.preset == preset).count();
    assert!(count("federation") >= 27 && count("dra") == 4);
    try_join_all(kinds.iter().map(|kind| kind.install(&admin))).await?;
    let namespaces = try_join_all(kinds.iter().map(async |kind| {
        let namespace = samples::namespace(&admin).await?;
        kind.create(&admin, &namespace, "a").await?;
        anyhow::Ok(namespace)
    }))
    .await?;

    let informerd = Informerd::builder(control_plane)
        .args(["--preset", "all"])
        .start()
        .await?;
    let own = control_plane.audit().by_user(informerd.user())?;
    // Only a type's preferred version is warm before it is read.
    for kind in kinds
        .iter()
        .filter(|it| it.api_version != "discovery.k8s.io/v1beta1")
    {
        let reflector = format!("{}?", kind.collection(None));
        ensure!(
            own.iter().any(|it| it.uri.starts_with(&reflector)),
            "{reflector} was not listed"
        );
    }
    let notes = informerd.client().get("/informerd/readyz").await?;
    assert_eq!(notes.text(), "ok\n");

    let both = Differential::new(control_plane, &informerd);
    let checks = kinds
        .iter()
        .zip(&namespaces)
        .map(async |(kind, namespace)| {
            let error = check(&both, kind, namespace).await.err()?;
            Some(format!("{} {}: {error:#}", kind.api_version, kind.kind))
        });
    let failures = Vec::from_iter(join_all(checks).await.into_iter().flatten());
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}

async fn check(both: &Differential, kind: &Kind, namespace: &str) -> Result<()> {
    let (admin, tables) = (&both.direct, both.with_header("accept", accept::TABLE));
    let collection = kind.collection(Some(namespace));
    both.settle(&collection).await?;
    let watch = format!("{collection}?watch=true");
    let mut watches = [both.watch(&watch).await?, tables.watch(&watch).await?];
    for watch in &mut watches {
        watch.expect(&["ADDED a"]).await?;
    }

    let path = kind.create(admin, namespace, "b").await?;
    admin
        .patch(&path, &json!({"metadata": {"labels": {"changed": "yes"}}}))
        .await?;
    both.settle(&collection).await?;
    for form in [both, &tables] {
        form.hit(&path).await?.success()?;
        form.hit(&format!("{collection}/absent")).await?.code(404)?;
        ensure!(form.pages(&collection, 1).await?.len() == 2);
    }
    let selected = both
        .hit(&query::labels(&collection, "sample in (b),changed"))
        .await?;
    ensure!(selected.names()? == ["b"]);
    for (index, value) in &kind.indexes {
        for (value, expected) in [(&**value, &["a", "b"][..]), ("other", &[])] {
            let path = query::fields(&collection, &format!("index.{index}={value}"));
            ensure!(
                both.proxy.get(&path).await?.hit()?.names()? == expected,
                "{path}"
            );
        }
    }

    admin.delete(&path).await?;
    for watch in &mut watches {
        watch.expect(&["ADDED b"]).await?;
        while watch.next().await?.context("the watch ended")?.summary() != "DELETED b" {}
    }
    Ok(())
}

#[tokio::test]
async fn secret_kinds_are_served_only_under_their_own_preset() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let kind = families::kind("FederatedSecretOverride")?;
    kind.install(&control_plane.admin()).await?;
    let path = kind.collection(None);
    for (flag, code) in [
        ("--preset=federation", 200),
        ("--preset=katalyst,dra,spark,openyurt,core", 403),
        ("--resource=*.core.federation.k8s.io", 403),
    ] {
        let informerd = Informerd::builder(control_plane).arg(flag).start().await?;
        let response = informerd.client().get(&path).await?.code(code)?;
        assert_eq!(response.is_hit(), code == 200, "{flag}");
        let own = control_plane.audit().by_user(informerd.user())?;
        assert_eq!(
            own.iter().any(|it| it.uri.starts_with(&path)),
            code == 200,
            "{flag}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_presets_type_is_cached_when_it_comes_and_dropped_when_it_goes() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let (admin, kind) = (control_plane.admin(), families::kind("CustomNodeResource")?);
    let informerd = Informerd::builder(control_plane)
        .arg("--preset=katalyst")
        .start()
        .await?;
    let (both, all) = (
        Differential::new(control_plane, &informerd),
        kind.collection(None),
    );

    kind.install(&admin).await?;
    informerd.logged(&["synced", &kind.plural]).await?;
    let mut watch = both.watch(&format!("{all}?watch=true")).await?;
    kind.create(&admin, "", "a").await?;
    watch.expect(&["ADDED a", "MODIFIED a"]).await?;

    admin
        .delete(&format!(
            "{}/{}.node.katalyst.kubewharf.io",
            samples::CRDS,
            kind.plural
        ))
        .await?;
    informerd.logged(&["dropped", &kind.plural]).await?;
    both.forwarded(&all, "not-cached").await?.code(404)?;
    informerd.ready().await
}
