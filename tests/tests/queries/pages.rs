//! The web pages under `/informerd/page/`.

mod browser;

use self::browser::Browser;
use anyhow::{Result, ensure};
use informerd_tests::{
    Client, Credentials, Informerd, OrWait, Scratch, User, eventually, fixture::Fixture, free_port,
    nginx, samples, wait_for,
};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::ops::Range;

const HOSTILE: &str = r#""><img src=x><script>alert(1)</script>"#;
const SETTINGS: &str = "currency: EUR\npool: 20\ntimeout: 5s\n";

fn pod(name: &str, node: &str, owner: &Value, is_crashing: bool) -> Value {
    let mut pod = samples::pod(name, json!({"app": "checkout"}));
    pod["metadata"]["ownerReferences"] = owned_by(owner);
    pod["spec"] = owner["spec"]["template"]["spec"].clone();
    pod["spec"]["nodeName"] = node.into();
    let container = match is_crashing {
        true => json!({
            "name": "main", "ready": false, "restartCount": 7,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "Error", "exitCode": 1}},
        }),
        false => {
            json!({"name": "main", "ready": true, "restartCount": 0, "state": {"running": {}}})
        }
    };
    let ready = if is_crashing { "False" } else { "True" };
    let ready = json!({"type": "Ready", "status": ready, "lastTransitionTime": Timestamp::now().to_string()});
    pod["status"] =
        json!({"phase": "Running", "conditions": [ready], "containerStatuses": [container]});
    pod
}

fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
    }])
}

/// The Deployment `checkout`, with two of its three pods crashing, two ConfigMaps and a Service.
async fn stage(fixture: &Fixture<'_>) -> Result<()> {
    let admin = &fixture.admin;
    let settings = json!({"metadata": {"name": "settings"}, "data": {"app.yaml": SETTINGS}});
    let maps = [settings, samples::config_map("prices", json!({}))];
    fixture.fill(&fixture.core("configmaps"), maps).await?;
    let spec =
        json!({"selector": {"app": "checkout"}, "ports": [{"port": 80}], "clusterIP": "None"});
    let service = json!({"metadata": {"name": "till"}, "spec": spec});
    admin.create(&fixture.core("services"), &service).await?;

    let mut workload = samples::deployment("checkout");
    workload["spec"]["replicas"] = 3.into();
    let volume = |name| json!({"name": name, "configMap": {"name": name}});
    workload["spec"]["template"]["spec"]["volumes"] = ["settings", "prices"].map(volume).into();
    let mut owner = Value::Null;
    for (resource, name) in [("deployments", "checkout"), ("replicasets", "checkout-7d")] {
        let path = fixture.path("/apis/apps/v1", resource);
        workload["metadata"]["name"] = name.into();
        owner = admin.create(&path, &workload).await?;
        workload["metadata"]["ownerReferences"] = owned_by(&owner);
        let status = json!({"status": {
            "observedGeneration": 1, "replicas": 3, "updatedReplicas": 3, "readyReplicas": 1, "availableReplicas": 1,
        }});
        admin
            .patch(&format!("{path}/{name}/status"), &status)
            .await?;
    }
    let pods = [
        ("a", "node-1", false),
        ("b", "node-1", true),
        ("c", "node-2", true),
    ];
    let pods = pods.map(|(it, node, is_crashing)| {
        pod(&format!("checkout-7d-{it}"), node, &owner, is_crashing)
    });
    fixture.fill(&fixture.core("pods"), pods).await?;

    let pod = admin.read(&fixture.core("pods/checkout-7d-b")).await?;
    let mut about = owned_by(&pod)[0].take();
    about["namespace"] = fixture.namespace.clone().into();
    let event = json!({
        "metadata": {"name": "warning"}, "involvedObject": about, "type": "Warning", "count": 7,
        "reason": "BackOff", "message": HOSTILE, "lastTimestamp": Timestamp::now().to_string(),
    });
    admin.create(&fixture.core("events"), &event).await?;
    Ok(())
}

/// An edit of one ConfigMap, the deletion of the other, and a change of a pod's status.
async fn break_it(fixture: &Fixture<'_>, writer: &Client, prefix: &str) -> Result<()> {
    let path = |rest| format!("{prefix}{}", fixture.core(rest));
    let edit = json!({"data": {"app.yaml": SETTINGS.replace("20", HOSTILE)}});
    let edited = path("configmaps/settings?fieldManager=kubectl-edit");
    writer.patch(&edited, &edit).await?;
    writer.delete(&path("configmaps/prices")).await?;
    let status = json!({"status": {"podIP": "10.0.0.9"}});
    writer
        .patch(&path("pods/checkout-7d-a/status"), &status)
        .await?;
    Ok(())
}

/// All behind a gateway's path, in a context whose name must be escaped.
#[tokio::test]
async fn a_visitor_goes_from_the_status_to_the_write_that_broke_a_workload() -> Result<()> {
    const CONTEXT: &str = "eks:cluster/<img>&prod";
    let (fixture, files) = (Fixture::new().await?, Scratch::new()?);
    stage(&fixture).await?;
    let token = Credentials::Token(fixture.control_plane.token(User::Admin));
    let mut kubeconfig = fixture.control_plane.kubeconfig(token).to_json();
    let current = kubeconfig["contexts"][0].clone();
    kubeconfig["contexts"] = json!([current, {"name": CONTEXT, "context": current["context"]}]);
    let builder = fixture.informerd().without_kubeconfig().arg("--kubeconfig");
    let builder = builder.arg(files.write("kubeconfig", kubeconfig.to_string())?);
    let builder = builder.args(["--contexts=*", "--allow-writes", "--record"]);
    let informerd = builder.arg(files.join("record")).start().await?;
    let (port, behind) = (free_port()?, informerd.url());
    let server = format!(
        "server {{ listen 127.0.0.1:{port}; location /gate/ {{ proxy_pass {behind}/; }} }}"
    );
    let (gateway, url) = (nginx(&files, &server)?, format!("http://127.0.0.1:{port}"));
    let through = Client::builder(&url).build()?;
    let is_up = || async { through.get("/gate/informerd/livez").await.or_wait() };
    gateway.until("nginx", is_up).await?;

    let (mut browser, namespace) = (Browser::start().await?, &*fixture.namespace);
    let prefix = "/clusters/eks:cluster%2F%3Cimg%3E&prod";
    for start in ["", "/clusters/test"] {
        browser
            .open(&format!("{url}/gate{start}/informerd/"))
            .await?;
        browser
            .click(CONTEXT)
            .await?
            .has(&[&format!("serves the context {CONTEXT}")])?;
    }
    let status = informerd
        .client()
        .read(&format!("{prefix}/informerd/status"))
        .await?;
    assert_eq!(status["caches"], json!([]));

    browser.click("Problems").await?.has(&[CONTEXT])?;
    let problems = browser.submit("namespace", namespace).await?;
    problems
        .has(&["Deployment checkout", "CrashLoopBackOff"])?
        .lacks("checkout-7d-a")?;
    browser.look("problems").await?;
    browser
        .click("checkout")
        .await?
        .has(&["ConfigMap prices"])?
        .lacks("Missing ConfigMap")?;
    break_it(&fixture, &informerd.client(), prefix).await?;

    browser.click("Search").await?;
    browser
        .submit("q", HOSTILE)
        .await?
        .has(&["Nothing matches"])?;
    let found = browser.submit("q", "CHECKOUT").await?;
    found.has(&["Pod checkout-7d-c", "label app=checkout"])?;
    browser.look("search").await?;
    browser.submit("types", "deploy").await?.lacks("Pod")?;
    let added = format!("+ pool: {HOSTILE}");
    browser.click("checkout").await?.has(&[
        "Node node-2 × Failed Pod checkout-7d-c",
        "× Missing ConfigMap prices",
        "Service till",
        &format!("BackOff: {HOSTILE} (7 times)"),
        "ConfigMap settings changed by admin with kubectl-edit",
        &added,
    ])?;
    browser.look("object").await?;
    let pod = browser.click("checkout-7d-b").await?;
    pod.has(&["Owners", "ReplicaSet checkout-7d"])?;
    let deleted = "ConfigMap prices deleted by admin";
    browser
        .click("prices")
        .await?
        .has(&[deleted])?
        .lacks("settings")?;

    let changes = browser.click("Changes").await?;
    changes
        .has(&[
            "2 changes. Folded away: 1 change",
            deleted,
            "- pool: 20",
            &added,
        ])?
        .lacks("10.0.0.9")?;
    browser.look("changes").await?;
    browser
        .click("Show all")
        .await?
        .has(&["3 changes.", "10.0.0.9"])?;
    browser.submit("name", "settings").await?;
    browser
        .click("1 change from")
        .await?
        .has(&["1 change.", &added])?;
    browser
        .submit("since", HOSTILE)
        .await?
        .has(&["(400): since can't be used"])?;

    browser.click("Changes").await?;
    let past = "This is the past";
    browser
        .click("just before")
        .await?
        .has(&[past, "ConfigMap prices", "Used by"])?;
    browser.look("past").await?;
    browser
        .click("Problems")
        .await?
        .has(&[past, CONTEXT, "Deployment checkout"])?;
    browser
        .click("Changes")
        .await?
        .has(&[past, &added])?
        .lacks(deleted)?;
    browser
        .click("just before")
        .await?
        .has(&[past, "ConfigMap settings"])?;
    browser.submit("at", "2020-01-01 12:00").await?.has(&[
        past,
        "Not recorded (410)",
        "nearest",
    ])?;
    browser.look("error").await?;
    browser
        .click("Back to the present")
        .await?
        .has(&[&added])?
        .lacks(past)?;
    browser
        .submit("at", &Timestamp::now().to_string())
        .await?
        .has(&[past, &added])?;
    browser
        .click("Status")
        .await?
        .has(&[CONTEXT, "Why requests were refused"])?;
    browser.look("status").await
}

#[tokio::test]
async fn the_timeline_has_each_change_once_and_marks_a_restart() -> Result<()> {
    let (fixture, files) = (Fixture::new().await?, Scratch::new()?);
    let start = || {
        // A record belongs to one user.
        let token = Credentials::Token(fixture.control_plane.token(User::Admin));
        let builder = fixture
            .informerd()
            .kubeconfig(fixture.control_plane.kubeconfig(token));
        let builder = builder.args(["--resource=cm", "--record"]);
        builder.arg(files.join("record")).start()
    };
    let path = format!("page/changes?namespace={}", fixture.namespace);
    let create = async |informerd: &Informerd, numbers: Range<usize>| {
        let (client, count) = (informerd.client(), format!("<b>{} changes.", numbers.end));
        let maps = numbers.map(|it| samples::config_map(&format!("map-{it}"), json!({})));
        fixture.fill(&fixture.core("configmaps"), maps).await?;
        eventually("all changes", || async {
            let text = page(&client, &path, 200).await?;
            wait_for!(text.contains(&count), "{text}");
            Ok(())
        })
        .await
    };
    let first = start().await?;
    create(&first, 0..3).await?;
    first.terminate().await?;
    let informerd = start().await?;
    create(&informerd, 3..106).await?;

    let mut browser = Browser::start().await?;
    let url = format!("{}/informerd/{path}", informerd.url());
    let latest = browser.open(&url).await?.lacks("Gap")?;
    let older = browser.click("Older changes").await?;
    let older = older.has(&["Gap", "did not see configmaps"])?;
    assert_eq!(latest.count("created") + older.count("created"), 106);
    browser.look("gap").await
}

async fn page(client: &Client, path: &str, code: u16) -> Result<String> {
    let page = client
        .get(&format!("/informerd/{path}"))
        .await?
        .code(code)?;
    assert_eq!(
        page.header("content-type"),
        Some("text/html; charset=utf-8")
    );
    let policy = page.header("content-security-policy");
    ensure!(
        policy.is_some_and(|it| it.starts_with("default-src 'none'")),
        "{page}"
    );
    Ok(page.text().into_owned())
}

const PAGES: [&str; 4] = [
    "page/problems?",
    "page/changes?",
    "page/search?q=checkout&",
    "page/object?type=pod&name=checkout-7d-b&",
];

#[tokio::test]
async fn shared_mode_keeps_out_other_sites_and_hides_secrets() -> Result<()> {
    let fixture = Fixture::new().await?;
    stage(&fixture).await?;
    let secret = json!({"metadata": {"name": "key"}, "stringData": {"a": "before"}});
    fixture
        .admin
        .create(&fixture.core("secrets"), &secret)
        .await?;
    let within = format!("namespace={}", fixture.namespace);

    let served = fixture.serve("pods", &[]).await?;
    for (name, value) in [("sec-fetch-site", "cross-site"), ("host", "example.test")] {
        let foreign = served.proxy.with_header(name, value);
        for path in PAGES
            .into_iter()
            .chain(["?", "page/moment?at=1m&page=search&"])
        {
            let text = page(&foreign, &format!("{path}{within}"), 403).await?;
            ensure!(
                text.contains("header")
                    && !text.contains("checkout")
                    && !text.contains("informerd: test"),
                "{text}"
            );
        }
    }
    for (path, code, cause) in [
        ("object?type=secret&name=key", 400, "it holds Secrets"),
        ("search?q=key&types=secrets,pods", 200, "it holds Secrets"),
        ("object?type=pod&name=%3Cb%3E", 404, "&lt;b&gt;"),
        ("problems?%3Cb%3E=1", 400, "no parameter &quot;&lt;b&gt;"),
    ] {
        let text = page(&served.proxy, &format!("page/{path}&{within}"), code).await?;
        ensure!(
            text.contains(cause) && !text.contains("name=key\">key"),
            "{text}"
        );
    }
    page(&served.proxy, "page/moment?at=1m&page=//example.test", 400).await?;
    let past = "at/2026-01-01T00:00:00Z/informerd/";
    let first = served.proxy.get(&format!("/informerd/{past}")).await?;
    assert_eq!(first.header("location"), Some("page/problems"));
    let text = page(&served.proxy, &format!("{past}page/problems"), 410).await?;
    ensure!(text.contains("--record"), "{text}");

    let served = fixture.serve("secrets", &["--allow-writes"]).await?;
    let edit = json!({"data": {"a": "YWZ0ZXIx"}});
    served
        .proxy
        .patch(&fixture.core("secrets/key"), &edit)
        .await?;
    for path in ["page/changes?", "page/object?type=secret&name=key&"] {
        let text = page(&served.proxy, &format!("{path}{within}"), 200).await?;
        ensure!(
            text.contains("&lt;hidden&gt;") && !text.contains("YWZ0") && !text.contains("YmVm"),
            "{text}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_caller_sees_only_what_they_may_list() -> Result<()> {
    let fixture = Fixture::new().await?;
    stage(&fixture).await?;
    let builder = fixture.informerd();
    let served = fixture
        .for_callers(builder, "pods,configmaps,events,services")
        .await?;
    break_it(&fixture, &fixture.admin, "").await?;
    let (reader, stranger) = (fixture.account().await?, fixture.account().await?);
    let namespace = &*fixture.namespace;
    fixture
        .grant(&reader.user, &["list"], "pods", Some(namespace))
        .await?;
    let anonymous = served.informerd.client();
    let [reader, stranger] = [reader, stranger].map(|it| anonymous.with_token(&it.token));

    for path in PAGES {
        let path = format!("{path}namespace={namespace}");
        for client in [&stranger, &anonymous] {
            let text = page(client, &path, 403).await?;
            for unknown in ["Crash", "node-1", "configmaps", "informerd: test"] {
                ensure!(!text.contains(unknown), "{unknown} is in {text}");
            }
        }
        let text = page(&reader, &path, 200).await?;
        for unknown in ["pool", "till", "alert(1)", "Missing", "informerd: test"] {
            ensure!(!text.contains(unknown), "{unknown} is in {text}");
        }
    }
    let text = page(
        &reader,
        &format!("page/problems?namespace={namespace}"),
        200,
    )
    .await?;
    ensure!(
        text.contains("CrashLoopBackOff") && text.contains("you may not list it"),
        "{text}"
    );
    // Both lead on to what the caller may see.
    ensure!(
        page(&reader, "", 403)
            .await?
            .contains(r#"href="page/problems""#)
    );
    ensure!(
        page(&reader, "page/problems", 403)
            .await?
            .contains(r#"name="namespace""#)
    );
    Ok(())
}
