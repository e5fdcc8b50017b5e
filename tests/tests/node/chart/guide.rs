//! docs/shared-service.md, followed from an empty node and back.

use super::release::{HIT, INSTANCES, passes_the_check, selects};
use anyhow::Result;
use informerd_tests::{
    Client, ControlPlane, OrWait, eventually,
    node::{NAME, Node, Pod, TOOLBOX},
    shell::Shell,
    source::{self, Json},
    wait_for,
};
use std::fs;

const GUIDE: &str = "docs/shared-service.md";
const BYPASSED: &str = "detail=bypass";

#[tokio::test]
async fn it_leads_to_hits_with_one_label_and_back() -> Result<()> {
    let control_plane = ControlPlane::builder()
        .flag("--feature-gates=MutatingAdmissionPolicy=true")
        .flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
    let node = Node::start(control_plane).await?;
    let shell = node.shell()?;
    let app = format!(
        "kubectl create deployment app -n shop --image {TOOLBOX} -- \
         sh -c 'trap exit TERM; sleep 9999 & wait'"
    );
    shell.run(&(with_a_reader("shop") + &app)).await?;
    let (_, answer) = read_from_the_app(&node).await?;
    assert!(!answer.contains("Cache-Status"), "{answer}");

    shell.follow(GUIDE, "Install").await?;
    node.refuses_lax_pods("informerd").await?;
    let probe = "kubectl run probe -n probe --image any --dry-run=server --output yaml";
    let script =
        "kubectl create namespace probe; kubectl label namespace probe informerd.io/route=true";
    shell.run(script).await?;
    eventually("the apiserver to load the policy", || async {
        shell.attempt(probe).await?.said(0, "routed").or_wait()
    })
    .await?;

    shell.follow(GUIDE, "Adopt it with one label").await?;
    let (app, answer) = read_from_the_app(&node).await?;
    assert!(answer.contains(BYPASSED), "{answer}");
    let instances = node.pods("informerd", INSTANCES, 2).await?;
    eventually("a would-be hit", || async {
        get_services(&app).await?;
        let mut counted = 0.0;
        for pod in &instances {
            counted += pod.metric("informerd_bypass_would_be_hits_total").await?;
        }
        wait_for!(counted > 0.0);
        Ok(())
    })
    .await?;
    let measure = source::blocks(GUIDE, "Measure", "sh")?.concat();
    shell.attempt(&measure).await?.said(0, "informerd would")?;

    for (heading, status) in [("Turn it on", HIT), ("Back out", BYPASSED)] {
        shell.follow(GUIDE, heading).await?;
        eventually(heading, || async {
            let answer = get_services(&app).await?;
            wait_for!(answer.contains(status), "{answer}");
            Ok(())
        })
        .await?;
        // The caller's own rights still decide, and the apiserver's name still works.
        app.exec("toolbox", "kubectl get pods")
            .await?
            .said(1, "Forbidden")?;
        let by_name = "env KUBERNETES_SERVICE_HOST=kubernetes.default.svc kubectl get services";
        app.exec("toolbox", by_name).await?.said(0, "")?;
    }
    for pod in &instances {
        assert_eq!(pod.status("informerd").await?["restartCount"], 0);
    }

    shell.follow(GUIDE, "Uninstall").await?;
    let (_, answer) = read_from_the_app(&node).await?;
    assert!(!answer.contains("Cache-Status"), "{answer}");
    eventually("nothing to be left", || async {
        let left = leftovers(&shell).await?;
        wait_for!(left.is_empty(), "{left}");
        Ok(())
    })
    .await
}

/// A cluster without admission policies, for the same guide's other way.
#[tokio::test]
async fn it_leads_to_hits_without_the_label() -> Result<()> {
    let node = Node::start(ControlPlane::builder()).await?;
    let (shell, admin) = (node.shell()?, node.admin());
    shell.run(&with_a_reader("billing")).await?;
    let install = source::blocks(GUIDE, "Install", "sh")?.concat();
    let refusal = shell.attempt(&install).await?;
    refusal.said(1, "routing.enabled needs MutatingAdmissionPolicies")?;
    let helm = &install[install.find("helm").or_wait()?..];
    shell.run(&helm.replace("=true", "=false")).await?;
    shell.follow(GUIDE, "Clients without the label").await?;

    let mut clients = Vec::new();
    for manifest in source::blocks(GUIDE, "Clients without the label", "yaml")? {
        let name = source::documents(&manifest)?[0]["metadata"]["name"]
            .text()
            .to_owned();
        shell.dir.write("client.yaml", manifest)?;
        shell.run("kubectl create --filename client.yaml").await?;
        clients.push(node.pod("billing", &name));
    }
    assert_eq!(clients.len(), 2);
    let authority = fs::read_to_string(shell.dir.join("informerd-ca.crt"))?;

    let serves = async |pod: &Pod<'_>, per_node: bool| {
        let object = pod.ready().await?;
        passes_the_check(pod).await?;

        let service = "/api/v1/namespaces/informerd/services/informerd";
        let service = &admin.read(service).await?["spec"];
        assert!(selects(&service["selector"], &object));
        assert_eq!(service["sessionAffinity"], "ClientIP");
        assert_eq!(service["internalTrafficPolicy"] == "Local", per_node);
        let checked = pod.exec("informerd", "informerd check").await?.output;
        assert_eq!(checked.contains(&format!("nodeName: {NAME}")), per_node);

        for client in &clients {
            // A client's own watch ends with the instance that serves it, and so its container.
            eventually("a hit", || async {
                let allowed = client.exec("app", "kubectl get services -v=8").await?;
                allowed.said(0, HIT).or_wait()?;
                let refused = client.exec("app", "kubectl get pods").await?;
                refused.said(1, "Forbidden").or_wait()
            })
            .await?;
        }
        // The name that `kubectl port-forward` needs.
        let url = format!("https://{}:8443", object["status"]["podIP"].text());
        let outside = Client::builder(&url).server_name("127.0.0.1".into());
        let outside = outside.trust(authority.clone()).build()?;
        outside.get("/informerd/livez").await?.success()
    };
    serves(&node.pods("informerd", INSTANCES, 2).await?[0], false).await?;
    shell.follow(GUIDE, "On each node").await?;
    let per_node = format!("{INSTANCES},pod-template-generation");
    serves(&node.only_pod("informerd", &per_node).await?, true).await?;
    Ok(())
}

/// A script that creates a namespace whose pods may read its Services.
fn with_a_reader(namespace: &str) -> String {
    format!(
        "kubectl create namespace {namespace}
         kubectl create role reader -n {namespace} --verb list,watch --resource services
         kubectl create rolebinding reader -n {namespace} --role reader --serviceaccount {namespace}:default
        "
    )
}

/// Waits for the app's rollout, and reads from its pod.
async fn read_from_the_app(node: &Node) -> Result<(Pod<'_>, String)> {
    let rollout = "kubectl rollout status deployment/app -n shop";
    node.shell()?.run(rollout).await?;
    let app = node.only_pod("shop", "app=app").await?;
    // kube-proxy learns of ready pods a moment late.
    let answer = eventually("an answer", || async { get_services(&app).await.or_wait() }).await?;
    Ok((app, answer))
}

/// Returns kubectl's log of its last request, which is the list.
async fn get_services(app: &Pod<'_>) -> Result<String> {
    let ran = app.exec("toolbox", "kubectl get services -v=8").await?;
    let log = ran.said(0, "/services")?.output;
    Ok(log.rsplit("/services").next().or_wait()?.to_owned())
}

/// The objects that have informerd in their name.
async fn leftovers(shell: &Shell) -> Result<String> {
    let types = "all,secrets,configmaps,serviceaccounts,roles,rolebindings,clusterroles,\
                 clusterrolebindings,pdb,mutatingadmissionpolicies,mutatingadmissionpolicybindings";
    let listed = format!("kubectl get {types} --all-namespaces --output name");
    let listed = shell.run(&listed).await?;
    Ok(listed
        .lines()
        .filter(|it| it.contains("informerd"))
        .collect())
}
