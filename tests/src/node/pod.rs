//! A pod on the node.

use crate::{Client, OrWait, Ran, eventually, node::Node, source::Json, wait_for};
use anyhow::{Context, Result};
use serde_json::{Value, json};

pub struct Pod<'a> {
    node: &'a Node,
    pub namespace: String,
    pub name: String,
}

impl Node {
    /// Waits until `count` pods match a label selector, not counting those that are being deleted.
    pub async fn pods(&self, namespace: &str, labels: &str, count: usize) -> Result<Vec<Pod<'_>>> {
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={labels}");
        let admin = self.admin();
        eventually(&format!("{count} of {path}"), || async {
            let list = admin.read(&path).await?;
            let all = list["items"].items().iter().map(|it| &it["metadata"]);
            let staying = all.filter(|it| it["deletionTimestamp"].is_null());
            let pods = Vec::from_iter(staying.map(|it| self.pod(namespace, it["name"].text())));
            wait_for!(pods.len() == count, "{}", self.events(namespace).await?);
            Ok(pods)
        })
        .await
    }

    /// Waits until one pod matches a label selector.
    pub async fn only_pod(&self, namespace: &str, labels: &str) -> Result<Pod<'_>> {
        Ok(self.pods(namespace, labels, 1).await?.remove(0))
    }

    pub async fn create_pod(&self, namespace: &str, name: &str, spec: Value) -> Result<Pod<'_>> {
        let pod = json!({"metadata": {"name": name}, "spec": spec});
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        self.admin().create(&pods, &pod).await?;
        Ok(self.pod(namespace, name))
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Pod<'_> {
        Pod {
            node: self,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    /// A line for each Event in a namespace, to explain a failure.
    pub async fn events(&self, namespace: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/events");
        let events = self.admin().read(&path).await?;
        let lines = events["items"].items().iter().map(|it| {
            let name = it["involvedObject"]["name"].text();
            format!("{name}: {}\n", it["message"].text())
        });
        Ok(lines.collect())
    }
}

impl Pod<'_> {
    pub fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", self.namespace, self.name)
    }

    pub async fn read(&self) -> Result<Value> {
        self.node.admin().read(&self.path()).await
    }

    /// Waits until the pod's object meets a condition, and returns it.
    pub async fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let admin = self.node.admin();
        let outcome = eventually(what, || async {
            let pod = admin.read(&self.path()).await?;
            wait_for!(holds(&pod), "{:#}", pod["status"]);
            Ok(pod)
        });
        match outcome.await {
            Ok(pod) => Ok(pod),
            Err(error) => Err(error.context(self.node.events(&self.namespace).await?)),
        }
    }

    pub async fn ready(&self) -> Result<Value> {
        let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
        let holds = |pod: &Value| pod["status"]["conditions"].items().iter().any(is_ready);
        self.until("the pod to be ready", holds).await
    }

    /// Waits for the pod to end, which must be in success, and returns what `container` printed.
    pub async fn succeeded(&self, container: &str) -> Result<String> {
        let has_ended = |it: &Value| matches!(it["status"]["phase"].text(), "Succeeded" | "Failed");
        let status = &self.until("the pod to end", has_ended).await?["status"];
        let log = self.log(container).await?;
        anyhow::ensure!(status["phase"] == "Succeeded", "{status:#}\n{log}");
        Ok(log)
    }

    /// The status of a container or an init container.
    pub async fn status(&self, container: &str) -> Result<Value> {
        let status = &self.read().await?["status"];
        let init = status["initContainerStatuses"].named(container);
        let found = init.or_else(|_| status["containerStatuses"].named(container));
        found.cloned().or_wait()
    }

    /// containerd's name for a running container, as `ctr` takes it.
    pub async fn container_id(&self, container: &str) -> Result<String> {
        let status = self.status(container).await?;
        let id = status["containerID"].text().strip_prefix("containerd://");
        Ok(id.context("it has not started")?.to_owned())
    }

    pub async fn log(&self, container: &str) -> Result<String> {
        let path = format!("{}/log?container={container}", self.path());
        let answer = self.node.admin().get(&path).await?.success()?;
        Ok(answer.text().into_owned())
    }

    /// Waits until a container has printed `text`, and returns all that it has printed.
    pub async fn logs(&self, container: &str, text: &str) -> Result<String> {
        eventually(&format!("{container} to print {text:?}"), || async {
            let log = self.log(container).await?;
            wait_for!(log.contains(text), "{log}");
            Ok(log)
        })
        .await
    }

    /// Runs `kubectl exec`. A shell on the host splits `command` into words.
    pub async fn exec(&self, container: &str, command: &str) -> Result<Ran> {
        let (namespace, name) = (&self.namespace, &self.name);
        let script = format!("kubectl exec -n {namespace} {name} -c {container} -- {command}");
        self.node.shell()?.attempt(&script).await
    }

    /// The sum of informerd's series of this metric.
    pub async fn metric(&self, name: &str) -> Result<f64> {
        let metrics = self.client(8002).await?.get("/informerd/metrics").await?;
        let metrics = metrics.success()?;
        let mut sum = 0.0;
        for line in metrics.text().lines() {
            if line.split(['{', ' ']).next() == Some(name) {
                sum += line.rsplit(' ').next().unwrap_or(line).parse::<f64>()?;
            }
        }
        Ok(sum)
    }

    /// A client of plain HTTP on a port of the pod, once that has an address.
    pub async fn client(&self, port: u16) -> Result<Client> {
        let has_address = |pod: &Value| pod["status"]["podIP"].is_string();
        let pod = self.until("the pod's address", has_address).await?;
        let address = pod["status"]["podIP"].as_str().context("no address")?;
        Client::builder(&format!("http://{address}:{port}")).build()
    }
}
