//! Proof that the servers do the same work, before any of it is timed.

use crate::{
    nginx::Nginx,
    query::Query,
    server::{Each, Server},
};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{mask, same_bytes};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

/// An answer on which all servers agreed.
pub(crate) struct Answer {
    pub(crate) path: String,
    /// Where nginx serves it.
    pub(crate) file: String,
    pub(crate) bytes: usize,
}

/// The size of the pods' JSON.
pub(crate) struct PodsJson {
    pub(crate) count: usize,
    pub(crate) bytes: usize,
    pub(crate) managed_fields: usize,
}

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
}

/// Sends each variant of `query` to each server, giving nginx the apiserver's bytes on the way.
/// This also warms the servers up and opens the connections.
pub(crate) async fn compare(
    query: &Query,
    [apiserver, informerd, static_files]: &Each<Server>,
    nginx: &Nginx,
) -> Result<Vec<Answer>> {
    let compare_one = async |path: &String| {
        let expected = apiserver.fetch(path).await?;
        if let Some(items) = query.items {
            let list: List<IgnoredAny> = serde_json::from_slice(&expected)?;
            let found = list.items.len();
            ensure!(found == items, "{path} has {found} pods, not {items}");
        }
        let actual = informerd.fetch(path).await?;
        same_bytes(&mask::list(&expected), &mask::list(&actual))
            .with_context(|| format!("the answers to {path} differ"))?;

        let file = nginx.publish(&expected)?;
        let served = static_files.fetch(&file).await?;
        ensure!(served == expected, "nginx changed the answer to {path}");
        Ok(Answer {
            path: path.clone(),
            file,
            bytes: expected.len(),
        })
    };
    let answers = stream::iter(&query.paths).map(compare_one);
    answers.buffered(query.connections).try_collect().await
}

pub(crate) async fn all_pods(apiserver: &Server) -> Result<PodsJson> {
    #[derive(Deserialize)]
    struct Pod<'a> {
        #[serde(borrow)]
        metadata: Metadata<'a>,
    }
    #[derive(Deserialize)]
    struct Metadata<'a> {
        #[serde(borrow, rename = "managedFields")]
        managed_fields: &'a RawValue,
    }

    let body = apiserver.fetch("/api/v1/pods").await?;
    let List::<Pod> { items } = serde_json::from_slice(&body)?;
    let managed_fields = items.iter().map(|pod| pod.metadata.managed_fields.get());
    Ok(PodsJson {
        count: items.len(),
        bytes: body.len(),
        managed_fields: managed_fields.map(str::len).sum(),
    })
}
