//! Helpers for the suite's tests.

pub(crate) mod etcd;
mod gateway;
pub(crate) mod kinds;

pub(crate) use self::gateway::Gateway;
pub(crate) use informerd_tests::{accept, array, fixture::Served, samples::CRDS, text};

pub(crate) use informerd_tests::query::STREAM;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use informerd_tests::{Client, Response, eventually};
use serde_json::Value;

pub(crate) type Fixture = informerd_tests::fixture::Fixture<'static>;

/// `path` with each of these queries.
pub(crate) fn queries(path: &str, queries: &[&str]) -> Vec<String> {
    let join = |query| format!("{path}?{query}");
    queries.iter().map(join).collect()
}

/// A continue token in the apiserver's format.
pub(crate) fn token(version: i64, start: &str) -> String {
    let json = format!(r#"{{"v":"meta.k8s.io/v1","rv":{version},"start":"{start}\u0000"}}"#);
    BASE64_URL_SAFE_NO_PAD.encode(json)
}

/// Waits until the cache answers `path`.
pub(crate) async fn warm(client: &Client, path: &str) -> Result<Response> {
    eventually("a hit", || async { client.get(path).await?.hit() }).await
}

/// Who the apiserver takes this client's requests for.
pub(crate) async fn whoami(client: &Client) -> Result<Value> {
    let reviews = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let mut review = client.create(reviews, &serde_json::json!({})).await?;
    Ok(review["status"]["userInfo"].take())
}

/// `base` with the fields of `extra`, at any depth.
pub(crate) fn merged(mut base: Value, extra: Value) -> Value {
    match extra {
        Value::Object(fields) if base.is_object() => {
            for (name, value) in fields {
                base[&name] = merged(base[&name].take(), value);
            }
            base
        }
        other => other,
    }
}
