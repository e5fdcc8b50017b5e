//! The stated limits refuse clearly, and leave room for whatever real clients and clusters hold.

use crate::support::{FaultFixture, Socket};
use anyhow::{Result, ensure};
use bytes::Bytes;
use http::Method;
use informerd_tests::{Differential, OrWait, eventually, query, samples::Widgets, wait_for};
use serde_json::json;

const KIB: usize = 1024;

fn has_status(head: &str, code: u16) -> bool {
    head.starts_with(&format!("http/1.1 {code} "))
}

#[tokio::test]
async fn connections_beyond_the_limit_get_503_and_are_closed() -> Result<()> {
    const LIMIT: usize = 8;
    let fixture = FaultFixture::shared().await?;
    let informerd = fixture
        .caching("configmaps")
        .arg(format!("--max-connections={LIMIT}"))
        .start()
        .await?;
    let admitted = async || {
        let mut socket = Socket::connect(&informerd).await?;
        let head = socket
            .get(&format!("{}?watch=true", fixture.path))
            .await
            .or_wait()?;
        wait_for!(has_status(&head, 200), "{head}");
        Ok(socket)
    };
    let mut open = Vec::new();
    for _ in 0..LIMIT {
        open.push(eventually("a free place", admitted).await?);
    }

    let mut excess = Socket::connect(&informerd).await?;
    let head = excess.get(&fixture.path).await?;
    ensure!(has_status(&head, 503), "{head}");
    excess.closed().await?;
    let head = Socket::connect(&informerd)
        .await?
        .get("/informerd/livez")
        .await?;
    ensure!(has_status(&head, 200), "{head}");
    open.pop();
    eventually("the place to be free again", admitted)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_request_head_may_have_256_kib() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informerd, client) = fixture.start(&[]).await?;
    client
        .with_header("x-filler", &"x".repeat(200 * KIB))
        .get(&fixture.path)
        .await?
        .success()?
        .hit()?;

    let mut socket = Socket::connect(&informerd).await?;
    let filler = "x".repeat(300 * KIB);
    socket
        .send(&format!(
            "GET {} HTTP/1.1\r\nHost: localhost\r\nX-Filler: {filler}\r\n\r\n",
            fixture.path
        ))
        .await;
    let head = socket.head().await?;
    ensure!(has_status(&head, 431), "{head}");
    Ok(())
}

#[tokio::test]
async fn a_selector_may_name_thousands_of_values_but_not_exceed_64_kib() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let (informerd, client) = fixture.start(&[]).await?;
    let values = |count: usize| {
        Vec::from_iter((0..count).map(|index| format!("value-{index:04}"))).join(",")
    };
    let large = query::labels(&fixture.path, &format!("key notin ({})", values(4000)));
    assert_eq!(client.get(&large).await?.hit()?.names()?, ["it"]);

    fixture.relay.forget();
    for parameter in ["labelSelector", "fieldSelector"] {
        let path = format!("{}?{parameter}={}", fixture.path, values(7000));
        let head = Socket::connect(&informerd).await?.get(&path).await?;
        // The HTTP layer may find the whole target too long before the selector is looked at.
        ensure!(has_status(&head, 400) || has_status(&head, 414), "{head}");
    }
    assert!(fixture.relay.seen(|seen| !seen.own).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_body_over_16_mib_gets_413_before_it_is_sent() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informerd, client) = fixture.start(&["--allow-writes"]).await?;
    // The apiserver takes up to 3 MiB.
    let padded = format!(
        r#"{{"metadata":{{"name":"it"}}{}}}"#,
        " ".repeat(3000 * KIB)
    );
    let client = client.with_header("content-type", "application/json");
    assert_eq!(
        client
            .open(Method::POST, &fixture.path, padded.into())
            .await?
            .status(),
        201
    );

    let start = format!(
        "POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json",
        fixture.path
    );
    let length = 16 * KIB * KIB + 1;
    for rest in [
        format!("Content-Length: {length}\r\n\r\n"),
        format!(
            "Transfer-Encoding: chunked\r\n\r\n{length:x}\r\n{}\r\n",
            " ".repeat(length)
        ),
    ] {
        let mut socket = Socket::connect(&informerd).await?;
        socket.send(&format!("{start}\r\n{rest}")).await;
        let head = socket.head().await?;
        ensure!(has_status(&head, 413), "{head}");
    }
    Ok(())
}

#[tokio::test]
async fn a_request_head_that_never_ends_is_cut_off() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informerd, client) = fixture.start(&[]).await?;
    let silent = Socket::connect(&informerd).await?;
    let mut dripping = Socket::connect(&informerd).await?;
    dripping
        .send("GET /version HTTP/1.1\r\nHost: localhost\r\nX-Filler: ")
        .await;

    client.get(&fixture.path).await?.hit()?;
    tokio::try_join!(dripping.dropped_while_sending("x"), silent.closed()).map(drop)
}

/// Creates one object before informerd lists and one after, and compares both with the apiserver's.
async fn is_served(
    fixture: &FaultFixture<'_>,
    resource: &str,
    object: impl Fn(&str) -> String,
) -> Result<()> {
    let admin = fixture
        .admin
        .with_header("content-type", "application/json");
    let create = async |name| {
        let response = admin
            .open(Method::POST, &fixture.path, Bytes::from(object(name)))
            .await?;
        ensure!(
            response.status() == 201,
            "the apiserver refused it: {response:?}"
        );
        Ok(())
    };
    create("listed").await?;
    let informerd = fixture.caching(resource).start().await?;
    create("watched").await?;

    let both = Differential::new(fixture.control_plane, &informerd);
    both.settle(&fixture.object("watched")).await?;
    both.hit(&fixture.object("listed")).await?;
    both.settle(&fixture.path).await?;
    both.settle(&format!("{}?pretty=true", fixture.object("listed")))
        .await?;
    let metadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
    both.with_header("accept", metadata)
        .settle(&fixture.object("listed"))
        .await
}

#[tokio::test]
async fn the_largest_object_is_served() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    // In JSON, each of these characters takes six bytes.
    let data = "<".repeat(KIB * KIB);
    is_served(&fixture, "configmaps", |name| {
        json!({"metadata": {"name": name}, "data": {"k": data}}).to_string()
    })
    .await
}

#[tokio::test]
async fn a_deeply_nested_object_is_served() -> Result<()> {
    let mut fixture = FaultFixture::shared().await?;
    let widgets = Widgets::install(&fixture.admin, "Namespaced").await?;
    fixture.path = widgets.within(&fixture.namespace);
    // Arrays keep managedFields shallow, and maps make it as deep as they are.
    let arrays = format!("{}{}", "[".repeat(2000), "]".repeat(2000));
    let maps = format!("{}{arrays}{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    is_served(&fixture, &widgets.resource(), |name| {
        let object = widgets.object(name, json!({}), json!({"deep": "HERE"}));
        object.to_string().replace(r#""HERE""#, &maps)
    })
    .await
}
