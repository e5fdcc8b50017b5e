//! The recipe for an edge node: the kubelet and kube-proxy know no server but informerd.

use anyhow::{Context, Result};
use informerd_tests::{
    Client, ControlPlane, Credentials, Informerd, OrWait, Scratch, TcpFaultProxy, User, eventually,
    node::{BUSYBOX, NAME, Node},
    shell::Shell,
    source::{self, Json},
    wait_for,
};
use serde_json::json;
use std::{fs, time::Duration};
use tokio::time::timeout;

const PAGE: &str = "docs/recipes.md";
const HEADING: &str = "An edge node";

/// Leaves nothing running or routed. The kubelet and kube-proxy then start again, and the kubelet
/// finds that it needs a new certificate.
const REBOOT: &str = r#"
    touch /run/node/restarts
    echo "rotateCertificates: true" >>/run/node/kubelet.yaml
    daemons=$(busybox pidof kubelet kube-proxy)
    kill -STOP $daemons
    for task in $(ctr tasks ls --quiet); do ctr tasks kill --all --signal KILL "$task" || true; done
    iptables --table nat --flush
    kill -KILL $daemons"#;

#[tokio::test]
async fn pods_and_services_outlast_an_outage_and_a_reboot_within_it() -> Result<()> {
    let (dir, mut started) = (Scratch::new()?, None);
    let node = Node::start_behind(ControlPlane::builder(), async |control_plane| {
        let shell = Shell::new()?;
        fs::rename(
            control_plane.kubeconfig_file(User::Admin)?,
            shell.dir.join("kubeconfig"),
        )?;
        shell.follow(PAGE, HEADING).await?;
        let link = TcpFaultProxy::start(control_plane.port()).await?;
        started = Some((serve(control_plane, &link, &dir).await?, link));
        Ok(Some(fs::read_to_string(dir.join("informerd.conf"))?))
    })
    .await?;
    let (informerd, link) = started.context("informerd was not started")?;
    let namespace = node.namespace("privileged").await?;
    let web = expose(&node, &namespace, "web", false).await?;
    let host = expose(&node, &namespace, "host", true).await?;
    assert_eq!([answer(&web).await?, answer(&host).await?], ["1\n", "1\n"]);
    watches_hit(&informerd).await?;

    link.unplug();
    let (client, pods) = (
        informerd.client(),
        format!("/api/v1/pods?fieldSelector=spec.nodeName={NAME}"),
    );
    eventually("a stale hit", || async {
        wait_for!(
            client
                .get(&pods)
                .await?
                .hit()?
                .headers
                .contains_key("warning")
        );
        Ok(())
    })
    .await?;
    assert_eq!([answer(&web).await?, answer(&host).await?], ["1\n", "1\n"]);

    informerd.terminate().await?;
    node.run(REBOOT).await?;
    let informerd = serve(&node.control_plane, &link, &dir).await?;
    watches_hit(&informerd).await?;
    assert_eq!(answer(&host).await?, "2\n");

    link.mend();
    assert_eq!(answer(&web).await?, "2\n");
    eventually("the kubelet to ask for a certificate", || async {
        let requests = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
        let requester = &node.admin().read(requests).await?["items"][0]["spec"]["username"];
        wait_for!(requester.text() == format!("system:node:{NAME}"));
        Ok(())
    })
    .await
}

/// Runs the page's command, with its paths in `dir`.
async fn serve(
    control_plane: &ControlPlane,
    link: &TcpFaultProxy,
    dir: &Scratch,
) -> Result<Informerd> {
    let identity = control_plane
        .authority()
        .client(&format!("system:node:{NAME}"), "system:nodes")?;
    let mut kubeconfig = control_plane.kubeconfig(Credentials::Certificate(identity));
    kubeconfig.server = link.url();
    kubeconfig.write(&dir.join("kubelet.conf"))?;
    let command = source::blocks(PAGE, HEADING, "console")?
        .concat()
        .replace("edge-1", NAME);
    let flags = command.split_whitespace().skip(2).filter(|it| *it != "\\");
    let flags = flags.map(|it| match it.rsplit_once('/') {
        Some((_, name)) => dir.join(name),
        None => it.into(),
    });
    let builder = Informerd::builder(control_plane)
        .without_kubeconfig()
        .without_listen();
    // To the host, the node's root is another user.
    builder
        .args(flags)
        .args(["--access-log", "--allow-local-users"])
        .start()
        .await
}

async fn watches_hit(informerd: &Informerd) -> Result<()> {
    let kubelet = ["pods", "nodes", "services", "csidrivers", "runtimeclasses"];
    let proxy = ["nodes", "services", "endpointslices", "servicecidrs"];
    for (program, resources) in [("kubelet", &kubelet[..]), ("kube-proxy", &proxy)] {
        for resource in resources {
            let (request, agent) = (
                format!(r#"verb="watch" resource="{resource}"#),
                format!(r#"user_agent="{program}"#),
            );
            informerd
                .logged(&[&request, &agent, r#"cache="hit""#])
                .await?;
        }
    }
    Ok(())
}

/// Starts a pod that answers with how often it has started, and returns a client of its Service.
async fn expose(node: &Node, namespace: &str, name: &str, host_network: bool) -> Result<Client> {
    let script = "echo >>/data/starts; wc -l </data/starts >/data/index.html; exec httpd -f -p 8080 -h /data";
    let metadata = json!({"name": name, "labels": {"app": name}});
    let pod = json!({"metadata": metadata, "spec": {
        "automountServiceAccountToken": false,
        "hostNetwork": host_network,
        "containers": [{
            "name": "httpd",
            "image": BUSYBOX,
            "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }],
        "volumes": [{"name": "data", "emptyDir": {}}],
    }});
    let service = json!({"metadata": metadata, "spec": {"selector": {"app": name}, "ports": [{"port": 8080}]}});
    let (admin, within) = (node.admin(), format!("/api/v1/namespaces/{namespace}"));
    admin.create(&format!("{within}/pods"), &pod).await?;
    let service = admin
        .create(&format!("{within}/services"), &service)
        .await?;
    node.pod(namespace, name).ready().await?;
    Client::builder(&format!(
        "http://{}:8080",
        service["spec"]["clusterIP"].text()
    ))
    .build()
}

async fn answer(service: &Client) -> Result<String> {
    let attempt = || async {
        // A connection to an address that is gone would hang, though the next one may work.
        let answer = timeout(Duration::from_secs(3), service.get("/")).await;
        Ok(answer.or_wait()?.or_wait()?.success()?.text().into_owned())
    };
    eventually("the Service", attempt).await
}
