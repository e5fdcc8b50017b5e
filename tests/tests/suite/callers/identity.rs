//! As whom a request runs upstream.

use super::{Credential, READ};
use crate::support::{Fixture, merged, whoami};
use anyhow::Result;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::Method;
use informerd_tests::{
    Authority, Client, Credentials, Kubeconfig, Scratch, User,
    rbac::{Grant, rule},
    samples, unique,
};
use serde_json::{Value, json};

const WHOAMI: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

async fn name_and_groups(client: &Client) -> Result<Value> {
    let user = whoami(client).await?;
    Ok(json!([user["username"], user["groups"]]))
}

#[tokio::test]
async fn no_header_adds_to_an_identity_or_strips_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    for credential in [
        Credential::Token(fixture.control_plane.token(User::Carol)),
        fixture.certificate("dave", "people")?,
        fixture.certificate("system:serviceaccount:kube-system:default", "people")?,
    ] {
        let both = fixture.calling(&served, &credential)?;
        let expected = name_and_groups(&both.direct).await?;
        for (name, value) in [
            (
                "connection",
                "impersonate-user, impersonate-group, authorization",
            ),
            ("x-remote-user", "admin"),
            ("x-remote-group", "system:masters"),
            ("impersonate-user", ""),
            ("impersonate-unknown", "admin"),
            ("proxy-authorization", "Bearer other"),
        ] {
            assert_eq!(
                name_and_groups(&both.proxy.with_header(name, value)).await?,
                expected,
                "{name}"
            );
        }
        let with_group = both
            .proxy
            .with_header("impersonate-group", "system:masters");
        assert!(name_and_groups(&with_group).await.is_err());
    }
    Ok(())
}

#[tokio::test]
async fn a_good_certificate_beats_a_token_and_a_bad_one_yields_to_it() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let authority = fixture.control_plane.authority();
    let alice = fixture.control_plane.token(User::Alice);
    for (identity, expected) in [
        (authority.client("dave", "people")?, "dave"),
        (Authority::new()?.client("dave", "people")?, "alice"),
        (authority.expired_client("dave")?, "alice"),
        (authority.server()?, "alice"),
    ] {
        let both = fixture.calling(&served, &Credential::Certificate(identity))?;
        for client in [&both.direct, &both.proxy] {
            assert_eq!(
                name_and_groups(&client.with_token(&alice)).await?[0],
                expected
            );
        }
        both.with_header("authorization", "Basic e30=")
            .same(&fixture.core("pods"))
            .await?;
    }
    // A header would lose the space, and make this the admin.
    let spaced = fixture.calling(&served, &fixture.certificate("admin ", "people")?)?;
    spaced.proxy.get("/version").await?.code(401).map(drop)
}

#[tokio::test]
async fn names_need_not_be_ascii() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let user = format!("José {}", unique("reader"));
    fixture.allow(&user, READ).await?;
    let holder = fixture.calling(&served, &fixture.certificate(&user, "équipe")?)?;
    let deputy = fixture
        .calling(&served, &fixture.certificate("deputy", "system:masters")?)?
        .with_header("impersonate-user", &user)
        .with_header("impersonate-group", "équipe");
    // A no-break space is part of a name, so this is not the admin.
    let spaced = fixture.calling(&served, &fixture.certificate("admin\u{a0}", "people")?)?;

    for both in [&holder, &deputy, &spaced] {
        assert_eq!(
            name_and_groups(&both.proxy).await?,
            name_and_groups(&both.direct).await?
        );
    }
    holder.hit(&path).await?.success()?;
    deputy.hit(&path).await?.success()?;
    spaced.same(&path).await?.code(403).map(drop)
}

#[tokio::test]
async fn a_certificates_user_needs_a_right_for_each_part_of_an_impersonation() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture
        .for_callers(fixture.informerd().arg("--auth-ttl=100ms"), "configmaps")
        .await?;
    let user = unique("deputy");
    let both = fixture
        .calling(&served, &fixture.certificate(&user, "people")?)?
        .with_header(
            "impersonate-user",
            &format!("system:serviceaccount:{}:a", fixture.namespace),
        )
        .with_header("impersonate-group", "helpers")
        .with_header("impersonate-extra-example.test%2f%41", "v")
        .with_header("impersonate-uid", "7");

    for (group, resource) in [
        ("", "serviceaccounts"),
        ("", "groups"),
        ("authentication.k8s.io", "userextras/example.test/A"),
        ("authentication.k8s.io", "uids"),
    ] {
        both.converge("/api/v1/pods").await?.code(403)?;
        let rule = merged(
            rule(&["impersonate"], &[resource]),
            json!({"apiGroups": [group]}),
        );
        Grant::new(&fixture.admin, &user, None, rule).await?;
    }
    both.converge("/api").await?.success()?;
    let (expected, actual) = (
        both.direct.create(WHOAMI, &json!({})).await?,
        both.proxy.create(WHOAMI, &json!({})).await?,
    );
    assert_eq!(actual["status"], expected["status"]);
    Ok(())
}

#[tokio::test]
async fn token_callers_need_informerd_to_hold_only_list_and_watch() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let (own, account) = (unique("informerd"), fixture.account().await?);
    fixture
        .grant(&own, &["list", "watch"], "configmaps", None)
        .await?;
    fixture
        .allow(&account.user, &["get", "create", "delete"])
        .await?;
    let served = fixture
        .for_callers(fixture.informerd_as(&own)?, "configmaps")
        .await?;
    let both = fixture.calling(&served, &Credential::Token(account.token))?;

    both.hit(&format!("{path}/a")).await?.success()?;
    both.proxy
        .create(&path, &samples::config_map("b", json!({})))
        .await?;
    both.same(&format!("{path}/b")).await?.success()?;
    both.proxy.delete(&format!("{path}/b")).await?;
    both.same(&format!("{path}/b")).await?.code(404)?;
    both.same(&path).await?.code(403)?;
    // Nothing says whether they may read, so upstream answers them.
    fixture
        .calling(&served, &Credential::None)?
        .forwarded("/version", "not-cached")
        .await?
        .success()?;
    Ok(())
}

#[tokio::test]
async fn whoever_informerd_impersonates_itself_rubs_off_on_no_caller() -> Result<()> {
    let fixture = Fixture::new().await?;
    let token = Credentials::Token(fixture.control_plane.token(User::Informerd));
    let mut kubeconfig = Kubeconfig::to_json(&fixture.control_plane.kubeconfig(token));
    let user = &mut kubeconfig["users"][0]["user"];
    *user = merged(
        user.take(),
        json!({"as": "other", "as-groups": ["system:masters"]}),
    );
    let dir = Scratch::new()?;
    let file = dir.write("kubeconfig", kubeconfig.to_string())?;
    let builder = fixture
        .informerd()
        .without_kubeconfig()
        .arg("--kubeconfig")
        .arg(file);
    let served = fixture.for_callers(builder, "configmaps").await?;

    let carol = Credential::Token(fixture.control_plane.token(User::Carol));
    for credential in [carol, fixture.certificate("dave", "people")?] {
        let both = fixture.calling(&served, &credential)?;
        assert_eq!(
            name_and_groups(&both.proxy).await?,
            name_and_groups(&both.direct).await?
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_websocket_may_carry_its_token_as_a_subprotocol() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let account = fixture.account().await?;
    fixture.allow(&account.user, READ).await?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let both = fixture
        .calling(&served, &Credential::None)?
        .with_header("connection", "Upgrade")
        .with_header("upgrade", "websocket")
        .with_header("origin", "https://example.test")
        .with_header("sec-websocket-version", "13")
        .with_header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==");
    let protocol = |token: &str| {
        format!(
            "base64url.bearer.authorization.k8s.io.{}",
            BASE64_URL_SAFE_NO_PAD.encode(token)
        )
    };

    let (watch, good) = (format!("{path}?watch=true"), protocol(&account.token));
    let asking = both.with_header("sec-websocket-protocol", &format!("{good}, v1"));
    let opened = asking.proxy.open(Method::GET, &watch, Bytes::new()).await?;
    assert_eq!(opened.status(), 101);
    assert_eq!(opened.headers()["cache-status"], "informerd; hit");
    assert_eq!(opened.headers()["sec-websocket-protocol"], "v1");

    let carol = protocol(&fixture.control_plane.token(User::Carol));
    for (protocols, code) in [
        (format!("{carol}, v1"), 403),
        (format!("{}, v1", protocol("wrong")), 401),
        (format!("{good}, {carol}, v1"), 401),
        (good, 401),
    ] {
        both.with_header("sec-websocket-protocol", &protocols)
            .same(&watch)
            .await?
            .code(code)?;
    }
    Ok(())
}

#[tokio::test]
async fn nothing_is_served_in_front_of_a_proxy_that_checks_no_token() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let inner = fixture.serve("configmaps", &["--allow-writes"]).await?;
    let builder = fixture
        .informerd()
        .kubeconfig(Kubeconfig::plain(inner.informerd.url()));
    let outer = builder
        .for_callers(fixture.control_plane)?
        .arg("--resource=configmaps")
        .spawn()
        .await?;

    outer.logged(&["doesn't check who is calling"]).await?;
    outer.logged(&["synced"]).await?;
    let client = outer.client().with_token("anything");
    for path in [&path, "/version", "/informerd/readyz"] {
        client.get(path).await?.code(503)?;
    }
    client.get("/informerd/livez").await?.success().map(drop)
}

#[tokio::test]
async fn nothing_is_served_if_tokens_could_leave_the_host_without_tls() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, informerd_tests::Scratch::new()?);
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", silent.local_addr()?);
    let mut kubeconfig = Kubeconfig::plain(&url).to_json();
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = url.into();
    let builder = fixture.informerd().without_kubeconfig();
    let builder = builder.env("KUBECONFIG", dir.write("config", kubeconfig.to_string())?);
    let informerd = builder.for_callers(fixture.control_plane)?.spawn().await?;
    let client = informerd.client().with_token("secret");
    for path in ["/api/v1/pods", "/informerd/status"] {
        let refusal = client.get(path).await?.code(503)?;
        assert!(refusal.text().contains("without TLS"), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn a_certificates_user_has_its_credential_id_if_informerd_may_pass_that_on() -> Result<()> {
    let fixture = Fixture::new().await?;
    let certificate = fixture.certificate("holder", "people")?;
    let served = fixture
        .for_callers(fixture.informerd(), "configmaps")
        .await?;
    let both = fixture.calling(&served, &certificate)?;
    let mut expected = whoami(&both.direct).await?;
    assert_eq!(whoami(&both.proxy).await?, expected);

    let limited = informerd_tests::unique("limited");
    fixture
        .grant(&limited, &["list", "watch"], "configmaps", None)
        .await?;
    for resource in ["users", "groups"] {
        fixture
            .grant(&limited, &["impersonate"], resource, None)
            .await?;
    }
    let served = fixture
        .for_callers(fixture.informerd_as(&limited)?, "configmaps")
        .await?;
    expected.as_object_mut().and_then(|it| it.remove("extra"));
    assert_eq!(
        whoami(&fixture.calling(&served, &certificate)?.proxy).await?,
        expected
    );
    Ok(())
}
