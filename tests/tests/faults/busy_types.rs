//! The apiserver closes the watch of a reader that falls behind, as one of a busy type does while
//! it takes the initial state. Listing again would only repeat that.

use crate::support::{Action, Bed, Break, expect};
use anyhow::{Context, Result, ensure};
use informerd_tests::{
    eventually,
    samples::{CRDS, Widgets},
};
use serde_json::json;

async fn with_widgets(bed: &mut Bed<'_>) -> Result<Widgets> {
    let widgets = Widgets::install(&bed.admin, "Namespaced").await?;
    bed.path = widgets.within(&bed.namespace);
    for name in ["a", "b"] {
        bed.admin
            .create(&bed.path, &widgets.object(name, json!({}), json!({})))
            .await?;
    }
    Ok(widgets)
}

async fn resumes_unless_the_crd_changed(may_read_crd: bool) -> Result<()> {
    let mut bed = Bed::shared().await?;
    let widgets = with_widgets(&mut bed).await?;
    bed.relay.set_rule(
        move |seen| match seen.path().starts_with(CRDS) && !may_read_crd {
            true => Action::Refuse(403),
            false => Action::Pass,
        },
    );
    let informerd = bed.caching(&widgets.resource()).start().await?;
    let client = informerd.client();
    let mut watch = bed.watch(&client).await?;
    bed.relay.forget();
    for _ in 0..3 {
        bed.touch("a").await?;
        expect::events(&mut watch, &["MODIFIED a"]).await?;
        bed.relay.break_feeds(Break::End);
    }
    bed.touch("b").await?;
    expect::events(&mut watch, &["MODIFIED b"]).await?;
    assert_eq!(bed.relists(), 0);

    let mut versions = widgets.definition("Namespaced")["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["color"]["default"] =
        "grey".into();
    let crd = format!("{CRDS}/{}", widgets.resource());
    bed.admin
        .patch(&crd, &json!({"spec": {"versions": versions}}))
        .await?;
    expect::expiry(watch).await?;
    eventually("the new default", || async {
        let object = client.get(&bed.object("a")).await?.hit()?.json()?;
        ensure!(object["spec"]["color"] == "grey", "{object}");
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
    let bed = Bed::shared().await?;
    bed.add("a").await?;
    bed.relay.hold_from("configmaps", &["initial-events-end"]);
    let informerd = bed.caching("configmaps").spawn().await?;
    eventually("the streaming list", || async {
        bed.relay
            .seen(|it| it.lists(&bed.path))
            .pop()
            .context("there is none yet")
    })
    .await?;
    bed.admin.delete(&bed.object("a")).await?;
    bed.add("b").await?;
    bed.relay.break_feeds(Break::End);

    bed.settle(&informerd.client()).await?;
    let lists = bed.relay.seen(|it| it.own && it.lists(&bed.path));
    assert_eq!(
        Vec::from_iter(lists.iter().map(|it| it.is_watch())),
        [true, false]
    );
    Ok(())
}

#[tokio::test]
async fn a_throttled_request_does_not_undo_those_before_it() -> Result<()> {
    let bed = Bed::shared().await?;
    let mut throttles = [true, false].into_iter().cycle();
    bed.relay.set_rule(move |seen| {
        match seen.reads("configmaps") && throttles.next() == Some(true) {
            true => Action::Throttle(0),
            false => Action::Pass,
        }
    });
    let (informerd, _) = bed.start(&[]).await?;
    assert!(!informerd.log().contains("WARN"));
    Ok(())
}
