//! `auth-provider: oidc`. The provider is a mock, whose ID tokens are a service account's.

use crate::support::{Fixture, whoami};
use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_tests::{
    Credentials, Scratch, eventually, kubectl,
    rbac::Account,
    server::{Server, json_response},
};
use parking_lot::Mutex;
use serde_json::json;
use std::{fs, sync::Arc};

#[tokio::test]
async fn tokens_are_refreshed_and_saved_for_kubectl() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let control_plane = fixture.control_plane;
    fixture.config_maps(&["first"]).await?;
    let account = Account::new(&fixture.admin, &fixture.namespace).await?;
    fixture
        .grant(&account.user, &["list", "watch"], "configmaps", None)
        .await?;
    let id_token = |seconds| control_plane.account_token(&account.token, seconds);

    // The provider takes each refresh token once. A token counts as expired 10 s early.
    let left = Arc::new(Mutex::new(vec![
        (
            "refresh-1",
            json!({"id_token": id_token(590)?, "refresh_token": "refresh-2"}),
        ),
        (
            "refresh-0",
            json!({"id_token": id_token(13)?, "refresh_token": "refresh-1"}),
        ),
    ]));
    let grants = left.clone();
    let provider = Server::start(move |request: Request<Incoming>| {
        let grants = grants.clone();
        async move {
            if request.uri().path() == "/.well-known/openid-configuration" {
                let host = request.headers().get("host").context("no host")?.to_str()?;
                return json_response(
                    200,
                    &json!({"token_endpoint": format!("https://{host}/token")}),
                );
            }
            let form = String::from_utf8(request.collect().await?.to_bytes().to_vec())?;
            let is_due = |(token, _): &mut (&str, _)| {
                form.contains(*token) && form.contains("client_secret=a%26b")
            };
            match grants.lock().pop_if(is_due) {
                Some((_, tokens)) => json_response(200, &tokens),
                None => json_response(400, &json!({"error": "invalid_grant"})),
            }
        }
    })
    .await?;

    let mut kubeconfig = control_plane.kubeconfig(Credentials::None).to_json();
    kubeconfig["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("https://127.0.0.1:{}", provider.port),
        "idp-certificate-authority-data": BASE64_STANDARD.encode(&provider.ca),
        "client-id": "kubectl",
        "client-secret": "a&b",
        "id-token": id_token(-600)?,
        "refresh-token": "refresh-0",
    }}});
    let file = dir.write(
        "kubeconfig",
        format!("# A comment\n{}", serde_saphyr::to_string(&kubeconfig)?),
    )?;
    let builder = fixture
        .informerd()
        .without_kubeconfig()
        .env("KUBECONFIG", &file);
    let served = fixture
        .serves_kubectl(builder.arg("--resource=cm"), &["configmaps"], "first")
        .await?;
    eventually("the second refresh", || async {
        let user = whoami(&served.proxy)
            .await
            .expect("no request fails meanwhile");
        assert_eq!(user["username"], account.user);
        left.lock()
            .is_empty()
            .then_some(())
            .context("it is yet to come")
    })
    .await?;

    whoami(&served.proxy).await?;
    let saved = fs::read_to_string(&file)?;
    assert!(
        saved.starts_with("# A comment") && saved.contains("refresh-2"),
        "{saved}"
    );
    assert!(
        kubectl(&file, &["auth", "whoami"])
            .await?
            .contains(&account.user)
    );
    assert!(!served.informerd.log().contains("refresh-"));
    Ok(())
}
