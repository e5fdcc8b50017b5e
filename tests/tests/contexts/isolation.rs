//! Guards, grants, write barriers and files never cross clusters. Only the memory is shared.

use crate::support::{ARN, Clusters, Context, DEV, PROD, origin, started};
use anyhow::{Result, ensure};
use http::Method;
use informerd_tests::{
    Client, OrWait, TcpFaultProxy, User, array, eventually, kubectl,
    rbac::{Grant, rule},
    samples::{self, Widgets},
    wait_for,
};
use serde_json::json;
use std::fs;

#[tokio::test]
async fn each_cluster_has_the_guards() -> Result<()> {
    let clusters = Clusters::new().await?;
    let informerd = clusters.informerd()?.start().await?;
    let (client, path) = (informerd.client(), clusters.config_maps());

    let foreign = client.with_header("origin", "https://example.test");
    for path in [
        &format!("{PROD}/api"),
        "/api",
        "/informerd/contexts",
        "/clusters/x",
    ] {
        foreign.get(path).await?.code(403)?;
    }
    assert_eq!(started(&client).await?, [false, false]);

    for prefix in [DEV, PROD] {
        client
            .get(&format!("{prefix}/api/v1/secrets"))
            .await?
            .code(403)?;
        let object = format!("{prefix}{path}/origin");
        client
            .send(Method::DELETE, &object, None)
            .await?
            .code(403)?;
        foreign.get(&object).await?.code(403)?;
    }
    let prod = PROD.trim_start_matches("/clusters");
    let escaping = client.get(&format!("{DEV}/..{prod}{path}")).await?;
    ensure!(escaping.status.is_client_error(), "{escaping}");
    Ok(())
}

#[tokio::test]
async fn a_writable_name_is_resolved_in_each_cluster_by_itself() -> Result<()> {
    let clusters = Clusters::new().await?;
    let admin = clusters.contexts[0].control_plane.admin();
    let widgets = Widgets::install(&admin, "Namespaced").await?;
    let builder = clusters
        .informerd()?
        .arg("--allow-writes-to")
        .arg(widgets.resource());
    let informerd = builder.start().await?;
    let widget = widgets.object("new", json!({}), json!({}));
    for (prefix, code) in [(DEV, 201), (PROD, 403)] {
        let path = format!("{prefix}{}", widgets.within(&clusters.namespace));
        let write = || async {
            let answer = informerd
                .client()
                .send(Method::POST, &path, Some(&widget))
                .await?;
            // Until its discovery is in, a context asks to try again.
            wait_for!(answer.status != 503, "{answer}");
            Ok(answer)
        };
        eventually("a verdict", write).await?.code(code)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_grant_in_one_cluster_is_none_in_the_other() -> Result<()> {
    let clusters = Clusters::new().await?;
    let [dev, prod] = [0, 1].map(|index| clusters.contexts[index].control_plane);
    for user in ["alice", "system:anonymous"] {
        let may_list = rule(&["list"], &["configmaps"]);
        Grant::new(&dev.admin(), user, Some(&clusters.namespace), may_list).await?;
    }
    let written = clusters.dir.join("written");
    let identity = dev.authority().server()?;
    let informerd = clusters
        .informerd()?
        .args([
            "--auth=caller",
            "--auth-ttl=1h",
            "--resource=configmaps",
            "--tls-cert",
        ])
        .arg(clusters.dir.write("cert", identity.cert)?)
        .arg("--write-kubeconfig")
        .arg(&written)
        .arg("--tls-key")
        .arg(clusters.dir.write("key", identity.key)?)
        .start()
        .await?;
    // All requests share one connection, which remembers its last token.
    let client = Client::builder(informerd.url()).trust(dev.authority().pem());
    let client = client.http2().build()?;
    let prods_admin = client.with_token(&prod.token(User::Admin));
    let alice = client.with_token(&dev.token(User::Alice));
    let [in_dev, in_prod] = [DEV, PROD].map(|it| format!("{it}{}", clusters.config_maps()));
    for (caller, (allowed, refused), code) in [
        (&prods_admin, (PROD, &in_dev), 401),
        (&alice, (DEV, &in_prod), 401),
        (&client, (DEV, &in_prod), 403),
    ] {
        // A grant is remembered only from its second use.
        for _ in 0..3 {
            clusters.cached_origin(caller, allowed).await?;
        }
        caller.get(refused).await?.code(code)?;
    }
    let prods_alice = client.with_token(&prod.token(User::Alice));
    prods_alice.get(&in_prod).await?.code(403)?;

    let users = ["config", "view", "-ojsonpath={.contexts[*].context.user}"];
    assert_eq!(kubectl(&written, &users).await?, format!("{ARN} dev"));

    let status = prods_admin
        .get(&format!("{PROD}/informerd/status"))
        .await?
        .success()?;
    ensure!(!status.text().contains(&dev.url()), "{status}");
    for page in [
        "/informerd/status",
        "/informerd/contexts",
        "/informerd/metrics",
    ] {
        prods_admin.get(page).await?.code(401)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_write_holds_back_reads_of_its_own_cluster_only() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let links = [clusters.link(0).await?, clusters.link(1).await?];
    let flags = ["--allow-writes", "--max-staleness=5m"];
    let informerd = clusters.informerd()?.args(flags).start().await?;
    let (client, path) = (informerd.client(), clusters.config_maps());
    for prefix in [DEV, PROD] {
        clusters.cached_origin(&client, prefix).await?;
    }
    // A version may be the higher one in either cluster, so each gets a turn.
    for (link, written, other) in [(&links[0], DEV, PROD), (&links[1], PROD, DEV)] {
        let before = clusters.cached_origin(&client, other).await?;
        link.hold_reflector();
        let change = json!({"metadata": {"labels": {"cluster": "written"}}});
        client
            .patch(&format!("{written}{path}/origin"), &change)
            .await?;

        let unaffected = client.get(&format!("{other}{path}")).await?.hit()?;
        assert_eq!(origin(&unaffected)?, before);
        let affected = client.get(&format!("{written}{path}")).await?;
        ensure!(!affected.is_hit(), "{affected}");
        assert_eq!(origin(&affected)?, "written");
        link.release_reflector();
    }
    Ok(())
}

#[tokio::test]
async fn a_write_holds_back_reads_in_another_context_of_the_same_server() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let link = clusters.link(0).await?;
    let dev = &clusters.contexts[0];
    clusters.contexts[1] = Context {
        name: "dev-web".into(),
        control_plane: dev.control_plane,
        kubeconfig: dev.kubeconfig.clone(),
    };
    let flags = ["--allow-writes", "--max-staleness=5m"];
    let informerd = clusters.informerd()?.args(flags).start().await?;
    let (client, path) = (informerd.client(), clusters.config_maps());
    assert_eq!(
        clusters.cached_origin(&client, "/clusters/dev-web").await?,
        "dev"
    );

    link.hold_reflector();
    let change = json!({"metadata": {"labels": {"cluster": "written"}}});
    client
        .patch(&format!("{DEV}{path}/origin"), &change)
        .await?;
    let read = client.get(&format!("/clusters/dev-web{path}")).await?;
    assert_eq!(origin(&read)?, "written");
    link.release_reflector();
    assert_eq!(
        clusters.cached_origin(&client, "/clusters/dev-web").await?,
        "written"
    );
    Ok(())
}

#[tokio::test]
async fn each_cluster_starts_offline_from_its_own_files_only() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let links = [clusters.link(0).await?, clusters.link(1).await?];
    let dir = clusters.dir.join("caches");
    let start = async |clusters: &Clusters| {
        let flags = ["--resource=configmaps", "--serve-stale=1h", "--cache-dir"];
        clusters.informerd()?.args(flags).arg(&dir).spawn().await
    };
    let first = start(&clusters).await?;
    for prefix in [DEV, PROD] {
        clusters.cached_origin(&first.client(), prefix).await?;
    }
    eventually("discovery to be saved", || async {
        let dirs = fs::read_dir(dir.join("contexts")).or_wait()?.flatten();
        wait_for!(
            dirs.filter(|it| it.path().join("discovery").exists())
                .count()
                == 2
        );
        Ok(())
    })
    .await?;
    first.terminate().await?;
    links.iter().for_each(TcpFaultProxy::unplug);

    let offline = start(&clusters).await?;
    for (prefix, cluster) in [(DEV, "dev"), (PROD, "prod")] {
        assert_eq!(
            clusters.cached_origin(&offline.client(), prefix).await?,
            cluster
        );
    }
    offline.terminate().await?;

    // The name `dev` now stands for the other cluster, whose objects its files don't have.
    clusters.contexts[0].kubeconfig = clusters.contexts[1].kubeconfig.clone();
    let renamed = start(&clusters).await?;
    renamed.logged(&["ignoring the file"]).await?;
    let path = format!("{DEV}{}", clusters.config_maps());
    renamed.client().get(&path).await?.code(502)?;
    Ok(())
}

#[tokio::test]
async fn the_clusters_share_one_memory_limit() -> Result<()> {
    // The caches may take two thirds of the limit, which is room for one cluster's 9 MB.
    const LIMIT: u64 = 24_000_000;
    let clusters = Clusters::new().await?;
    for context in &clusters.contexts {
        for index in 0..10 {
            let mut large = samples::config_map(&format!("large-{index}"), json!({}));
            large["data"] = json!({"filler": "x".repeat(900_000)});
            context
                .control_plane
                .admin()
                .create(&clusters.config_maps(), &large)
                .await?;
        }
    }
    let builder = clusters
        .informerd()?
        .args(["--namespace", &clusters.namespace]);
    let informerd = builder
        .arg(format!("--memory-limit={LIMIT}"))
        .start()
        .await?;
    let client = informerd.client();
    let cached_bytes = async |prefix: &str| {
        let status = client.read(&format!("{prefix}/informerd/status")).await?;
        ensure!(status["memoryLimitBytes"] == LIMIT, "{status}");
        let caches = array(&status["caches"])?.iter();
        anyhow::Ok(caches.filter_map(|it| it["bytes"].as_u64()).sum::<u64>())
    };
    clusters.cached_origin(&client, DEV).await?;
    ensure!(cached_bytes(DEV).await? > 9_000_000);

    let answer = client
        .get(&format!("{PROD}{}", clusters.config_maps()))
        .await?;
    assert_eq!(origin(&answer)?, "prod");
    informerd.logged(&["--memory-limit"]).await?;
    let total = cached_bytes(DEV).await? + cached_bytes(PROD).await?;
    ensure!(total < LIMIT * 2 / 3, "{total}");
    Ok(())
}
