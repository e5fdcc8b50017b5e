//! Apiservers whose answers differ by their flags, or between a list and a watch.

use crate::support::{Break, FaultFixture, Format, SecondApiserver, Seen};
use anyhow::Result;
use informerd_tests::{
    Client, ControlPlane, Differential, Informerd, OrWait, Scratch, accept, eventually,
    fixture::Fixture, same_bytes, samples, with_timeout,
};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{sleep, timeout};

fn stateful_set(name: &str, strategy: &str) -> Value {
    let mut object = samples::deployment(name);
    object["spec"]["updateStrategy"] = json!({"type": strategy});
    if strategy == "RollingUpdate" {
        object["spec"]["updateStrategy"]["rollingUpdate"] = json!({"partition": 0});
    }
    object
}

async fn verify(fixture: &Fixture<'_>, informerd: &Informerd, code: i32, text: &str) -> Result<()> {
    let command = fixture.informerd().without_kubeconfig();
    let ran = command
        .run(&["verify", "--server", informerd.url()])
        .await?;
    ran.said(code, text).map(drop)
}

#[tokio::test]
async fn a_feature_gate_that_adds_a_default_reaches_the_hits() -> Result<()> {
    let mut fixture = FaultFixture::shared().await?;
    let gate = ["--feature-gates=MaxUnavailableStatefulSet=true"];
    let upgraded = SecondApiserver::with_flags(fixture.control_plane, &gate).await?;
    fixture.path = fixture.path("/apis/apps/v1", "statefulsets");
    let others = (0..30).map(|number| stateful_set(&format!("other-{number}"), "OnDelete"));
    let objects = others.chain([stateful_set("rolling", "RollingUpdate")]);
    fixture.fill(&fixture.path, objects).await?;
    let directory = Scratch::new()?;
    let instance = || {
        let builder = fixture.caching("statefulsets").arg("--protobuf");
        builder.arg("--cache-dir").arg(directory.join("cache"))
    };
    let path = fixture.object("rolling");
    let agrees = async |informerd: &Informerd, apiserver: &Client| {
        for accept in [accept::JSON, accept::PROTOBUF] {
            let expected = apiserver.with_header("accept", accept).get(&path).await?;
            let client = informerd.client().with_header("accept", accept);
            eventually("a hit with the apiserver's bytes", || async {
                same_bytes(&expected.body, &client.get(&path).await?.hit()?.body).or_wait()
            })
            .await?;
        }
        anyhow::Ok(())
    };

    // A gateway moves the watch, and keeps the connection.
    let informerd = instance().start().await?;
    agrees(&informerd, &fixture.admin).await?;
    fixture.relay.route_to(upgraded.admin.clone());
    // A break misses a cache that is between two watches, and its next check is minutes away.
    eventually("both caches to notice", || async {
        fixture.relay.break_reflectors(Break::End);
        let noticed = async {
            informerd.logged(&["(protobuf)}", "other bytes"]).await?;
            let json = format!("{}}}", fixture.namespace);
            informerd.logged(&[&json, "other bytes"]).await
        };
        timeout(Duration::from_secs(15), noticed).await.or_wait()?
    })
    .await?;
    agrees(&informerd, &upgraded.admin).await?;

    // The files are from the other apiserver.
    informerd.terminate().await?;
    fixture.relay.route_to(fixture.admin.clone());
    let informerd = instance().start().await?;
    informerd.logged(&["loaded from --cache-dir"]).await?;
    let first = informerd.client().get(&path).await?;
    assert!(!first.text().contains("maxUnavailable"), "{first}");
    agrees(&informerd, &fixture.admin).await?;

    // The watch stays where it is, so only a comparison can tell.
    verify(&fixture, &informerd, 0, "same as upstream").await?;
    fixture.relay.route_to(upgraded.admin.clone());
    verify(&fixture, &informerd, 1, "0 missing, 1 outdated, 0 extra").await
}

#[tokio::test]
async fn a_type_without_a_watch_cache_is_paged_and_proved() -> Result<()> {
    let control_plane = ControlPlane::builder().flag("--watch-cache-sizes=configmaps#0");
    let control_plane = control_plane.start().await?;
    let fixture = FaultFixture::on(&control_plane).await?;
    for name in ["a", "b", "c"] {
        // Too much for a proof by a list.
        fixture.add_large(name, 200_000).await?;
    }
    let paged = fixture.serve("configmaps", &[]).await?;
    let limited = format!("{}?resourceVersion=0&limit=2", fixture.path);
    assert_eq!(paged.same(&limited).await?.hit()?.names()?, ["a", "b"]);

    let (_informerd, client) = fixture.start(&["--max-staleness=3s"]).await?;
    // The second of these comes after the bound on lag, which is 9 s.
    let is_proof = |it: &Seen| {
        it.reads(&fixture.path) && it.parameter("timeoutSeconds").as_deref() == Some("1")
    };
    with_timeout("proofs that await no bookmark", async {
        while fixture.relay.seen(is_proof).len() < 2 {
            fixture.touch_another_type().await?;
            client.get(&fixture.object("a")).await?.hit()?;
            sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    })
    .await?
}

#[tokio::test]
async fn a_service_has_the_defaults_that_only_a_read_gives_it() -> Result<()> {
    let mut fixture = FaultFixture::shared().await?;
    fixture.path = fixture.core("services");
    let external = |name: &str| {
        let spec = json!({
            "type": "ExternalName",
            "externalName": "example.test",
            "internalTrafficPolicy": "Cluster",
        });
        json!({"metadata": {"name": name}, "spec": spec})
    };
    let create = async |object| fixture.admin.create(&fixture.path, &object).await;
    create(external("listed")).await?;
    let informerd = fixture.caching("services").arg("--protobuf");
    let informerd = informerd.start().await?;
    fixture
        .settle_in(Format::Protobuf, &informerd.client())
        .await?;
    create(external("watched")).await?;
    create(json!({"metadata": {"name": "usual"}, "spec": {"ports": [{"port": 80}]}})).await?;
    let both = Differential::new(fixture.control_plane, &informerd);
    for accept in [accept::JSON, accept::PROTOBUF, accept::TABLE] {
        both.with_header("accept", accept)
            .settle(&fixture.path)
            .await?;
    }
    let fetched = |name: &str| {
        let selector = Some(format!("metadata.name={name}"));
        let seen = fixture
            .relay
            .seen(|it| it.parameter("fieldSelector") == selector);
        seen.len()
    };
    assert_eq!((fetched("watched"), fetched("usual")), (2, 0));
    verify(&fixture, &informerd, 0, "same as upstream").await
}
