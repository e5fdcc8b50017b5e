//! `auth-provider: oidc`. The provider is a mock, whose ID tokens are a service account's.

use crate::support::{Fixture, whoami};
use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::try_join_all;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use informerd_tests::{
    Credentials, OrWait, Scratch, eventually, kubectl,
    rbac::Account,
    server::{Server, body, json_response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{fs, os::unix::fs::symlink, sync::Arc};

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
        left.lock().is_empty().then_some(()).or_wait()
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

/// A provider that has moved its discovery document, and notes each refresh token that it is sent.
async fn provider(grant: Value, spent: Arc<Mutex<Vec<String>>>) -> Result<Server> {
    Server::start(move |request: Request<Incoming>| {
        let (grant, spent) = (grant.clone(), spent.clone());
        async move {
            let host = request.headers().get("host").context("no host")?.to_str()?;
            match request.uri().path() {
                "/moved" => json_response(
                    200,
                    &json!({"token_endpoint": format!("https://{host}/token")}),
                ),
                "/token" => {
                    let form = String::from_utf8(request.collect().await?.to_bytes().to_vec())?;
                    let (_, token) = form.split_once("refresh_token=").context("no token")?;
                    spent.lock().push(token.to_owned());
                    json_response(200, &grant)
                }
                _ => {
                    let moved = Response::builder().status(301).header("location", "/moved");
                    Ok(moved.body(body(""))?)
                }
            }
        }
    })
    .await
}

#[tokio::test]
async fn contexts_and_instances_spend_a_token_once_and_save_only_its_entry() -> Result<()> {
    let fixture = Fixture::new().await?;
    let control_plane = fixture.control_plane;
    let account = Account::new(&fixture.admin, &fixture.namespace).await?;
    let id_token = |seconds| control_plane.account_token(&account.token, seconds);
    let (expired, fresh) = (id_token(-600)?, id_token(590)?);

    for (next, saved) in [(json!("second"), "second"), (Value::Null, "first")] {
        let (dir, spent) = (Scratch::new()?, Arc::<Mutex<Vec<_>>>::default());
        let grant = json!({"id_token": fresh, "refresh_token": next});
        let provider = provider(grant, spent.clone()).await?;
        let user = |name| {
            json!({"name": name, "user": {"auth-provider": {"name": "oidc", "config": {
                "idp-issuer-url": format!("https://127.0.0.1:{}", provider.port),
                "idp-certificate-authority-data": BASE64_STANDARD.encode(&provider.ca),
                "client-id": "kubectl",
                "id-token": expired,
                "refresh-token": "first",
            }}}})
        };
        let context = |name| json!({"name": name, "context": {"cluster": "test", "user": "used"}});
        let mut kubeconfig = control_plane.kubeconfig(Credentials::None).to_json();
        kubeconfig["users"] = json!([user("unused"), user("used")]);
        kubeconfig["contexts"] = ["test", "b", "c"].map(context).into();
        let link = dir.join("link");
        symlink(dir.write("kubeconfig", kubeconfig.to_string())?, &link)?;

        let start = || {
            let builder = fixture.informerd().without_kubeconfig();
            builder.env("KUBECONFIG", &link).arg("--contexts=*").start()
        };
        let instances = [start().await?, start().await?];
        let requests = instances.iter().flat_map(|informerd| {
            ["test", "b", "c"].map(|name| async move {
                informerd
                    .client()
                    .read(&format!("/clusters/{name}/api"))
                    .await
            })
        });
        try_join_all(requests).await?;
        kubectl(&link, &["get", "--raw=/api"]).await?;
        assert_eq!(*spent.lock(), ["first"]);

        let used = &mut kubeconfig["users"][1]["user"]["auth-provider"]["config"];
        (used["id-token"], used["refresh-token"]) = (json!(fresh), json!(saved));
        assert_eq!(
            fs::read_to_string(dir.join("kubeconfig"))?,
            kubeconfig.to_string()
        );
        assert!(link.is_symlink());
    }
    Ok(())
}
