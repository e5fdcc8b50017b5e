//! A write keeps no more reads from the cache than it must.

use crate::support::Bed;
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use http::Method;
use informerd_tests::{Client, Credentials, Informerd, query, samples};
use serde_json::json;
use std::{
    cell::RefCell,
    collections::BTreeMap,
    time::{Duration, Instant},
};
use tokio::time::{interval, sleep};

#[tokio::test]
async fn a_pending_write_holds_back_only_the_reads_that_overlap_it() -> Result<()> {
    let bed = Bed::shared().await?;
    let account = |namespace: &str| format!("/api/v1/namespaces/{namespace}/serviceaccounts");
    let (here, elsewhere) = (
        account(&bed.namespace),
        account(&samples::namespace(&bed.admin).await?),
    );
    for name in ["written", "deleted", "bystander"] {
        bed.admin
            .create(&here, &json!({"metadata": {"name": name}}))
            .await?;
    }
    let informerd = Informerd::builder(bed.control_plane)
        .kubeconfig(bed.relay.kubeconfig(Credentials::None))
        .args(["--resource=serviceaccounts,limitranges", "--allow-writes"])
        .start()
        .await?;
    let client = informerd.client();

    bed.relay.hold("serviceaccounts");
    client
        .patch(&format!("{here}/written"), &Bed::change())
        .await?;
    client.delete(&format!("{here}/deleted")).await?;
    for path in [
        &format!("{here}/written"),
        &format!("{here}/deleted"),
        &here,
        "/api/v1/serviceaccounts",
    ] {
        client.get(path).await?.forwarded("pending-write")?;
    }
    for path in [
        &format!("{here}/bystander"),
        &query::fields(&here, "metadata.name=bystander"),
        &format!("{elsewhere}/written"),
        &elsewhere,
        "/api/v1/limitranges",
    ] {
        client.get(path).await?.hit()?;
    }
    Ok(())
}

#[tokio::test]
async fn writes_that_change_nothing_hold_back_no_read() -> Result<()> {
    let bed = Bed::shared().await?;
    bed.add("it").await?;
    let (_informerd, client) = bed.start(&["--allow-writes"]).await?;
    bed.relay.hold("configmaps");
    // No barrier can pass from here on.
    bed.add("unseen").await?;

    let (it, absent) = (bed.object("it"), bed.object("absent"));
    let dry = |path: &str| format!("{path}?dryRun=All");
    let invalid = json!({"metadata": {"labels": {"not valid": ""}}});
    for (method, path, body, code) in [
        (Method::PATCH, it.clone(), json!({}), 200),
        (Method::PATCH, dry(&it), Bed::change(), 200),
        (
            Method::POST,
            dry(&bed.path),
            samples::config_map("new", json!({})),
            201,
        ),
        (Method::DELETE, it.clone(), json!({"dryRun": ["All"]}), 200),
        (Method::PATCH, absent, Bed::change(), 404),
        (Method::PATCH, it.clone(), invalid, 422),
    ] {
        let write = client.send(method, &path, Some(&body)).await?.code(code)?;
        let read = client.get(&bed.path).await?;
        ensure!(read.is_hit(), "after {write}\n{read}");
    }
    Ok(())
}

#[tokio::test]
async fn most_reads_are_hits_under_fifty_writes_a_second() -> Result<()> {
    const WRITERS: u32 = 5;
    const ROUNDS: u32 = 12;
    let mut bed = Bed::shared().await?;
    bed.path = bed.path.replace("configmaps", "pods");
    let informerd = bed.caching("pods").arg("--allow-writes").start().await?;
    let client = informerd.client();

    let outcomes = RefCell::new(BTreeMap::<String, u32>::new());
    let read = async |seed: u64| -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(seed);
        loop {
            let name = format!("pod-{}", rng.u32(..WRITERS));
            let path = match rng.u8(..3) {
                0 => bed.object(&name),
                1 => query::labels(&bed.path, &format!("app={name}")),
                _ => bed.path.clone(),
            };
            let response = client.get(&path).await?;
            ensure!(
                response.is_hit() || response.forward_reason().is_some(),
                "{response}"
            );
            let outcome = response.forward_reason().unwrap_or("hit").to_owned();
            *outcomes.borrow_mut().entry(outcome).or_default() += 1;
            sleep(Duration::from_millis(rng.u64(..40))).await;
        }
    };
    let change_other_types = async {
        while bed.touch_another_type().await.is_ok() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    let started = Instant::now();
    let write = |writer| write_ten_a_second(&bed, &client, format!("pod-{writer}"), ROUNDS);
    let writes: u32 = tokio::select! {
        counts = try_join_all((0..WRITERS).map(write)) => counts?.iter().sum(),
        outcome = try_join_all((0..3).map(&read)) => return outcome.map(drop),
        () = change_other_types => anyhow::bail!("the other type could not be changed"),
    };

    let outcomes = outcomes.take();
    let share = 100.0 * f64::from(*outcomes.get("hit").unwrap_or(&0))
        / f64::from(outcomes.values().sum::<u32>());
    let rate = f64::from(writes) / started.elapsed().as_secs_f64();
    println!("{share:.1}% of reads were hits under {rate:.0} writes a second: {outcomes:?}");
    ensure!(share >= 95.0, "too few hits");
    Ok(())
}

/// Takes a pod through its life again and again, and returns the number of writes.
async fn write_ten_a_second(
    bed: &Bed<'_>,
    client: &Client,
    name: String,
    rounds: u32,
) -> Result<u32> {
    let (pod, path) = (samples::pod(&name, json!({"app": name})), bed.object(&name));
    let outdated = json!({"metadata": {"resourceVersion": "1"}});
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    let (mut pace, mut count) = (interval(Duration::from_millis(100)), 0);
    for _ in 0..rounds {
        for (method, path, body, code) in [
            (Method::POST, &bed.path, &pod, 201),
            (Method::PATCH, &path, &Bed::change(), 200),
            (Method::PATCH, &path, &outdated, 409),
            (Method::DELETE, &path, &json!({}), 200),
            (Method::POST, &bed.path, &pod, 201),
            (Method::PATCH, &path, &Bed::change(), 200),
            (Method::POST, &format!("{path}/eviction"), &eviction, 201),
        ] {
            pace.tick().await;
            client.send(method, path, Some(body)).await?.code(code)?;
            count += 1;
        }
    }
    Ok(count)
}
