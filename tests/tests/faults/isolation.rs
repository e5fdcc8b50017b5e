//! No caller, and no reader of the log, takes what the others need.

use crate::support::{Action, FaultFixture, metric};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{
    Client, Informerd, OrWait, Response, Scratch, User, eventually, free_port, wait_for,
    with_timeout,
};
use std::process::Stdio;
use tokio::process::Command;

fn is_refused(response: Response, flag: &str) -> Result<()> {
    let response = response.code(429)?;
    ensure!(response.text().contains(flag), "{response}");
    ensure!(response.header("retry-after").is_some(), "{response}");
    Ok(())
}

/// Asks for `path` on many connections while upstream answers nothing, and then follows `action`.
async fn crowd(
    fixture: &FaultFixture<'_>,
    path: &'static str,
    action: Action,
) -> Result<Vec<Response>> {
    const CLIENTS: u64 = 30;
    let (informerd, client) = fixture.start(&[]).await?;
    eventually("discovery to be cached", || async {
        client.get("/apis/apps").await?.hit()
    })
    .await?;
    let only = move |action| {
        fixture.relay.set_rule(move |seen| {
            if seen.path() == path {
                action
            } else {
                Action::Pass
            }
        });
    };
    only(Action::Park);
    let requests = (0..CLIENTS).map(async |_| informerd.client().get(path).await);
    let release = async {
        eventually("all to connect", || async {
            wait_for!(metric(&client, "informerd_connections").await? > CLIENTS);
            Ok(())
        })
        .await?;
        only(action);
        Ok(())
    };
    Ok(tokio::try_join!(try_join_all(requests), release)?.0)
}

#[tokio::test]
async fn concurrent_fetches_of_a_document_make_one_request() -> Result<()> {
    const PATH: &str = "/openapi/v3/apis/apps/v1";
    // Another test's CRD would outdate the document.
    let control_plane = informerd_tests::ControlPlane::builder()
        .without_audit()
        .start()
        .await?;
    let fixture = FaultFixture::on(&control_plane).await?;
    let expected = fixture.admin.get(PATH).await?.success()?;
    let answers = crowd(&fixture, PATH, Action::Pass).await?;
    assert!(answers.iter().all(|answer| answer.body == expected.body));
    assert_eq!(fixture.relay.seen(|seen| seen.path() == PATH).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_refusal_of_a_document_is_not_shared() -> Result<()> {
    const PATH: &str = "/openapi/v3/apis/batch/v1";
    let fixture = FaultFixture::shared().await?;
    let answers = crowd(&fixture, PATH, Action::Refuse(403)).await?;
    assert!(answers.iter().all(|answer| answer.status == 403));
    assert_eq!(
        fixture.relay.seen(|seen| seen.path() == PATH).len(),
        answers.len()
    );
    Ok(())
}

#[tokio::test]
async fn a_callers_watches_are_limited_whether_cached_or_forwarded() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let builder = fixture.informerd().for_callers(fixture.control_plane)?;
    let flags = [
        "--resource=configmaps",
        "--max-watches-per-caller=2",
        "--consistency=live",
    ];
    let informerd = builder
        .args(["--namespace", &fixture.namespace])
        .args(flags)
        .start()
        .await?;
    let greedy = informerd
        .client()
        .with_token(&fixture.control_plane.token(User::Admin));
    let account = fixture.account().await?;
    fixture.allow(&account.user, &["list", "watch"]).await?;

    let [cached, forwarded] =
        ["configmaps", "limitranges"].map(|it| format!("{}?watch=true", fixture.core(it)));
    let first = greedy.watch(&cached).await?.hit()?;
    let _second = greedy.watch(&forwarded).await?;
    for path in [&cached, &forwarded] {
        // The credential names the caller, whatever program it says it is.
        let disguised = greedy.with_header("user-agent", "another");
        is_refused(disguised.get(path).await?, "--max-watches-per-caller")?;
    }
    greedy.get(&fixture.path).await?.hit()?;
    informerd
        .client()
        .with_token(&account.token)
        .watch(&cached)
        .await?
        .hit()?;

    drop(first);
    eventually("a free place", || async {
        greedy.watch(&cached).await?.hit()
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_callers_forwarded_requests_are_limited_and_its_hits_are_not() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (_informerd, client) = fixture.start(&["--max-forwarded-per-caller=2"]).await?;
    let [greedy, other] = ["greedy", "other"].map(|name| client.with_header("user-agent", name));
    let slow = fixture.core("limitranges");
    fixture
        .relay
        .set_rule(|seen| match seen.reads("limitranges") {
            true => Action::Park,
            false => Action::Pass,
        });
    let meanwhile = async {
        eventually("both to be upstream", || async {
            wait_for!(fixture.relay.seen(|seen| seen.reads("limitranges")).len() == 2);
            Ok(())
        })
        .await?;
        is_refused(
            greedy.get(&fixture.core("pods")).await?,
            "--max-forwarded-per-caller",
        )?;
        greedy.get(&fixture.path).await?.hit()?;
        other.get(&fixture.core("pods")).await?.success()?;
        fixture.relay.clear_rule();
        Ok(())
    };
    tokio::try_join!(greedy.read(&slow), greedy.read(&slow), meanwhile)?;
    eventually("a free place", || greedy.read(&slow))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_log_that_nobody_reads_stops_nothing() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (dir, address) = (Scratch::new()?, format!("127.0.0.1:{}", free_port()?));
    let kubeconfig = dir.join("kubeconfig");
    fixture
        .relay
        .kubeconfig(informerd_tests::Credentials::None)
        .write(&kubeconfig)?;
    let (_unread, pipe) = std::io::pipe()?;
    let mut informerd = Command::new(Informerd::binary()?)
        .env_clear()
        .args([
            "serve",
            "--access-log",
            "--resource=configmaps",
            "--listen",
            &address,
        ])
        .args(["--namespace", &fixture.namespace, "--kubeconfig"])
        .arg(kubeconfig)
        .stdin(Stdio::null())
        .stdout(pipe.try_clone()?)
        .stderr(pipe)
        .kill_on_drop(true)
        .spawn()?;
    let client = Client::builder(&format!("http://{address}")).build()?;
    let listens = || async { client.get("/informerd/livez").await.or_wait() };
    eventually("it to listen", listens).await?;
    fixture.settle(&client).await?;

    let mut rounds = 0..100;
    while metric(&client, "informerd_log_dropped_lines_total").await? == 0 {
        ensure!(rounds.next().is_some(), "no line was dropped");
        for _ in 0..500 {
            client.get(&fixture.path).await?.hit()?;
        }
    }
    fixture.add("later").await?;
    fixture.force_relist().await?;
    fixture.settle(&client).await?;

    let terminate = format!("kill -TERM {}", informerd.id().context("it has exited")?);
    ensure!(
        Command::new("sh")
            .args(["-c", &terminate])
            .status()
            .await?
            .success()
    );
    ensure!(with_timeout("the exit", informerd.wait()).await??.success());
    Ok(())
}
