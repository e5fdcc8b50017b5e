//! The Helm chart, and docs/shared-service.md.

mod customary;
pub(crate) mod release;
mod roles;
mod upgrades;
mod values;

use self::release::{Release, passes_the_check};
use crate::{
    cluster::{Cluster, NODE},
    container::Container,
    pod::Pod,
    source::{self, Json},
};
use anyhow::{Result, ensure};
use informerd_tests::{
    Client, Ran, eventually,
    rbac::{Grant, rule},
    samples::{CRDS, Widgets},
};
use serde_json::{Value, json};
use std::fs;

const GUIDE: &str = "docs/shared-service.md";

/// Where the guide's clients find informerd.
const HOST: &str = "informerd.informerd.svc";

#[tokio::test]
async fn the_guide_installs_a_service_that_gives_callers_hits() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let (shell, admin) = (cluster.shell()?, cluster.admin());
    let account = "kubectl create namespace billing; kubectl create sa default -n billing";
    shell.run(account).await?;
    let (user, right) = (
        "system:serviceaccount:billing:default",
        rule(&["list"], &["services"]),
    );
    Grant::new(&admin, user, Some("billing"), right).await?;

    shell.follow(GUIDE, "Install").await?;
    // Its files are from before the next upgrade, and the clients' from after it.
    let replica = Pod::schedule("informerd", "ReplicaSet").await?;
    shell.follow(GUIDE, "Clients").await?;
    let mut clients = Vec::new();
    for manifest in source::blocks(GUIDE, "Clients", "yaml")? {
        shell.dir.write("client.yaml", manifest)?;
        shell.run("kubectl create --filename client.yaml").await?;
        clients.push(Pod::schedule("billing", "").await?);
    }
    assert_eq!(clients.len(), 2);
    let authority = fs::read_to_string(shell.dir.join("informerd-ca.crt"))?;

    let serves = async |mut pod: Pod, per_node: bool| {
        pod.run().await?;
        passes_the_check(&pod).await?;

        let service = "/api/v1/namespaces/informerd/services/informerd";
        let service = &admin.read(service).await?["spec"];
        assert!(selects(&service["selector"], &pod.object));
        assert_eq!(service["sessionAffinity"], "ClientIP");
        assert_eq!(service["internalTrafficPolicy"] == "Local", per_node);
        let node = pod
            .container("informerd")?
            .env
            .remove("INFORMERD_NODE_NAME");
        assert_eq!(node.as_deref(), per_node.then_some(NODE));

        assert_eq!(service["ports"][0]["port"], 443);
        let port = pod.port(service["ports"][0]["targetPort"].text())?;
        for client in &clients {
            let allowed = kubectl(client, port, "get services -v=8").await?;
            allowed.said(0, "Cache-Status: informerd; hit")?;
            kubectl(client, port, "get pods")
                .await?
                .said(1, "Forbidden")?;
        }
        let outside =
            Client::builder(&format!("https://127.0.0.1:{port}")).trust(authority.clone());
        outside.build()?.get("/informerd/livez").await?.success()
    };
    serves(replica, false).await?;
    shell.follow(GUIDE, "On each node").await?;
    serves(Pod::schedule("informerd", "DaemonSet").await?, true).await?;
    cluster.refuses_lax_pods("informerd", "informerd").await
}

/// Runs kubectl in a client's pod. Nothing routes the Service's port 443, so it becomes `port`.
async fn kubectl(client: &Pod, port: u16, args: &str) -> Result<Ran> {
    let mut container = Container {
        args: args.split(' ').map(str::to_owned).collect(),
        hosts: vec![HOST.into()],
        ..client.container("app")?
    };
    for value in container.env.values_mut().filter(|it| *it == "443") {
        *value = port.to_string();
    }
    client.fill_volumes().await?;
    let file = client.dir.join("informerd/kubeconfig");
    if let Ok(kubeconfig) = fs::read_to_string(&file) {
        let moved = kubeconfig.replace(&format!("{HOST}:443"), &format!("{HOST}:{port}"));
        fs::write(file, moved)?;
    }
    container.run(&client.dir).await
}

#[tokio::test]
async fn the_role_covers_namespaces_custom_types_and_topology() -> Result<()> {
    let release = Release::new().await?;
    let (cluster, own) = (release.cluster, &release.namespace);
    let other = cluster.namespace().await?;
    let widgets = Widgets::install(&cluster.admin(), "Namespaced").await?;
    let resources = json!([
        "nodes",
        "deployments.v1.apps",
        format!("*.{}", widgets.group),
        {"name": "configmaps", "namespaces": [other]},
    ]);
    let config = json!({"resources": resources, "namespaces": [own], "serviceTopology": true});
    let values = json!({"kind": "DaemonSet", "config": config});
    let pod = release.install(values, "DaemonSet").await?;
    passes_the_check(&pod).await?;

    let client = release.admin_client(&pod).await?;
    for path in [
        "/api/v1/nodes".to_owned(),
        widgets.within(own),
        format!("/apis/apps/v1/namespaces/{own}/deployments"),
        format!("/api/v1/namespaces/{other}/configmaps"),
        format!("/api/v1/namespaces/{own}/endpoints"),
    ] {
        client.get(&path).await?.success()?.hit()?;
    }
    Ok(())
}

#[tokio::test]
async fn only_the_named_users_certificates_work() -> Result<()> {
    let release = Release::new().await?;
    let ca = release.create_certificate("tls").await?;
    let values = json!({
        "tls": {"secretName": "tls", "ca": ca, "clientCAConfigMap": "kube-root-ca.crt"},
        "rbac": {"impersonate": {"users": ["dora"], "groups": ["staff"]}},
    });
    let pod = release.install(values, "ReplicaSet").await?;

    let authority = release.cluster.control_plane.authority();
    let list = async |user, group| {
        let identity = authority.client(user, group)?;
        let client = release.client(&pod).await?.identity(identity).build()?;
        client.get("/api/v1/pods").await
    };
    for user in ["dora", "emil"] {
        let right = rule(&["list"], &["pods"]);
        Grant::new(&release.cluster.admin(), user, None, right).await?;
    }
    list("dora", "staff").await?.success()?.hit()?;
    list("emil", "staff").await?.code(403)?;
    list("dora", "system:masters").await?.code(403)?;
    Ok(())
}

#[tokio::test]
async fn the_optional_objects_find_the_pod() -> Result<()> {
    let release = Release::new().await?;
    let admin = release.cluster.admin();
    stand_in_crd(&admin, "cert-manager.io", "Certificate").await?;
    stand_in_crd(&admin, "monitoring.coreos.com", "ServiceMonitor").await?;
    stand_in_crd(&admin, "monitoring.coreos.com", "PrometheusRule").await?;
    // The Secret that cert-manager would make.
    release.create_certificate("informerd-tls").await?;
    let values = json!({
        "tls": {
            "certManager": {"issuerRef": {"name": "internal"}},
            "clientCAConfigMap": "kube-root-ca.crt",
        },
        "rbac": {"impersonate": {"users": ["*"], "groups": ["*"]}},
        "networkPolicy": {"enabled": true, "scrapers": []},
        "serviceMonitor": {"enabled": true},
        "prometheusRule": {"enabled": true, "labels": {"release": "prometheus"}},
        "podLabels": {"team": "platform", "app.kubernetes.io/name": "ignored"},
        "tolerations": [{"operator": "Exists"}],
    });
    let pod = release.install(values, "ReplicaSet").await?;
    passes_the_check(&pod).await?;
    assert_eq!(pod.object["metadata"]["labels"]["team"], "platform");
    assert_eq!(
        pod.object["spec"]["tolerations"],
        json!([{"operator": "Exists"}])
    );

    let namespace = &release.namespace;
    let read = |api, object| release.read(api, object);
    let certificate = read("/apis/cert-manager.io/v1", "certificates/informerd").await?;
    let volume = pod.object["spec"]["volumes"].named("tls")?;
    assert_eq!(
        certificate["spec"]["secretName"],
        volume["secret"]["secretName"]
    );
    let names = certificate["spec"]["dnsNames"].texts();
    assert!(names.contains(&format!("informerd.{namespace}.svc")));

    let budget = read("/apis/policy/v1", "poddisruptionbudgets/informerd").await?;
    assert!(selects(
        &budget["spec"]["selector"]["matchLabels"],
        &pod.object
    ));

    let policy = read("/apis/networking.k8s.io/v1", "networkpolicies/informerd").await?;
    assert!(selects(
        &policy["spec"]["podSelector"]["matchLabels"],
        &pod.object
    ));
    let only_clients = json!([{
        "from": [{"namespaceSelector": {}}],
        "ports": [{"port": "https", "protocol": "TCP"}],
    }]);
    assert_eq!(policy["spec"]["ingress"], only_clients);

    let alerts = read(
        "/apis/monitoring.coreos.com/v1",
        "prometheusrules/informerd",
    )
    .await?;
    let expected = source::documents(&source::read("deploy/chart/files/alerts.yaml")?)?;
    assert_eq!(alerts["spec"], expected[0]);
    assert_eq!(alerts["metadata"]["labels"]["release"], "prometheus");

    let monitor = read(
        "/apis/monitoring.coreos.com/v1",
        "servicemonitors/informerd",
    )
    .await?;
    let (monitor, services) = (&monitor["spec"], read("/api/v1", "services").await?);
    let mut services = services["items"].items().to_vec();
    services.retain(|it| selects(&monitor["selector"]["matchLabels"], it));
    ensure!(services.len() == 1, "it selects {services:?}");
    let (service, endpoint) = (&services[0], &monitor["endpoints"][0]);
    assert!(selects(&service["spec"]["selector"], &pod.object));
    let job = &service["metadata"]["labels"][monitor["jobLabel"].text()];
    assert_eq!(job, "informerd");
    let port = &service["spec"]["ports"].named(endpoint["port"].text())?["targetPort"];
    let scraped = pod.get(port.text(), endpoint["path"].text()).await?;
    assert!(scraped.text().contains("informerd_ready 1"), "{scraped}");
    Ok(())
}

fn selects(selector: &Value, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    selector.entries().count() > 0 && selector.entries().all(|(key, value)| labels[key] == *value)
}

/// One that takes any content.
async fn stand_in_crd(admin: &Client, group: &str, kind: &str) -> Result<()> {
    let plural = format!("{}s", kind.to_lowercase());
    let group = group.to_owned();
    let path = format!("/apis/{group}/v1/{plural}");
    let name = format!("{plural}.{group}");
    let mut crd = Widgets { group }.definition("Namespaced");
    crd["metadata"]["name"] = name.into();
    crd["spec"]["names"] = json!({"plural": plural, "kind": kind});
    admin.create(CRDS, &crd).await?;
    eventually("the CRD to be served", || admin.read(&path)).await?;
    Ok(())
}
