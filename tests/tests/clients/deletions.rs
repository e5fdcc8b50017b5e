//! kube-controller-manager deletes nothing that is in use, although the caches are two seconds late.
//!
//! Only ConfigMaps and pods are cached. The manager's other watches are forwarded and so on time,
//! which shows it a dependent before its owner, and a claim's deletion before the claim's pod.

use crate::target::Target;
use anyhow::Result;
use informerd_tests::{
    Client, ControlPlane, Credentials, Informerd, Process, User,
    faults::{FaultyRelay, Pace},
    samples, wait_for,
};
use serde_json::{Value, json};
use std::time::Duration;

const LAG: Duration = Duration::from_secs(2);

#[tokio::test]
async fn nothing_is_lost_in_either_mode() -> Result<()> {
    let control_plane = ControlPlane::builder().start().await?;
    let relay = FaultyRelay::start(control_plane.anonymous()).await?;
    let token = Credentials::Token(control_plane.token(User::Admin));
    let informerd = || {
        let builder = Informerd::builder(&control_plane).arg("--resource=configmaps,pods");
        builder.kubeconfig(relay.kubeconfig(token.clone()))
    };
    let shared = Target::shared(informerd().arg("--allow-writes")).await?;
    let caller = Target::caller(&control_plane, informerd()).await?;
    for target in [shared, caller] {
        relay.set_pace(Pace::Prompt);
        let manager = Manager::start(target.isolated().await?, control_plane.admin())?;
        manager.collects("first").await?;
        let remade = manager.add("configmaps", named("remade")).await?;
        manager.shows("configmaps/remade").await?;

        relay.set_pace(Pace::Late(LAG));
        manager.keeps_dependents(&remade).await?;
        manager.keeps_a_claim_in_use().await?;
        manager.empties_the_namespace().await?;
    }
    Ok(())
}

/// The test writes straight to the apiserver, so no write barrier helps the manager.
struct Manager {
    process: Process,
    target: Target,
    admin: Client,
}

impl Manager {
    fn start(target: Target, admin: Client) -> Result<Self> {
        let mut command = target.command("kube-controller-manager")?;
        command.arg("--kubeconfig").arg(target.kubeconfig()).args([
            "--controllers=garbagecollector,namespace,pvc-protection",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
        ]);
        Ok(Self {
            process: Process::spawn(&mut command, target.dir.join("manager"))?,
            target,
            admin,
        })
    }

    async fn keeps_dependents(&self, remade: &Value) -> Result<()> {
        self.admin
            .delete(&self.target.core("configmaps/remade"))
            .await?;
        let names = ["remade", "a", "b", "c"];
        for name in names {
            let owner = self.add("configmaps", named(name)).await?;
            assert_ne!(owner["metadata"]["uid"], remade["metadata"]["uid"]);
            self.add("secrets", dependent(name, &owner["metadata"]["uid"]))
                .await?;
        }
        self.collects("orphan").await?;
        self.shows("configmaps/c").await?;
        let secrets = self.admin.get(&self.target.core("secrets")).await?;
        assert_eq!(secrets.names()?, ["a", "b", "c", "remade"]);
        Ok(())
    }

    async fn keeps_a_claim_in_use(&self) -> Result<()> {
        for name in ["used", "unused"] {
            let spec = json!({
                "accessModes": ["ReadWriteOnce"],
                "resources": {"requests": {"storage": "1Gi"}},
            });
            let claim = json!({"metadata": {"name": name}, "spec": spec});
            self.add("persistentvolumeclaims", claim).await?;
        }
        let mut pod = samples::pod("user", json!({}));
        pod["spec"]["nodeName"] = "a".into();
        pod["spec"]["terminationGracePeriodSeconds"] = 0.into();
        pod["spec"]["volumes"] =
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": "used"}}]);
        self.add("pods", pod).await?;
        for name in ["used", "unused"] {
            let path = self.target.core(&format!("persistentvolumeclaims/{name}"));
            self.admin.delete(&path).await?;
        }
        self.until_gone(&self.target.core("persistentvolumeclaims/unused"))
            .await?;
        self.shows("pods/user").await?;
        let used = self.target.core("persistentvolumeclaims/used");
        self.admin.get(&used).await?.code(200).map(drop)
    }

    /// A namespace that went too early would leave its objects behind in etcd.
    async fn empties_the_namespace(&self) -> Result<()> {
        let namespace = format!("/api/v1/namespaces/{}", self.target.namespace);
        let held = json!({"metadata": {"name": "held", "finalizers": ["example.com/held"]}});
        self.add("configmaps", held).await?;
        self.admin.delete(&namespace).await?;
        let is_waiting = || async {
            let status = self.admin.read(&namespace).await?["status"].to_string();
            wait_for!(status.contains("example.com/held"), "{status}");
            Ok(())
        };
        self.process
            .until("the namespace to wait", is_waiting)
            .await?;

        let release = json!({"metadata": {"finalizers": null}});
        self.admin
            .patch(&self.target.core("configmaps/held"), &release)
            .await?;
        self.until_gone(&namespace).await?;
        for plural in ["configmaps", "secrets", "pods", "persistentvolumeclaims"] {
            let left = self.admin.get(&self.target.core(plural)).await?.names()?;
            assert!(left.is_empty(), "{plural}: {left:?}");
        }
        Ok(())
    }

    /// Waits until the garbage collector has deleted a new Secret whose owner never existed.
    async fn collects(&self, name: &str) -> Result<()> {
        self.add("secrets", dependent(name, &json!("none"))).await?;
        self.until_gone(&self.target.core(&format!("secrets/{name}")))
            .await
    }

    /// Waits until the cache has caught up with an object.
    async fn shows(&self, object: &str) -> Result<()> {
        let path = self.target.core(object) + "?resourceVersion=0";
        let hit = || async { self.target.client.get(&path).await?.hit()?.code(200) };
        self.process.until("the cache", hit).await.map(drop)
    }

    async fn until_gone(&self, path: &str) -> Result<()> {
        let gone = || async { self.admin.get(path).await?.code(404) };
        self.process.until(path, gone).await.map(drop)
    }

    async fn add(&self, plural: &str, object: Value) -> Result<Value> {
        self.admin.create(&self.target.core(plural), &object).await
    }
}

fn named(name: &str) -> Value {
    samples::config_map(name, json!({}))
}

/// An object that the ConfigMap of the same name owns.
fn dependent(name: &str, uid: &Value) -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid});
    json!({"metadata": {"name": name, "ownerReferences": [owner]}})
}
