//! `--write-kubeconfig`.

use crate::support::Fixture;
use anyhow::{Result, ensure};
use informerd_tests::{Scratch, User, kubectl, tool};
use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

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

#[tokio::test]
async fn a_restart_keeps_a_link_and_the_users_edits() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let link = dir.join("link");
    symlink("folder/target", &link)?;
    let real = fixture.control_plane.kubeconfig_file(User::Admin)?;
    let real = dir.write("real", fs::read(real)?)?;
    let config = async |file, args: &str| {
        let args = Vec::from_iter(["config"].into_iter().chain(args.split(' ')));
        kubectl(file, &args).await
    };
    let restart = async || {
        let builder = fixture
            .informerd()
            .without_kubeconfig()
            .env("KUBECONFIG", &real);
        builder.arg("--write-kubeconfig").arg(&link).spawn().await
    };
    let chosen = async || {
        let view = "view --minify -ojsonpath={.current-context}/{.contexts[0].context.namespace}";
        config(&link, view).await
    };

    // A namespace that the user has not chosen follows the real kubeconfig.
    restart().await?;
    config(&real, "set-context --current --namespace=real").await?;
    let mut informerd = restart().await?;
    assert_eq!(chosen().await?, "informerd/real");

    for edits in [
        &["set-context --current --namespace=chosen"][..],
        &[
            "set-context bare --namespace=x",
            "set-credentials empty",
            "set-context second --cluster=informerd --user=empty --namespace=no",
            "set clusters.informerd.disable-compression true",
            "set preferences.colors true",
            "rename-context informerd dev",
        ],
    ] {
        for edit in edits {
            config(&link, edit).await?;
        }
        let (before, old) = (config(&link, "view").await?, informerd);
        informerd = restart().await?;
        let expected = before.replace(old.url(), informerd.url());
        assert_eq!(config(&link, "view").await?, expected);
    }
    assert!(link.is_symlink());

    // The user's name for one cluster must not lead to another.
    config(&real, "rename-context test production").await?;
    restart().await?;
    assert_eq!(chosen().await?, "informerd/real");

    for entry in ["context", "cluster", "user"] {
        config(&link, &format!("delete-{entry} informerd")).await?;
    }
    let _informerd = restart().await?;
    kubectl(&link, &["get", "--raw=/version"]).await.map(drop)
}

#[tokio::test]
async fn python_can_use_it_unless_the_start_says_what_is_missing() -> Result<()> {
    const WARNING: &str = "lacks the certificate of the authority";
    const SCRIPT: &str = "from kubernetes import client, config
config.load_kube_config()
client.VersionApi().get_code()";
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let (file, authority) = (dir.join("kubeconfig"), fixture.control_plane.authority());
    let identity = authority.server()?;
    for (rest, is_whole) in [(String::new(), false), (authority.pem(), true)] {
        let builder = fixture.informerd().arg("--write-kubeconfig").arg(&file);
        let chain = dir.write("cert", identity.cert.clone() + &rest)?;
        let builder = builder.arg("--tls-cert").arg(chain);
        let builder = builder
            .arg("--tls-key")
            .arg(dir.write("key", &identity.key)?);
        let informerd = builder.start().await?;
        assert_eq!(informerd.log().contains(WARNING), !is_whole);
        if is_whole {
            let mut python = tokio::process::Command::new(tool("python-kubernetes")?);
            let ran = python
                .env("KUBECONFIG", &file)
                .args(["-c", SCRIPT])
                .output()
                .await?;
            ensure!(ran.status.success(), "{ran:?}");
        }
    }
    Ok(())
}
