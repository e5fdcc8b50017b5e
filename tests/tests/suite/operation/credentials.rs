//! Each kind of credentials in a kubeconfig works for the reflector and for forwarding.

use crate::support::Fixture;
use anyhow::Result;
use informerd_tests::{Authority, Credentials, Scratch, User};
use serde_json::{Value, json};

async fn acts_as(fixture: &Fixture, credentials: Credentials, user: &str) -> Result<()> {
    let path = fixture.config_maps(&["a"]).await?;
    let builder = fixture
        .informerd()
        .kubeconfig(fixture.control_plane.kubeconfig(credentials));
    let served = fixture
        .start(builder.args(["--resource", "configmaps"]))
        .await?;

    assert_eq!(served.hit(&path).await?.names()?, ["a"]);
    let caller = served
        .proxy
        .with_token(&fixture.control_plane.token(User::Alice));
    caller
        .get(&fixture.core("pods"))
        .await?
        .success()?
        .forwarded("not-cached")?;
    let seen = fixture
        .control_plane
        .audit()
        .by_agent(caller.user_agent())?;
    let users: Vec<_> = seen.iter().map(|request| &request.user.username).collect();
    assert_eq!(users, [user]);
    Ok(())
}

fn plugin(dir: &Scratch, status: Value) -> Result<Credentials> {
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    let file = dir.write("credential", credential.to_string())?;
    Ok(Credentials::Exec {
        command: "cat".to_owned(),
        args: vec![file.display().to_string()],
    })
}

#[tokio::test]
async fn a_certificate() -> Result<()> {
    let fixture = Fixture::new().await?;
    let identity = fixture
        .control_plane
        .authority()
        .client("certified", "system:masters")?;
    acts_as(&fixture, Credentials::Certificate(identity), "certified").await
}

#[tokio::test]
async fn a_token() -> Result<()> {
    let fixture = Fixture::new().await?;
    let token = fixture.control_plane.token(User::Informerd);
    acts_as(&fixture, Credentials::Token(token), "informerd").await
}

#[tokio::test]
async fn a_token_file() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let file = dir.write("token", fixture.control_plane.token(User::Informerd))?;
    acts_as(&fixture, Credentials::TokenFile(file), "informerd").await
}

#[tokio::test]
async fn a_plugin_that_gives_a_token() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let token = fixture.control_plane.token(User::Informerd);
    acts_as(
        &fixture,
        plugin(&dir, json!({"token": token}))?,
        "informerd",
    )
    .await
}

#[tokio::test]
async fn a_plugin_that_gives_a_certificate() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let identity = fixture
        .control_plane
        .authority()
        .client("plugged", "system:masters")?;
    let status = json!({"clientCertificateData": identity.cert, "clientKeyData": identity.key});
    acts_as(&fixture, plugin(&dir, status)?, "plugged").await
}

#[tokio::test]
async fn a_rejected_token_is_reported_but_not_shown() -> Result<()> {
    let fixture = Fixture::new().await?;
    let kubeconfig = fixture
        .control_plane
        .kubeconfig(Credentials::Token("revoked-token".to_owned()));
    let informerd = fixture
        .informerd()
        .kubeconfig(kubeconfig)
        .args(["--resource", "configmaps"])
        .spawn()
        .await?;

    informerd.logged(&["Unauthorized"]).await?;
    informerd
        .client()
        .get("/informerd/readyz")
        .await?
        .code(503)?;
    informerd
        .client()
        .get(&fixture.core("configmaps"))
        .await?
        .code(401)?;
    assert!(!informerd.log().contains("revoked-token"));
    Ok(())
}

#[tokio::test]
async fn an_untrusted_upstream_gets_no_request() -> Result<()> {
    let fixture = Fixture::new().await?;
    let mut kubeconfig = fixture.control_plane.kubeconfig(Credentials::Token(
        fixture.control_plane.token(User::Informerd),
    ));
    kubeconfig.ca = Some(Authority::new()?.pem());
    let informerd = fixture
        .informerd()
        .kubeconfig(kubeconfig)
        .args(["--resource", "configmaps"])
        .spawn()
        .await?;

    informerd.logged(&["certificate"]).await?;
    let answer = informerd
        .client()
        .get(&fixture.core("configmaps"))
        .await?
        .code(502)?;
    assert_eq!(answer.json()?["kind"], "Status");
    Ok(())
}
