//! Cells that change with time although their object doesn't. Nothing is masked here.

use crate::support::{Fixture, accept, array, etcd, merged, text};
use anyhow::{Context, Result};
use informerd_tests::{Differential, eventually, mask, same_bytes, samples, version, wait_for};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const YEAR: i64 = 365 * DAY;

fn ago(seconds: i64) -> String {
    let then = Timestamp::now() - SignedDuration::from_secs(seconds);
    then.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// Requires the same Table, ages included, and returns its rows' cells.
///
/// Timestamps are whole seconds, so two answers given within one second of the clock are equal.
pub(super) async fn agree(tables: &Differential, path: &str) -> Result<Vec<Value>> {
    let (expected, actual) = eventually("two answers within a second", || async {
        let second = Timestamp::now().as_second();
        let answers = tokio::try_join!(tables.direct.get(path), tables.proxy.get(path))?;
        wait_for!(Timestamp::now().as_second() == second, "the clock ticked");
        Ok(answers)
    })
    .await?;
    let actual = actual.hit()?;
    same_bytes(&mask::list(&expected.body), &mask::list(&actual.body))
        .context(actual.request.clone())?;
    Ok(array(&actual.json()?["rows"])?
        .iter()
        .map(|row| row["cells"].clone())
        .collect())
}

/// Serves `resource`, and requires agreement now and after the first row has moved on.
async fn ticks(fixture: &Fixture, resource: &str, path: &str) -> Result<Vec<Value>> {
    let served = fixture.serve(resource, &[]).await?;
    let tables = served.with_header("accept", accept::TABLE);
    let before = agree(&tables, path).await?;
    eventually("the apiserver's cells to move on", || async {
        let rows = &tables.direct.read(path).await?["rows"];
        wait_for!(rows[0]["cells"] != before[0], "{rows}");
        Ok(())
    })
    .await?;
    agree(&tables, path).await
}

fn named(name: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"name": name}}))
}

#[tokio::test]
async fn age_in_every_unit() -> Result<()> {
    let fixture = Fixture::new().await?;
    let ages = [
        (-HOUR, "<invalid>"),
        (8 * HOUR + 30 * MINUTE, "8h"),
        (47 * HOUR, "47h"),
        (2 * DAY, "2d"),
        (7 * DAY + 23 * HOUR, "7d23h"),
        (8 * DAY + 5 * HOUR, "8d"),
        (2 * YEAR - DAY, "729d"),
        (2 * YEAR, "2y"),
        (7 * YEAR + 364 * DAY, "7y364d"),
        (8 * YEAR + 9 * DAY, "8y"),
    ];
    // These ages change during the test, so only the apiserver can say what they should be.
    let young = [
        0,
        -2,
        2 * MINUTE - 1,
        3 * MINUTE,
        10 * MINUTE - 1,
        45 * MINUTE,
        3 * HOUR - 1,
        5 * HOUR,
        8 * HOUR - MINUTE,
    ];
    let seconds = young.into_iter().chain(ages.map(|(seconds, _)| seconds));
    let timestamps = seconds
        .map(|seconds| ago(seconds).into())
        .chain([Value::Null]);
    for (index, timestamp) in timestamps.enumerate() {
        let name = format!("n{index:02}");
        let metadata = json!({"name": name, "namespace": fixture.namespace, "uid": name, "creationTimestamp": timestamp});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        etcd::put(
            &fixture,
            &format!("configmaps/{}/{name}", fixture.namespace),
            &object,
        )
        .await?;
    }

    let rows = ticks(&fixture, "configmaps", &fixture.core("configmaps")).await?;
    for (cells, (_, expected)) in rows[young.len()..].iter().zip(ages) {
        assert_eq!(cells[2], expected);
    }
    assert_eq!(rows[young.len() + ages.len()][2], "<unknown>");
    Ok(())
}

#[tokio::test]
async fn a_pods_last_restart() -> Result<()> {
    let fixture = Fixture::new().await?;
    let restarted = |name: &str, count: u32, seconds: i64| {
        json!({
            "name": name,
            "restartCount": count,
            "ready": true,
            "started": true,
            "state": {"running": {}},
            "lastState": {"terminated": {"exitCode": 1, "finishedAt": ago(seconds)}},
        })
    };
    let waiting = |status| {
        merged(
            status,
            json!({"ready": false, "started": false, "state": {"running": null, "waiting": {}}}),
        )
    };
    let done = |status| {
        merged(
            status,
            json!({"state": {"running": null, "terminated": {"exitCode": 0}}}),
        )
    };
    let container = |name| json!({"name": name, "image": "example.test/a:1"});
    let sidecar = merged(container("sidecar"), json!({"restartPolicy": "Always"}));
    let spec = json!({"initContainers": [sidecar, container("init")], "containers": [container("a"), container("b")]});
    let pod = |name, init: [Value; 2], main: [Value; 2]| {
        let status = json!({"initContainerStatuses": init, "containerStatuses": main});
        named(name, json!({"spec": spec, "status": status}))
    };
    let init = |sidecar, init| {
        [
            restarted("sidecar", 1, sidecar),
            done(restarted("init", 1, init)),
        ]
    };
    let main = |a, b| [restarted("a", 2, a), restarted("b", 3, b)];
    let pods = [
        pod("a-recent", init(DAY, DAY), main(HOUR, 5)),
        // Once a pod has started, only its sidecars count among the init containers.
        pod("b-sidecar", init(3 * DAY, 5), main(9 * DAY, 10 * DAY)),
        pod(
            "c-starting",
            [
                restarted("sidecar", 1, 9 * DAY),
                waiting(restarted("init", 4, 4 * DAY)),
            ],
            main(5, 5).map(waiting),
        ),
        named("d-never", json!({"spec": spec})),
    ];
    fixture.fill(&fixture.core("pods"), pods).await?;

    let rows = ticks(&fixture, "pods", &fixture.core("pods")).await?;
    let restarts: Vec<_> = rows[1..].iter().map(|cells| &cells[3]).collect();
    assert_eq!(restarts, ["6 (3d ago)", "5 (4d ago)", "0"]);
    Ok(())
}

#[tokio::test]
async fn an_events_first_and_last_seen() -> Result<()> {
    let fixture = Fixture::new().await?;
    let micro = |seconds| ago(seconds).replace('Z', ".000000Z");
    let event = |name, times| {
        let reported = json!({
            "involvedObject": {"namespace": fixture.namespace},
            "reportingComponent": "example.test/a",
            "reportingInstance": "a",
            "action": "Act",
            "reason": "Because",
        });
        named(name, merged(reported, times))
    };
    let events = [
        event(
            "a",
            json!({"firstTimestamp": ago(20), "lastTimestamp": ago(5)}),
        ),
        event(
            "b",
            json!({"firstTimestamp": ago(9 * DAY), "lastTimestamp": ago(3 * DAY)}),
        ),
        event("c", json!({"firstTimestamp": ago(9 * DAY)})),
        event("d", json!({"eventTime": micro(4 * DAY)})),
        event(
            "e",
            json!({"eventTime": micro(9 * DAY), "series": {"count": 2, "lastObservedTime": micro(5 * DAY)}}),
        ),
        event("f", json!({})),
    ];
    fixture.fill(&fixture.core("events"), events).await?;

    for (resource, api) in [
        ("events", "/api/v1"),
        ("events.events.k8s.io", "/apis/events.k8s.io/v1"),
    ] {
        let rows = ticks(&fixture, resource, &fixture.path(api, "events")).await?;
        let last_seen: Vec<_> = rows[1..].iter().map(|cells| &cells[0]).collect();
        assert_eq!(last_seen, ["3d", "9d", "4d", "5d", "<unknown>"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_jobs_duration_and_a_cron_jobs_last_schedule() -> Result<()> {
    let fixture = Fixture::new().await?;
    let job = |name, status| merged(samples::job(name), json!({"status": status}));
    let condition = |kind| json!({"type": kind, "status": "True"});
    let mut conditions = vec![condition("Complete")];
    if fixture.control_plane.minor() > 30 {
        conditions.insert(0, condition("SuccessCriteriaMet"));
    }
    let complete = json!({
        "startTime": ago(9 * DAY),
        "completionTime": ago(5 * DAY + HOUR / 2),
        "conditions": conditions,
    });
    let jobs = [
        job("a", json!({"startTime": ago(20)})),
        job("b", json!({"startTime": ago(3 * DAY)})),
        job("c", complete),
        samples::job("d"),
    ];
    let spec = json!({"schedule": "0 * * * *", "jobTemplate": {"spec": samples::job("a")["spec"]}});
    let scheduled = |name, seconds| {
        named(
            name,
            json!({"spec": spec, "status": {"lastScheduleTime": ago(seconds)}}),
        )
    };
    let cron_jobs = [
        scheduled("a", 20),
        scheduled("b", 3 * DAY),
        named("c", json!({"spec": spec})),
    ];
    let (jobs_path, cron_jobs_path) = (
        fixture.path("/apis/batch/v1", "jobs"),
        fixture.path("/apis/batch/v1", "cronjobs"),
    );
    tokio::try_join!(
        fixture.fill(&jobs_path, jobs),
        fixture.fill(&cron_jobs_path, cron_jobs)
    )?;

    let (jobs, cron_jobs) = tokio::try_join!(
        ticks(&fixture, "jobs", &jobs_path),
        ticks(&fixture, "cronjobs", &cron_jobs_path)
    )?;
    assert_eq!([&jobs[1][3], &jobs[2][3], &jobs[3][3]], ["3d", "3d23h", ""]);
    assert_eq!([&cron_jobs[1][5], &cron_jobs[2][5]], ["3d", "<none>"]);
    Ok(())
}

#[tokio::test]
async fn a_crds_date_columns() -> Result<()> {
    let fixture = Fixture::new().await?;
    let columns = json!([
        {"name": "Due", "type": "date", "jsonPath": ".spec.due"},
        {"name": "Ready", "type": "date", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].since"},
        {"name": "First", "type": "date", "jsonPath": ".status.conditions[*].since"},
        {"name": "Noted", "type": "date", "jsonPath": ".metadata.annotations.example\\.test/noted"},
        {"name": "Age", "type": "string", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    let widgets = fixture
        .custom_widgets(|spec| spec["versions"][0]["additionalPrinterColumns"] = columns)
        .await?;
    let due = |name, due: Value| widgets.object(name, json!({}), json!({"due": due}));
    let dated = |name, seconds| {
        let conditions = json!([{"type": "Other", "since": ago(seconds * 3)}, {"type": "Ready", "since": ago(seconds * 2)}]);
        let annotations = json!({"example.test/noted": ago(seconds * 4)});
        merged(
            due(name, ago(seconds).into()),
            json!({"metadata": {"annotations": annotations}, "status": {"conditions": conditions}}),
        )
    };
    let objects = [
        dated("a", 5),
        dated("b", 3 * DAY),
        due("c", "2020-02-03T04:05:06+02:00".into()),
        due("d", "tomorrow".into()),
        due("e", "".into()),
        due("f", 7.into()),
        due("g", ago(-DAY).into()),
        due("h", ago(5).replace('Z', ",5Z").into()),
        due("i", ago(5).replace('Z', ".0123456789012Z").into()),
    ];
    let path = widgets.within(&fixture.namespace);
    for object in objects {
        // Unlike a POST, this isn't delayed for a new type.
        let applying = fixture
            .admin
            .with_header("content-type", "application/apply-patch+yaml");
        let name = text(&object["metadata"]["name"])?;
        applying
            .patch(&format!("{path}/{name}?fieldManager=test"), &object)
            .await?;
    }

    let rows = ticks(&fixture, &widgets.resource(), &path).await?;
    assert_eq!(array(&rows[1])?[1..5], ["3d", "6d", "9d", "12d"]);
    assert_eq!(rows[3][1], "<invalid>");
    Ok(())
}

#[tokio::test]
async fn a_watch_renders_them_when_it_sends() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&[]).await?;
    let served = fixture.serve("configmaps", &[]).await?;
    let tables = served.with_header("accept", accept::TABLE);
    let start = version(&served.hit(&path).await?.json()?);
    fixture.config_maps(&["a"]).await?;
    served.settle(&path).await?;

    for query in [
        "watch=true".to_owned(),
        format!("watch=true&resourceVersion={start}"),
    ] {
        let age = async || {
            let mut watch = tables
                .proxy
                .watch(&format!("{path}?{query}"))
                .await?
                .hit()?;
            anyhow::Ok(watch.event().await?.object["rows"][0]["cells"][2].take())
        };
        let first = age().await?;
        eventually("a greater age", || async {
            wait_for!(age().await? != first, "{query}: still {first}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}
