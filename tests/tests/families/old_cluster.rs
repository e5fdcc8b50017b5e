//! Kubernetes 1.24 has no streaming lists and no aggregated discovery.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{
    Differential, Informerd, accept, eventually, query::STREAM, samples, version,
};
use serde_json::json;

/// More than one of the reflector's pages.
const COUNT: usize = 520;

#[tokio::test]
async fn the_reflector_lists_in_pages_and_then_watches() -> Result<()> {
    let (control_plane, _guard) = crate::old_control_plane().await?;
    let admin = control_plane.admin();
    let path = "/api/v1/namespaces/default/configmaps";
    let objects: Vec<_> = (0..COUNT)
        .map(|n| samples::config_map(&format!("n{n:03}"), json!({})))
        .collect();
    let creations = stream::iter(&objects).map(|object| admin.create(path, object));
    creations
        .buffer_unordered(8)
        .try_collect::<Vec<_>>()
        .await?;

    let flags = [
        "--resource",
        "cm,endpointslices.v1beta1.discovery.k8s.io",
        "--protobuf",
    ];
    let informerd = Informerd::builder(control_plane)
        .args(flags)
        .start()
        .await?;
    let both = Differential::new(control_plane, &informerd);
    let reflector = control_plane.audit().by_user(informerd.user())?;
    assert!(
        reflector
            .iter()
            .any(|request| request.uri.contains("continue=")),
        "{reflector:#?}"
    );

    let list = both.hit(path).await?;
    assert_eq!(list.names()?.len(), COUNT);
    let deprecated = both
        .hit("/apis/discovery.k8s.io/v1beta1/endpointslices")
        .await?;
    assert!(deprecated.header("warning").is_some());

    let mut watches = Vec::new();
    for accept in [accept::JSON, accept::TABLE, accept::PROTOBUF] {
        let asking = both.with_header("accept", accept);
        eventually("a hit", || async { asking.proxy.get(path).await?.hit() }).await?;
        asking.hit(&format!("{path}/n000")).await?.success()?;
        let mut watch = asking
            .watch(&format!(
                "{path}?watch=true&fieldSelector=metadata.name%3Dn000"
            ))
            .await?;
        watch.expect(&["ADDED n000"]).await?;
        watches.push(watch);
    }
    watches.push(
        both.watch(&format!(
            "{path}?watch=true&resourceVersion={}",
            version(&list.json()?)
        ))
        .await?,
    );
    admin.delete(&format!("{path}/n000")).await?;
    for watch in &mut watches {
        watch.expect(&["DELETED n000"]).await?;
    }

    assert_eq!(both.pages(path, 200).await?.len(), 3);
    both.same(&format!("{path}?{STREAM}")).await?.code(422)?;
    Ok(())
}
