//! The Helm chart, and docs/shared-service.md.

mod customary;
mod guide;
pub(crate) mod release;
mod routing;
mod upgrades;
mod volumes;

use self::release::{Release, passes_the_check, selects};
use anyhow::{Result, ensure};
use informerd_tests::{
    Client, eventually,
    rbac::{Account, Grant, rule},
    samples::{CRDS, Widgets},
    source::{self, Json},
};
use serde_json::json;

#[tokio::test]
async fn the_role_covers_namespaces_custom_types_and_topology() -> Result<()> {
    let release = Release::new().await?;
    let (node, own) = (release.node, &release.namespace);
    let other = node.namespace("restricted").await?;
    let widgets = Widgets::install(&node.admin(), "Namespaced").await?;
    let resources = json!([
        "nodes",
        "deployments.v1.apps",
        format!("*.{}", widgets.group),
        {"name": "configmaps", "namespaces": [other]},
    ]);
    let config = json!({"resources": resources, "namespaces": [own], "serviceTopology": true});
    let values = json!({"kind": "DaemonSet", "config": config});
    let pod = release.install(values).await?;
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
    release.remove().await
}

#[tokio::test]
async fn on_demand_caches_no_secret_and_only_readers_get_the_status() -> Result<()> {
    let release = Release::new().await?;
    let (admin, namespace) = (release.node.admin(), &release.namespace);
    let reader = Account::new(&admin, namespace).await?;
    let readers = json!([{"kind": "User", "name": reader.user}]);
    let values = json!({"config": {"onDemand": true}, "rbac": {"statusReaders": readers}});
    let pod = release.install(values).await?;

    let client = release.admin_client(&pod).await?;
    for path in ["/api/v1/nodes", "/apis/batch/v1/cronjobs"] {
        eventually(path, || async { client.get(path).await?.success()?.hit() }).await?;
    }
    let own = format!("--as system:serviceaccount:{namespace}:informerd");
    let asked = format!("kubectl auth can-i list secrets {own}");
    release.attempt(&asked).await?.said(1, "no")?;

    let other = Account::new(&admin, namespace).await?;
    for path in ["/informerd/", "/informerd/status", "/informerd/metrics"] {
        for (account, code) in [(&reader, 200), (&other, 403)] {
            let answer = client.with_token(&account.token).get(path).await?;
            answer.code(code)?;
        }
    }
    release.remove().await
}

#[tokio::test]
async fn only_the_named_users_certificates_work() -> Result<()> {
    let release = Release::new().await?;
    let ca = release.create_certificate("tls").await?;
    let values = json!({
        "tls": {"secretName": "tls", "ca": ca, "clientCAConfigMap": "kube-root-ca.crt"},
        "rbac": {"impersonate": {"users": ["dora"], "groups": ["staff"]}},
    });
    let pod = release.install(values).await?;

    let authority = release.node.control_plane.authority();
    let list = async |user, group| {
        let identity = authority.client(user, group)?;
        let client = release.client(&pod).await?.identity(identity).build()?;
        client.get("/api/v1/pods").await
    };
    for user in ["dora", "emil"] {
        let right = rule(&["list"], &["pods"]);
        Grant::new(&release.node.admin(), user, None, right).await?;
    }
    list("dora", "staff").await?.success()?.hit()?;
    list("emil", "staff").await?.code(403)?;
    list("dora", "system:masters").await?.code(403)?;
    release.remove().await
}

#[tokio::test]
async fn the_optional_objects_find_the_pod() -> Result<()> {
    let release = Release::new().await?;
    let admin = release.node.admin();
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
    let pod = release.install(values).await?;
    passes_the_check(&pod).await?;
    let object = pod.read().await?;
    assert_eq!(object["metadata"]["labels"]["team"], "platform");
    assert_eq!(
        object["spec"]["tolerations"],
        json!([{"operator": "Exists"}])
    );

    let namespace = &release.namespace;
    let read = |api, object| release.read(api, object);
    let certificate = read("/apis/cert-manager.io/v1", "certificates/informerd").await?;
    let volume = object["spec"]["volumes"].named("tls")?;
    assert_eq!(
        certificate["spec"]["secretName"],
        volume["secret"]["secretName"]
    );
    let names = certificate["spec"]["dnsNames"].texts();
    assert!(names.contains(&format!("informerd.{namespace}.svc")));

    let budget = read("/apis/policy/v1", "poddisruptionbudgets/informerd").await?;
    assert!(selects(&budget["spec"]["selector"]["matchLabels"], &object));

    let policy = read("/apis/networking.k8s.io/v1", "networkpolicies/informerd").await?;
    assert!(selects(
        &policy["spec"]["podSelector"]["matchLabels"],
        &object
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
    assert!(selects(&service["spec"]["selector"], &object));
    let job = &service["metadata"]["labels"][monitor["jobLabel"].text()];
    assert_eq!(job, "informerd");
    let port = &service["spec"]["ports"].named(endpoint["port"].text())?["targetPort"];
    let port = object["spec"]["containers"][0]["ports"].named(port.text())?;
    let port = serde_json::from_value(port["containerPort"].clone())?;
    let scraped = pod.client(port).await?.get(endpoint["path"].text()).await?;
    assert!(scraped.text().contains("informerd_ready 1"), "{scraped}");
    release.remove().await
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
