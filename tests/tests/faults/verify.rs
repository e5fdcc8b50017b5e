//! `--verify` and `informerd verify`.

use crate::support::{Break, FaultFixture};
use anyhow::{Context, Result, ensure};
use http::Method;
use informerd_tests::{
    Client, ControlPlane, Informerd, OrWait, Ran, User, eventually, samples::Widgets,
};
use serde_json::json;

async fn verify(fixture: &FaultFixture<'_>, informerd: &Informerd) -> Result<Ran> {
    let command = fixture.informerd().without_kubeconfig();
    command.run(&["verify", "--server", informerd.url()]).await
}

#[tokio::test]
async fn the_command_finds_a_lost_event_and_the_cache_recovers() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.relay.drop_events(&["planted"]);
    fixture.add("first").await?;
    let (informerd, client) = fixture.start(&[]).await?;
    let ran = verify(&fixture, &informerd).await?;
    ran.said(0, "same as upstream")?;

    fixture.add("planted").await?;
    fixture.add("last").await?;
    eventually("the event after the lost one", || async {
        client.get(&fixture.object("last")).await?.hit()?.success()
    })
    .await?;
    let planted = client.get(&fixture.object("planted")).await?;
    planted.hit()?.code(404)?;

    // The new list is a watch too, and must not lose the object again.
    fixture.relay.drop_events(&[]);
    let ran = verify(&fixture, &informerd).await?;
    ran.said(1, "DIFFERENT: 1 missing, 0 outdated, 0 extra")?;
    client.get(&fixture.object("planted")).await?.code(200)?;
    fixture.settle(&client).await?;
    let ran = verify(&fixture, &informerd).await?;
    ran.said(0, "same as upstream")?;

    informerd.terminate().await?;
    let ran = verify(&fixture, &informerd).await?;
    ran.said(2, "can't verify").map(drop)
}

#[tokio::test]
async fn the_flag_finds_a_lost_event_that_was_the_last() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.relay.drop_events(&["planted"]);
    let (informerd, client) = fixture
        .start(&["--verify=500ms", "--max-staleness=3s"])
        .await?;
    fixture.add("planted").await?;
    informerd
        .logged(&["ERROR", "differs from upstream", "planted"])
        .await?;
    fixture.relay.drop_events(&[]);
    fixture.settle(&client).await?;
    let metrics = client.get("/informerd/metrics").await?;
    let is_counted = |line: &str| line.contains(r#"result="different""#) && !line.ends_with(" 0");
    ensure!(metrics.text().lines().any(is_counted), "{metrics}");
    Ok(())
}

#[tokio::test]
async fn types_that_are_being_written_show_no_difference() -> Result<()> {
    let mut fixture = FaultFixture::shared().await?;
    let widgets = Widgets::install(&fixture.admin, "Namespaced").await?;
    fixture.path = widgets.within(&fixture.namespace);
    for name in ["a", "b"] {
        let widget = widgets.object(name, json!({}), json!({"text": "<é>"}));
        fixture.admin.create(&fixture.path, &widget).await?;
    }
    let types = format!("{},namespaces,events", widgets.resource());
    let informerd = fixture.caching(&types).arg("--compact").start().await?;
    let write = async {
        loop {
            fixture.touch("a").await?;
            fixture.touch_another_type().await?;
        }
    };
    let check = async {
        for _ in 0..5 {
            let ran = verify(&fixture, &informerd).await?;
            ran.said(0, "widgets.v1.")?;
        }
        Ok(())
    };
    tokio::select! {
        result = write => result,
        result = check => result,
    }
}

#[tokio::test]
async fn a_caller_needs_the_right_to_post() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let informerd = fixture.informerd().for_callers(fixture.control_plane)?;
    let informerd = informerd.arg("--resource=nodes").start().await?;
    let (path, body) = ("/informerd/verify", json!({}));
    let anonymous = informerd.client();
    anonymous
        .send(Method::POST, path, Some(&body))
        .await?
        .code(403)?;
    let token = fixture.control_plane.token(User::Admin);
    let admin = informerd.client().with_token(&token);
    admin.get(path).await?.code(405)?;
    let verified = admin.create(path, &body).await?;
    assert_eq!(verified["caches"][0]["result"], "same");
    Ok(())
}

/// Does now what etcd would do when its leases expire.
async fn end_leases(control_plane: &ControlPlane) -> Result<()> {
    let etcd = Client::builder(control_plane.etcd_url()).build()?;
    let listed = etcd.create("/v3/lease/leases", &json!({})).await?;
    for lease in listed["leases"].as_array().context("etcd has no lease")? {
        // A lease of the apiserver's own may have expired since the list.
        etcd.send(Method::POST, "/v3/lease/revoke", Some(lease))
            .await?;
    }
    Ok(())
}

/// Events that are made together share a lease, and etcd deletes them all in one revision.
#[tokio::test]
async fn events_that_expire_together_all_leave_the_cache() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let mut fixture = FaultFixture::on(&control_plane).await?;
    fixture.path = fixture.core("events");
    let informerd = fixture.caching("events").start().await?;
    for name in ["a", "b", "c"] {
        let event =
            json!({"metadata": {"name": name}, "involvedObject": {"namespace": fixture.namespace}});
        fixture.admin.create(&fixture.path, &event).await?;
    }
    let client = informerd.client();
    let mut watch = fixture.watch(&client).await?;
    fixture.relay.drop_events(&[r#""name":"c""#]);
    fixture.relay.forget();
    fixture.relay.break_reflectors(Break::End);
    eventually("a watch that loses the last deletion", || async {
        let watches = fixture.relay.seen(|it| it.is_watch() && it.reads("events"));
        watches.first().map(drop).or_wait()
    })
    .await?;
    end_leases(&control_plane).await?;
    for _ in 0..2 {
        assert_eq!(watch.event().await?.kind, "DELETED");
    }
    // A watch from that revision would begin after the last deletion.
    fixture.relay.drop_events(&[]);
    fixture.relay.break_reflectors(Break::End);
    assert_eq!(watch.event().await?.kind, "DELETED");
    assert!(client.get(&fixture.path).await?.hit()?.names()?.is_empty());
    Ok(())
}
