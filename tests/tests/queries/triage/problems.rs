use super::{inspecting, rows, settled, stage};
use crate::support::{covered, skipped};
use anyhow::Result;
use informerd_tests::{ControlPlane, Scratch, eventually, fixture::Fixture, samples, source::Json};
use jiff::Timestamp;

const WHY: &[&str] = &["state", "reason"];

/// The rows for these objects, from an instance that has cached nothing before.
async fn problems_of(yaml: &str) -> Result<Vec<String>> {
    let fixture = Fixture::new().await?;
    stage(&fixture, yaml).await?;
    let informerd = fixture.informerd().start().await?;
    let query = format!("problems?namespace={}", fixture.namespace);
    Ok(rows(
        &settled(&informerd.client(), &query).await?["items"],
        WHY,
    ))
}

#[tokio::test]
async fn a_failure_that_has_been_made_up_for_is_no_problem() -> Result<()> {
    let objects = "
- {is: CronJob/recovered, status: {lastSuccessfulTime: $LATER}}
- {is: Job/recovered-1, owner: CronJob/recovered, status: $JOB_FAILED}
- {is: Pod/recovered-1-a, owner: Job/recovered-1, status: $EVICTED}
- {is: CronJob/relapsed, status: {lastSuccessfulTime: $OLD}}
- {is: Job/relapsed-1, owner: CronJob/relapsed, status: $JOB_FAILED}
- {is: Job/retried, status: $JOB_DONE}
- {is: Pod/retried-a, owner: Job/retried, status: $EVICTED}
- {is: Deployment/replaced}
- {is: ReplicaSet/replaced-1, owner: Deployment/replaced}
- {is: Pod/replaced-1-a, owner: ReplicaSet/replaced-1, status: $EVICTED}
- {is: ReplicaSet/rejected}
- {is: Pod/rejected-a, owner: ReplicaSet/rejected, status: $EVICTED}
- {is: Pod/rejected-b, owner: ReplicaSet/rejected, status: $EVICTED}
- {is: Pod/rejected-c, owner: ReplicaSet/rejected, status: $EVICTED}
- {is: Pod/alone, status: $EVICTED}";
    let expected = [
        "ReplicaSet/rejected Failed Evicted",
        "CronJob/relapsed Failed DeadlineExceeded",
        "Pod/alone Failed Evicted",
    ];
    assert_eq!(problems_of(objects).await?, expected);
    Ok(())
}

#[tokio::test]
async fn a_type_that_is_named_may_be_between_the_top_owner_and_the_pod() -> Result<()> {
    let fixture = Fixture::new().await?;
    let objects = "
- {is: CronJob/nightly}
- {is: Job/nightly-1, owner: CronJob/nightly}
- {is: Pod/nightly-1-a, owner: Job/nightly-1, status: $EVICTED}";
    stage(&fixture, objects).await?;
    let informerd = fixture.informerd().start().await?;
    let query = format!("problems?namespace={}&types=jobs", fixture.namespace);
    let answer = settled(&informerd.client(), &query).await?;
    assert_eq!(
        rows(&answer["items"], WHY),
        ["CronJob/nightly Failed Evicted"]
    );
    Ok(())
}

#[tokio::test]
async fn a_warning_counts_once_it_repeats_and_until_there_is_progress() -> Result<()> {
    let objects = "
- {is: StatefulSet/refused}
- {is: Event/a, about: StatefulSet/refused, reason: FailedCreate, message: one, count: 2}
- {is: Event/b, about: StatefulSet/refused, reason: FailedCreate, message: another}
- {is: CronJob/refused}
- {is: Event/h, about: CronJob/refused, reason: FailedCreate, count: 3}
- {is: StatefulSet/once}
- {is: Event/c, about: StatefulSet/once, reason: FailedCreate}
- {is: StatefulSet/long-ago}
- {is: Event/d, about: StatefulSet/long-ago, reason: FailedCreate, count: 9, lastTimestamp: $OLD}
- {is: StatefulSet/mended}
- {is: Event/e, about: StatefulSet/mended, reason: FailedCreate, count: 9}
- {is: Event/f, about: StatefulSet/mended, reason: SuccessfulCreate, type: Normal, lastTimestamp: $LATER}
- {is: StatefulSet/namesake}
- {is: Event/g, reason: FailedCreate, count: 9, involvedObject: {kind: StatefulSet, namespace: $NS, name: namesake, uid: another}}";
    assert_eq!(
        problems_of(objects).await?,
        [
            "CronJob/refused Failed FailedCreate",
            "StatefulSet/refused Failed FailedCreate"
        ]
    );
    Ok(())
}

#[tokio::test]
async fn a_service_is_a_problem_if_nothing_would_make_its_pods() -> Result<()> {
    let objects = "
- {is: Deployment/resting, spec: {replicas: 0}}
- {is: Service/resting, spec: {selector: {app: resting}}}
- {is: ReplicaSet/former, owner: Deployment/resting, spec: {replicas: 0}}
- {is: Service/left-behind, spec: {selector: {app: former}}}
- {is: Service/manual}
- {is: Service/alias, spec: {type: ExternalName, externalName: example.test, clusterIP: '', selector: {a: b}}}";
    assert_eq!(
        problems_of(objects).await?,
        ["Service/left-behind Degraded NoMatchingPods"]
    );
    Ok(())
}

#[tokio::test]
async fn a_custom_kind_is_judged_by_its_conditions_once_it_is_cached() -> Result<()> {
    let fixture = Fixture::new().await?;
    let objects = "
- {is: Widget/well, status: {conditions: [{type: Ready, status: 'True'}]}}
- {is: Widget/silent}
- {is: Widget/unready, status: {conditions: [{type: Ready, status: 'False', reason: NoPaint, message: it is bare, lastTransitionTime: $OLD}]}}
- {is: Widget/top}
- {is: Widget/middle, owner: Widget/top}
- {is: Pod/part, owner: Widget/middle, status: $CRASHING}";
    stage(&fixture, objects).await?;
    let informerd = fixture.informerd().start().await?;
    let (client, widgets) = (informerd.client(), fixture.widgets().await?.resource());
    let query = format!("problems?namespace={}", fixture.namespace);

    // The pod names its owner, but only that owner names the next.
    let before = settled(&client, &query).await?;
    assert_eq!(
        rows(&before["items"], WHY),
        ["Widget/middle Failed CrashLoopBackOff"]
    );
    assert_eq!(skipped(&before), ["* not-cached"]);

    let named = settled(&client, &format!("{query}&types={widgets}")).await?;
    assert_eq!(named["complete"], true, "{named:#}");
    for answer in [named, settled(&client, &query).await?] {
        let expected = [
            "Widget/top Failed CrashLoopBackOff",
            "Widget/unready Degraded NoPaint",
        ];
        assert_eq!(rows(&answer["items"], WHY), expected);
        let unready = &answer["items"][1];
        assert_eq!(
            [&unready["message"], &unready["since"]],
            ["it is bare", "2020-01-01T00:00:00Z"]
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_worst_come_first_and_all_from_the_caches() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let fixture = Fixture::on(&control_plane).await?;
    let objects = "
- {is: Node/well, spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: 'True'}]}}
- {is: Node/full, status: {conditions: [{type: DiskPressure, status: 'True'}]}}
- {is: Node/lost, status: {conditions: [{type: Ready, status: Unknown, reason: NodeStatusUnknown}]}}
- {is: Pod/static, owner: Node/well, status: $CRASHING}
- {is: Service/empty, spec: {selector: {a: b}}}
- {is: Deployment/web, status: {replicas: 1, updatedReplicas: 1}}
- {is: ReplicaSet/web-1, owner: Deployment/web}
- {is: Pod/web-1-a, owner: ReplicaSet/web-1, status: $CRASHING}
- {is: Pod/web-1-b, owner: ReplicaSet/web-1, status: $NO_IMAGE}
- {is: Pod/web-1-c, owner: ReplicaSet/web-1, status: $NO_IMAGE}
- {is: Pod/web-1-d, owner: ReplicaSet/web-1, status: $RUNNING}";
    stage(&fixture, objects).await?;
    let informerd = fixture.informerd().start().await?;
    let client = informerd.client();
    let all = [
        "Node/lost Failed NotReady",
        "Deployment/web Failed ErrImagePull",
        "Pod/static Failed CrashLoopBackOff",
        "Node/full Degraded DiskPressure",
        "Service/empty Degraded NoMatchingPods",
    ];
    let answer = settled(&client, "problems").await?;
    assert_eq!(rows(&answer["items"], WHY), all);
    assert_eq!(
        rows(&answer["items"][1]["affected"], &[]),
        ["Pod/web-1-a", "Pod/web-1-b", "Pod/web-1-c"]
    );
    let started = "cronjobs.batch daemonsets.apps deployments.apps events jobs.batch nodes \
        persistentvolumeclaims pods replicasets.apps services statefulsets.apps";
    assert_eq!(covered(&answer).join(" "), started);
    let inspect = inspecting(&fixture, "Deployment/web");
    settled(&client, &inspect).await?;

    let audit = control_plane.audit().since_now();
    for (parameters, expected) in [
        ("limit=2", vec![0, 1]),
        ("types=no", vec![0, 3]),
        ("types=pods", vec![1, 2]),
        ("types=deploy,svc", vec![1, 4]),
        (&format!("namespace={}", fixture.namespace), vec![1, 2, 4]),
        ("namespace=default", vec![]),
    ] {
        let answer = settled(&client, &format!("problems?{parameters}")).await?;
        let expected = Vec::from_iter(expected.into_iter().map(|it| all[it]));
        assert_eq!(rows(&answer["items"], WHY), expected, "{parameters}");
        assert_eq!(answer["truncated"], parameters == "limit=2");
    }
    settled(&client, &inspect).await?;
    // A proof of freshness may fall due, and is no read of objects.
    let mut reads = audit.by_user(informerd.user())?;
    reads.retain(|it| {
        it.object_ref.is_some()
            && it.verb != "watch"
            && !it.uri.contains("limit=1&")
            && !it.uri.ends_with("limit=1")
    });
    assert!(reads.is_empty(), "{reads:#?}");

    let tree = &settled(&client, &inspect.replace("inspect", "tree")).await?["items"][0];
    assert_eq!(tree["status"], "Starting, 0/1 ready");
    let pods = tree["children"][0]["children"].items().iter();
    let statuses = Vec::from_iter(pods.map(|it| it["status"].text()));
    assert_eq!(
        statuses,
        [
            "CrashLoopBackOff",
            "ErrImagePull",
            "ErrImagePull",
            "Running"
        ]
    );

    for (query, code, text) in [
        ("problems?types=pdos", 400, "pdos"),
        ("problems?limit=0", 400, "limit"),
        ("problems?name=web", 400, "name"),
        ("inspect?type=deploy&name=web", 400, "namespace"),
        ("inspect?type=nodes&name=absent", 404, "absent"),
    ] {
        let refusal = client
            .get(&format!("/informerd/{query}"))
            .await?
            .code(code)?;
        assert!(refusal.text().contains(text), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn what_is_not_cached_is_named_and_never_taken_for_absent() -> Result<()> {
    let fixture = Fixture::new().await?;
    let objects = "
- {is: Service/unseen, spec: {selector: {app: web}}}
- {is: Deployment/web, spec: {template: {spec: {serviceAccountName: lost}}}}
- {is: Service/maybe, spec: {selector: {a: b}}}";
    stage(&fixture, objects).await?;
    let served = fixture.serve("services,deployments", &[]).await?;
    let query = format!("problems?namespace={}", fixture.namespace);
    let problems = settled(&served.proxy, &query).await?;
    assert_eq!(rows(&problems["items"], WHY), [""; 0]);
    let inspected = settled(&served.proxy, &inspecting(&fixture, "Deployment/web")).await?;
    let related = rows(&inspected["items"][0]["related"], &["state"]);
    assert_eq!(
        related,
        ["ServiceAccount/lost Unknown", "Service/unseen Current"]
    );
    for answer in [problems, inspected] {
        let pods = answer["skipped"]
            .items()
            .iter()
            .find(|it| it["type"] == "pods");
        assert!(pods.is_some_and(|it| it["named"] == true), "{answer:#}");
    }
    Ok(())
}

#[tokio::test]
async fn a_past_moment_has_its_own_problems_relations_and_changes() -> Result<()> {
    let (fixture, record) = (Fixture::new().await?, Scratch::new()?);
    let objects = "
- {is: ConfigMap/settings}
- {is: Deployment/web, spec: {template: {spec: {volumes: [{name: a, configMap: {name: settings}}]}}}}
- {is: Pod/web-a, owner: Deployment/web, status: $CRASHING}";
    stage(&fixture, objects).await?;
    let builder =
        fixture
            .informerd()
            .args(["--resource=deploy,pods,cm", "--allow-writes", "--record"]);
    let informerd = builder.arg(record.join("record")).start().await?;
    let (client, settings) = (informerd.client(), fixture.core("configmaps/settings"));
    // A read waits for the writes that went through the instance.
    let moment = async || {
        for collection in ["configmaps", "pods"] {
            let path = fixture.core(collection);
            eventually(&path, || async { client.get(&path).await?.hit() }).await?;
        }
        anyhow::Ok(format!("at/{}/informerd/", Timestamp::now()))
    };
    client.patch(&settings, &samples::change()).await?;
    let then = moment().await?;
    client.delete(&settings).await?;
    client.delete(&fixture.core("pods/web-a")).await?;
    let later = moment().await?;

    for (at, problems, related, changes) in [
        (
            &*then,
            &["Deployment/web Failed CrashLoopBackOff"][..],
            &["Pod/web-a Failed", "ConfigMap/settings Current"][..],
            &["ConfigMap/settings MODIFIED"][..],
        ),
        (
            &later,
            &[],
            &["ConfigMap/settings Missing"],
            &["ConfigMap/settings DELETED", "ConfigMap/settings MODIFIED"],
        ),
        (
            "",
            &[],
            &["ConfigMap/settings Missing"],
            &["ConfigMap/settings DELETED", "ConfigMap/settings MODIFIED"],
        ),
    ] {
        let answer = settled(
            &client,
            &format!("{at}problems?namespace={}", fixture.namespace),
        )
        .await?;
        assert_eq!(rows(&answer["items"], WHY), problems, "{at}");
        let reason = if at.is_empty() {
            "not-cached"
        } else {
            "not-recorded"
        };
        assert!(
            skipped(&answer).contains(&format!("events {reason}")),
            "{answer:#}"
        );
        let answer = settled(
            &client,
            &format!("{at}{}", inspecting(&fixture, "Deployment/web")),
        )
        .await?;
        assert_eq!(
            rows(&answer["items"][0]["related"], &["state"]),
            related,
            "{at}"
        );
        assert_eq!(
            rows(&answer["items"][0]["changes"], &["type"]),
            changes,
            "{at}"
        );
    }
    client
        .get("/informerd/at/2020-01-01T00:00:00Z/informerd/problems")
        .await?
        .code(410)?;
    Ok(())
}
