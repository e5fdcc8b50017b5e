//! The commands that the chart's Jobs run, given what they can't use.

use anyhow::Result;
use informerd_tests::{ControlPlane, shell::Shell, unique};

#[tokio::test]
async fn validate_needs_no_cluster() -> Result<()> {
    let shell = Shell::new()?;
    let validate = |flags| format!("informerd validate {flags}");
    let taken = shell.attempt(&validate("--resource pods")).await?;
    taken.said(0, "valid")?;
    let refused = shell.attempt(&validate("--service-topology")).await?;
    refused.said(1, "needs --node-name").map(drop)
}

#[tokio::test]
async fn provision_publishes_no_key_and_overwrites_no_other_secret() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let (shell, name) = (Shell::of_admin(control_plane)?, unique("provision"));
    let provision =
        format!("informerd provision -n default --client default/{name} --server https://a");

    let identity = control_plane.authority().server()?;
    shell.dir.write("both.pem", identity.cert + &identity.key)?;
    let with_key = format!("{provision} --authority both.pem");
    shell
        .attempt(&with_key)
        .await?
        .said(1, "and nothing else")?;

    let foreign = format!(
        "kubectl create secret generic {name} -n default --from-literal a=b
         {provision} --self-signed {name} --dns-name a"
    );
    shell.attempt(&foreign).await?.said(1, "it has no ca.crt")?;

    let published = format!("/api/v1/namespaces/default/configmaps/{name}");
    control_plane.admin().get(&published).await?.code(404)?;
    Ok(())
}
