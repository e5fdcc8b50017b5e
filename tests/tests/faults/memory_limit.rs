//! `--memory-limit`: what gives way, and that the limit holds.

use crate::support::{FaultFixture, Format, MIB, Memory, Socket};
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{Client, Informerd, Response, accept, eventually, query, samples, unique};
use serde_json::json;

const LIMIT_MB: u64 = 100;
/// What the docs say that the program itself takes.
const PROGRAM_MB: u64 = 25;
const OBJECT_BYTES: usize = 1_000_000;

fn limit() -> String {
    format!("--memory-limit={LIMIT_MB}MB")
}

/// A debug build has twice the code of a release, so this counts the documented size in its place.
/// The benchmark measures all the resident memory of a release.
fn stayed_within_the_limit(informerd: &Informerd) -> Result<()> {
    let Memory { peak, code, .. } = Memory::of(informerd.pid())?;
    let data = peak - code;
    println!(
        "memory beside the code peaked at {} MiB under a limit of {LIMIT_MB} MB",
        data / MIB
    );
    ensure!(
        data + PROGRAM_MB * 1_000_000 < LIMIT_MB * 1_150_000,
        "with the program, that is over 1.15 times the limit"
    );
    Ok(())
}

/// Adds 4 MB of ConfigMaps, and returns the answer for the last once it is a hit or never will be.
async fn grow(fixture: &FaultFixture<'_>, client: &Client) -> Result<Response> {
    let names = [(); 4].map(|()| unique("large"));
    for name in &names {
        fixture.add_large(name, OBJECT_BYTES).await?;
    }
    settled(client, &fixture.object(&names[3])).await
}

async fn settled(client: &Client, path: &str) -> Result<Response> {
    let client = Format::Metadata.for_objects(client);
    eventually("a hit, or a lack of memory", || async {
        let response = client.get(path).await?.success()?;
        if response.is_hit() {
            Ok(response)
        } else {
            response.forwarded("memory")
        }
    })
    .await
}

/// Adds 12 MB of PodTemplates, and returns the path of one.
async fn add_templates(fixture: &FaultFixture<'_>) -> Result<String> {
    let templates = fixture.path.replace("configmaps", "podtemplates");
    let mut spec = samples::pod_spec();
    spec["containers"][0]["args"] = json!(["x".repeat(OBJECT_BYTES)]);
    for index in 0..12 {
        let template =
            json!({"metadata": {"name": format!("t-{index}")}, "template": {"spec": spec}});
        Format::Metadata
            .for_objects(&fixture.admin)
            .create(&templates, &template)
            .await?;
    }
    Ok(format!("{templates}/t-0"))
}

async fn is_reported(informerd: &Informerd) -> Result<()> {
    informerd.logged(&["configmaps", "memory"]).await?;
    let readiness = informerd.client().get("/informerd/readyz").await?;
    ensure!(readiness.text().contains("configmaps"), "{readiness}");
    Ok(())
}

#[tokio::test]
async fn on_demand_types_go_first_and_then_the_type_that_does_not_fit() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let template = add_templates(&fixture).await?;
    let (informerd, client) = fixture.start(&[&limit(), "--on-demand"]).await?;
    settled(&client, &template).await?.hit()?;

    let mut steps = 0..LIMIT_MB / 4;
    while settled(&client, &template).await?.is_hit() {
        ensure!(
            steps.next().is_some(),
            "the on-demand type was never dropped"
        );
        grow(&fixture, &client).await?.hit()?;
    }
    while grow(&fixture, &client).await?.is_hit() {
        ensure!(steps.next().is_some(), "the listed type was never dropped");
    }
    is_reported(&informerd).await?;
    stayed_within_the_limit(&informerd)?;

    // An instance that meets the type at this size gives up on it in time, and caches the rest.
    fixture.add("small").await?;
    grow(&fixture, &client).await?;
    let late = fixture
        .caching("configmaps,limitranges")
        .arg(limit())
        .spawn()
        .await?;
    let client = late.client();
    settled(&client, &fixture.object("small"))
        .await?
        .forwarded("memory")?;
    is_reported(&late).await?;
    client
        .get(&fixture.path.replace("configmaps", "limitranges"))
        .await?
        .hit()?;
    stayed_within_the_limit(&late)
}

#[tokio::test]
async fn the_limit_holds_through_relists_with_fifty_stalled_lists() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let names: Vec<_> = (0..LIMIT_MB / 4).map(|_| unique("large")).collect();
    for name in &names {
        fixture.add_large(name, OBJECT_BYTES).await?;
    }
    let informerd = fixture
        .caching("configmaps")
        .args([&limit(), "--stall-timeout=1h"])
        .start()
        .await?;
    let client = informerd.client();

    // If each group of lists could keep its own copy of the objects, they would not fit.
    let mut stalled = Vec::new();
    for _ in 0..5 {
        for _ in 0..10 {
            let mut socket = Socket::connect(&informerd).await?;
            let head = socket.get(&fixture.path).await?;
            ensure!(head.contains("informerd; hit"), "{head}");
            stalled.push(socket);
        }
        fixture.relay.hold("configmaps");
        for name in &names {
            fixture.touch(name).await?;
        }
        fixture.force_relist().await?;
        fixture.settle_in(Format::Metadata, &client).await?;
    }
    stayed_within_the_limit(&informerd)
}

#[tokio::test]
async fn an_on_demand_type_that_does_not_fit_leaves_a_listed_one_its_latest_changes() -> Result<()>
{
    let fixture = FaultFixture::shared().await?;
    fixture.add_large("it", OBJECT_BYTES).await?;
    let template = add_templates(&fixture).await?;
    let (_informerd, client) = fixture
        .start(&["--memory-limit=20MB", "--on-demand"])
        .await?;
    for _ in 0..3 {
        fixture.touch("it").await?;
    }
    let before_last = fixture.settle(&client).await?;
    fixture.touch("it").await?;
    fixture.settle(&client).await?;

    settled(&client, &template).await?.forwarded("memory")?;
    client
        .watch(&fixture.since(before_last))
        .await?
        .hit()
        .map(drop)
}

#[tokio::test]
async fn no_form_of_answer_crowds_a_type_out() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    for index in 0..40 {
        let metadata =
            json!({"name": format!("n{index}"), "annotations": {"filler": "x".repeat(200_000)}});
        fixture
            .admin
            .create(&fixture.path, &json!({"metadata": metadata}))
            .await?;
    }
    let (_informerd, client) = fixture.start(&["--memory-limit=20MB"]).await?;
    let list = client.with_header("accept", &accept::metadata_list(accept::PROTOBUF));
    list.get(&fixture.path).await?.hit()?;
    fixture.add("later").await?;
    fixture.settle(&client).await.map(drop)
}

#[tokio::test]
async fn a_type_that_does_not_fit_is_compressed_and_gives_the_same_answers() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    for _ in 0..100 {
        fixture.add_large(&unique("medium"), 50_000).await?;
    }
    let (informerd, client) = fixture.start(&["--memory-limit=6MB"]).await?;
    fixture.add("later").await?;
    fixture.settle(&client).await?;
    informerd.logged(&["compressed configmaps"]).await?;
    let status = client.read("/informerd/status").await?;
    ensure!(status["caches"][0]["compressed"] == true, "{status}");
    Ok(())
}

/// Cargo's configuration, which an installed package lacks, would be jemalloc's first source.
#[test]
#[cfg(target_os = "linux")]
fn the_allocators_settings_are_in_the_program_itself() -> Result<()> {
    let mut command = std::process::Command::new(Informerd::binary()?);
    let command = command.env("MALLOC_CONF", "confirm_conf:true");
    let log = String::from_utf8(command.arg("--version").output()?.stderr)?;
    let is_ours = |line: &str| line.contains("#2") && line.contains("dirty_decay_ms:1000");
    ensure!(log.lines().any(is_ours), "{log}");
    Ok(())
}

#[tokio::test]
async fn an_evicted_type_returns_once_it_has_shrunk() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let names = [(); 16].map(|()| unique("large"));
    for name in &names {
        fixture.add_large(name, OBJECT_BYTES).await?;
    }
    let informerd = fixture
        .caching("configmaps")
        .arg("--memory-limit=20MB")
        .spawn()
        .await?;
    let client = informerd.client();
    settled(&client, &fixture.object(&names[0]))
        .await?
        .forwarded("memory")?;
    for name in &names[8..] {
        fixture.admin.delete(&fixture.object(name)).await?;
    }
    fixture.settle_in(Format::Metadata, &client).await.map(drop)
}

#[tokio::test]
async fn stalled_clients_are_refused_or_dropped_and_the_cache_stays() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    for _ in 0..12 {
        fixture.add_large(&unique("large"), OBJECT_BYTES).await?;
    }
    let (informerd, client) = fixture.start(&[&limit(), "--stall-timeout=1h"]).await?;
    let stall = async |query: &str| {
        let mut socket = Socket::connect(&informerd).await?;
        let head = socket.get(&format!("{}?{query}", fixture.path)).await?;
        let is_hit = head.contains("informerd; hit");
        ensure!(is_hit || head.starts_with("http/1.1 429"), "{head}");
        anyhow::Ok(is_hit.then_some(socket))
    };
    let queries = [query::STREAM, "keepFields=data"].into_iter().cycle();
    let stalled = try_join_all(queries.take(100).map(stall)).await?;
    // The list needs the room that the stalled clients have taken.
    fixture.settle_in(Format::Metadata, &client).await?;
    let first = stalled.iter().flatten().next().expect("some were answered");
    first.dropped_while_sending("\r\n").await?;
    stayed_within_the_limit(&informerd)
}

#[tokio::test]
async fn watches_with_large_selectors_get_429_before_they_crowd_out_reads() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informerd, client) = fixture.start(&[&limit()]).await?;
    let values = Vec::from_iter((0..5000).map(|value| format!("v{value}"))).join(",");
    let path = format!(
        "{}?watch=true&labelSelector=app+in+({values})",
        fixture.path
    );
    let mut watches = Vec::new();
    let refusal = loop {
        ensure!(watches.len() < 200, "no watch was refused");
        let mut socket = Socket::connect(&informerd).await?;
        match socket.get(&path).await? {
            head if head.contains("informerd; hit") => watches.push(socket),
            head => break head,
        }
    };
    ensure!(refusal.starts_with("http/1.1 429"), "{refusal}");
    fixture.add("later").await?;
    fixture.settle(&client).await?;
    stayed_within_the_limit(&informerd)
}
