//! The test's own etcd, for states that the apiserver takes minutes or years to reach.

use super::Fixture;
use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use informerd_tests::Client;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

/// A version that [`compact`] makes too old for Events, which the apiserver reads from etcd alone.
/// Every test's objects are far newer.
pub(crate) const COMPACTED: i64 = 2;

/// Stores an object under `/registry/KEY`, with whatever `creationTimestamp` it has.
pub(crate) async fn put(fixture: &Fixture, key: &str, object: &Value) -> Result<()> {
    let entry = json!({
        "key": BASE64_STANDARD.encode(format!("/registry/{key}")),
        "value": BASE64_STANDARD.encode(object.to_string()),
    });
    client(fixture)?.create("/v3/kv/put", &entry).await?;
    Ok(())
}

pub(crate) async fn compact(fixture: &Fixture) -> Result<()> {
    static DONE: OnceCell<()> = OnceCell::const_new();
    let compact = || async {
        let request = json!({"revision": COMPACTED + 1});
        match client(fixture)?.create("/v3/kv/compaction", &request).await {
            // The apiserver compacts too, every five minutes.
            Err(error) if !error.to_string().contains("has been compacted") => Err(error),
            _ => Ok(()),
        }
    };
    DONE.get_or_try_init(compact).await.copied()
}

fn client(fixture: &Fixture) -> Result<Client> {
    Client::builder(fixture.control_plane.etcd_url()).build()
}
