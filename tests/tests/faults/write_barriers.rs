//! A write keeps no more reads from the cache than it must.

use crate::support::FaultFixture;
use anyhow::{Result, ensure};
use http::Method;
use informerd_tests::{Credentials, Informerd, query, samples};
use serde_json::json;

#[tokio::test]
async fn a_pending_write_holds_back_only_the_reads_that_overlap_it() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let account = |namespace: &str| format!("/api/v1/namespaces/{namespace}/serviceaccounts");
    let (here, elsewhere) = (
        account(&fixture.namespace),
        account(&samples::namespace(&fixture.admin).await?),
    );
    for name in ["written", "deleted", "bystander"] {
        fixture
            .admin
            .create(&here, &json!({"metadata": {"name": name}}))
            .await?;
    }
    let informerd = Informerd::builder(fixture.control_plane)
        .kubeconfig(fixture.relay.kubeconfig(Credentials::None))
        .args(["--resource=serviceaccounts,limitranges", "--allow-writes"])
        .arg("--consistency=live")
        .start()
        .await?;
    let client = informerd.client();

    fixture.relay.hold("serviceaccounts");
    client
        .patch(&format!("{here}/written"), &samples::change())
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
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let (_informerd, client) = fixture
        .start(&["--allow-writes", "--max-staleness=5m"])
        .await?;
    fixture.relay.hold("configmaps");
    // No barrier can pass from here on.
    fixture.add("unseen").await?;

    let (it, absent) = (fixture.object("it"), fixture.object("absent"));
    let dry = |path: &str| format!("{path}?dryRun=All");
    let invalid = json!({"metadata": {"labels": {"not valid": ""}}});
    for (method, path, body, code) in [
        (Method::PATCH, it.clone(), json!({}), 200),
        (Method::PATCH, dry(&it), samples::change(), 200),
        (
            Method::POST,
            dry(&fixture.path),
            samples::config_map("new", json!({})),
            201,
        ),
        (Method::PATCH, absent, samples::change(), 404),
        (Method::PATCH, it.clone(), invalid, 422),
        (Method::DELETE, it.clone(), json!({"dryRun": ["All"]}), 200),
        (
            Method::DELETE,
            query::labels(&fixture.path, "nothing=has-it"),
            json!({}),
            200,
        ),
    ] {
        let write = client.send(method, &path, Some(&body)).await?.code(code)?;
        let read = client.get(&fixture.path).await?;
        ensure!(read.is_hit(), "after {write}\n{read}");
    }
    Ok(())
}
