//! The Helm chart, and docs/shared-service.md.

mod values;

use crate::{
    cluster::{Cluster, NODE},
    container::{Container, Mount},
    pod::Pod,
    shell::Shell,
    source::{self, Json},
};
use anyhow::{Result, ensure};
use informerd_tests::{
    Client, ClientBuilder, User, eventually,
    rbac::{Account, Grant, rule},
    samples::{CRDS, Widgets},
};
use serde_json::{Value, json};

const GUIDE: &str = "docs/shared-service.md";

#[tokio::test]
async fn the_guide_installs_a_service_that_gives_callers_hits() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let (shell, admin) = (cluster.shell()?, cluster.admin());
    let caller = Account::new(&admin, "default").await?;
    let right = rule(&["list"], &["services"]);
    Grant::new(&admin, &caller.user, Some("default"), right).await?;
    shell.dir.write("token", caller.token)?;

    for (heading, owner) in [("Install", "ReplicaSet"), ("On each node", "DaemonSet")] {
        shell.follow(GUIDE, heading).await?;
        let mut pod = Pod::schedule("informerd", owner).await?;
        pod.run().await?;
        passes_the_check(&pod).await?;

        let service = "/api/v1/namespaces/informerd/services/informerd";
        let service = &admin.read(service).await?["spec"];
        assert!(selects(&service["selector"], &pod.object));
        assert_eq!(service["sessionAffinity"], "ClientIP");
        let per_node = owner == "DaemonSet";
        assert_eq!(service["internalTrafficPolicy"] == "Local", per_node);
        let node = pod
            .container("informerd")?
            .env
            .remove("INFORMERD_NODE_NAME");
        assert_eq!(node.as_deref(), per_node.then_some(NODE));

        assert_eq!(service["ports"][0]["port"], 443);
        let port = pod.port(service["ports"][0]["targetPort"].text())?;
        let allowed = client(&shell, port, "get services -v=8")?;
        let allowed = allowed.run(&shell.dir).await?;
        allowed.said(0, "Cache-Status: informerd; hit")?;
        let denied = client(&shell, port, "get pods")?;
        denied.run(&shell.dir).await?.said(1, "Forbidden")?;
    }
    cluster.refuses_lax_pods("informerd", "informerd").await
}

/// kubectl in a pod, with the guide's kubeconfig.
fn client(shell: &Shell, port: u16, args: &str) -> Result<Container> {
    const HOST: &str = "informerd.informerd.svc";
    const TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";
    let kubeconfig = source::blocks(GUIDE, "Install", "yaml")?.concat();
    let kubeconfig = kubeconfig.replace(HOST, &format!("{HOST}:{port}"));
    Ok(Container {
        image: "kubectl".into(),
        args: args.split(' ').map(str::to_owned).collect(),
        env: [("KUBECONFIG".into(), "/client/kubeconfig".into())].into(),
        mounts: vec![
            Mount::read_only(shell.dir.write("client", kubeconfig)?, "/client/kubeconfig"),
            Mount::read_only(shell.dir.join("tls.crt"), "/client/tls.crt"),
            Mount::read_only(shell.dir.join("token"), TOKEN),
        ],
        hosts: vec![HOST.into()],
        ..Container::default()
    })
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
    let values = json!({"kind": "DaemonSet", "config": config, "tls": {"secretName": "tls"}});
    let pod = release.install(values, "DaemonSet").await?;
    passes_the_check(&pod).await?;

    let token = cluster.control_plane.token(User::Admin);
    let client = release.client(&pod)?.build()?.with_token(&token);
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
    let values = json!({
        "tls": {"secretName": "tls", "clientCAConfigMap": "kube-root-ca.crt"},
        "rbac": {"impersonate": {"users": ["dora"], "groups": ["staff"]}},
    });
    let pod = release.install(values, "ReplicaSet").await?;

    let authority = release.cluster.control_plane.authority();
    let list = async |user, group| {
        let identity = authority.client(user, group)?;
        let client = release.client(&pod)?.identity(identity).build()?;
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
    let read = async |api, object| {
        let path = format!("{api}/namespaces/{namespace}/{object}");
        admin.read(&path).await
    };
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

/// The chart, in a namespace of its own with a certificate in the Secret `tls`.
struct Release {
    cluster: &'static Cluster,
    namespace: String,
    shell: Shell,
}

impl Release {
    async fn new() -> Result<Self> {
        let cluster = Cluster::shared().await?;
        let release = Self {
            cluster,
            namespace: cluster.namespace().await?,
            shell: cluster.shell()?,
        };
        release.create_certificate("tls").await?;
        Ok(release)
    }

    async fn create_certificate(&self, name: &str) -> Result<Value> {
        let serving = self.cluster.control_plane.authority().server()?;
        let data = json!({"tls.crt": serving.cert, "tls.key": serving.key});
        let secret = json!({"metadata": {"name": name}, "stringData": data});
        let secrets = format!("/api/v1/namespaces/{}/secrets", self.namespace);
        self.cluster.admin().create(&secrets, &secret).await
    }

    /// Returns a ready pod, whose owner is of this kind.
    async fn install(&self, values: Value, owner: &str) -> Result<Pod> {
        let namespace = &self.namespace;
        self.shell.dir.write("values.json", values.to_string())?;
        let install = format!("helm install informerd deploy/chart -n {namespace} -f values.json");
        self.shell.run(&install).await?;
        let mut pod = Pod::schedule(namespace, owner).await?;
        pod.run().await?;
        Ok(pod)
    }

    fn client(&self, pod: &Pod) -> Result<ClientBuilder> {
        let url = format!("https://127.0.0.1:{}", pod.port("https")?);
        Ok(Client::builder(&url).trust(self.cluster.control_plane.authority().pem()))
    }
}

/// Without so much as a warning.
async fn passes_the_check(pod: &Pod) -> Result<()> {
    let checked = pod.exec("informerd", "informerd check").await?;
    let output = checked.said(0, "rights")?.output;
    ensure!(!output.lines().any(|it| it.starts_with("warn")), "{output}");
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
