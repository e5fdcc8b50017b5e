//! Clients in caller mode.

use super::status_when;
use crate::support::{Fixture, array, text};
use anyhow::Result;
use informerd_tests::User;
use serde_json::{Value, json};

#[tokio::test]
async fn clients_are_told_apart_by_user_and_not_by_token() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let account = fixture.account().await?;
    fixture.allow(&account.user, &["get", "list"]).await?;
    let (tokens, request) = (
        format!("{}/token", account.path),
        json!({"spec": {"expirationSeconds": 7200}}),
    );
    let second = fixture.admin.create(&tokens, &request).await?;
    let second = text(&second["status"]["token"])?;

    let with_token = |token: &str| served.proxy.with_token(token);
    let mut bytes = 0;
    for token in [&account.token, second, &account.token] {
        bytes += with_token(token).get(&path).await?.hit()?.body.len();
    }
    let admin = with_token(&fixture.control_plane.token(User::Admin));
    let pods = admin
        .get(&fixture.core("pods"))
        .await?
        .forwarded("not-cached")?;
    for wrong in ["wrong-1", "wrong-2"] {
        with_token(wrong).get(&path).await?.code(401)?;
    }

    let reader = admin.with_header("user-agent", "reader");
    let requests = |status: &Value| {
        let clients = status["clients"].as_array().into_iter().flatten();
        clients
            .filter_map(|it| it["requests"].as_u64())
            .sum::<u64>()
    };
    let status = status_when(&reader, |status| requests(status) == 6).await?;
    let clients = array(&status["clients"])?.iter();
    let rows = clients.map(|it| json!([it["user"], it["requests"], it["forwarded"]]));
    assert_eq!(
        Value::from_iter(rows),
        json!([[account.user, 3, 0], [null, 2, 2], ["admin", 1, 1]])
    );
    let sent = [0, 2].map(|row| status["clients"][row]["bytes"].clone());
    assert_eq!(sent, [bytes, pods.body.len()].map(Value::from));

    let by_account = fixture.control_plane.audit().by_user(&account.user)?;
    let lookups = by_account
        .iter()
        .filter(|it| it.uri.ends_with("/selfsubjectreviews"));
    assert_eq!(lookups.count(), 0, "its tokens name their user");
    Ok(())
}
