//! The guards of shared mode, in which every caller acts as informerd.

use crate::support::{CRDS, Fixture, Served};
use anyhow::{Result, ensure};
use http::Method;
use informerd_tests::{Client, User, samples, unique};
use serde_json::{Value, json};

const REVIEW: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

/// Requires a 403 Status that holds `mention`, and that the apiserver never saw the request.
async fn refused(
    fixture: &Fixture,
    client: &Client,
    method: Method,
    path: &str,
    mention: &str,
) -> Result<()> {
    let client = client.with_header("user-agent", &unique("refused"));
    let audit = fixture.control_plane.audit().since_now();
    let body = (method != Method::GET).then(|| json!({}));
    let answer = client.send(method, path, body.as_ref()).await?.code(403)?;
    ensure!(
        answer.header("cache-status") == Some("informerd; detail=refused"),
        "{answer}"
    );
    let status = answer.json()?;
    ensure!(
        status["kind"] == "Status" && status["reason"] == "Forbidden",
        "{answer}"
    );
    ensure!(
        answer.text().contains(mention),
        "no word of {mention}: {answer}"
    );
    let seen = audit.by_agent(client.user_agent())?;
    ensure!(seen.is_empty(), "{seen:?}");
    Ok(())
}

async fn with_secret(fixture: &Fixture) -> Result<String> {
    let secrets = fixture.core("secrets");
    let secret = json!({"metadata": {"name": "a"}, "stringData": {"password": "swordfish"}});
    fixture.fill(&secrets, [secret]).await?;
    Ok(secrets)
}

fn port(served: &Served) -> &str {
    served
        .informerd
        .url()
        .rsplit(':')
        .next()
        .unwrap_or_default()
}

#[tokio::test]
async fn the_host_must_be_local() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;
    let port = port(&served);

    for host in ["localhost", "LOCALHOST", "127.0.0.1", "[::1]"] {
        for host in [host.to_owned(), format!("{host}:{port}")] {
            served
                .proxy
                .with_header("host", &host)
                .get(&path)
                .await?
                .hit()?;
        }
    }
    for host in [
        "example.test",
        "localhost.example.test",
        "127.0.0.1.example.test",
        "192.0.2.1",
    ] {
        let client = served.proxy.with_header("host", &format!("{host}:{port}"));
        for path in [&path, "/version"] {
            refused(&fixture, &client, Method::GET, path, "Host").await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn another_sites_page_is_refused() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;

    let own = [
        ("Origin", served.informerd.url()),
        ("Sec-Fetch-Site", "none"),
        ("Sec-Fetch-Site", "same-origin"),
    ];
    for (name, value) in own {
        served
            .proxy
            .with_header(name, value)
            .get(&path)
            .await?
            .hit()?;
    }
    let lookalike = format!("http://localhost.example.test:{}", port(&served));
    let foreign = [
        ("Origin", "https://example.test"),
        ("Origin", &lookalike),
        // Another program's page on this host.
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
        ("Sec-Fetch-Site", "cross-site"),
        ("Sec-Fetch-Site", "same-site"),
    ];
    for (name, value) in foreign {
        for method in [Method::GET, Method::POST] {
            refused(
                &fixture,
                &served.proxy.with_header(name, value),
                method,
                &path,
                name,
            )
            .await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_caller_cannot_be_anyone_else() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &["--allow-writes"]).await?;
    for name in ["User", "Group", "Uid", "Extra-Scope"] {
        let client = served
            .proxy
            .with_header(&format!("Impersonate-{name}"), "alice");
        for path in [&path, "/readyz"] {
            refused(&fixture, &client, Method::GET, path, "mpersonat").await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_callers_credentials_are_dropped() -> Result<()> {
    let fixture = Fixture::new().await?;
    let control_plane = fixture.control_plane;
    // Without credentials of its own, anything that got through would decide who it is.
    let anonymous = control_plane.kubeconfig(informerd_tests::Credentials::None);
    let informerd = fixture.informerd().kubeconfig(anonymous).spawn().await?;
    let caller = informerd
        .client()
        .with_token(&control_plane.token(User::Admin))
        .with_header("x-remote-user", "admin")
        .with_header("x-remote-group", "system:masters");

    caller.get("/readyz").await?.success()?;
    let seen = control_plane.audit().by_agent(caller.user_agent())?;
    let users: Vec<_> = seen.iter().map(|request| &request.user.username).collect();
    assert_eq!(users, ["system:anonymous"]);
    Ok(())
}

#[tokio::test]
async fn writes_need_their_flag() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &["--allow-secrets"]).await?;

    let a = format!("{path}/a");
    let writes = [
        (Method::POST, &*path),
        (Method::PUT, &a),
        (Method::PATCH, &a),
        (Method::DELETE, &a),
        (Method::DELETE, &path),
        (Method::POST, CRDS),
        (Method::PUT, "/debug/flags/v"),
        (Method::POST, &fixture.core("serviceaccounts/absent/token")),
        (Method::POST, "/apis/authentication.k8s.io/v1/tokenreviews"),
        (
            Method::POST,
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        ),
        (Method::POST, "/apis/example.test/v1/selfsubjectreviews"),
    ];
    for (method, path) in writes {
        refused(&fixture, &served.proxy, method, path, "--allow-writes").await?;
    }

    let review = served.proxy.create(REVIEW, &json!({})).await?;
    assert_eq!(
        review["status"]["userInfo"]["username"],
        served.informerd.user()
    );
    let reviews = [
        (
            "selfsubjectaccessreviews",
            json!({"resourceAttributes": {"verb": "get", "resource": "pods"}}),
        ),
        ("selfsubjectrulesreviews", json!({"namespace": "default"})),
    ];
    for (resource, spec) in reviews {
        let path = format!("/apis/authorization.k8s.io/v1/{resource}");
        let review = served.proxy.create(&path, &json!({"spec": spec})).await?;
        assert_ne!(review["status"], Value::Null);
    }
    Ok(())
}

#[tokio::test]
async fn so_do_reads_that_act() -> Result<()> {
    let fixture = Fixture::new().await?;
    let pods = fixture.core("pods");
    fixture.fill(&pods, [samples::pod("a", json!({}))]).await?;
    let served = fixture.serve("pods", &[]).await?;

    // None of these exists, so the apiserver would have nothing to dial.
    let acting = [
        format!("{pods}/absent/exec?command=true"),
        format!("{pods}/absent/attach"),
        format!("{pods}/absent/portforward"),
        format!("{pods}/absent/proxy/status"),
        format!("{pods}/absent/%65xec"),
        format!("{pods}/absent%2Fexec"),
        format!("{pods}/absent/exec/"),
        fixture.core("services/absent/proxy"),
        "/api/v1/nodes/absent/proxy/log".to_owned(),
    ];
    for path in acting {
        refused(
            &fixture,
            &served.proxy,
            Method::GET,
            &path,
            "--allow-writes",
        )
        .await?;
    }
    let upgrading = served
        .proxy
        .with_header("connection", "Upgrade")
        .with_header("upgrade", "SPDY/3.1");
    for path in [
        format!("{pods}/a"),
        format!("{pods}/a/status"),
        "/version".to_owned(),
    ] {
        refused(&fixture, &upgrading, Method::GET, &path, "--allow-writes").await?;
    }
    served
        .forwarded(&format!("{pods}/a/status"), "subresource")
        .await?
        .success()?;
    served
        .forwarded(&format!("{pods}/absent/log"), "subresource")
        .await?
        .code(404)?;

    let permissive = fixture.serve("pods", &["--allow-writes"]).await?;
    permissive
        .same(&format!("{pods}/absent/exec?command=true"))
        .await?
        .code(404)?;
    Ok(())
}

#[tokio::test]
async fn secrets_need_their_flag() -> Result<()> {
    let fixture = Fixture::new().await?;
    let secrets = with_secret(&fixture).await?;
    let served = fixture
        .start(fixture.informerd().arg("--on-demand"))
        .await?;

    let spellings = [
        secrets.clone(),
        format!("{secrets}/"),
        format!("{secrets}/a"),
        format!("{secrets}%2Fa"),
        format!("{secrets}?watch=true"),
        format!("{secrets}?unknown=1"),
        secrets.replace("secrets", "%73ecrets"),
        secrets.replace("/v1/", "/v1/watch/"),
        format!("/{secrets}"),
        "/api/v1/secrets".to_owned(),
        "/api/v1/namespaces//secrets".to_owned(),
    ];
    for path in spellings {
        refused(
            &fixture,
            &served.proxy,
            Method::GET,
            &path,
            "--allow-secrets",
        )
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_path_that_gateways_resolve_differently_is_refused() -> Result<()> {
    let fixture = Fixture::new().await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let path = "/x/a%2fb/../../api/v1/secrets";
    refused(&fixture, &served.proxy, Method::GET, path, "`..`").await
}

#[tokio::test]
async fn secrets_are_cached_only_when_named() -> Result<()> {
    let fixture = Fixture::new().await?;
    let secrets = with_secret(&fixture).await?;

    for flag in ["--allow-secrets", "--allow-writes"] {
        let served = fixture
            .start(fixture.informerd().args(["--on-demand", flag]))
            .await?;
        for _ in 0..2 {
            assert_eq!(
                served.forwarded(&secrets, "not-cached").await?.names()?,
                ["a"]
            );
        }
    }

    let served = fixture.serve("secrets", &["--log-level", "trace"]).await?;
    let token = fixture.control_plane.token(User::Alice);
    served.proxy.with_token(&token).get(&secrets).await?.hit()?;
    let secret = served.hit(&format!("{secrets}/a")).await?.json()?;
    served.informerd.terminate().await?;
    let log = served.informerd.log();
    for private in [
        crate::support::text(&secret["data"]["password"])?,
        "swordfish",
        &token,
    ] {
        assert!(!log.contains(private), "the log holds {private}");
    }
    Ok(())
}

#[tokio::test]
async fn some_types_can_be_made_writable() -> Result<()> {
    let fixture = Fixture::new().await?;
    fixture
        .fill(&fixture.core("pods"), [samples::pod("web", json!({}))])
        .await?;
    let flags = ["--allow-writes-to", "leases,ev,po,secrets,tokenreviews"];
    let served = fixture.serve("leases", &flags).await?;
    let client = &served.proxy;

    let leases = fixture.path("/apis/coordination.k8s.io/v1", "leases");
    client
        .create(&leases, &json!({"metadata": {"name": "leader"}}))
        .await?;
    let lease = format!("{leases}/leader");
    client
        .patch(&lease, &json!({"spec": {"holderIdentity": "me"}}))
        .await?;
    assert_eq!(client.read(&lease).await?["spec"]["holderIdentity"], "me");
    client.delete(&lease).await?;
    for api in ["/api/v1", "/apis/events.k8s.io/v1"] {
        client.delete(&fixture.path(api, "events")).await?;
    }
    let pod = fixture.core("pods/web");
    client
        .patch(
            &format!("{pod}/status"),
            &json!({"status": {"message": "set"}}),
        )
        .await?;
    let review = json!({"spec": {"token": "made-up"}});
    client
        .create("/apis/authentication.k8s.io/v1/tokenreviews", &review)
        .await?;

    let refuses = async |method, path: String, mention| {
        refused(&fixture, client, method, &path, mention).await
    };
    refuses(
        Method::POST,
        fixture.core("configmaps"),
        "--allow-writes-to",
    )
    .await?;
    refuses(
        Method::POST,
        format!("{leases}/../../../../../.."),
        "--allow-writes",
    )
    .await?;
    for subresource in [
        "exec",
        "attach",
        "portforward",
        "proxy",
        "eviction",
        "ephemeralcontainers",
    ] {
        for method in [Method::GET, Method::POST] {
            refuses(method, format!("{pod}/{subresource}"), "--allow-writes").await?;
        }
    }
    // The answer to a write has the object in it.
    for method in [Method::GET, Method::PATCH] {
        refuses(method, fixture.core("secrets/any"), "--allow-secrets").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_mistake_in_the_writable_types_is_named() -> Result<()> {
    let fixture = Fixture::new().await?;
    let informerd = fixture
        .informerd()
        .arg("--allow-writes-to=laeses")
        .start()
        .await?;
    informerd
        .logged(&["--allow-writes-to", "did you mean", "leases"])
        .await?;
    for flag in ["--allow-writes", "--auth=caller"] {
        let builder = fixture.informerd().args(["--allow-writes-to=leases", flag]);
        let failure = builder.failure().await?;
        ensure!(failure.contains("would limit nothing"), "{failure}");
    }
    let rbac = fixture
        .informerd()
        .arg("--allow-writes-to=leases")
        .run(&["rbac"])
        .await?;
    rbac.said(0, "leases")?.said(0, "update")?;
    Ok(())
}
