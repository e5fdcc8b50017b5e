//! Argo CD's application controller, with its repository server and their store.

use super::Recipe;
use anyhow::Result;
use informerd_tests::{
    Client, ControlPlane, Process, eventually, free_port, samples, shell::Shell, tool, wait_for,
};
use serde_json::{Value, json};
use std::{env, process::Command};

const OWN: &str = "/apis/argoproj.io/v1alpha1/namespaces/default";
const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";

#[tokio::test]
async fn an_application_is_synced_and_healed() -> Result<()> {
    let (control_plane, shell) = (ControlPlane::builder().start().await?, Shell::new()?);
    let admin = control_plane.admin();
    install(&admin).await?;
    let config = "{presets: [argocd, core], onDemand: true}";
    let recipe = Recipe::start(&control_plane, config).await?;
    let [controller, repositories, _store] = start(&shell, &recipe)?;

    let mut web = samples::deployment("web");
    (web["apiVersion"], web["kind"], web["spec"]["replicas"]) =
        (json!("apps/v1"), json!("Deployment"), json!(2));
    let commit = format!(
        "git init --quiet --initial-branch main shop; cd shop; echo '{web}' >web.json; git add .
         git -c user.name=test -c user.email=test@example.test commit --quiet --message web"
    );
    shell.run(&commit).await?;
    let spec = json!({
        "project": "default",
        "source": {"repoURL": format!("file://{}", shell.dir.join("shop").display()), "path": "."},
        "destination": {"server": "https://kubernetes.default.svc", "namespace": "default"},
        "syncPolicy": {"automated": {"selfHeal": true}},
    });
    let listens = || async {
        wait_for!(repositories.log().contains("is listening"));
        Ok(())
    };
    repositories.until("it to listen", listens).await?;
    admin
        .create(
            &format!("{OWN}/applications"),
            &object("Application", "shop", spec),
        )
        .await?;

    let is_synced = || async {
        let status = &admin.read(&format!("{OWN}/applications/shop")).await?["status"];
        wait_for!(status["sync"]["status"] == "Synced", "{status:#}");
        wait_for!(
            admin.read(WEB).await?["spec"]["replicas"] == 2,
            "{status:#}"
        );
        Ok(())
    };
    controller.until("the sync", is_synced).await?;
    admin.patch(WEB, &json!({"spec": {"replicas": 5}})).await?;
    controller.until("the repair", is_synced).await?;

    let watched = [
        "applications.argoproj.io",
        "appprojects.argoproj.io",
        "configmaps",
        "deployments.apps",
        "pods",
        "serviceaccounts",
    ];
    recipe.hits("argocd", "watch", &watched).await
}

/// The least of Argo CD's manifests that it runs with. Its CRDs aren't in the program.
async fn install(admin: &Client) -> Result<()> {
    for kind in ["Application", "AppProject"] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "metadata": {"name": format!("{plural}.argoproj.io")},
            "spec": {
                "group": "argoproj.io",
                "scope": "Namespaced",
                "names": {"plural": plural, "kind": kind},
                "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        admin.create(samples::CRDS, &crd).await?;
        let all = format!("{OWN}/{plural}");
        eventually(&all, || admin.read(&all)).await?;
    }
    let metadata = |name| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let settings = json!({"metadata": metadata("argocd-cm")});
    admin
        .create("/api/v1/namespaces/default/configmaps", &settings)
        .await?;
    let secret =
        json!({"metadata": metadata("argocd-secret"), "stringData": {"server.secretkey": "test"}});
    admin
        .create("/api/v1/namespaces/default/secrets", &secret)
        .await?;
    let anything =
        json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]});
    let project = object("AppProject", "default", anything);
    admin
        .create(&format!("{OWN}/appprojects"), &project)
        .await
        .map(drop)
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn start(shell: &Shell, recipe: &Recipe) -> Result<[Process; 3]> {
    let (dir, store, repositories) = (&shell.dir, free_port()?, free_port()?);
    let argocd = |name: &str, flags: &str| {
        let mut command = Command::new(tool("argocd")?);
        command.current_dir(dir.path()).env_clear();
        command
            .env("PATH", env::var("PATH")?)
            .env("HOME", dir.path())
            .env("TMPDIR", dir.path());
        command
            .env("ARGOCD_ASK_PASS_SOCK", dir.join("ask-pass"))
            .env("KUBECONFIG", &recipe.kubeconfig);
        command.envs([
            ("ARGOCD_BINARY_NAME", name),
            ("ARGOCD_GPG_ENABLED", "false"),
            // The destination kubernetes.default.svc is then the kubeconfig's cluster.
            ("ARGOCD_FAKE_IN_CLUSTER", "true"),
        ]);
        let flags = format!("{flags} --redis=127.0.0.1:{store} --metrics-port=0");
        Process::spawn(command.args(flags.split(' ')), dir.join(name))
    };
    let mut valkey = Command::new(tool("valkey-server")?);
    valkey.args([
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--port",
        &store.to_string(),
    ]);
    Ok([
        argocd(
            "argocd-application-controller",
            &format!("--repo-server=127.0.0.1:{repositories}"),
        )?,
        argocd(
            "argocd-repo-server",
            &format!("--address=127.0.0.1 --metrics-address=127.0.0.1 --port={repositories}"),
        )?,
        Process::spawn(&mut valkey, dir.join("valkey"))?,
    ])
}
