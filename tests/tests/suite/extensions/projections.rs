//! `keepFields`.

use crate::support::{Fixture, accept, merged};
use anyhow::Result;
use informerd_tests::{query, samples};
use serde_json::{Value, json};

const LABELS: &str = "keepFields=metadata.labels,absent.field";

/// The fields of an object that [`LABELS`] keeps.
fn projected(whole: &Value) -> Value {
    let kept = ["name", "namespace", "uid", "resourceVersion", "labels"];
    let identity = json!({"apiVersion": whole["apiVersion"], "kind": whole["kind"]});
    let field = |key: &str| json!({"metadata": {key: whole["metadata"][key]}});
    kept.into_iter().map(field).fold(identity, merged)
}

#[tokio::test]
async fn gets_and_pages_have_only_those_fields_and_the_identity() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a", "b"]).await?;
    let served = fixture.serve_both(&["--protobuf"]).await?;
    let client = served.proxy.with_header("accept", accept::PROTOBUF_OR_JSON);
    for path in collections {
        let first = format!("{path}?{LABELS}&limit=1");
        let mut next = Some(first.clone());
        for name in ["a", "b"] {
            let expected = projected(&fixture.admin.read(&format!("{path}/{name}")).await?);
            let object = client
                .get(&format!("{path}/{name}?{LABELS}"))
                .await?
                .hit()?;
            assert_eq!(object.json()?, expected);
            let page = client.get(&next.unwrap_or_default()).await?.hit()?;
            assert_eq!(page.json()?["items"], json!([expected]));
            next = page
                .token()?
                .map(|token| query::with(&first, "continue", &token));
        }
        assert_eq!(next, None);
        served
            .proxy
            .get(&format!("{path}/absent?{LABELS}"))
            .await?
            .hit()?
            .code(404)?;
    }
    Ok(())
}

#[tokio::test]
async fn a_short_list_that_is_made_of_large_objects_is_whole() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.core("configmaps");
    let large = |number| {
        let data = json!({"data": {"filler": "x".repeat(50_000)}});
        merged(
            samples::config_map(&format!("c{number}"), json!({"a": "b"})),
            data,
        )
    };
    fixture.fill(&path, (0..10).map(large)).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let mut expected = Vec::new();
    for number in 0..10 {
        expected.push(projected(
            &fixture.admin.read(&format!("{path}/c{number}")).await?,
        ));
    }
    for pretty in [false, true] {
        let list = format!("{path}?{LABELS}&pretty={pretty}");
        let list = served.proxy.get(&list).await?.hit()?;
        assert_eq!(list.json()?["items"], json!(expected));
    }
    Ok(())
}

#[tokio::test]
async fn a_watch_is_silent_about_other_fields() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;
    for path in collections {
        let object = format!("{path}/a");
        let mut whole = served.watch(&format!("{path}?watch=true")).await?;
        let mut watch = served
            .proxy
            .watch(&format!("{path}?{}&{LABELS}", served.state_query()))
            .await?
            .hit()?;
        assert_eq!(
            watch.event().await?.object,
            projected(&fixture.admin.read(&object).await?)
        );
        assert!(!served.streams() || watch.event().await?.ends_initial_events());

        fixture
            .admin
            .patch(
                &object,
                &json!({"metadata": {"annotations": {"other": "1"}}}),
            )
            .await?;
        let labelled = fixture.label(&object, "kept", "1").await?;
        fixture.admin.delete(&object).await?;
        let event = watch.event().await?;
        assert_eq!(
            (&*event.kind, event.object),
            ("MODIFIED", projected(&labelled))
        );
        let deleted = watch.event().await?;
        assert_eq!(
            (&*deleted.kind, &deleted.object),
            ("DELETED", &projected(&deleted.object))
        );
        whole
            .expect(&["ADDED a", "MODIFIED a", "MODIFIED a", "DELETED a"])
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn it_is_refused_rather_than_ignored() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    for (path, accept, cause) in [
        (
            format!("{path}?keepFields=data.a."),
            accept::JSON,
            "is no path; write it like",
        ),
        (
            format!("{path}?{LABELS}"),
            "application/yaml",
            "ask for application/json",
        ),
        (
            format!("{}?{LABELS}", fixture.core("pods")),
            accept::JSON,
            "--resource",
        ),
    ] {
        let refusal = served
            .proxy
            .with_header("accept", accept)
            .get(&path)
            .await?
            .code(400)?;
        assert!(refusal.text().contains(cause), "{refusal}");
    }
    Ok(())
}
