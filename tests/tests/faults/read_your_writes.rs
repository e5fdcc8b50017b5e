//! After each kind of write, every kind of read shows it, although its event is held back.

mod write_case;

use self::write_case::WriteCase;
use crate::support::{Action, FaultFixture};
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
    let case = WriteCase::start("configmaps", &[]).await?;
    case.fixture.add("it").await?;
    case.client.get(&case.it).await?.hit()?.code(404)?;
    assert!(case.reads_are_current().await.is_err());
    Ok(())
}

#[tokio::test]
async fn create() -> Result<()> {
    let case = WriteCase::start("configmaps", &[]).await?;
    case.client
        .create(&case.fixture.path, &config_map())
        .await?;
    case.verify().await
}

#[tokio::test]
async fn create_with_a_generated_name() -> Result<()> {
    let mut case = WriteCase::start("configmaps", &[]).await?;
    let object = json!({"metadata": {"generateName": "it-"}});
    let created = case.client.create(&case.fixture.path, &object).await?;
    case.it = case
        .fixture
        .object(created["metadata"]["name"].as_str().unwrap_or_default());
    case.verify().await
}

#[tokio::test]
async fn update() -> Result<()> {
    let case = WriteCase::start("configmaps", &[config_map()]).await?;
    let object = samples::config_map("it", json!({"new": "label"}));
    case.client.replace(&case.it, &object).await?;
    case.verify().await
}

#[tokio::test]
async fn patch_whatever_the_format_of_its_answer() -> Result<()> {
    let case = WriteCase::start("configmaps", &[config_map()]).await?;
    for accept in [
        "application/json",
        "application/yaml",
        "application/vnd.kubernetes.protobuf",
        "application/json;as=Table;g=meta.k8s.io;v=v1",
    ] {
        let client = case.client.with_header("accept", accept);
        case.hold().await?;
        client
            .send(Method::PATCH, &case.it, Some(&samples::change()))
            .await?
            .success()?;
        case.verify().await?;
    }
    Ok(())
}

#[tokio::test]
async fn create_with_a_compressed_answer() -> Result<()> {
    let case = WriteCase::start("configmaps", &[]).await?;
    let mut object = config_map();
    object["data"]["filler"] = "x".repeat(140_000).into();
    let client = case.client.with_header("accept-encoding", "gzip");
    client
        .send(Method::POST, &case.fixture.path, Some(&object))
        .await?
        .success()?;
    case.verify().await
}

#[tokio::test]
async fn status() -> Result<()> {
    let case = WriteCase::start("pods", &[pod()]).await?;
    let running = json!({"status": {"phase": "Running"}});
    case.client
        .patch(&format!("{}/status", case.it), &running)
        .await?;
    case.verify().await
}

#[tokio::test]
async fn scale() -> Result<()> {
    let case = WriteCase::start("deployments", &[samples::deployment("it")]).await?;
    let three = json!({"spec": {"replicas": 3}});
    case.client
        .patch(&format!("{}/scale", case.it), &three)
        .await?;
    case.verify().await
}

#[tokio::test]
async fn write_through_another_version() -> Result<()> {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let scaler =
        json!({"metadata": {"name": "it"}, "spec": {"scaleTargetRef": target, "maxReplicas": 2}});
    let case = WriteCase::start("horizontalpodautoscalers", &[scaler]).await?;
    case.client
        .patch(&case.it.replace("/v2/", "/v1/"), &samples::change())
        .await?;
    case.verify().await
}

#[tokio::test]
async fn write_through_another_group() -> Result<()> {
    let case = WriteCase::start("events", &[]).await?;
    let event = json!({
        "metadata": {"name": "it"},
        "regarding": {"kind": "Pod", "namespace": case.fixture.namespace, "name": "web"},
        "eventTime": "2024-01-01T00:00:00.000000Z",
        "reportingController": "example.test/test",
        "reportingInstance": "test",
        "action": "Test",
        "reason": "Test",
        "type": "Normal",
    });
    let path = case.fixture.path.replace("/api/", "/apis/events.k8s.io/");
    case.client.create(&path, &event).await?;
    case.verify().await
}

#[tokio::test]
async fn delete_of_a_pod() -> Result<()> {
    let case = WriteCase::start("pods", &[pod()]).await?;
    case.client.delete(&case.it).await?;
    case.verify().await
}

#[tokio::test]
async fn delete_of_a_service() -> Result<()> {
    let service = json!({"metadata": {"name": "it"}, "spec": {"ports": [{"port": 80}]}});
    let case = WriteCase::start("services", &[service]).await?;
    case.client.delete(&case.it).await?;
    case.verify().await
}

#[tokio::test]
async fn graceful_delete() -> Result<()> {
    let mut pod = pod();
    pod["spec"]["nodeName"] = "node".into();
    let case = WriteCase::start("pods", &[pod]).await?;
    case.client.delete(&case.it).await?;
    case.verify().await
}

#[tokio::test]
async fn delete_that_a_finalizer_holds_and_then_its_removal() -> Result<()> {
    let case = WriteCase::start("configmaps", &[with_finalizer(config_map())]).await?;
    case.client.delete(&case.it).await?;
    case.verify().await?;

    case.hold().await?;
    let release = json!({"metadata": {"finalizers": null}});
    case.client.patch(&case.it, &release).await?;
    case.verify().await
}

#[tokio::test]
async fn delete_that_answers_with_a_status() -> Result<()> {
    let case = WriteCase::start("configmaps", &[config_map()]).await?;
    case.client.delete(&case.it).await?;
    case.verify().await
}

#[tokio::test]
async fn delete_of_a_custom_resource() -> Result<()> {
    let mut fixture = FaultFixture::shared().await?;
    let widgets = Widgets::install(&fixture.admin, "Namespaced").await?;
    fixture.path = widgets.within(&fixture.namespace);
    let widget = widgets.object("it", json!({}), json!({}));
    let case = WriteCase::on(fixture, &widgets.resource(), &[widget]).await?;
    case.client.delete(&case.it).await?;
    case.verify().await
}

#[tokio::test]
async fn delete_of_an_object_that_the_cache_has_yet_to_see() -> Result<()> {
    let case = WriteCase::start("configmaps", &[]).await?;
    case.fixture.add("it").await?;
    case.client.delete(&case.it).await?;
    case.verify().await
}

#[tokio::test]
async fn delete_of_a_successor_to_the_cached_object() -> Result<()> {
    let case = WriteCase::start("configmaps", &[config_map()]).await?;
    case.fixture.admin.delete(&case.it).await?;
    let uid = &case
        .fixture
        .admin
        .create(&case.fixture.path, &config_map())
        .await?["metadata"]["uid"];
    case.client.delete(&case.it).await?;

    // The first object's deletion arrives, and must not pass for the second's.
    let successor = uid.as_str().unwrap_or_default();
    case.fixture
        .relay
        .hold_from("configmaps", &["DELETED", successor]);
    case.reads_are_current().await?;
    case.reads_are_current().await?;
    case.hold().await
}

#[tokio::test]
async fn delete_of_a_collection() -> Result<()> {
    let zenith = samples::config_map("zenith", json!({}));
    let case = WriteCase::start("configmaps", &[config_map(), zenith]).await?;
    case.client.delete(&case.fixture.path).await?;
    case.reads_are_current().await?;

    // Only the first of the deletions arrives.
    case.fixture
        .relay
        .hold_from("configmaps", &["DELETED", "zenith"]);
    case.reads_are_current().await?;
    case.verify().await
}

#[tokio::test]
async fn delete_of_a_collection_that_is_refused_partway() -> Result<()> {
    let case = WriteCase::start("configmaps", &[config_map()]).await?;
    case.fixture.relay.set_rule(|seen| match seen.method {
        Method::DELETE => Action::MaskAnswer(403),
        _ => Action::Pass,
    });
    case.client
        .send(Method::DELETE, &case.fixture.path, None)
        .await?
        .code(403)?;
    case.verify().await
}

#[tokio::test]
async fn no_list_is_from_before_a_delete_even_if_it_lacks_the_object() -> Result<()> {
    let case = WriteCase::start("configmaps", &[]).await?;
    let created = case.fixture.add("it").await?;
    case.client.delete(&case.it).await?;
    // A watch from an earlier version would bring the object back for a moment.
    for _ in 0..3 {
        assert!(informerd_tests::version(&case.client.read(&case.fixture.path).await?) > created);
    }
    case.verify().await
}

#[tokio::test]
async fn eviction_of_a_pod() -> Result<()> {
    let case = WriteCase::start("pods", &[pod()]).await?;
    case.client
        .create(&format!("{}/eviction", case.it), &eviction())
        .await?;
    case.verify().await
}

#[tokio::test]
async fn binding_by_either_path() -> Result<()> {
    let case = WriteCase::start("pods", &[]).await?;
    let binding = json!({"metadata": {"name": "it"}, "target": {"kind": "Node", "name": "node"}});
    let legacy = case.fixture.path.replace("/pods", "/bindings");
    for path in [format!("{}/binding", case.it), legacy] {
        case.fixture
            .admin
            .create(&case.fixture.path, &pod())
            .await?;
        case.hold().await?;
        case.client.create(&path, &binding).await?;
        case.verify().await?;
        case.fixture
            .admin
            .delete(&format!("{}?gracePeriodSeconds=0", case.it))
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn conflict_shows_the_write_that_won() -> Result<()> {
    let case = WriteCase::start("configmaps", &[config_map()]).await?;
    let outdated = case.client.read(&case.it).await?;
    case.fixture.touch("it").await?;
    case.client
        .send(Method::PUT, &case.it, Some(&outdated))
        .await?
        .code(409)?;
    case.verify().await
}

#[tokio::test]
async fn already_exists_shows_the_object() -> Result<()> {
    let case = WriteCase::start("configmaps", &[]).await?;
    case.fixture.add("it").await?;
    case.client
        .send(Method::POST, &case.fixture.path, Some(&config_map()))
        .await?
        .code(409)?;
    case.verify().await
}

#[tokio::test]
async fn write_that_took_effect_but_failed_or_lost_its_answer() -> Result<()> {
    let case = WriteCase::start("configmaps", &[config_map()]).await?;
    for (fault, code) in [
        (Action::MaskAnswer(500), 500),
        (Action::MaskAnswer(504), 504),
        (Action::LoseAnswer, 502),
    ] {
        case.fixture.relay.set_rule(move |seen| {
            if seen.method == Method::GET {
                Action::Pass
            } else {
                fault
            }
        });
        case.hold().await?;
        case.client
            .send(Method::PATCH, &case.it, Some(&samples::change()))
            .await?
            .code(code)?;
        case.verify().await?;
    }
    Ok(())
}

#[tokio::test]
async fn write_whose_event_is_lost_to_a_relist() -> Result<()> {
    let case = WriteCase::start("configmaps", &[config_map()]).await?;
    case.client.delete(&case.it).await?;
    case.fixture.force_relist().await?;
    case.hold().await?;
    case.reads_are_current().await
}
