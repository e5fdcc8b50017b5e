//! `--bypass`, and its switch. A cache whose events are held back shows who really answers.

use crate::support::{Action, FaultFixture, Format, STREAM, Seen, expect, metric};
use anyhow::{Context, Result, ensure};
use informerd_tests::{
    Client, Credentials, Informerd, InformerdBuilder, Process, Scratch, User, accept, array,
    eventually, query, samples, text, tool, version, wait_for,
};
use serde_json::json;
use std::process::Command;

const WOULD_BE_HITS: &str = "informerd_bypass_would_be_hits_total";

/// An instance whose file has the switch.
struct Switched {
    informerd: Informerd,
    client: Client,
    dir: Scratch,
}

impl Switched {
    async fn start(builder: InformerdBuilder) -> Result<Self> {
        let dir = Scratch::new()?;
        let builder = builder.arg("--config").arg(dir.write("config.yaml", "{}")?);
        let informerd = builder.start().await?;
        Ok(Self {
            client: informerd.client(),
            informerd,
            dir,
        })
    }

    async fn bypass(&self, is_on: bool) -> Result<()> {
        self.dir.write("config.yaml", format!("bypass: {is_on}"))?;
        self.informerd.process().signal("HUP")?;
        reaches(&self.client, "informerd_bypass", is_on.into()).await
    }
}

/// Waits until a metric has this value.
async fn reaches(client: &Client, name: &str, expected: u64) -> Result<()> {
    eventually(name, || async {
        let found = metric(client, name).await?;
        wait_for!(found == expected, "expected {expected}, found {found}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn reads_are_forwarded_and_those_that_would_have_hit_are_counted() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add_large("a", 50_000).await?;
    fixture.add("b").await?;
    let flags = ["--bypass", "--allow-writes", "--max-staleness=1m"];
    let informerd = fixture.caching("configmaps").args(flags).start().await?;
    let client = informerd.client();

    // None of these would have been a hit.
    let misses = [
        fixture.core("pods"),
        fixture.object("absent"),
        query::fields(&fixture.path, "no.such=field"),
        "/version".into(),
    ];
    for path in &misses {
        client.get(path).await?.forwarded("bypass")?;
    }
    let first = format!("{}?limit=1", fixture.path);
    let token = fixture
        .admin
        .get(&first)
        .await?
        .token()?
        .context("a token")?;
    let second = query::with(&first, "continue", &token);
    let mut bytes = 0;
    for path in [&fixture.path, &fixture.object("a"), &second] {
        let response = client.get(path).await?.forwarded("bypass")?.success()?;
        ensure!(response.header("audit-id").is_some(), "{response}");
        bytes += response.body.len() as u64;
    }
    let watch = client
        .watch(&fixture.since(fixture.add("c").await?))
        .await?;
    watch.head.forward_reason().context("it is forwarded")?;
    reaches(&client, WOULD_BE_HITS, 4).await?;
    reaches(&client, "informerd_bypass_would_be_hit_bytes_total", bytes).await?;

    let status = eventually("each read's reason", || async {
        let status = client.read("/informerd/status").await?;
        let rows = array(&status["forwards"])?.iter();
        wait_for!(rows.filter_map(|it| it["requests"].as_u64()).sum::<u64>() == 8);
        Ok(status)
    })
    .await?;
    assert_eq!(status["traffic"]["bypass"]["wouldBeHits"], 4);
    assert_eq!(status["caches"][0]["watchers"], 1);
    ensure!(status["forwards"].to_string().contains("--resource pods"));
    let line = "--bypass is on: 4 of the 8 reads that it has forwarded would have been hits";
    let page = client.get("/informerd/").await?;
    ensure!(page.text().contains(line), "{}", page.text());
    let command = fixture.informerd().without_kubeconfig();
    let ran = command
        .run(&["status", "--server", informerd.url()])
        .await?;
    ran.said(0, line)?.said(0, "Without it, informerd would")?;

    eventually("a copy of discovery", || async {
        client.get("/version").await?.forwarded("bypass")?;
        wait_for!(metric(&client, WOULD_BE_HITS).await? > 4);
        Ok(())
    })
    .await?;

    // The apiserver can't answer these, and the guards are no part of the cache.
    for (name, value) in [("sortBy", ".metadata.name"), ("keepFields", "data")] {
        let path = query::with(&fixture.path, name, value);
        client.get(&path).await?.hit()?.success()?;
    }
    let read_only = fixture
        .caching("configmaps")
        .arg("--bypass")
        .start()
        .await?;
    let secrets = fixture.core("secrets");
    read_only.client().get(&secrets).await?.code(403).map(drop)
}

#[tokio::test]
async fn open_watches_go_on_from_upstream_in_their_own_form() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("old").await?;
    let instance = Switched::start(fixture.caching("configmaps")).await?;
    let mut watches = Vec::new();
    for format in Format::ALL {
        let since = fixture.settle_in(format, &instance.client).await?;
        let client = format.for_objects(&instance.client);
        watches.push(client.watch(&fixture.since(since)).await?.hit()?);
    }
    let stream = format!("{}?{STREAM}&labelSelector=!other", fixture.path);
    let mut streamed = instance.client.watch(&stream).await?.hit()?;
    expect::events(&mut streamed, &["ADDED old", "BOOKMARK"]).await?;
    watches.push(streamed);
    let only_cached = query::with(
        &fixture.since(fixture.truth().await?.version),
        "keepFields",
        "data",
    );
    let mut only_cached = instance.client.watch(&only_cached).await?.hit()?;

    fixture.add("before").await?;
    for watch in &mut watches {
        expect::events(watch, &["ADDED before"]).await?;
    }
    fixture.relay.hold("configmaps");
    fixture.add("held").await?;
    instance.bypass(true).await?;
    fixture.add("during").await?;
    for watch in &mut watches {
        expect::events(watch, &["ADDED held", "ADDED during"]).await?;
    }
    reaches(&instance.client, WOULD_BE_HITS, watches.len() as u64).await?;

    instance.bypass(false).await?;
    fixture.relay.release();
    fixture.add("after").await?;
    for watch in &mut watches {
        expect::events(watch, &["ADDED after"]).await?;
    }
    let all = ["ADDED before", "ADDED held", "ADDED during", "ADDED after"];
    expect::events(&mut only_cached, &all).await?;
    ensure!(instance.informerd.terminate().await?.success());
    for watch in watches {
        expect::end(watch).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_watch_that_got_its_second_choice_keeps_it() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let builder = fixture.caching("configmaps").arg("--protobuf=false");
    let instance = Switched::start(builder).await?;
    let client = instance
        .client
        .with_header("accept", accept::PROTOBUF_OR_JSON);
    let mut watch = fixture.watch(&client).await?;
    assert_eq!(watch.head.header("content-type"), Some(accept::JSON));
    fixture.relay.hold("configmaps");
    instance.bypass(true).await?;
    fixture.add("new").await?;
    expect::events(&mut watch, &["ADDED new"]).await
}

#[tokio::test]
async fn watches_that_lack_the_memory_to_go_upstream_stay_on_their_cache() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let instance = Switched::start(
        fixture
            .caching("configmaps")
            .args(["--memory-limit", "4MB"]),
    )
    .await?;
    let mut watches = vec![fixture.watch(&instance.client).await?];
    let path = fixture.since(fixture.settle_in(Format::ALL[0], &instance.client).await?);
    let refusal = loop {
        match instance.client.watch(&path).await {
            Ok(watch) => watches.push(watch.hit()?),
            Err(refusal) => break refusal,
        }
    };
    assert!(refusal.to_string().contains("--memory-limit"), "{refusal}");
    instance.bypass(true).await?;
    watches.pop();
    let reopened = eventually("room for a hit", || instance.client.watch(&path));
    watches.push(reopened.await?.hit()?);
    fixture.add("new").await?;
    for watch in &mut watches {
        expect::events(watch, &["ADDED new"]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_watch_that_upstream_refuses_ends_cleanly() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let instance = Switched::start(fixture.caching("configmaps")).await?;
    let watch = fixture.watch(&instance.client).await?;
    let refuse = |own| {
        if own {
            Action::Pass
        } else {
            Action::Refuse(503)
        }
    };
    fixture.relay.set_rule(move |seen| refuse(seen.own));
    instance.bypass(true).await?;
    expect::end(watch).await
}

#[tokio::test]
async fn no_read_goes_back_when_the_switch_is_turned_off() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let builder = fixture.caching("configmaps").arg("--max-staleness=10m");
    let instance = Switched::start(builder).await?;
    let client = &instance.client;
    fixture.settle(client).await?;
    instance.bypass(true).await?;
    fixture.relay.hold("configmaps");
    fixture.add("new").await?;
    assert_eq!(client.get(&fixture.path).await?.names()?, ["new"]);

    instance.bypass(false).await?;
    for query in ["", "?resourceVersion=0", "/new"].repeat(10) {
        let response = client.get(&format!("{}{query}", fixture.path)).await?;
        ensure!(
            response
                .forwarded("bypass")?
                .text()
                .contains(r#""name":"new""#)
        );
    }
    fixture.relay.release();
    let hit = || async { client.get(&fixture.path).await?.hit() };
    assert_eq!(eventually("a hit", hit).await?.names()?, ["new"]);
    assert_eq!(fixture.relists(), 1);
    Ok(())
}

#[tokio::test]
async fn a_list_goes_on_at_its_version_across_both_switches() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    for name in ["a", "b", "c"] {
        fixture.add(name).await?;
    }
    let instance = Switched::start(fixture.caching("configmaps")).await?;
    let (client, first) = (&instance.client, format!("{}?limit=1", fixture.path));
    fixture.settle(client).await?;
    // The first list begins in the cache, and the second upstream.
    for switches in [[true, false], [false, true]] {
        instance.bypass(!switches[0]).await?;
        let mut page = client.get(&first).await?;
        assert_eq!(page.is_hit(), switches[0]);
        let at = version(&page.json()?);
        for (is_on, name) in switches.into_iter().zip(["b", "c"]) {
            fixture.touch(name).await?;
            instance.bypass(is_on).await?;
            let next = query::with(&first, "continue", &page.token()?.context("a token")?);
            page = client.get(&next).await?.success()?;
            assert_eq!(page.forward_reason() == Some("bypass"), is_on, "{page}");
            assert_eq!(page.names()?, [name]);
            ensure!(version(&page.json()?["items"][0]) <= at, "{page}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn kubectl_and_a_writer_notice_no_switch() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("start").await?;
    let dir = Scratch::new()?;
    let (builder, file) = (fixture.caching("configmaps"), dir.join("kubeconfig"));
    let builder = builder.args(["--allow-writes", "--write-kubeconfig"]);
    let instance = Switched::start(builder.arg(&file)).await?;
    fixture.settle(&instance.client).await?;
    let mut command = Command::new(tool("kubectl")?);
    command
        .env("KUBECONFIG", &file)
        .env("KUBECACHEDIR", dir.join("cache"))
        .args(["get", "configmaps", "--watch", "-n", &fixture.namespace]);
    let kubectl = Process::spawn(&mut command, dir.join("log"))?;
    reaches(&instance.client, "informerd_watches", 1).await?;

    let mut names = vec!["NAME".to_owned(), "start".to_owned()];
    for round in 0..4 {
        let write_and_read = async {
            for number in 0..10 {
                let name = format!("new-{round}-{number}");
                let object = samples::config_map(&name, json!({}));
                instance.client.create(&fixture.path, &object).await?;
                let read = instance.client.read(&fixture.object(&name)).await?;
                names.push(text(&read["metadata"]["name"])?.to_owned());
                let listed = instance.client.get(&fixture.path).await?.names()?;
                assert_eq!(listed.len(), names.len() - 1);
            }
            Ok(())
        };
        tokio::try_join!(write_and_read, instance.bypass(round % 2 == 0))?;
    }
    let printed = || async {
        wait_for!(kubectl.log().contains("new-3-9"));
        Ok(kubectl.log())
    };
    let printed = kubectl.until("the last object", printed).await?;
    let first_words = printed.lines().filter_map(|it| it.split(' ').next());
    assert_eq!(Vec::from_iter(first_words), names);
    Ok(())
}

#[tokio::test]
async fn a_callers_read_waits_for_no_review_and_upstream_refuses_it() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.relay.move_to(fixture.control_plane.anonymous());
    let own = Credentials::Token(fixture.control_plane.token(User::Informerd));
    let builder = fixture.caching("configmaps").arg("--bypass");
    let builder = builder.kubeconfig(fixture.relay.kubeconfig(own));
    let informerd = builder.for_callers(fixture.control_plane)?.start().await?;
    let client = |token: &str| informerd.client().with_token(token);
    let admin = client(&fixture.control_plane.token(User::Admin));
    let stranger = client(&fixture.account().await?.token);
    let reader = fixture.account().await?;
    let _grant = fixture.allow(&reader.user, &["list"]).await?;

    let park = |is_review| {
        if is_review {
            Action::Park
        } else {
            Action::Pass
        }
    };
    let rule = move |seen: &Seen| park(seen.path().ends_with("accessreviews"));
    fixture.relay.set_rule(rule);
    let refused = stranger.get(&fixture.path).await?;
    refused.forwarded("bypass")?.code(403)?;
    let allowed = client(&reader.token).get(&fixture.path).await?;
    allowed.forwarded("bypass")?.success()?;
    fixture.relay.clear_rule();
    eventually("both verdicts", || async {
        let forwards = admin.read("/informerd/status").await?["forwards"].to_string();
        wait_for!(forwards.contains("unauthorized") && forwards.contains(r#""bypass""#));
        Ok(())
    })
    .await?;
    reaches(&admin, WOULD_BE_HITS, 1).await
}

#[tokio::test]
async fn stale_answers_come_only_with_the_switch_off() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let flags = ["--max-staleness=2s", "--serve-stale=10m"];
    let instance = Switched::start(fixture.caching("configmaps").args(flags)).await?;
    let client = &instance.client;
    fixture.settle(client).await?;
    instance.bypass(true).await?;
    fixture.relay.network.unplug();
    eventually("the cache to be stale", || async {
        wait_for!(client.read("/informerd/status").await?["caches"][0]["state"] == "stale");
        Ok(())
    })
    .await?;
    let failed = client.get(&fixture.path).await?.forwarded("bypass")?;
    ensure!(failed.status.is_server_error(), "{failed}");

    instance.bypass(false).await?;
    let stale = || async { client.get(&fixture.path).await?.hit() };
    ensure!(eventually("a hit", stale).await?.header("age").is_some());
    Ok(())
}
