//! `--write-kubeconfig`.

use crate::support::Fixture;
use anyhow::Result;
use informerd_tests::{Scratch, User, kubectl};
use std::{fs, os::unix::fs::PermissionsExt};

#[tokio::test]
async fn kubectl_reads_from_the_cache_with_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    fixture.config_maps(&["a"]).await?;
    let dir = Scratch::new()?;
    let file = dir.join("kubeconfig");
    let identity = fixture.control_plane.authority().server()?;
    let chain = identity.cert + &fixture.control_plane.authority().pem();
    let tls = [
        "--tls-cert".into(),
        dir.write("cert", chain)?,
        "--tls-key".into(),
        dir.write("key", identity.key)?,
    ];

    // The second start replaces the first one's file.
    for flags in [&[][..], &tls] {
        let builder = fixture
            .informerd()
            .args(["--resource", "configmaps", "--write-kubeconfig"]);
        let informerd = builder.arg(&file).args(flags).start().await?;
        assert_eq!(fs::metadata(&file)?.permissions().mode() & 0o777, 0o600);
        let contents = fs::read_to_string(&file)?;
        assert!(contents.contains(informerd.url()), "{contents}");
        assert!(!contents.contains("client-key"), "{contents}");

        let names = kubectl(
            &file,
            &["get", "configmaps", "-n", &fixture.namespace, "-o", "name"],
        )
        .await?;
        assert_eq!(names, "configmap/a\n");
        let upstream = fixture.control_plane.audit().by_user(informerd.user())?;
        assert!(
            upstream
                .iter()
                .all(|request| !request.uri.contains(&fixture.namespace)),
            "{upstream:#?}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn it_never_replaces_someone_elses_file() -> Result<()> {
    let fixture = Fixture::new().await?;
    let file = fixture.control_plane.kubeconfig_file(User::Alice)?;
    let before = fs::read(&file)?;

    let message = fixture
        .informerd()
        .arg("--write-kubeconfig")
        .arg(&file)
        .failure()
        .await?;
    assert!(message.contains(&*file.to_string_lossy()), "{message}");
    assert_eq!(fs::read(&file)?, before);
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_cannot_name_a_unix_socket() -> Result<()> {
    let fixture = Fixture::new().await?;
    let dir = Scratch::new()?;
    let builder = fixture
        .informerd()
        .listen(format!("unix:{}", dir.join("socket").display()));

    let message = builder
        .arg("--write-kubeconfig")
        .arg(dir.join("kubeconfig"))
        .failure()
        .await?;
    assert!(message.contains("--write-kubeconfig"), "{message}");
    assert!(!dir.join("kubeconfig").exists());
    Ok(())
}
