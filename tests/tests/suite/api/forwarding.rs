//! What reaches the apiserver, and why.

use crate::support::{Bed, STREAM};
use anyhow::Result;
use informerd_tests::samples;

#[tokio::test]
async fn hits_cost_the_apiserver_nothing() -> Result<()> {
    let bed = Bed::new().await?;
    let path = bed.config_maps(&["a", "b"]).await?;
    let served = bed.serve("configmaps", &[]).await?;
    // By user, so that a read passed on under another User-Agent would show too.
    let upstream = || -> Result<Vec<_>> {
        let mut requests = bed.control_plane.audit().by_user(served.informerd.user())?;
        requests.retain(|request| request.uri.contains("configmaps"));
        Ok(requests)
    };
    let before = upstream()?;
    let watches = before.iter().filter(|request| request.verb == "watch");
    assert_eq!(watches.count(), 1, "{before:#?}");
    for request in &before {
        assert!(request.user_agent.starts_with("informerd/"), "{request:?}");
    }

    let mut watches = Vec::new();
    for _ in 0..20 {
        for suffix in ["", "/a", "/absent", "?limit=1", "?labelSelector=name"] {
            served.proxy.get(&format!("{path}{suffix}")).await?.hit()?;
        }
        watches.push(
            served
                .proxy
                .watch(&format!("{path}?{STREAM}"))
                .await?
                .hit()?,
        );
    }
    bed.admin.delete(&format!("{path}/a")).await?;
    for watch in &mut watches {
        for expected in ["ADDED a", "ADDED b", "BOOKMARK", "DELETED a"] {
            assert_eq!(watch.event().await?.summary(), expected);
        }
    }
    let after = upstream()?;
    assert_eq!(after.len(), before.len(), "{after:#?}");
    Ok(())
}

#[tokio::test]
async fn each_bypass_names_its_reason() -> Result<()> {
    let bed = Bed::new().await?;
    let config_maps = bed.config_maps(&["a"]).await?;
    let deployments = bed.path("/apis/apps/v1", "deployments");
    bed.fill(&deployments, [samples::deployment("a")]).await?;
    let served = bed.serve("deployments", &[]).await?;

    let cases = [
        (config_maps, "not-cached"),
        (format!("{deployments}/a/status"), "subresource"),
        (format!("{deployments}/a/scale"), "subresource"),
        (
            format!("{deployments}?shardSelector=x"),
            "unknown-parameter",
        ),
        ("/readyz".to_owned(), "non-resource"),
        ("/livez/ping".to_owned(), "non-resource"),
    ];
    for (path, reason) in cases {
        let answer = served.forwarded(&path, reason).await?.success()?;
        assert!(answer.header("audit-id").is_some(), "{answer}");
    }
    let yaml = served.with_header("accept", "application/yaml");
    yaml.forwarded(&format!("{deployments}/a"), "media-type")
        .await?
        .success()?;

    let metrics = served
        .proxy
        .get("/metrics")
        .await?
        .forwarded("non-resource")?;
    assert!(metrics.text().contains("apiserver_request_total"));
    Ok(())
}

#[tokio::test]
async fn a_forwarded_watch_is_streamed() -> Result<()> {
    let bed = Bed::new().await?;
    let path = bed.config_maps(&[]).await?;
    let served = bed.serve("nodes", &[]).await?;

    let mut watch = served.proxy.watch(&format!("{path}?watch=true")).await?;
    assert_eq!(watch.head.forward_reason(), Some("not-cached"));
    for name in ["a", "b"] {
        bed.config_maps(&[name]).await?;
        assert_eq!(watch.event().await?.summary(), format!("ADDED {name}"));
    }
    Ok(())
}
