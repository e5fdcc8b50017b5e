//! Watches, each read in step with the same watch on the apiserver.

use crate::support::{Fixture, STREAM, etcd};
use anyhow::{Context, Result};
use informerd_tests::{Event, OrWait, TcpFaultProxy, query, same_event, samples, version};
use serde_json::{Value, json};

const FROM_NOW: &str = "watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan";

#[tokio::test]
async fn each_way_to_start() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["b"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let old = version(&served.hit(&path).await?.json()?);
        fixture
            .fill(&path, [fixture.either(&path, "a").await?])
            .await?;
        fixture
            .label(&format!("{path}/b"), "changed", "yes")
            .await?;
        served.settle(&path).await?;

        let state: &[&str] = &["ADDED a", "ADDED b"];
        let marked_state: &[&str] = match served.streams() {
            true => &["ADDED a", "ADDED b", "BOOKMARK"],
            false => state,
        };
        let replay: &[&str] = &["ADDED a", "MODIFIED b"];
        let unmarked = STREAM.replace("&allowWatchBookmarks=true", "");
        let cases = [
            ("watch".to_owned(), state),
            ("watch=no".to_owned(), state),
            ("watch=1&limit=1".to_owned(), state),
            ("watch=true&resourceVersion=0".to_owned(), state),
            (
                "watch=true&allowWatchBookmarks=true".to_owned(),
                marked_state,
            ),
            (
                "watch=true&allowWatchBookmarks=true&resourceVersion=0".to_owned(),
                marked_state,
            ),
            (format!("watch=true&resourceVersion={old}"), replay),
            (
                format!("watch=true&allowWatchBookmarks=true&resourceVersion={old}"),
                replay,
            ),
            (STREAM.to_owned(), marked_state),
            (format!("{STREAM}&resourceVersion=0"), marked_state),
            (format!("{STREAM}&resourceVersion={old}"), marked_state),
            (unmarked, state),
            (FROM_NOW.to_owned(), &[]),
            (format!("{FROM_NOW}&resourceVersion=0"), &[]),
            (format!("{FROM_NOW}&resourceVersion={old}"), replay),
        ];
        let mut watches = Vec::new();
        for (query, start) in cases {
            if query.contains("sendInitialEvents") && !served.streams() {
                served.same(&format!("{path}?{query}")).await?.code(422)?;
                continue;
            }
            let mut watch = served.watch(&format!("{path}?{query}")).await?;
            watch.expect(start).await?;
            watches.push(watch);
        }
        fixture.admin.delete(&format!("{path}/a")).await?;
        for watch in &mut watches {
            watch.expect(&["DELETED a"]).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_end_bookmark_holds_a_version_to_resume_from() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let changed = version(
        &fixture
            .label(&format!("{path}/a"), "changed", "yes")
            .await?,
    );
    served.settle(&path).await?;

    if !served.streams() {
        return served
            .same(&format!("{path}?{STREAM}"))
            .await?
            .code(422)
            .map(drop);
    }
    let mut stream = served
        .proxy
        .watch(&format!("{path}?{STREAM}"))
        .await?
        .hit()?;
    assert_eq!(stream.event().await?.summary(), "ADDED a");
    let end = version(&stream.event().await?.object);
    assert!(end >= changed, "the state holds {changed} but claims {end}");

    fixture.config_maps(&["b"]).await?;
    let mut resumed = served
        .watch(&format!("{path}?watch=true&resourceVersion={end}"))
        .await?;
    resumed.expect(&["ADDED b"]).await
}

#[tokio::test]
async fn objects_move_in_and_out_of_a_selector() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a", "b"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let start = version(&served.hit(&path).await?.json()?);
        let selected = query::labels(
            &format!("{path}?watch=true&resourceVersion={start}"),
            "in=yes",
        );
        let live = served.watch(&selected).await?;

        let (a, b) = (format!("{path}/a"), format!("{path}/b"));
        fixture.label(&a, "in", "yes").await?;
        fixture.label(&b, "in", "no").await?;
        fixture.label(&a, "other", "x").await?;
        let left_at = version(&fixture.label(&a, "in", Value::Null).await?);
        fixture.admin.delete(&a).await?;
        fixture.label(&b, "in", "yes").await?;
        fixture.admin.delete(&b).await?;

        for mut watch in [live, served.watch(&selected).await?] {
            watch.expect(&["ADDED a", "MODIFIED a"]).await?;
            let left = watch.next().await?.context("the watch ended")?;
            assert_eq!(left.summary(), "DELETED a");
            // The state before the change, at the version of the change.
            assert_eq!(left.object["metadata"]["labels"]["in"], "yes");
            assert_eq!(version(&left.object), left_at);
            watch.expect(&["ADDED b", "DELETED b"]).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_is_followed_by_its_fields_across_namespaces() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (pods, node) = (fixture.core("pods"), &fixture.namespace);
    fixture.fill(&pods, [samples::pod("a", json!({}))]).await?;
    let served = fixture.serve("pods", &[]).await?;
    let active_on_node = format!("spec.nodeName={node},status.phase!=Succeeded");
    let mut on_node = served
        .watch(&query::fields("/api/v1/pods?watch=true", &active_on_node))
        .await?;
    let mut unbound = served
        .watch(&query::fields(
            &format!("{pods}?watch=true"),
            "spec.nodeName=",
        ))
        .await?;

    let binding = json!({"metadata": {"name": "a"}, "target": {"name": node}});
    fixture
        .admin
        .create(&format!("{pods}/a/binding"), &binding)
        .await?;
    for phase in ["Running", "Succeeded"] {
        let status = json!({"status": {"phase": phase}});
        fixture
            .admin
            .patch(&format!("{pods}/a/status"), &status)
            .await?;
    }
    unbound.expect(&["ADDED a", "DELETED a"]).await?;
    on_node
        .expect(&["ADDED a", "MODIFIED a", "DELETED a"])
        .await
}

#[tokio::test]
async fn a_finalizer_holds_a_deletion_back() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let mut watch = served.watch(&format!("{path}?watch=true")).await?;
        let a = format!("{path}/a");
        fixture
            .admin
            .patch(
                &a,
                &json!({"metadata": {"finalizers": ["example.test/hold"]}}),
            )
            .await?;
        fixture.admin.delete(&a).await?;
        fixture
            .admin
            .patch(&a, &json!({"metadata": {"finalizers": null}}))
            .await?;
        fixture
            .fill(&path, [fixture.either(&path, "a").await?])
            .await?;
        watch
            .expect(&[
                "ADDED a",
                "MODIFIED a",
                "MODIFIED a",
                "DELETED a",
                "ADDED a",
            ])
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_legacy_paths_are_always_watches() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a", "b"]).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let legacy = path.replace("/v1/", "/v1/watch/");
        let mut all = served.watch(&format!("{legacy}?watch=false")).await?;
        let mut unmarked = served
            .watch(&format!("{legacy}?allowWatchBookmarks=true"))
            .await?;
        let mut one = served.watch(&format!("{legacy}/b")).await?;
        for name in ["a", "b"] {
            fixture.admin.delete(&format!("{path}/{name}")).await?;
        }
        for watch in [&mut all, &mut unmarked] {
            watch
                .expect(&["ADDED a", "ADDED b", "DELETED a", "DELETED b"])
                .await?;
        }
        one.expect(&["ADDED b", "DELETED b"]).await?;

        served
            .same(&format!("{legacy}?sendInitialEvents=true"))
            .await?
            .code(422)?;
        let other_name = query::fields(&format!("{legacy}/b"), "metadata.name=a");
        served.same(&other_name).await?.code(400)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_timeout_ends_the_body_cleanly() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&[]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let brief = format!("{path}?watch=true&timeoutSeconds=1");
    assert!(served.watch(&brief).await?.finish().await?.is_empty());
    // The apiserver ends this at once, now and then with an ERROR.
    let overdue = format!("{path}?watch=true&timeoutSeconds=-1");
    let ended = served.proxy.get(&overdue).await?.forwarded("malformed")?;
    // Some older releases answer 503.
    assert!(
        ended.status == 200 || fixture.control_plane.minor() < 34,
        "{ended}"
    );
    Ok(())
}

#[tokio::test]
async fn a_bookmark_before_the_timeout_covers_filtered_changes() -> Result<()> {
    let fixture = Fixture::new().await?;
    let pods = fixture.core("pods");
    let served = fixture.serve("pods", &[]).await?;
    let start = version(&served.hit(&pods).await?.json()?);
    let unseen = version(
        &fixture
            .admin
            .create(&pods, &samples::pod("a", json!({})))
            .await?,
    );
    served.settle(&pods).await?;

    let quiet =
        format!("{pods}?watch=true&labelSelector=absent&timeoutSeconds=4&resourceVersion={start}");
    let asking = format!("{quiet}&allowWatchBookmarks=true");
    let events = async |path: &str| served.proxy.watch(path).await?.hit()?.finish().await;
    // A busy apiserver may miss its moment.
    let expected = informerd_tests::eventually("the apiserver's bookmark", || async {
        let mut events = served.direct.watch(&asking).await?.finish().await?;
        events.pop().or_wait()
    });
    let (expected, asked, unasked) = tokio::try_join!(expected, events(&asking), events(&quiet))?;

    let bookmark = asked.last().context("informerd sent no bookmark")?;
    same_event(&expected, bookmark)?;
    assert!(version(&bookmark.object) >= unseen, "{bookmark:?}");
    assert!(unasked.is_empty(), "{unasked:?}");
    Ok(())
}

#[tokio::test]
async fn a_version_from_before_the_cache_is_the_apiservers_to_judge() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let old = fixture.version(&path).await?;
    fixture.config_maps(&["b"]).await?;
    etcd::compact(&fixture).await?;
    let served = fixture.serve("configmaps,events", &[]).await?;

    let resumed = format!("{path}?watch=true&resourceVersion={old}");
    let mut watch = served.proxy.watch(&resumed).await?;
    assert_eq!(watch.head.forward_reason(), Some("past-version"));
    assert_eq!(watch.event().await?.summary(), "ADDED b");

    let expired = format!("{}?watch=true&resourceVersion=1", fixture.core("events"));
    let gone = Event::from_json(served.forwarded(&expired, "past-version").await?.body)?;
    assert_eq!((&*gone.kind, &gone.object["code"]), ("ERROR", &json!(410)));
    Ok(())
}

#[tokio::test]
async fn a_version_ahead_of_the_cache_skips_what_the_client_has_seen() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&[]).await?;
    let relay = TcpFaultProxy::start(fixture.control_plane.port()).await?;
    let flags = ["--resource", "configmaps", "--max-staleness", "10m"];
    let served = fixture
        .start(fixture.informerd().via(relay.url()).args(flags))
        .await?;

    relay.hold_reflector();
    let seen = version(
        &fixture
            .admin
            .create(&path, &samples::config_map("seen", json!({})))
            .await?,
    );
    let mut watch = served
        .watch(&format!("{path}?watch=true&resourceVersion={seen}"))
        .await?;
    // The initial state must be as new as was asked, wherever it comes from.
    let stream = format!("{path}?{STREAM}&resourceVersion={seen}");
    let stream = match served.streams() {
        true => Some(served.proxy.watch(&stream).await?),
        false => None,
    };
    relay.release_reflector();

    if let Some(mut stream) = stream {
        assert_eq!(stream.event().await?.summary(), "ADDED seen");
        assert!(stream.event().await?.ends_initial_events());
    }
    fixture.config_maps(&["unseen"]).await?;
    watch.expect(&["ADDED unseen"]).await
}

#[tokio::test]
async fn a_streaming_list_is_the_same_in_every_form_wherever_it_comes_from() -> Result<()> {
    use crate::support::accept;
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;
    for form in [accept::JSON, accept::TABLE, &accept::metadata(accept::JSON)] {
        let asking = served.with_header("accept", form);
        for path in &collections {
            let path = format!("{path}?{STREAM}");
            let Ok(mut expected) = asking.direct.watch(&path).await else {
                asking.same(&path).await?.code(422)?;
                continue;
            };
            let mut actual = asking.proxy.watch(&path).await?;
            assert_eq!(actual.head.is_hit(), asking.streams(), "{}", actual.head);
            for _ in ["ADDED", "BOOKMARK"] {
                let (expected, actual) = tokio::try_join!(expected.event(), actual.event())?;
                informerd_tests::same_event(&expected, &actual)?;
            }
        }
    }
    Ok(())
}
