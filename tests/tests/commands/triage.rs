//! `informerd problems` and `inspect`.

use crate::support::{Shell, UNPRINTABLE, owned_by, pod, without_ages, without_times, words};
use anyhow::Result;
use informerd_tests::{OrWait, Scratch, eventually, fixture::Fixture, samples, wait_for};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

/// A pod that has waited for its image for a day.
pub(crate) fn unpullable(name: &str, node: &str, message: &str) -> Value {
    let mut pod = pod(name, node, 0);
    let waiting = json!({"reason": "ImagePullBackOff", "message": message});
    pod["status"]["containerStatuses"][0] =
        json!({"name": "main", "ready": false, "state": {"waiting": waiting}});
    let since = format!("{:.0}", Timestamp::now() - 24.hours());
    pod["status"]["conditions"] =
        json!([{"type": "Ready", "status": "False", "lastTransitionTime": since}]);
    pod
}

/// The Deployment `checkout`, of whose three pods two can't pull their image. They use the
/// ConfigMap `settings`, and `absent`, which doesn't exist.
pub(crate) async fn failing_checkout() -> Result<Fixture<'static>> {
    let fixture = Fixture::new().await?;
    let (admin, deployments) = (&fixture.admin, fixture.path("/apis/apps/v1", "deployments"));
    let checkout = samples::deployment("checkout");
    let checkout = admin.create(&deployments, &checkout).await?;
    let pods = [
        unpullable("checkout-0", "a", "no such tag"),
        unpullable("checkout-1", "b", "no such tag"),
        pod("checkout-2", "b", 0),
    ];
    let pods = pods.map(|mut pod| {
        let maps = ["settings", "absent"].map(|it| json!({"configMapRef": {"name": it}}));
        pod["spec"]["containers"][0]["envFrom"] = json!(maps);
        owned_by(pod, &checkout)
    });
    fixture.fill(&fixture.core("pods"), pods).await?;
    let spec = json!({"selector": {"app": "checkout"}, "clusterIP": "None"});
    for (resource, object) in [
        (
            "services",
            json!({"metadata": {"name": "front"}, "spec": spec}),
        ),
        (
            "configmaps",
            json!({"metadata": {"name": "settings"}, "data": {"pool": "10"}}),
        ),
    ] {
        admin.create(&fixture.core(resource), &object).await?;
    }
    Ok(fixture)
}

#[tokio::test]
async fn problems_has_a_row_for_each_top_owner() -> Result<()> {
    let (fixture, healthy) = (failing_checkout().await?, Fixture::new().await?);
    let lone = [unpullable("alone", "a", UNPRINTABLE)];
    fixture.fill(&fixture.core("pods"), lone).await?;
    healthy
        .fill(&healthy.core("pods"), [pod("web", "a", 0)])
        .await?;
    let informerd = fixture.informerd().start().await?;
    let (shell, namespace) = (Shell::of(&informerd)?, &fixture.namespace);
    let problems = async |args: &str| shell.run(&format!("problems -n {namespace} {args}")).await;

    let table = problems("").await?.success()?.plain()?;
    assert_eq!(
        table.words(5),
        [
            "NAME STATE REASON AFFECTED SINCE",
            "Deployment/checkout Failed ImagePullBackOff 2 24h",
            "Pod/alone Failed ImagePullBackOff - 24h",
        ]
    );
    assert!(table.stdout.contains("no such tag"), "{table:#?}");
    let wide = problems("-o wide --limit 1")
        .await?
        .said(0, "raise --limit")?;
    assert_eq!(
        wide.words(1),
        [
            "NAME",
            "Deployment/checkout",
            "Pod/checkout-0",
            "Pod/checkout-1"
        ]
    );
    let url = format!("/informerd/problems?namespace={namespace}");
    assert_eq!(
        problems("-o json").await?.plain()?.json()?,
        informerd.client().read(&url).await?
    );
    problems("--types svc")
        .await?
        .said(0, "No problems found")?;
    let none = shell
        .run(&format!("problems -n {}", healthy.namespace))
        .await?;
    assert_eq!(none.said(0, "No problems found in")?.stdout, "");
    Ok(())
}

#[tokio::test]
async fn a_type_that_is_not_seen_fails_problems_and_not_inspect() -> Result<()> {
    let fixture = failing_checkout().await?;
    let served = fixture.serve("deployments", &[]).await?;
    let (shell, namespace) = (Shell::of(&served.informerd)?, &fixture.namespace);

    let problems = shell.run(&format!("problems -n {namespace}")).await?;
    let problems = problems.refused("not covered")?;
    assert!(!problems.stderr.contains("No problems"), "{problems:#?}");
    let inspected = shell
        .run(&format!("inspect deploy/checkout -n {namespace}"))
        .await?;
    let inspected = inspected.said(0, "not covered")?;
    assert!(
        inspected.stdout.starts_with("Deployment/checkout"),
        "{inspected:#?}"
    );
    Ok(())
}

#[tokio::test]
async fn the_caches_that_inspect_starts_in_one_namespace_do_not_fail_problems_in_all() -> Result<()>
{
    let fixture = failing_checkout().await?;
    let informerd = fixture.informerd().start().await?;
    let shell = Shell::of(&informerd)?;
    let inspect = format!("inspect deploy/checkout -n {}", fixture.namespace);
    shell.run(&inspect).await?.said(0, "")?;
    eventually("the caches of all namespaces", || async {
        let problems = shell.run("problems -A --limit 1").await?;
        problems.said(0, "covered only in the namespace").or_wait()
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn inspect_leads_from_a_workload_to_the_write() -> Result<()> {
    let fixture = failing_checkout().await?;
    let informerd = fixture
        .informerd()
        .args(["--resource=cm", "--on-demand"])
        .start()
        .await?;
    let (shell, namespace) = (Shell::of(&informerd)?, &fixture.namespace);
    let inspect = async |args: &str| shell.run(&format!("inspect -n {namespace} {args}")).await;
    let settings = fixture.core("configmaps/settings?fieldManager=helm");
    let edit = json!({"data": {"pool": "0"}});
    fixture.admin.patch(&settings, &edit).await?;
    let pod = fixture.admin.read(&fixture.core("pods/checkout-0")).await?;
    let about = json!({"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": "checkout-0", "uid": pod["metadata"]["uid"]});
    let event = json!({
        "metadata": {"name": "pull"}, "involvedObject": about, "type": "Warning", "reason": "Failed",
        "message": "not found", "count": 4, "lastTimestamp": format!("{:.0}", Timestamp::now()),
    });
    fixture
        .admin
        .create(&fixture.core("events"), &event)
        .await?;

    let screen = inspect("deploy/checkout").await?.success()?.stdout;
    let screen = without_ages(&without_times(&screen)).replace(namespace, "shop");
    let expected = "\
Deployment/checkout in shop: Failed for 0s (ImagePullBackOff, 0/1 ready)
  container main: no such tag
Pods by node:
  a     Pod/checkout-0   ImagePullBackOff
  b     Pod/checkout-1   ImagePullBackOff
  b     Pod/checkout-2   Running
Uses:
  ConfigMap/absent (env)     MISSING
  ConfigMap/settings (env)
Used by:
  Service/front (selector)
Warnings:
  0s ago   Pod/checkout-0   Failed x4: not found
Changes:
  0s ago   TIME   ConfigMap/settings modified by helm
    data.pool: \"10\" -> \"0\"
";
    assert_eq!(words(&screen, usize::MAX), words(expected, usize::MAX));
    let used = inspect("cm settings").await?.success()?;
    assert!(
        used.stdout.contains("Used by:\n  Deployment/checkout"),
        "{used:#?}"
    );
    inspect("deploy/absent")
        .await?
        .refused(r#"No deploy "absent" found"#)?;
    inspect("deploy").await?.refused("name the object")?;

    let edit = json!({"data": {"pool": UNPRINTABLE}});
    fixture.admin.patch(&settings, &edit).await?;
    inspect("deploy/checkout").await?.success()?.plain()?;
    Ok(())
}

#[tokio::test]
async fn ages_count_to_the_moment_that_is_read() -> Result<()> {
    let (fixture, record) = (Fixture::new().await?, Scratch::new()?);
    let mut broken = unpullable("web", "a", "no such tag");
    let since = Timestamp::from_second(Timestamp::now().as_second())?;
    broken["status"]["conditions"][0]["lastTransitionTime"] = since.to_string().into();
    fixture.fill(&fixture.core("pods"), [broken]).await?;
    let builder = fixture.informerd().args(["--resource=pods", "--record"]);
    let informerd = builder.arg(record.join("record")).start().await?;
    let then = Timestamp::now();
    fixture
        .admin
        .delete(&fixture.core("pods/web?gracePeriodSeconds=0"))
        .await?;
    eventually("a later second", async || {
        wait_for!(Timestamp::now() > then + 1.second());
        Ok(())
    })
    .await?;

    let age = format!("{}s", then.duration_since(since).as_secs());
    let (shell, namespace) = (Shell::of(&informerd)?, &fixture.namespace);
    let at = async |args: &str| {
        shell
            .run(&format!("{args} -n {namespace} --at {then}"))
            .await
    };
    let problems = at("problems").await?.said(1, "not covered")?;
    assert_eq!(
        problems.words(5)[1],
        format!("Pod/web Failed ImagePullBackOff - {age}")
    );
    let inspected = at("inspect pod/web").await?.success()?;
    assert!(
        inspected.stdout.contains(&format!("Failed for {age} ")),
        "{inspected:#?}"
    );
    Ok(())
}
