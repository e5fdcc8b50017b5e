//! Questions as people put them get the answer that they mean, a warning or a refusal.

use super::{ask, url};
use crate::support::{Fixture, merged};
use anyhow::Result;
use informerd_tests::samples;
use serde_json::json;

#[tokio::test]
async fn a_question_is_not_mistaken_for_another() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.path("/apis/apps/v1", "deployments");
    let rows = [
        ("007", "1.1", "15s", 2),
        ("7", "1.10", "2h", 1),
        ("down", "1.9", "1m", 0),
    ];
    let objects = rows.map(|(name, version, interval, ready)| {
        let mut object = json!({
            "metadata": {"labels": {"version": version}, "annotations": {"interval": interval}},
            "spec": {"replicas": 2},
            "status": {"replicas": 2, "readyReplicas": ready},
        });
        if ready == 0 {
            object["spec"]["template"] = json!({"spec": {"nodeSelector": {"disk": "ssd"}}});
        }
        merged(samples::deployment(name), object)
    });
    fixture.fill(&path, objects).await?;
    let served = fixture.serve("deployments", &[]).await?;
    let client = &served.proxy;

    for (parameter, expected) in [
        (
            "where=status.readyReplicas<spec.replicas",
            &["7", "down"][..],
        ),
        ("where=status.readyReplicas!=spec.replicas", &["7", "down"]),
        (
            "where=column:Available<spec.replicas",
            &["007", "7", "down"],
        ),
        ("where=status.readyReplicas=0", &["down"]),
        ("sortBy=status.readyReplicas", &["down", "7", "007"]),
        ("where=metadata.name=007", &["007"]),
        ("where=column:Name=7", &["7"]),
        ("where=metadata.labels.version=1.10", &["7"]),
        ("sortBy=metadata.labels.version", &["007", "down", "7"]),
        ("where=metadata.annotations.interval<1m", &["007"]),
        (
            "sortBy=metadata.annotations.interval",
            &["007", "down", "7"],
        ),
        (
            "where=metadata.creationTimestamp>now-20m",
            &["007", "7", "down"],
        ),
        ("where=metadata.creationTimestamp<now-20m", &[]),
        ("where=column:Ready=0/2,1/2", &["7", "down"]),
        ("where=column:Ready<10/10", &["007", "7", "down"]),
        ("where=metadata.name=\"down\"", &["down"]),
        ("where=metadata.name!~7", &["down"]),
        ("where=spec.template.spec.nodeSelector", &["down"]),
        ("where=!spec.template.spec.nodeSelector", &["007", "7"]),
    ] {
        let answer = ask(client, &path, &[parameter]).await?;
        assert_eq!(answer.names()?, expected, "{parameter}");
        assert_eq!(answer.headers.get("warning"), None, "{parameter}");
    }

    for (parameter, warning) in [
        (
            "where=status.phaze=Running",
            "no object has a value at status.phaze",
        ),
        (
            "where=spec.replicas>spec.replica",
            "no object has a value at spec.replica",
        ),
        ("where=!spec.pause", "no object has a value at spec.pause"),
        (
            "sortBy=-spec.template",
            "no object has a value at spec.template",
        ),
        (
            "countBy=spec.nodeName",
            "no object has a value at spec.nodeName",
        ),
        ("where=spec.strategy.type>1", "are text"),
        ("where=spec.strategy.type=rollingupdate", "RollingUpdate"),
        ("where=metadata.name=do*", "takes no patterns"),
        ("where=metadata.name~7|down", "takes no patterns"),
    ] {
        let answer = ask(client, &path, &[parameter]).await?;
        assert!(
            answer.headers["warning"].to_str()?.contains(warning),
            "{answer}"
        );
        let of_none = ask(client, &path, &[parameter, "labelSelector=absent"]).await?;
        assert_eq!(of_none.headers.get("warning"), None, "{parameter}");
    }

    let mistyped = url(&path, &["where=status.phaze=Running", "watch=true"]);
    let watch = client.watch(&mistyped).await?;
    let warning = watch.head.headers["warning"].to_str()?;
    assert!(warning.contains("status.phaze"), "{warning}");

    for (parameters, advice) in [
        (&["where=metadata.annotations.interval<30"][..], "like 90s"),
        (&["where=spec.replicas>30s"], "like 3, 500m"),
        (&["where=spec.replicas>replicas"], "as a path"),
        (&["where=column:Ready<1"], "such as 2/2"),
        (&["where=metadata.creationTimestamp>today"], "now-20m"),
        (
            &["where=metadata.creationTimestamp>1h", "watch=true"],
            "now-20m",
        ),
        (
            &["where=metadata.creationTimestamp>now-1h", "watch=true"],
            "as time passes",
        ),
    ] {
        let refusal = client.get(&url(&path, parameters)).await?.code(400)?;
        assert!(refusal.text().contains(advice), "{refusal}");
    }
    Ok(())
}
