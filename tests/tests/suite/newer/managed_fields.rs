//! `drop=metadata.managedFields`, which a cache serves whether or not the apiserver does.

use crate::support::{Fixture, accept, warm};
use anyhow::Result;
use flate2::read::GzDecoder;
use informerd_tests::{Client, eventually, mask, same_bytes, samples, version, wait_for};
use regex::bytes::Regex;
use serde_json::json;
use std::io::read_to_string;

fn dropping(client: &Client, accept: &str) -> Client {
    let clauses = accept.split(',');
    let clauses = clauses.map(|it| format!("{it}; drop=metadata.managedFields"));
    client.with_header("accept", &Vec::from_iter(clauses).join(","))
}

/// The oracle is the apiserver's answer once the object's `managedFields` have been cleared.
#[tokio::test]
async fn every_form_is_that_of_an_object_without_them() -> Result<()> {
    let fixture = Fixture::new().await?;
    let lists = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&["--protobuf"]).await?;
    for list in &lists {
        let object = format!("{list}/a");
        let encodings = match list.ends_with("widgets") {
            true => &[accept::JSON][..],
            false => &[accept::JSON, accept::PROTOBUF],
        };
        let mut reads = Vec::new();
        for encoding in [accept::JSON, accept::PROTOBUF] {
            reads.push((accept::metadata(encoding), object.clone()));
            reads.push((accept::metadata_list(encoding), list.clone()));
        }
        for path in [list, &object] {
            for &accept in encodings.iter().chain(&[accept::TABLE]) {
                reads.push((accept.into(), path.clone()));
            }
            reads.push((accept::TABLE.into(), format!("{path}?includeObject=Object")));
        }
        eventually("two versions of one length", || async {
            let mut entry =
                json!({"fieldsType": "FieldsV1", "manager": "m", "operation": "Update"});
            let set = |entry| json!({"metadata": {"managedFields": [entry]}});
            entry["apiVersion"] = fixture.admin.read(&object).await?["apiVersion"].take();
            entry["fieldsV1"] = json!({"f:metadata": {"f:labels": {"f:name": {}}}});
            let before = version(&fixture.admin.patch(&object, &set(entry)).await?).to_string();
            for encoding in encodings {
                served.with_header("accept", encoding).settle(list).await?;
            }
            let mut hits = Vec::new();
            for (accept, path) in &reads {
                let whole = warm(&served.proxy.with_header("accept", accept), path).await?;
                assert!(whole.text().contains("FieldsV1"), "{whole}");
                hits.push(dropping(&served.proxy, accept).get(path).await?.hit()?);
            }
            let after = version(&fixture.admin.patch(&object, &set(json!({}))).await?).to_string();
            wait_for!(before.len() == after.len(), "{before} and {after}");
            let versions = Regex::new(&format!("{before}|{after}"))?;
            let masked = |body: &[u8]| {
                versions
                    .replace_all(&mask::list(&mask::ages(body)), b"")
                    .into_owned()
            };
            for ((accept, path), hit) in reads.iter().zip(&hits) {
                let cleared = fixture
                    .admin
                    .with_header("accept", accept)
                    .get(path)
                    .await?;
                same_bytes(&masked(&cleared.body), &masked(&hit.body))?;
            }
            Ok(())
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn shared_events_and_compressed_lists_keep_the_forms_apart() -> Result<()> {
    let fixture = Fixture::new().await?;
    let list = fixture.core("configmaps");
    let large = json!({"metadata": {"name": "a"}, "data": {"x": "x".repeat(200_000)}});
    fixture.admin.create(&list, &large).await?;
    let served = fixture.serve("configmaps", &["--gzip", "always"]).await?;
    let lean = dropping(&served.proxy, accept::JSON);
    let mut watches = Vec::new();
    for (client, has_them) in [(&lean, false), (&served.proxy, true), (&lean, false)] {
        let client = client.with_header("accept-encoding", "gzip");
        let plain = read_to_string(GzDecoder::new(&*client.get(&list).await?.hit()?.body))?;
        assert_eq!(plain.contains("managedFields"), has_them);
        let watch = client.watch(&format!("{list}?watch=true")).await?.hit()?;
        watches.push((watch, has_them));
    }
    let object = format!("{list}/a");
    fixture.admin.patch(&object, &samples::change()).await?;
    fixture.admin.delete(&object).await?;
    for (mut watch, has_them) in watches {
        for expected in ["ADDED a", "MODIFIED a", "DELETED a"] {
            let event = watch.event().await?;
            assert_eq!(event.summary(), expected);
            assert_eq!(
                event.object["metadata"]["managedFields"].is_array(),
                has_them
            );
        }
    }
    Ok(())
}
