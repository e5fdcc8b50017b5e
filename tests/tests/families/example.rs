//! The example controller, run as its first lines say.

use anyhow::{Context, Result};
use informerd_tests::{ControlPlane, Informerd, Process, User, families, wait_for};
use serde_json::json;
use std::{env, process::Command};

#[tokio::test]
async fn it_reports_demands_once_they_are_served() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let admin = control_plane.admin();
    for done in ["created", "unchanged"] {
        let ensure =
            Informerd::builder(control_plane).run(&["crd", "ensure", "resourcereservations"]);
        ensure.await?.said(0, done)?;
    }
    let tests = env::current_exe()?;
    let profile = tests
        .ancestors()
        .nth(2)
        .context("tests run from target/PROFILE/deps")?;
    let mut command = Command::new(profile.join("examples/demands"));
    command
        .env_clear()
        .env("KUBECONFIG", control_plane.kubeconfig_file(User::Admin)?);
    let controller = Process::spawn(&mut command, control_plane.scratch().join("demands.log"))?;
    let said = async |line: &str| {
        let look = || async {
            wait_for!(controller.log().lines().any(|it| it == line));
            Ok(())
        };
        controller.until(line, look).await
    };
    said("waiting for Demands to be served").await?;

    let (reservation, demand) = (
        families::kind("ResourceReservation")?,
        families::kind("Demand")?,
    );
    reservation.create(&admin, "default", "report").await?;
    demand.install(&admin).await?;
    let path = demand.create(&admin, "default", "more").await?;
    admin
        .patch(
            &path,
            &json!({"metadata": {"labels": {"spark-app-id": "report"}}}),
        )
        .await?;
    said("more asks for 5 units; its application holds node-0, node-1").await?;
    admin.delete(&path).await?;
    said("more is gone").await
}
