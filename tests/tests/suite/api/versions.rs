//! The meaning of `resourceVersion` on a GET and a LIST. For watches, see `watch`.

use crate::support::{Fixture, etcd, queries};
use anyhow::{Context, Result};
use informerd_tests::{TcpFaultProxy, eventually, version};

const FUTURE: u64 = 999_999_999;

#[tokio::test]
async fn a_get_takes_any_version_that_the_cache_has_reached() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let path = format!("{path}/a");
        let old = fixture.version(&path).await?;
        let new = version(&fixture.label(&path, "changed", "yes").await?);
        served.settle(&path).await?;

        let paths = ["", "0", "1", &old.to_string(), &new.to_string()]
            .map(|version| format!("{path}?resourceVersion={version}"));
        for answer in served.hits(paths).await? {
            assert_eq!(version(&answer.json()?), new, "{}", answer.request);
        }
        let exact = format!("{path}?resourceVersion={old}&resourceVersionMatch=Exact");
        assert_eq!(version(&served.same(&exact).await?.json()?), new);
    }
    Ok(())
}

#[tokio::test]
async fn a_list_that_takes_the_latest_state_is_a_hit() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a", "b"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let old = fixture.version(&path).await?;
        fixture
            .fill(&path, [fixture.either(&path, "c").await?])
            .await?;
        served.settle(&path).await?;

        let at_least = format!("resourceVersion={old}&resourceVersionMatch=NotOlderThan");
        let cases = [
            ("", "abc"),
            ("resourceVersion=0", "abc"),
            (&format!("resourceVersion={old}"), "abc"),
            ("limit=1", "a"),
            ("limit=1&resourceVersion=0", "abc"),
            ("resourceVersion=0&resourceVersionMatch=NotOlderThan", "abc"),
            (
                "limit=1&resourceVersion=0&resourceVersionMatch=NotOlderThan",
                "abc",
            ),
            (&at_least, "abc"),
            (&format!("limit=1&{at_least}"), "a"),
        ];
        let answers = served
            .hits(queries(&path, &cases.map(|(query, _)| query)))
            .await?;
        for (answer, (query, names)) in answers.iter().zip(cases) {
            assert_eq!(answer.names()?.concat(), names, "{query}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_continued_list_takes_no_version_but_zero() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b", "c"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let first = served.hit(&format!("{path}?limit=1")).await?;
    let token = first.token()?.context("no token")?;
    let next = format!("{path}?limit=1&continue={token}");

    assert_eq!(served.hit(&next).await?.names()?, ["b"]);
    let at_zero = served.same(&format!("{next}&resourceVersion=0")).await?;
    // Some releases obey the limit there.
    at_zero.forwarded("malformed")?.success()?;
    let unlimited = format!("{path}?continue={token}&resourceVersion=0");
    assert_eq!(served.hit(&unlimited).await?.names()?, ["b", "c"]);
    let pinned = format!("{next}&resourceVersion={}", version(&first.json()?));
    served.forwarded(&pinned, "malformed").await?.code(400)?;
    Ok(())
}

#[tokio::test]
async fn an_exact_list_is_a_hit_while_its_snapshot_is_held() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a", "b"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let exact = |at| format!("{path}?resourceVersion={at}&resourceVersionMatch=Exact");
        // Other tests' writes move the current snapshot on.
        eventually("a hit on the current snapshot", || async {
            let current = version(&served.proxy.read(&path).await?);
            served.hit(&exact(current)).await
        })
        .await?;

        let held = version(&served.hit(&format!("{path}?limit=1")).await?.json()?);
        fixture.admin.delete(&format!("{path}/a")).await?;
        served.settle(&path).await?;

        let whole = served.hit(&exact(held)).await?;
        assert_eq!(whole.names()?, ["a", "b"]);
        assert_eq!(version(&whole.json()?), held);
        // With a limit, a bare version means exactly that version.
        let page = served
            .hit(&format!("{path}?limit=1&resourceVersion={held}"))
            .await?;
        assert_eq!(page.names()?, ["a"]);
        assert_eq!(version(&page.json()?), held);
    }
    Ok(())
}

#[tokio::test]
async fn an_exact_list_from_before_the_cache_is_forwarded() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let old = fixture.version(&path).await?;
    fixture.config_maps(&["b"]).await?;
    etcd::compact(&fixture).await?;
    let served = fixture.serve("configmaps,events", &[]).await?;

    for pin in ["resourceVersionMatch=Exact", "limit=5"] {
        let past = format!("{path}?{pin}&resourceVersion={old}");
        assert_eq!(
            served.forwarded(&past, "past-version").await?.names()?,
            ["a"]
        );
        let compacted = format!("/api/v1/events?{pin}&resourceVersion={}", etcd::COMPACTED);
        served
            .forwarded(&compacted, "past-version")
            .await?
            .code(410)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_version_ahead_of_the_cache_is_forwarded() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let flags = ["--resource", "configmaps", "--max-staleness", "10m"];
    let served = fixture
        .start(fixture.informerd().via(relay.url()).args(flags))
        .await?;

    relay.hold_reflector();
    let ahead = version(
        &fixture
            .label(&format!("{path}/a"), "changed", "yes")
            .await?,
    );
    for path in [&path, &format!("{path}/a")] {
        let at_least = format!("{path}?resourceVersion={ahead}");
        let answer = served.forwarded(&at_least, "future-version").await?;
        assert!(answer.text().contains("changed"), "{answer}");
        // That holds back no later read.
        let cached = served.proxy.get(path).await?.hit()?;
        assert!(!cached.text().contains("changed"), "{cached}");
    }
    Ok(())
}

#[tokio::test]
async fn a_version_ahead_of_the_cluster_gets_the_apiservers_504() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    // The message holds the current version, so no two are alike.
    let too_large = async |path: &str| {
        let answer = served
            .proxy
            .get(&format!("{path}?resourceVersion={FUTURE}"))
            .await?;
        let answer = answer.forwarded("future-version")?.code(504)?;
        assert_eq!(answer.header("retry-after"), Some("1"));
        assert_eq!(
            answer.json()?["details"]["causes"][0]["reason"],
            "ResourceVersionTooLarge"
        );
        anyhow::Ok(())
    };
    let object = format!("{path}/a");
    tokio::try_join!(too_large(&path), too_large(&object))?;
    Ok(())
}
