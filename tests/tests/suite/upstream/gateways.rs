//! Gateways and proxies between informerd and the apiserver.

use crate::support::{Fixture, Gateway, Served, whoami};
use anyhow::{Result, ensure};
use informerd_tests::{
    Credentials, InformerdBuilder, Scratch, User, eventually, version, wait_for,
};
use serde_json::json;
use std::{fs, time::Duration};

const PREFIX: &str = "/k8s/clusters/c-1";
const TYPES: &str =
    "configmaps,pods,services,serviceaccounts,limitranges,resourcequotas,deployments,jobs";

fn behind(fixture: &Fixture, gateway: &Gateway) -> InformerdBuilder {
    let builder = fixture.informerd().kubeconfig(gateway.kubeconfig.clone());
    builder.args(["--resource", TYPES, "--namespace", &fixture.namespace])
}

/// Requires that `check` passes, that kubectl gets hits, and that a client's watch outlasts the
/// time until `gateway` has ended `count` requests with these texts.
async fn works_behind(
    fixture: &Fixture,
    gateway: &Gateway,
    flags: &[&str],
    (count, texts): (usize, &[&str]),
) -> Result<Served> {
    let path = fixture.config_maps(&["first"]).await?;
    let builder = || behind(fixture, gateway).args(flags);
    builder()
        .run(&["check"])
        .await?
        .said(0, "Nothing is in the way")?;
    let served = fixture
        .serves_kubectl(builder(), &["configmaps"], "first")
        .await?;
    let start = version(&served.hit(&path).await?.json()?);
    let watch = format!("{path}?watch=true&resourceVersion={start}");
    let mut watch = served.proxy.watch(&watch).await?.hit()?;
    eventually("the gateway's requests", || async {
        wait_for!(gateway.ended(texts) >= count, "too few with {texts:?}");
        Ok(())
    })
    .await?;
    fixture.config_maps(&["later"]).await?;
    assert_eq!(watch.event().await?.summary(), "ADDED later");
    served.hit(&path).await?;
    let log = served.informerd.log();
    ensure!(
        !log.contains("WARN") && log.matches("synced").count() == 8,
        "{log}"
    );
    Ok(served)
}

#[tokio::test]
async fn one_health_check_stands_in_for_the_pings_of_all_watches() -> Result<()> {
    for directives in ["", "http2 on;"] {
        let fixture = Fixture::new().await?;
        let gateway = Gateway::start(fixture.control_plane, "", directives).await?;
        let flags = ["--max-staleness=4s"];
        let _served = works_behind(&fixture, &gateway, &flags, (2, &["200 /version"])).await?;
        // Two are of `check`, and one is the short watch that follows a list in pages.
        assert!(
            gateway.ended(&["/pods?", "resourceVersion="]) <= 3,
            "{directives}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_gateway_that_has_lost_the_apiserver_ends_the_hits() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let path = fixture.config_maps(&["a"]).await?;
    // Open watches stay open and pings are answered, but each new request fails.
    let lost = dir.join("lost");
    let directives = format!("http2 on; if (-f {}) {{ return 504; }}", lost.display());
    let gateway = Gateway::start(fixture.control_plane, "", &directives).await?;
    let served = fixture
        .start(behind(&fixture, &gateway).arg("--max-staleness=2s"))
        .await?;
    served.settle(&path).await?;
    fs::write(&lost, "")?;
    eventually("a miss", || async {
        served.proxy.get(&path).await?.forwarded("stale")
    })
    .await?;
    assert!(gateway.ended(&["504 /version"]) > 0);
    fs::remove_file(lost)?;
    served.settle(&path).await
}

#[tokio::test]
async fn watches_end_before_a_gateways_idle_timeout() -> Result<()> {
    let fixture = Fixture::new().await?;
    let gateway = Gateway::start(
        fixture.control_plane,
        PREFIX,
        "http2 on; proxy_read_timeout 5s;",
    )
    .await?;
    works_behind(
        &fixture,
        &gateway,
        &[],
        (1, &["/configmaps?", "timeoutSeconds=4 "]),
    )
    .await
    .map(drop)
}

#[tokio::test]
async fn a_low_limit_of_streams_and_goaways_stall_nothing() -> Result<()> {
    for directives in ["http2_max_concurrent_streams 2;", "keepalive_requests 5;"] {
        let fixture = Fixture::new().await?;
        let gateway = Gateway::start(
            fixture.control_plane,
            "",
            &format!("http2 on; {directives}"),
        )
        .await?;
        works_behind(&fixture, &gateway, &[], (0, &[])).await?;
    }
    Ok(())
}

#[tokio::test]
async fn check_fails_behind_a_gateway_that_passes_no_watch() -> Result<()> {
    let fixture = Fixture::new().await?;
    let gateway =
        Gateway::start(fixture.control_plane, "", "if ($arg_watch) { return 405; }").await?;
    let ran = behind(&fixture, &gateway).run(&["check"]).await?;
    ran.said(
        1,
        &format!(
            "FAIL  pods in {}: the apiserver answered",
            fixture.namespace
        ),
    )
    .map(drop)
}

#[tokio::test]
async fn no_path_leaves_the_prefix() -> Result<()> {
    let fixture = Fixture::new().await?;
    let secret = json!({"metadata": {"name": "s"}, "stringData": {"password": "swordfish"}});
    fixture.fill(&fixture.core("secrets"), [secret]).await?;
    let gateway = Gateway::start(fixture.control_plane, PREFIX, "http2 on;").await?;
    let token = fixture.control_plane.token(User::Admin);
    for builder in [
        behind(&fixture, &gateway),
        behind(&fixture, &gateway).arg("--allow-writes"),
        behind(&fixture, &gateway).for_callers(fixture.control_plane)?,
    ] {
        let informerd = builder.start().await?;
        let client = informerd.client().with_token(&token);
        client.get(&fixture.core("pods")).await?.hit()?;
        for escape in [
            "/../c-1",
            "/%2e%2e/c-1",
            "/..%2fc-1",
            "/x/../../c-1",
            "/%252e%252e/c-1",
        ] {
            let path = format!("{escape}{}/s", fixture.core("secrets"));
            let response = client.get(&path).await?.code(403)?;
            assert!(response.text().contains("`..`"), "{response}");
        }
    }
    assert_eq!(gateway.ended(&["secrets"]), 0);
    Ok(())
}

#[tokio::test]
async fn a_certificate_is_read_again_before_it_expires() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    // This gateway answers an expired certificate with 400, and never with 401.
    let directives = "ssl_verify_client on; ssl_session_tickets off;
        location = /whoami { return 200 $ssl_client_s_dn; }";
    let gateway = Gateway::start(fixture.control_plane, "", directives).await?;
    let issue = |name, seconds| {
        let authority = fixture.control_plane.authority();
        let identity = authority.short_lived_client(name, Duration::from_secs(seconds))?;
        anyhow::Ok(fs::rename(
            dir.write("next", identity.cert + &identity.key)?,
            dir.join("pem"),
        )?)
    };
    issue("old", 10)?;
    let mut kubeconfig = gateway.kubeconfig.to_json();
    let user = &mut kubeconfig["users"][0]["user"];
    (user["client-certificate"], user["client-key"]) = ("pem".into(), "pem".into());
    let file = dir.write("kubeconfig", kubeconfig.to_string())?;
    let informerd = fixture
        .informerd()
        .without_kubeconfig()
        .env("KUBECONFIG", file)
        .start()
        .await?;
    issue("new", 3600)?;
    let client = informerd.client();
    eventually("the new certificate", || async {
        let response = client.get("/whoami").await?;
        assert_eq!(response.status, 200, "{response}");
        wait_for!(response.text().contains("CN=new"), "{response}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_proxy_may_speak_tls() -> Result<()> {
    use tokio::{
        io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
        net::{TcpListener, TcpStream},
    };
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    fixture.config_maps(&["first"]).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let proxy = format!("https://127.0.0.1:{}", listener.local_addr()?.port());
    let acceptor = fixture.control_plane.authority().server()?.acceptor(&[])?;
    let apiserver = ("127.0.0.1", fixture.control_plane.port());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                let (mut client, mut head) = (BufReader::new(handshake.await?), String::new());
                while client.read_line(&mut head).await? > 2 {}
                ensure!(head.starts_with("CONNECT localhost:1 "), "{head}");
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                Ok(
                    copy_bidirectional(&mut client, &mut TcpStream::connect(apiserver).await?)
                        .await?,
                )
            });
        }
    });
    let token = Credentials::Token(fixture.control_plane.token(User::Informerd));
    let mut kubeconfig = fixture.control_plane.kubeconfig(token).to_json();
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    // Only the proxy knows where this server is.
    (cluster["server"], cluster["proxy-url"]) = ("https://localhost:1".into(), proxy.into());
    let file = dir.write("kubeconfig", kubeconfig.to_string())?;
    let builder = fixture
        .informerd()
        .without_kubeconfig()
        .env("KUBECONFIG", file);
    let served = fixture
        .serves_kubectl(builder.arg("--resource=cm"), &["configmaps"], "first")
        .await?;
    assert_eq!(whoami(&served.proxy).await?["username"], "informerd");
    Ok(())
}

#[tokio::test]
async fn open_watches_outlast_a_login_that_fails() -> Result<()> {
    let (fixture, dir) = (Fixture::new().await?, Scratch::new()?);
    let path = fixture.config_maps(&["a"]).await?;
    let mut gateway = Gateway::start(fixture.control_plane, "", "").await?;
    let token = fixture.control_plane.token(User::Informerd);
    let status = json!({"token": token, "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let file = dir.write("credential", json!({"status": status}).to_string())?;
    gateway.kubeconfig.credentials = Credentials::Exec {
        command: "cat".into(),
        args: vec![file.display().to_string()],
    };
    let served = fixture
        .start(behind(&fixture, &gateway).arg("--max-staleness=4s"))
        .await?;
    fs::remove_file(file)?;
    let checks = gateway.ended(&["/version"]);
    // Reads keep the checks frequent. The first check finds that the login fails.
    eventually("three health checks", || async {
        served.hit(&path).await?;
        wait_for!(gateway.ended(&["/version"]) >= checks + 3, "too few");
        Ok(())
    })
    .await?;
    served
        .informerd
        .logged(&["can't renew the credentials"])
        .await?;
    served.hit(&path).await.map(drop)
}
