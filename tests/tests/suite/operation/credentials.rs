//! Each kind of credentials in a kubeconfig works for the feed and for forwarding.

use crate::support::Bed;
use anyhow::Result;
use informerd_tests::{Authority, Credentials, Scratch, User};
use serde_json::{Value, json};

async fn acts_as(bed: &Bed, credentials: Credentials, user: &str) -> Result<()> {
    let path = bed.config_maps(&["a"]).await?;
    let builder = bed
        .informerd()
        .kubeconfig(bed.control_plane.kubeconfig(credentials));
    let served = bed
        .start(builder.args(["--resource", "configmaps"]))
        .await?;

    assert_eq!(served.hit(&path).await?.names()?, ["a"]);
    let caller = served
        .proxy
        .with_token(&bed.control_plane.token(User::Alice));
    caller
        .get(&bed.core("pods"))
        .await?
        .success()?
        .forwarded("not-cached")?;
    let seen = bed.control_plane.audit().by_agent(caller.user_agent())?;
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
    let bed = Bed::new().await?;
    let identity = bed
        .control_plane
        .authority()
        .client("certified", "system:masters")?;
    acts_as(&bed, Credentials::Certificate(identity), "certified").await
}

#[tokio::test]
async fn a_token() -> Result<()> {
    let bed = Bed::new().await?;
    let token = bed.control_plane.token(User::Informerd);
    acts_as(&bed, Credentials::Token(token), "informerd").await
}

#[tokio::test]
async fn a_token_file() -> Result<()> {
    let bed = Bed::new().await?;
    let dir = Scratch::new()?;
    let file = dir.write("token", bed.control_plane.token(User::Informerd))?;
    acts_as(&bed, Credentials::TokenFile(file), "informerd").await
}

#[tokio::test]
async fn a_plugin_that_gives_a_token() -> Result<()> {
    let bed = Bed::new().await?;
    let dir = Scratch::new()?;
    let token = bed.control_plane.token(User::Informerd);
    acts_as(&bed, plugin(&dir, json!({"token": token}))?, "informerd").await
}

#[tokio::test]
async fn a_plugin_that_gives_a_certificate() -> Result<()> {
    let bed = Bed::new().await?;
    let dir = Scratch::new()?;
    let identity = bed
        .control_plane
        .authority()
        .client("plugged", "system:masters")?;
    let status = json!({"clientCertificateData": identity.cert, "clientKeyData": identity.key});
    acts_as(&bed, plugin(&dir, status)?, "plugged").await
}

#[tokio::test]
async fn a_rejected_token_is_reported_but_not_shown() -> Result<()> {
    let bed = Bed::new().await?;
    let kubeconfig = bed
        .control_plane
        .kubeconfig(Credentials::Token("revoked-token".to_owned()));
    let informerd = bed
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
        .get(&bed.core("configmaps"))
        .await?
        .code(401)?;
    assert!(!informerd.log().contains("revoked-token"));
    Ok(())
}

#[tokio::test]
async fn an_untrusted_upstream_gets_no_request() -> Result<()> {
    let bed = Bed::new().await?;
    let mut kubeconfig = bed
        .control_plane
        .kubeconfig(Credentials::Token(bed.control_plane.token(User::Informerd)));
    kubeconfig.ca = Some(Authority::new()?.pem());
    let informerd = bed
        .informerd()
        .kubeconfig(kubeconfig)
        .args(["--resource", "configmaps"])
        .spawn()
        .await?;

    informerd.logged(&["certificate"]).await?;
    let answer = informerd
        .client()
        .get(&bed.core("configmaps"))
        .await?
        .code(502)?;
    assert_eq!(answer.json()?["kind"], "Status");
    Ok(())
}
