//! Which pods the label sends to informerd, and what becomes of them.
//!
//! A cluster has one routing release at most, so a single test takes these in turn.

use super::release::{HIT, Release};
use anyhow::Result;
use informerd_tests::{
    Client, eventually,
    node::{BUSYBOX, TOOLBOX},
    rbac::{Grant, rule},
    source::Json,
    unique, wait_for,
};
use serde_json::{Value, json};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const BUNDLE: &str = "informerd.io/ca-bundle";
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1beta1";

#[tokio::test]
async fn the_label_routes_what_it_safely_can() -> Result<()> {
    let release = Release::new().await?;
    let routed = Routed {
        admin: release.node.admin(),
        namespace: release.node.namespace("privileged").await?,
        release: &release,
    };
    let (own, other) = (&release.namespace, &routed.namespace);
    let label = format!("kubectl label namespace {own} {other} informerd.io/route=true");
    release.run(&label).await?;
    release
        .install(json!({"routing": {"enabled": true}}))
        .await?;
    routed.until_it_works().await?;

    routed.some_pods_stay_as_they_are().await?;
    routed.each_container_is_judged_alone().await?;
    routed.a_copy_gets_the_bundle_again().await?;
    routed.an_injected_container_is_routed().await?;
    routed.a_sidecar_fills_its_caches_from_the_release().await?;
    routed.its_own_pods_go_direct().await?;
    routed
        .a_failure_changes_nothing_and_the_cron_job_mends_it()
        .await?;
    routed.a_second_release_is_refused().await?;
    routed.a_new_install_hands_out_its_own_authority().await?;

    release.node.remove(other).await?;
    release.remove().await
}

struct Routed<'a> {
    admin: Client,
    namespace: String,
    release: &'a Release,
}

impl Routed<'_> {
    async fn some_pods_stay_as_they_are(&self) -> Result<()> {
        let ndots = json!({"options": [{"name": "ndots", "value": "2"}]});
        let resolver = json!({"nameservers": ["192.0.2.1"]});
        let own_host = container("app", json!([variable("KUBERNETES_SERVICE_HOST")]));
        let mirror = json!({"kubernetes.io/config.mirror": "1"});
        for (metadata, spec) in [
            (
                json!({"labels": {"informerd.io/route": "false"}}),
                json!({}),
            ),
            (json!({"annotations": mirror}), json!({"nodeName": "other"})),
            (json!({}), json!({"automountServiceAccountToken": false})),
            (json!({}), json!({"hostNetwork": true})),
            (json!({}), json!({"dnsPolicy": "Default"})),
            (
                json!({}),
                json!({"dnsPolicy": "None", "dnsConfig": resolver}),
            ),
            (json!({}), json!({"dnsConfig": ndots})),
            (
                json!({}),
                json!({"nodeSelector": {"kubernetes.io/os": "windows"}}),
            ),
            (
                json!({}),
                json!({"priorityClassName": "system-node-critical"}),
            ),
            (json!({}), json!({"containers": [own_host]})),
        ] {
            self.is_untouched(&self.admit(metadata, spec).await?);
        }
        let with_dns = json!({"hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet"});
        assert_eq!(
            self.routed(&self.admit(json!({}), with_dns).await?),
            ["app"]
        );
        Ok(())
    }

    async fn each_container_is_judged_alone(&self) -> Result<()> {
        let mut sidecar = container("sidecar", json!([variable("KEPT")]));
        sidecar["restartPolicy"] = "Always".into();
        let mounting = |name, path| {
            let mut container = container(name, Value::Null);
            container["volumeMounts"] = json!([{"name": name, "mountPath": path}]);
            container
        };
        let sources = json!([
            {"configMap": {"name": "kube-root-ca.crt"}},
            {"serviceAccountToken": {"path": "token"}},
        ]);
        let spec = json!({
            "initContainers": [container("init", Value::Null), sidecar],
            "containers": [
                container("host", json!([variable("KUBERNETES_SERVICE_HOST")])),
                container("port", json!([variable("KUBERNETES_SERVICE_PORT")])),
                container("proxy", json!([variable("https_proxy")])),
                mounting("foreign", ACCOUNT),
                mounting("projected", ACCOUNT),
                mounting("elsewhere", "/client-ca"),
            ],
            "volumes": [
                {"name": "foreign", "secret": {"secretName": "other-cluster"}},
                {"name": "projected", "projected": {"sources": sources}},
                {"name": "elsewhere", "projected": {"sources": sources}},
            ],
        });
        let metadata = json!({"labels": {"a": "b"}, "annotations": {"a": "b", BUNDLE: "old"}});
        let pod = self.admit(metadata, spec).await?;
        assert_eq!(
            self.routed(&pod),
            ["init", "sidecar", "projected", "elsewhere"]
        );

        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        assert_eq!(spec["initContainers"][1]["env"][2], variable("KEPT"));
        assert_eq!(
            [&metadata["labels"]["a"], &metadata["annotations"]["a"]],
            ["b"; 2]
        );
        assert_eq!(metadata["annotations"][BUNDLE], self.bundle().await?);
        for (name, has_bundle) in [("projected", true), ("elsewhere", false)] {
            let volume = spec["volumes"].named(name)?.to_string();
            assert_eq!(volume.contains(BUNDLE), has_bundle, "{volume}");
        }
        Ok(())
    }

    /// As `kubectl debug --copy-to` makes it.
    async fn a_copy_gets_the_bundle_again(&self) -> Result<()> {
        let first = self.admit(json!({}), json!({})).await?;
        let copy = self.admit(json!({}), first["spec"].clone()).await?;
        assert_eq!(copy["spec"], first["spec"]);
        assert_eq!(
            copy["metadata"]["annotations"][BUNDLE],
            self.bundle().await?
        );
        Ok(())
    }

    /// It has no token until the plugins are called again.
    async fn an_injected_container_is_routed(&self) -> Result<()> {
        let patch = "[JSONPatch{op: 'add', path: '/spec/containers/-', \
                      value: {'name': 'injected', 'image': 'any'}}]";
        let rules = json!([
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]},
        ]);
        let selector = json!({"matchLabels": {"inject": self.namespace}});
        let policy = json!({
            "reinvocationPolicy": "Never",
            "matchConstraints": {"resourceRules": rules, "objectSelector": selector},
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        });
        for (plural, spec) in [
            ("mutatingadmissionpolicies", policy),
            (
                "mutatingadmissionpolicybindings",
                json!({"policyName": "inject"}),
            ),
        ] {
            let object = json!({"metadata": {"name": "inject"}, "spec": spec});
            self.admin
                .create(&format!("{ADMISSION}/{plural}"), &object)
                .await?;
        }
        let pod = eventually("an injection", || async {
            let labels = json!({"labels": selector["matchLabels"]});
            let pod = self.admit(labels, json!({})).await?;
            wait_for!(pod["spec"]["containers"].items().len() == 2);
            Ok(pod)
        });
        assert_eq!(self.routed(&pod.await?), ["app", "injected"]);
        Ok(())
    }

    async fn a_sidecar_fills_its_caches_from_the_release(&self) -> Result<()> {
        let (node, namespace) = (self.release.node, &self.namespace);
        let sidecar = json!({
            "name": "informerd",
            "image": concat!("informerd:", env!("CARGO_PKG_VERSION")),
            "args": ["serve", "--resource=pods", "--namespace", namespace],
            "restartPolicy": "Always",
        });
        let script = format!(
            "until kubectl get pods --server http://127.0.0.1:8001 -v=8 2>&1 | grep '{HIT}'
             do sleep 1; done"
        );
        let app = json!({"name": "app", "image": TOOLBOX, "command": ["sh", "-ec", script]});
        let spec =
            json!({"restartPolicy": "Never", "initContainers": [sidecar], "containers": [app]});
        let pod = node.create_pod(namespace, "chained", spec).await?;
        pod.succeeded("app").await?;
        pod.logs("informerd", &self.release.host()).await.map(drop)
    }

    async fn its_own_pods_go_direct(&self) -> Result<()> {
        let restart = "kubectl rollout restart deployment; kubectl rollout status deployment";
        self.release.run(restart).await?;
        self.is_untouched(&self.release.ready_pod().await?.read().await?);
        Ok(())
    }

    async fn a_failure_changes_nothing_and_the_cron_job_mends_it(&self) -> Result<()> {
        let bundle = self.bundle().await?;
        let spoil = format!("kubectl annotate secret informerd-routing {BUNDLE}-");
        self.release.run(&spoil).await?;
        let direct = eventually("the policy to fail", || async {
            let pod = self.admit(json!({}), json!({})).await?;
            wait_for!(self.routed(&pod).is_empty());
            Ok(pod)
        });
        self.is_untouched(&direct.await?);

        let refresh = "kubectl create job now --from cronjob/informerd-routing
                       kubectl wait job/now --for condition=Complete --timeout 80s";
        self.release.run(refresh).await?;
        assert_eq!(self.bundle().await?, bundle);
        Ok(())
    }

    async fn a_second_release_is_refused(&self) -> Result<()> {
        let second = "helm install second deploy/chart --set routing.enabled=true";
        let refusal = self.release.attempt(second).await?;
        refusal.said(1, "route.informerd.io").map(drop)
    }

    /// The apiserver would go on with the old parameter if that were a ConfigMap.
    async fn a_new_install_hands_out_its_own_authority(&self) -> Result<()> {
        let release = self.release;
        release.run("helm uninstall informerd").await?;
        eventually("routing to end", || async {
            wait_for!(
                self.routed(&self.admit(json!({}), json!({})).await?)
                    .is_empty()
            );
            Ok(())
        })
        .await?;

        let tls = json!({"secretName": "tls", "ca": release.create_certificate("tls").await?});
        let values = json!({"routing": {"enabled": true}, "tls": tls, "service": {"port": 6443}});
        release.install(values).await?;
        self.until_it_works().await
    }

    /// Waits for the release's present bundle, and runs a pod with it.
    async fn until_it_works(&self) -> Result<()> {
        let bundle = self.bundle().await?;
        eventually("the policy", || async {
            let pod = self.admit(json!({}), json!({})).await?;
            wait_for!(pod["metadata"]["annotations"][BUNDLE] == bundle, "{pod:#}");
            Ok(())
        })
        .await?;

        let (node, namespace) = (self.release.node, &self.namespace);
        let user = format!("system:serviceaccount:{namespace}:default");
        Grant::new(
            &self.admin,
            &user,
            Some(namespace),
            rule(&["list", "watch"], &["pods"]),
        )
        .await?;
        let script = format!("until kubectl get pods -v=8 2>&1 | grep '{HIT}'; do sleep 1; done
             KUBERNETES_SERVICE_HOST=kubernetes.default.svc KUBERNETES_SERVICE_PORT=443 kubectl get pods");
        let app = json!({"name": "app", "image": TOOLBOX, "command": ["sh", "-ec", script]});
        let spec = json!({"restartPolicy": "Never", "containers": [app]});
        let name = unique("app");
        let pod = node.create_pod(namespace, &name, spec).await?;
        pod.succeeded("app").await.map(drop)
    }

    /// Returns the pod as the apiserver would store it.
    async fn admit(&self, mut metadata: Value, mut spec: Value) -> Result<Value> {
        metadata["name"] = "trial".into();
        if spec["containers"].is_null() {
            spec["containers"] = json!([container("app", Value::Null)]);
        }
        let pods = format!("/api/v1/namespaces/{}/pods?dryRun=All", self.namespace);
        let pod = json!({"metadata": metadata, "spec": spec});
        self.admin.create(&pods, &pod).await
    }

    /// The names of the containers that are sent to informerd.
    fn routed<'p>(&self, pod: &'p Value) -> Vec<&'p str> {
        let lists = ["initContainers", "containers"].map(|it| pod["spec"][it].items());
        let is_routed = |container: &&Value| {
            let host = container["env"].named("KUBERNETES_SERVICE_HOST");
            host.is_ok_and(|it| it["value"] == self.release.host())
        };
        let routed = lists.into_iter().flatten().filter(is_routed);
        routed.map(|it| it["name"].text()).collect()
    }

    fn is_untouched(&self, pod: &Value) {
        let text = pod.to_string();
        let is_changed = text.contains(BUNDLE) || text.contains("informerd.io/routed");
        assert!(!is_changed && self.routed(pod).is_empty(), "{pod:#}");
    }

    async fn bundle(&self) -> Result<Value> {
        let mut secret = self
            .release
            .read("/api/v1", "secrets/informerd-routing")
            .await?;
        Ok(secret["metadata"]["annotations"][BUNDLE].take())
    }
}

fn container(name: &str, env: Value) -> Value {
    json!({"name": name, "image": BUSYBOX, "env": env})
}

fn variable(name: &str) -> Value {
    json!({"name": name, "value": "own"})
}
