//! More than one instance: two behind nginx, and one behind another.

use crate::support::{FaultFixture, Format};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{
    Client, Differential, OrWait, Process, Scratch, accept, eventually, free_port, nginx, query,
    samples, version, wait_for,
};
use std::cell::RefCell;

const WATCHERS: usize = 6;

/// Starts an nginx that closes each connection to a replica after one request, so they alternate.
fn start_nginx(files: &Scratch, port: u16, [a, b]: &[String; 2]) -> Result<Process> {
    let directives = format!(
        "upstream replicas {{ server {a} max_fails=0; server {b} max_fails=0; }}
        server {{
            listen 127.0.0.1:{port};
            location / {{
                proxy_pass http://replicas;
                proxy_http_version 1.1;
                proxy_buffering off;
                proxy_set_header Host $http_host;
                proxy_set_header Connection close;
            }}
        }}"
    );
    nginx(files, &directives)
}

/// The account of a client that resumes from its last event.
#[derive(Default)]
struct Follower {
    versions: Vec<u64>,
    hits: usize,
    cut_off: usize,
    ended: usize,
}

/// Runs until it gets an error event, upon which a client would list again.
async fn follow(
    fixture: &FaultFixture<'_>,
    client: &Client,
    from: u64,
    seen: &RefCell<Follower>,
) -> Result<()> {
    loop {
        let path = fixture.since(seen.borrow().versions.last().copied().unwrap_or(from));
        let mut watch =
            eventually("a watch", || async { client.watch(&path).await.or_wait() }).await?;
        seen.borrow_mut().hits += usize::from(watch.head.is_hit());
        let end = loop {
            match watch.next_change().await {
                Ok(Some(event)) => {
                    ensure!(event.kind == "ADDED", "{event:?}");
                    seen.borrow_mut().versions.push(version(&event.object));
                }
                end => break end,
            }
        };
        match end {
            Ok(_) => seen.borrow_mut().ended += 1,
            Err(_) => seen.borrow_mut().cut_off += 1,
        }
    }
}

#[tokio::test]
async fn clients_carry_on_when_one_replica_is_killed_and_the_other_drained() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let addresses = [free_port()?, free_port()?].map(|port| format!("127.0.0.1:{port}"));
    let start = |index: usize| {
        fixture
            .caching("configmaps")
            .listen(&addresses[index])
            .start()
    };
    let (first, second, files, port) = (
        start(0).await?,
        start(1).await?,
        Scratch::new()?,
        free_port()?,
    );
    let nginx = start_nginx(&files, port, &addresses)?;
    let client = Client::builder(&format!("http://127.0.0.1:{port}")).build()?;
    let from = version(
        &nginx
            .until("nginx", || async {
                client.read(&fixture.path).await.or_wait()
            })
            .await?,
    );

    let (written, followers) = (
        RefCell::new(Vec::new()),
        [(); WATCHERS].map(|()| RefCell::<Follower>::default()),
    );
    let write = async || {
        for _ in 0..4 {
            let name = format!("n{:02}", written.borrow().len());
            let version = fixture.add(&name).await?;
            written.borrow_mut().push(version);
        }
        anyhow::Ok(())
    };
    let caught_up = async || {
        eventually("each watcher to have each write once", || async {
            wait_for!(
                followers
                    .iter()
                    .all(|it| it.borrow().versions == *written.borrow())
            );
            Ok(())
        })
        .await
    };
    // Writes, a fault and more writes come between a list's first page and its others.
    let page_through = async |fault: &dyn Fn() -> Result<()>| {
        write().await?;
        caught_up().await?;
        let paged = format!("{}?limit=1", fixture.path);
        let mut page = client.get(&paged).await?.hit()?;
        let (listed, mut items) = (version(&page.json()?), Format::Json.list(&page.body)?.items);
        write().await?;
        fault()?;
        write().await?;
        while let Some(token) = page.token()? {
            page = client
                .get(&query::with(&paged, "continue", &token))
                .await?
                .success()?;
            items.extend(Format::Json.list(&page.body)?.items);
        }
        let exact = format!(
            "{}?resourceVersion={listed}&resourceVersionMatch=Exact",
            fixture.path
        );
        ensure!(
            items.len() > 3
                && items
                    == Format::Json
                        .list(&fixture.admin.get(&exact).await?.body)?
                        .items
        );
        caught_up().await
    };
    let script = async {
        page_through(&|| {
            first.process().kill();
            Ok(())
        })
        .await?;
        let _first = start(0).await?;
        page_through(&|| second.process().signal("TERM")).await?;
        ensure!(second.process().exited().await?.success());
        write().await?;
        caught_up().await
    };
    tokio::select! {
        outcome = script => outcome?,
        outcome = try_join_all(followers.iter().map(|seen| follow(&fixture, &client, from, seen))) => drop(outcome?),
    }

    let total = |count: fn(&Follower) -> usize| {
        followers
            .iter()
            .map(|it| count(&it.borrow()))
            .sum::<usize>()
    };
    assert!(total(|it| it.cut_off) > 0 && total(|it| it.hits) > WATCHERS);
    assert_eq!(
        total(|it| it.ended),
        WATCHERS,
        "a drain ends its watches cleanly"
    );
    assert_eq!(fixture.relists(), 3, "each instance listed once");
    Ok(())
}

#[tokio::test]
async fn an_instance_behind_another_gives_the_apiservers_answers() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("a").await?;
    let (inner, _) = fixture.start(&["--allow-writes"]).await?;
    let outer = fixture
        .chained_to(&inner)
        .args(["--allow-writes", "--consistency=live"])
        .start()
        .await?;
    let both = Differential::new(fixture.control_plane, &outer);
    let mut watch = both.watch(&format!("{}?watch=true", fixture.path)).await?;

    let patched = both
        .proxy
        .patch(&fixture.object("a"), &samples::change())
        .await?;
    assert_eq!(both.proxy.read(&fixture.object("a")).await?, patched);
    watch.expect(&["ADDED a", "MODIFIED a"]).await?;
    for form in [accept::JSON, accept::TABLE] {
        both.with_header("accept", form).hit(&fixture.path).await?;
    }
    let forwarded = both.same("/api/v1/namespaces/default").await?;
    assert_eq!(
        forwarded
            .header("cache-status")
            .context("none")?
            .matches("informerd; fwd=")
            .count(),
        2
    );
    Ok(())
}
