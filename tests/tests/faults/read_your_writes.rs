//! After each kind of write, every kind of read shows it, although its event is held back.

mod trial;

use self::trial::Trial;
use crate::support::{Action, Bed};
use anyhow::Result;
use http::Method;
use informerd_tests::samples::{self, Widgets};
use serde_json::{Value, json};

fn config_map() -> Value {
    samples::config_map("it", json!({}))
}

fn pod() -> Value {
    samples::pod("it", json!({}))
}

fn with_finalizer(mut object: Value) -> Value {
    object["metadata"]["finalizers"] = json!(["example.test/hold"]);
    object
}

fn eviction() -> Value {
    json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "it"}})
}

/// Without this, the other tests could pass for want of any lag.
#[tokio::test]
async fn a_write_that_bypasses_informerd_stays_unseen_while_events_are_held() -> Result<()> {
    let trial = Trial::start("configmaps", &[]).await?;
    trial.bed.add("it").await?;
    trial.client.get(&trial.it).await?.hit()?.code(404)?;
    assert!(trial.reads_are_current().await.is_err());
    Ok(())
}

#[tokio::test]
async fn create() -> Result<()> {
    let trial = Trial::start("configmaps", &[]).await?;
    trial.client.create(&trial.bed.path, &config_map()).await?;
    trial.verify().await
}

#[tokio::test]
async fn create_with_a_generated_name() -> Result<()> {
    let mut trial = Trial::start("configmaps", &[]).await?;
    let object = json!({"metadata": {"generateName": "it-"}});
    let created = trial.client.create(&trial.bed.path, &object).await?;
    trial.it = trial
        .bed
        .object(created["metadata"]["name"].as_str().unwrap_or_default());
    trial.verify().await
}

#[tokio::test]
async fn update() -> Result<()> {
    let trial = Trial::start("configmaps", &[config_map()]).await?;
    let object = samples::config_map("it", json!({"new": "label"}));
    trial.client.replace(&trial.it, &object).await?;
    trial.verify().await
}

#[tokio::test]
async fn patch_whatever_the_format_of_its_answer() -> Result<()> {
    let trial = Trial::start("configmaps", &[config_map()]).await?;
    for accept in [
        "application/json",
        "application/yaml",
        "application/vnd.kubernetes.protobuf",
        "application/json;as=Table;g=meta.k8s.io;v=v1",
    ] {
        let client = trial.client.with_header("accept", accept);
        trial.hold().await?;
        client
            .send(Method::PATCH, &trial.it, Some(&samples::change()))
            .await?
            .success()?;
        trial.verify().await?;
    }
    Ok(())
}

#[tokio::test]
async fn create_with_a_compressed_answer() -> Result<()> {
    let trial = Trial::start("configmaps", &[]).await?;
    let mut object = config_map();
    object["data"]["filler"] = "x".repeat(140_000).into();
    let client = trial.client.with_header("accept-encoding", "gzip");
    client
        .send(Method::POST, &trial.bed.path, Some(&object))
        .await?
        .success()?;
    trial.verify().await
}

#[tokio::test]
async fn status() -> Result<()> {
    let trial = Trial::start("pods", &[pod()]).await?;
    let running = json!({"status": {"phase": "Running"}});
    trial
        .client
        .patch(&format!("{}/status", trial.it), &running)
        .await?;
    trial.verify().await
}

#[tokio::test]
async fn scale() -> Result<()> {
    let trial = Trial::start("deployments", &[samples::deployment("it")]).await?;
    let three = json!({"spec": {"replicas": 3}});
    trial
        .client
        .patch(&format!("{}/scale", trial.it), &three)
        .await?;
    trial.verify().await
}

#[tokio::test]
async fn write_through_another_version() -> Result<()> {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let scaler =
        json!({"metadata": {"name": "it"}, "spec": {"scaleTargetRef": target, "maxReplicas": 2}});
    let trial = Trial::start("horizontalpodautoscalers", &[scaler]).await?;
    trial
        .client
        .patch(&trial.it.replace("/v2/", "/v1/"), &samples::change())
        .await?;
    trial.verify().await
}

#[tokio::test]
async fn write_through_another_group() -> Result<()> {
    let trial = Trial::start("events", &[]).await?;
    let event = json!({
        "metadata": {"name": "it"},
        "regarding": {"kind": "Pod", "namespace": trial.bed.namespace, "name": "web"},
        "eventTime": "2024-01-01T00:00:00.000000Z",
        "reportingController": "example.test/test",
        "reportingInstance": "test",
        "action": "Test",
        "reason": "Test",
        "type": "Normal",
    });
    let path = trial.bed.path.replace("/api/", "/apis/events.k8s.io/");
    trial.client.create(&path, &event).await?;
    trial.verify().await
}

#[tokio::test]
async fn delete_of_a_pod() -> Result<()> {
    let trial = Trial::start("pods", &[pod()]).await?;
    trial.client.delete(&trial.it).await?;
    trial.verify().await
}

#[tokio::test]
async fn delete_of_a_service() -> Result<()> {
    let service = json!({"metadata": {"name": "it"}, "spec": {"ports": [{"port": 80}]}});
    let trial = Trial::start("services", &[service]).await?;
    trial.client.delete(&trial.it).await?;
    trial.verify().await
}

#[tokio::test]
async fn graceful_delete() -> Result<()> {
    let mut pod = pod();
    pod["spec"]["nodeName"] = "node".into();
    let trial = Trial::start("pods", &[pod]).await?;
    trial.client.delete(&trial.it).await?;
    trial.verify().await
}

#[tokio::test]
async fn delete_that_a_finalizer_holds_and_then_its_removal() -> Result<()> {
    let trial = Trial::start("configmaps", &[with_finalizer(config_map())]).await?;
    trial.client.delete(&trial.it).await?;
    trial.verify().await?;

    trial.hold().await?;
    let release = json!({"metadata": {"finalizers": null}});
    trial.client.patch(&trial.it, &release).await?;
    trial.verify().await
}

#[tokio::test]
async fn delete_that_answers_with_a_status() -> Result<()> {
    let trial = Trial::start("configmaps", &[config_map()]).await?;
    trial.client.delete(&trial.it).await?;
    trial.verify().await
}

#[tokio::test]
async fn delete_of_a_custom_resource() -> Result<()> {
    let mut bed = Bed::shared().await?;
    let widgets = Widgets::install(&bed.admin, "Namespaced").await?;
    bed.path = widgets.within(&bed.namespace);
    let widget = widgets.object("it", json!({}), json!({}));
    let trial = Trial::on(bed, &widgets.resource(), &[widget]).await?;
    trial.client.delete(&trial.it).await?;
    trial.verify().await
}

#[tokio::test]
async fn delete_of_an_object_that_the_cache_has_yet_to_see() -> Result<()> {
    let trial = Trial::start("configmaps", &[]).await?;
    trial.bed.add("it").await?;
    trial.client.delete(&trial.it).await?;
    trial.verify().await
}

#[tokio::test]
async fn delete_of_a_successor_to_the_cached_object() -> Result<()> {
    let trial = Trial::start("configmaps", &[config_map()]).await?;
    trial.bed.admin.delete(&trial.it).await?;
    let uid = &trial
        .bed
        .admin
        .create(&trial.bed.path, &config_map())
        .await?["metadata"]["uid"];
    trial.client.delete(&trial.it).await?;

    // The first object's deletion arrives, and must not pass for the second's.
    let successor = uid.as_str().unwrap_or_default();
    trial
        .bed
        .relay
        .hold_from("configmaps", &["DELETED", successor]);
    trial.reads_are_current().await?;
    trial.reads_are_current().await?;
    trial.hold().await
}

#[tokio::test]
async fn delete_of_a_collection() -> Result<()> {
    let zenith = samples::config_map("zenith", json!({}));
    let trial = Trial::start("configmaps", &[config_map(), zenith]).await?;
    trial.client.delete(&trial.bed.path).await?;
    trial.reads_are_current().await?;

    // Only the first of the deletions arrives.
    trial
        .bed
        .relay
        .hold_from("configmaps", &["DELETED", "zenith"]);
    trial.reads_are_current().await?;
    trial.verify().await
}

#[tokio::test]
async fn delete_of_a_collection_that_is_refused_partway() -> Result<()> {
    let trial = Trial::start("configmaps", &[config_map()]).await?;
    trial.bed.relay.set_rule(|seen| match seen.method {
        Method::DELETE => Action::MaskAnswer(403),
        _ => Action::Pass,
    });
    trial
        .client
        .send(Method::DELETE, &trial.bed.path, None)
        .await?
        .code(403)?;
    trial.verify().await
}

#[tokio::test]
async fn no_list_is_from_before_a_delete_even_if_it_lacks_the_object() -> Result<()> {
    let trial = Trial::start("configmaps", &[]).await?;
    let created = trial.bed.add("it").await?;
    trial.client.delete(&trial.it).await?;
    // A watch from an earlier version would bring the object back for a moment.
    for _ in 0..3 {
        assert!(informerd_tests::version(&trial.client.read(&trial.bed.path).await?) > created);
    }
    trial.verify().await
}

#[tokio::test]
async fn eviction_of_a_pod() -> Result<()> {
    let trial = Trial::start("pods", &[pod()]).await?;
    trial
        .client
        .create(&format!("{}/eviction", trial.it), &eviction())
        .await?;
    trial.verify().await
}

#[tokio::test]
async fn binding_by_either_path() -> Result<()> {
    let trial = Trial::start("pods", &[]).await?;
    let binding = json!({"metadata": {"name": "it"}, "target": {"kind": "Node", "name": "node"}});
    let legacy = trial.bed.path.replace("/pods", "/bindings");
    for path in [format!("{}/binding", trial.it), legacy] {
        trial.bed.admin.create(&trial.bed.path, &pod()).await?;
        trial.hold().await?;
        trial.client.create(&path, &binding).await?;
        trial.verify().await?;
        trial
            .bed
            .admin
            .delete(&format!("{}?gracePeriodSeconds=0", trial.it))
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn conflict_shows_the_write_that_won() -> Result<()> {
    let trial = Trial::start("configmaps", &[config_map()]).await?;
    let outdated = trial.client.read(&trial.it).await?;
    trial.bed.touch("it").await?;
    trial
        .client
        .send(Method::PUT, &trial.it, Some(&outdated))
        .await?
        .code(409)?;
    trial.verify().await
}

#[tokio::test]
async fn already_exists_shows_the_object() -> Result<()> {
    let trial = Trial::start("configmaps", &[]).await?;
    trial.bed.add("it").await?;
    trial
        .client
        .send(Method::POST, &trial.bed.path, Some(&config_map()))
        .await?
        .code(409)?;
    trial.verify().await
}

#[tokio::test]
async fn write_that_took_effect_but_failed_or_lost_its_answer() -> Result<()> {
    let trial = Trial::start("configmaps", &[config_map()]).await?;
    for (fault, code) in [
        (Action::MaskAnswer(500), 500),
        (Action::MaskAnswer(504), 504),
        (Action::LoseAnswer, 502),
    ] {
        trial.bed.relay.set_rule(move |seen| {
            if seen.method == Method::GET {
                Action::Pass
            } else {
                fault
            }
        });
        trial.hold().await?;
        trial
            .client
            .send(Method::PATCH, &trial.it, Some(&samples::change()))
            .await?
            .code(code)?;
        trial.verify().await?;
    }
    Ok(())
}

#[tokio::test]
async fn write_whose_event_is_lost_to_a_relist() -> Result<()> {
    let trial = Trial::start("configmaps", &[config_map()]).await?;
    trial.client.delete(&trial.it).await?;
    trial.bed.force_relist().await?;
    trial.hold().await?;
    trial.reads_are_current().await
}
