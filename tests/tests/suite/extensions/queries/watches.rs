//! `where` on a watch.

use super::{ask, size, sized, url};
use crate::{
    forms::websocket::Socket,
    support::{Fixture, accept, array, text},
};
use anyhow::Result;
use informerd_tests::{Event, version};
use serde_json::json;

const LARGE: &str = "where=data.size>=1k";

#[tokio::test]
async fn entering_the_match_is_added_and_leaving_it_is_deleted() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, &[("a", "2k"), ("b", "3")]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let mut watches = Vec::new();
    for accept in [accept::JSON, accept::TABLE, &accept::metadata(accept::JSON)] {
        let asking = served.with_header("accept", accept);
        let url = url(&format!("{path}?{}", asking.state_query()), &[LARGE]);
        let mut watch = asking.proxy.watch(&url).await?.hit()?;
        assert_eq!(watch.event().await?.summary(), "ADDED a");
        assert!(!asking.streams() || watch.event().await?.ends_initial_events());
        watches.push(watch);
    }
    let watch = url(&path, &[LARGE, "watch=true"]);
    let (mut socket, cache) = Socket::open(&served.proxy, served.informerd.url(), &watch).await?;
    assert_eq!(cache.as_deref(), Some("informerd; hit"));
    assert_eq!(socket.event().await?.summary(), "ADDED a");
    // A watch without the condition shares its encoded events with the others.
    let mut plain = served.watch(&format!("{path}?watch=true")).await?;

    let mut versions = Vec::new();
    for (name, value) in [("b", "4"), ("b", "1Ki"), ("b", "1M"), ("a", "999")] {
        let object = format!("{path}/{name}");
        versions.push(version(&fixture.admin.patch(&object, &size(value)).await?));
    }
    for name in ["a", "b"] {
        fixture.admin.delete(&format!("{path}/{name}")).await?;
    }

    let expected = ["ADDED b", "MODIFIED b", "DELETED a", "DELETED b"];
    for mut watch in watches {
        for summary in expected {
            assert_eq!(watch.event().await?.summary(), summary);
        }
    }
    let mut events = Vec::new();
    for _ in expected {
        events.push(socket.event().await?);
    }
    assert_eq!(Vec::from_iter(events.iter().map(Event::summary)), expected);
    // As with a selector, the object that leaves is its last match, under the change's version.
    let left = &events[2].object;
    assert_eq!(
        (version(left), left["data"]["size"].as_str()),
        (versions[3], Some("2k"))
    );
    plain.expect_state(&["ADDED a", "ADDED b"]).await?;
    plain
        .expect(&["MODIFIED b", "MODIFIED b", "MODIFIED b", "MODIFIED a"])
        .await
}

#[tokio::test]
async fn a_field_that_is_not_kept_still_moves_an_object_in_and_out() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, &[("a", "1")]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let watch = url(&path, &[LARGE, "keepFields=data.name", "watch=true"]);
    let mut watch = served.proxy.watch(&watch).await?.hit()?;
    // The conditions read so large an object off the serving thread.
    let filler = json!({"data": {"filler": "x".repeat(300_000)}});
    fixture.admin.patch(&format!("{path}/a"), &filler).await?;
    for value in ["1k", "2k", "1"] {
        fixture
            .admin
            .patch(&format!("{path}/a"), &size(value))
            .await?;
    }
    for summary in ["ADDED a", "DELETED a"] {
        let event = watch.event().await?;
        assert_eq!(
            (&*event.summary(), event.object["data"].get("size")),
            (summary, None)
        );
    }
    Ok(())
}

#[tokio::test]
async fn watches_and_lists_of_one_path_each_get_their_own_answer() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = sized(&fixture, &[("a", "small"), ("b", "large")]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let cases = [
        (
            "where=data.size=small",
            &["ADDED a", "DELETED a", "ADDED b"][..],
            "b",
        ),
        (
            "where=data.size~arg",
            &["ADDED b", "ADDED a", "DELETED b"],
            "a",
        ),
        (
            "where=data.size",
            &["ADDED a", "ADDED b", "MODIFIED a", "DELETED b", "ADDED b"],
            "a b",
        ),
        ("where=!data.size", &["ADDED b", "DELETED b"], ""),
        ("where=column:Data=1", &["ADDED b", "DELETED b"], ""),
    ];
    let mut watches = Vec::new();
    for (condition, ..) in cases {
        let watch = url(&path, &[condition, "watch=true"]);
        watches.push(served.proxy.watch(&watch).await?.hit()?);
    }
    let removed = json!({"data": {"size": null}});
    for (name, patch) in [("a", size("large")), ("b", removed), ("b", size("small"))] {
        fixture
            .admin
            .patch(&format!("{path}/{name}"), &patch)
            .await?;
    }
    for ((condition, events, listed), mut watch) in cases.into_iter().zip(watches) {
        for summary in events {
            assert_eq!(watch.event().await?.summary(), *summary, "{condition}");
        }
        let list = ask(&served.proxy, &path, &[condition]).await?.json()?;
        let names = array(&list["items"])?
            .iter()
            .map(|it| text(&it["metadata"]["name"]));
        assert_eq!(
            names.collect::<Result<Vec<_>>>()?.join(" "),
            listed,
            "{condition}"
        );
    }
    Ok(())
}
