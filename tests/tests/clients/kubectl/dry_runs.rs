//! Looking and planning through a read-only informerd.

use crate::{target::Target, transcript::OWN_OBJECTS};
use anyhow::Result;
use informerd_tests::{ControlPlane, Informerd};

#[tokio::test]
async fn diff_and_dry_runs_print_the_same_and_change_nothing() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let direct = Target::direct(control_plane)?.isolated().await?;
    let cached = Target::shared(Informerd::builder(control_plane)).await?;
    let cached = cached.within(&direct.namespace);
    let setup = Target::direct(control_plane)?.within(&direct.namespace);
    setup.run("kubectl apply -f web-1.yaml").await?;
    let state = || setup.run("kubectl get -f web-1.yaml -o yaml");
    let before = state().await?;

    for target in [&direct, &cached] {
        target.fails("kubectl diff -f web-2.yaml", "\n+ ").await?;
        for verb in ["apply", "replace", "delete"] {
            let line = format!("kubectl {verb} -f web-2.yaml --dry-run=server");
            target.prints(&line, "(server dry run)").await?;
        }
    }
    direct.transcript.matches(&cached.transcript, OWN_OBJECTS)?;
    cached
        .fails("kubectl delete -f web-2.yaml", "--allow-writes")
        .await?;
    assert_eq!(state().await?, before);
    Ok(())
}
