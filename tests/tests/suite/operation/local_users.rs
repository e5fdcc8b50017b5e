//! In shared mode, the other users of the machine can't borrow informerd's credentials.

use crate::support::Fixture;
use anyhow::Result;
use informerd_tests::other_user::{OtherUser, UID};
use std::{fs, os::unix::fs::PermissionsExt};

#[tokio::test]
async fn another_user_can_neither_read_nor_write() -> Result<()> {
    let Some(other) = OtherUser::find()? else {
        return Ok(());
    };
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    // Being told of a pod is not enough, since its network may be the node's.
    let builder = fixture
        .informerd()
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    let informerd = builder.arg("--allow-writes").start().await?;
    let (url, object) = (informerd.url(), format!("{path}/a"));

    for arguments in [
        &[&*format!("{url}{path}")][..],
        &["--http2-prior-knowledge", &format!("{url}{path}")],
        &[&format!("{url}/informerd/status")],
        &["--request", "DELETE", &format!("{url}{object}")],
    ] {
        let answer = other.curl(arguments)?;
        let names_cause = answer.contains("--allow-local-users") && answer.contains(UID);
        assert!(answer.ends_with("403") && names_cause, "{answer}");
    }
    informerd.client().get(&object).await?.code(200)?;
    Ok(())
}

#[tokio::test]
async fn the_flag_lets_every_user_in() -> Result<()> {
    let Some(other) = OtherUser::find()? else {
        return Ok(());
    };
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let open = || fixture.informerd().arg("--allow-local-users");
    let informerd = open().start().await?;
    let answer = other.curl(&[&format!("{}{path}", informerd.url())])?;
    assert!(answer.ends_with("200"), "{answer}");

    let dir = informerd_tests::Scratch::new()?;
    let socket = dir.join("socket");
    let _informerd = open()
        .listen(format!("unix:{}", socket.display()))
        .start()
        .await?;
    assert_eq!(fs::metadata(socket)?.permissions().mode() & 0o777, 0o666);
    Ok(())
}
