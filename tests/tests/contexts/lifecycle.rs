//! Contexts that stop, come and change while informerd runs.

use crate::support::{ARN, Clusters, DEV, PROD, origin, started};
use anyhow::{Result, ensure};
use informerd_tests::{Client, Informerd, OrWait, eventually, kubectl, samples, wait_for};
use serde_json::json;
use std::fs;

/// How many threads of clusters the process has, and how many open files.
fn usage(informerd: &Informerd) -> Result<(usize, usize)> {
    let (process, mut threads) = (format!("/proc/{}", informerd.pid()), 0);
    for task in fs::read_dir(format!("{process}/task"))? {
        let name = fs::read_to_string(task?.path().join("comm")).unwrap_or_default();
        threads += usize::from(matches!(name.trim(), "reflectors" | "upstream"));
    }
    Ok((threads, fs::read_dir(format!("{process}/fd"))?.count()))
}

async fn wait_for_started(client: &Client, expected: &[bool]) -> Result<()> {
    eventually("the contexts to start and stop", || async {
        let started = started(client).await?;
        wait_for!(started == expected, "{started:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_idle_context_frees_its_threads_and_files_and_starts_again() -> Result<()> {
    let clusters = Clusters::new().await?;
    // Without a current context, a look at the list is no use of any.
    let mut kubeconfig = clusters.to_json();
    kubeconfig["current-context"] = "".into();
    let flags = [
        "--contexts=*",
        "--idle-timeout=2s",
        "--allow-writes",
        "--cache-dir",
    ];
    let builder = clusters.informerd_with(&kubeconfig)?.args(flags);
    let informerd = builder.arg(clusters.dir.join("cache")).start().await?;
    let (client, path) = (informerd.client(), clusters.config_maps());
    wait_for_started(&client, &[false, false]).await?;
    let (_, files) = usage(&informerd)?;

    let watching = informerd.client();
    clusters.cached_origin(&watching, PROD).await?;
    let watch = watching.watch(&format!("{PROD}{path}?watch=1")).await?;
    clusters.cached_origin(&client, DEV).await?;
    let (dev, written) = (
        format!("{DEV}{path}"),
        samples::config_map("new", json!({})),
    );
    client.create(&dev, &written).await?;
    wait_for_started(&client, &[false, true]).await?;
    assert!(usage(&informerd)?.0 >= 2);
    drop((watch, watching));
    eventually("all to be freed", || async {
        let usage = usage(&informerd)?;
        wait_for!(usage.0 == 0 && usage.1 <= files, "{usage:?}, from {files}");
        Ok(())
    })
    .await?;

    let list = eventually("a hit", || async { client.get(&dev).await?.hit() }).await?;
    assert_eq!(list.json()?["items"][0]["metadata"]["name"], "new");
    Ok(())
}

#[tokio::test]
async fn the_contexts_follow_the_kubeconfig() -> Result<()> {
    let mut clusters = Clusters::new().await?;
    let (prod, written) = (clusters.contexts.remove(1), clusters.dir.join("written"));
    let flags = ["--allow-writes", "--read-only-contexts=*", "--cache-dir"];
    let builder = clusters.informerd()?.args(flags);
    let builder = builder.arg(clusters.dir.join("cache"));
    let informerd = builder
        .arg("--write-kubeconfig")
        .arg(&written)
        .start()
        .await?;
    let (client, path) = (informerd.client(), clusters.config_maps());
    kubectl(
        &written,
        &["config", "set-context", "dev", "--namespace=mine"],
    )
    .await?;
    assert_eq!(clusters.cached_origin(&client, DEV).await?, "dev");
    let mut watch = client.watch(&format!("{DEV}{path}?watch=1")).await?.hit()?;

    clusters.dir.write("config", "contexts: [")?;
    informerd.logged(&["so its contexts stay"]).await?;
    let (prod_server, dev) = (prod.kubeconfig.clone(), &clusters.contexts[0]);
    let object = samples::config_map("later", json!({}));
    dev.control_plane.admin().create(&path, &object).await?;
    clusters.contexts.push(prod);
    clusters.write(&clusters.to_json())?;
    assert_eq!(clusters.cached_origin(&client, PROD).await?, "prod");
    let in_prod = format!("{PROD}{path}");
    let refused = client
        .send("POST".parse()?, &in_prod, Some(&object))
        .await?;
    ensure!(refused.text().contains("read-only"), "{refused}");
    let text = || async {
        Some(fs::read_to_string(&written)?)
            .filter(|it| it.contains(ARN))
            .or_wait()
    };
    ensure!(eventually("the new context", text).await?.contains("mine"));
    for name in ["origin", "later"] {
        assert_eq!(watch.event().await?.object["metadata"]["name"], name);
    }

    clusters.contexts[0].kubeconfig = prod_server;
    clusters.contexts.pop();
    clusters.write(&clusters.to_json())?;
    watch.finish().await?;
    assert_eq!(origin(&client.get(&format!("{DEV}{path}")).await?)?, "prod");
    client.get(&in_prod).await?.code(404)?;
    eventually("one cluster's threads", || async {
        wait_for!(usage(&informerd)?.0 == 2);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_context_that_started_from_a_half_written_kubeconfig_is_replaced() -> Result<()> {
    let clusters = Clusters::new().await?;
    let mut shadowed = clusters.to_json();
    shadowed["contexts"][0]["context"] = shadowed["contexts"][1]["context"].clone();
    let second = clusters.dir.write("second", shadowed.to_string())?;
    let files = std::env::join_paths([clusters.dir.join("config"), second])?;
    let builder = clusters.informerd()?.env("KUBECONFIG", files);
    let informerd = builder.start().await?;
    for (contents, warning) in [("contexts: [", "its contexts stay"), ("", "is empty")] {
        clusters.dir.write("config", contents)?;
        informerd.logged(&[warning]).await?;
    }
    let client = informerd.client();
    clusters.cached_origin(&client, DEV).await?;

    clusters.write(&clusters.to_json())?;
    eventually("the first file's cluster", || async {
        wait_for!(clusters.cached_origin(&client, DEV).await? == "dev");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_reload_changes_which_contexts_are_served() -> Result<()> {
    let clusters = Clusters::new().await?;
    let file = clusters.dir.write("informerd.yaml", "contexts: [dev]")?;
    let builder = clusters.informerd_with(&clusters.to_json())?;
    let informerd = builder.arg("--config").arg(file).start().await?;
    let client = informerd.client();
    clusters.dir.write("informerd.yaml", "contexts: ['*']")?;
    assert_eq!(clusters.cached_origin(&client, PROD).await?, "prod");
    clusters.dir.write("informerd.yaml", "contexts: [dev]")?;
    informerd.logged(&["stopped", ARN]).await?;
    client.get(&format!("{PROD}/version")).await?.code(404)?;
    Ok(())
}
