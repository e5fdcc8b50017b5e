//! Metadata-only objects and lists, in both encodings, for built-in and custom types.

use crate::support::{Fixture, accept, kinds, merged, queries};
use anyhow::Result;
use informerd_tests::query;
use serde_json::json;

const ENCODINGS: [&str; 2] = [accept::JSON, accept::PROTOBUF];

/// Adds `a`, which has every field of metadata, beside a plain `b`.
async fn fill(fixture: &Fixture) -> Result<[String; 2]> {
    let collections = fixture.both(&["b"]).await?;
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "u"});
    let controller = json!({"uid": "v", "controller": true, "blockOwnerDeletion": false});
    let metadata = json!({"metadata": {
        "generateName": "a-",
        "labels": {"z": "", "example.test/a": "b"},
        "annotations": {"note": "<é> & \"\u{2028}\"\n", "empty": ""},
        "finalizers": ["example.test/one", "example.test/two"],
        "ownerReferences": [owner, merged(owner.clone(), controller)],
    }});
    for path in &collections {
        fixture
            .fill(
                path,
                [merged(fixture.either(path, "a").await?, metadata.clone())],
            )
            .await?;
        let other_manager = fixture.admin.with_header("user-agent", "other");
        let patch = json!({"metadata": {"labels": {"by": "other"}}});
        other_manager.patch(&format!("{path}/a"), &patch).await?;
        fixture.admin.delete(&format!("{path}/a")).await?;
    }
    Ok(collections)
}

#[tokio::test]
async fn objects_and_pages() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fill(&fixture).await?;
    let served = fixture.serve_both(&[]).await?;

    for encoding in ENCODINGS {
        let objects = served.with_header("accept", &accept::metadata(encoding));
        let lists = served.with_header("accept", &accept::metadata_list(encoding));
        for path in &collections {
            for name in ["a", "b"] {
                objects.hit(&format!("{path}/{name}")).await?.success()?;
            }
            objects.hit(&format!("{path}/absent")).await?.code(404)?;
            for list in lists
                .hits(queries(
                    path,
                    &["", "labelSelector=z", "labelSelector=absent"],
                ))
                .await?
            {
                list.success()?;
            }
            assert_eq!(lists.pages(path, 1).await?.len(), 2);

            objects.same(path).await?.code(406)?;
            assert!(!lists.same(&format!("{path}/a")).await?.status.is_success());
        }
    }
    Ok(())
}

#[tokio::test]
async fn watches_and_streaming_lists() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fill(&fixture).await?;
    let served = fixture.serve_both(&[]).await?;

    for path in collections {
        let mut watches = Vec::new();
        for encoding in ENCODINGS {
            let objects = served.with_header("accept", &accept::metadata(encoding));
            let mut watch = objects
                .watch(&query::labels(
                    &format!("{path}?{}", objects.state_query()),
                    "!hidden",
                ))
                .await?;
            watch.expect_state(&["ADDED a", "ADDED b"]).await?;
            watches.push(watch);
        }
        fixture
            .label(&format!("{path}/a"), "changed", "yes")
            .await?;
        fixture.label(&format!("{path}/a"), "hidden", "yes").await?;
        fixture.admin.delete(&format!("{path}/b")).await?;
        for watch in &mut watches {
            watch
                .expect(&["MODIFIED a", "DELETED a", "DELETED b"])
                .await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn every_watchable_type() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, kinds) = kinds::serve_all(&fixture, &[]).await?;

    kinds::check_each(&kinds, async |kind| {
        for encoding in ENCODINGS {
            let objects = served.with_header("accept", &accept::metadata(encoding));
            objects.hit(&kind.object()).await?.success()?;
        }
        Ok(())
    })
    .await
}
