//! The apiserver closes the watch of a reader that falls behind, as one of a busy type does while
//! it takes the initial state. Listing again would only repeat that.

use crate::support::{Action, Break, FaultFixture, expect};
use anyhow::Result;
use informerd_tests::{
    OrWait, eventually,
    samples::{CRDS, Widgets},
    wait_for,
};
use serde_json::json;

async fn with_widgets(fixture: &mut FaultFixture<'_>) -> Result<Widgets> {
    let widgets = Widgets::install(&fixture.admin, "Namespaced").await?;
    fixture.path = widgets.within(&fixture.namespace);
    for name in ["a", "b"] {
        fixture
            .admin
            .create(&fixture.path, &widgets.object(name, json!({}), json!({})))
            .await?;
    }
    Ok(widgets)
}

async fn resumes_unless_the_crd_changed(may_read_crd: bool) -> Result<()> {
    let mut fixture = FaultFixture::shared().await?;
    let widgets = with_widgets(&mut fixture).await?;
    fixture.relay.set_rule(
        move |seen| match seen.path().starts_with(CRDS) && !may_read_crd {
            true => Action::Refuse(403),
            false => Action::Pass,
        },
    );
    let informerd = fixture.caching(&widgets.resource()).start().await?;
    let client = informerd.client();
    let mut watch = fixture.watch(&client).await?;
    fixture.relay.forget();
    for _ in 0..3 {
        fixture.touch("a").await?;
        expect::events(&mut watch, &["MODIFIED a"]).await?;
        fixture.relay.break_reflectors(Break::End);
    }
    fixture.touch("b").await?;
    expect::events(&mut watch, &["MODIFIED b"]).await?;
    assert_eq!(fixture.relists(), 0);

    let mut versions = widgets.definition("Namespaced")["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["color"]["default"] =
        "grey".into();
    let crd = format!("{CRDS}/{}", widgets.resource());
    fixture
        .admin
        .patch(&crd, &json!({"spec": {"versions": versions}}))
        .await?;
    expect::expiry(watch).await?;
    eventually("the new default", || async {
        let object = client.get(&fixture.object("a")).await?.hit()?.json()?;
        wait_for!(object["spec"]["color"] == "grey", "{object}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_custom_types_watch_is_resumed() -> Result<()> {
    resumes_unless_the_crd_changed(true).await
}

#[tokio::test]
async fn it_is_resumed_without_the_right_to_read_the_crd() -> Result<()> {
    resumes_unless_the_crd_changed(false).await
}

#[tokio::test]
async fn a_list_that_is_cut_short_is_taken_in_pages() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    fixture.add("a").await?;
    fixture
        .relay
        .hold_from("configmaps", &["initial-events-end"]);
    let informerd = fixture.caching("configmaps").spawn().await?;
    eventually("the streaming list", || async {
        fixture
            .relay
            .seen(|it| it.lists(&fixture.path))
            .pop()
            .or_wait()
    })
    .await?;
    fixture.admin.delete(&fixture.object("a")).await?;
    fixture.add("b").await?;
    fixture.relay.break_reflectors(Break::End);

    fixture.settle(&informerd.client()).await?;
    let lists = fixture.relay.seen(|it| it.own && it.lists(&fixture.path));
    assert_eq!(
        Vec::from_iter(lists.iter().map(|it| it.is_watch())),
        [true, false]
    );
    Ok(())
}

#[tokio::test]
async fn a_throttled_request_does_not_undo_those_before_it() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let mut throttles = [true, false].into_iter().cycle();
    fixture.relay.set_rule(move |seen| {
        match seen.reads("configmaps") && throttles.next() == Some(true) {
            true => Action::Throttle(0),
            false => Action::Pass,
        }
    });
    let (informerd, _) = fixture.start(&[]).await?;
    assert!(!informerd.log().contains("WARN"));
    Ok(())
}
