//! A stand-in for the scheduler and the kubelet, which runs a pod's containers as processes.

use crate::{
    cluster::{Cluster, NODE},
    container::{Container, Mount},
    ports::Ports,
    source::Json,
};
use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use informerd_tests::{Client, OrWait, Process, Ran, Response, Scratch, eventually};
use serde_json::{Value, json};
use std::{fs, path::Path};

pub(crate) struct Pod {
    pub(crate) object: Value,
    pub(crate) dir: Scratch,
    cluster: &'static Cluster,
    ports: Ports,
    running: Vec<(String, Process)>,
}

impl Pod {
    /// Waits for a new pod of an `owner` of this kind, puts it on the node, and fills its volumes.
    /// A pod without an owner has the kind `""`.
    pub(crate) async fn schedule(namespace: &str, owner: &str) -> Result<Self> {
        let cluster = Cluster::shared().await?;
        let (admin, within) = (cluster.admin(), format!("/api/v1/namespaces/{namespace}"));
        let name = eventually("a pod to be admitted", || async {
            let unbound = format!("{within}/pods?fieldSelector=spec.nodeName=");
            let pods = admin.read(&unbound).await?;
            let mut pods = pods["items"].items().iter().map(|it| &it["metadata"]);
            match pods.find(|it| it["ownerReferences"][0]["kind"].text() == owner) {
                Some(metadata) => Ok(metadata["name"].text().to_owned()),
                None => Err(anyhow!(
                    "{}",
                    admin.read(&format!("{within}/events")).await?
                ))
                .or_wait(),
            }
        })
        .await?;
        let path = format!("{within}/pods/{name}");
        let binding = json!({"metadata": {"name": name}, "target": {"name": NODE}});
        admin.create(&format!("{path}/binding"), &binding).await?;

        let pod = Self {
            object: admin.read(&path).await?,
            dir: Scratch::new()?,
            cluster,
            ports: Ports::default(),
            running: Vec::new(),
        };
        pod.fill_volumes().await?;
        Ok(pod)
    }

    /// The kubelet does this again about once a minute.
    pub(crate) async fn fill_volumes(&self) -> Result<()> {
        let namespace = self.object["metadata"]["namespace"].text();
        let within = format!("/api/v1/namespaces/{namespace}");
        for volume in self.object["spec"]["volumes"].items() {
            let folder = self.dir.join(volume["name"].text());
            fs::create_dir_all(&folder)?;
            let projected = volume["projected"]["sources"].items();
            for source in projected.iter().chain([volume]) {
                self.project(source, &within, &folder).await?;
            }
        }
        Ok(())
    }

    /// Starts each container, and waits for its probes before the next.
    pub(crate) async fn run(&mut self) -> Result<()> {
        let names = self.specs().map(|it| it["name"].text().to_owned());
        for name in names.collect::<Vec<_>>() {
            self.start(&name)?;
            for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
                if !self.spec(&name)?[probe].is_null() {
                    self.passes(&name, probe).await?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn start(&mut self, name: &str) -> Result<()> {
        let process = self.container(name)?.spawn(&self.dir)?;
        self.running.push((name.to_owned(), process));
        Ok(())
    }

    pub(crate) fn process(&self, name: &str) -> Result<&Process> {
        let found = self.running.iter().find(|(it, _)| it == name);
        Ok(&found.context("it was not started")?.1)
    }

    /// As `kubectl exec` does.
    pub(crate) async fn exec(&self, name: &str, command: &str) -> Result<Ran> {
        let container = Container {
            command: command.split(' ').map(str::to_owned).collect(),
            args: Vec::new(),
            ..self.container(name)?
        };
        container.run(&self.dir).await
    }

    pub(crate) async fn probe(&self, name: &str, probe: &str) -> Result<Response> {
        let get = &self.spec(name)?[probe]["httpGet"];
        self.get(get["port"].text(), get["path"].text()).await
    }

    pub(crate) async fn passes(&self, name: &str, probe: &str) -> Result<()> {
        let attempt = || async { self.probe(name, probe).await.or_wait()?.success().map(drop) };
        self.process(name)?.until(probe, attempt).await
    }

    /// Over plain HTTP, to a named port.
    pub(crate) async fn get(&self, port: &str, path: &str) -> Result<Response> {
        let url = format!("http://127.0.0.1:{}", self.port(port)?);
        Client::builder(&url).build()?.get(path).await
    }

    /// Where a named port is on this host.
    pub(crate) fn port(&self, name: &str) -> Result<u16> {
        let port = self.specs().find_map(|it| it["ports"].named(name).ok());
        let number = port.and_then(|it| it["containerPort"].as_u64());
        self.ports.get(number.context(format!("no port {name}"))?)
    }

    pub(crate) fn spec(&self, name: &str) -> Result<&Value> {
        let found = self.specs().find(|it| it["name"] == name);
        found.with_context(|| format!("no container {name}"))
    }

    pub(crate) fn container(&self, name: &str) -> Result<Container> {
        let spec = self.spec(name)?;
        let apiserver = self.cluster.control_plane.port().to_string();
        let mut container = Container {
            image: spec["image"].text().to_owned(),
            command: spec["command"].texts(),
            args: spec["args"].texts(),
            env: [
                ("KUBERNETES_SERVICE_HOST".into(), "127.0.0.1".into()),
                ("KUBERNETES_SERVICE_PORT".into(), apiserver),
            ]
            .into(),
            hosts_header: match self.object["spec"]["hostNetwork"] == true {
                true => "# Kubernetes-managed hosts file (host network).\n",
                false => "# Kubernetes-managed hosts file.\n",
            },
            ..Container::default()
        };
        for variable in spec["env"].items() {
            let value = match variable.get("valueFrom") {
                Some(source) => self.field(source)?,
                None => self.ports.rewrite(variable["value"].text())?,
            };
            container.env.insert(variable["name"].text().into(), value);
        }
        for mount in spec["volumeMounts"].items() {
            let volume = self.object["spec"]["volumes"].named(mount["name"].text())?;
            container.mounts.push(Mount {
                source: self.dir.join(mount["name"].text()),
                target: mount["mountPath"].text().to_owned(),
                writable: volume.get("emptyDir").is_some() && mount["readOnly"] != true,
            });
        }
        Ok(container)
    }

    fn specs(&self) -> impl Iterator<Item = &Value> {
        let lists = ["initContainers", "containers"].into_iter();
        lists.flat_map(|it| self.object["spec"][it].items())
    }

    /// By the downward API.
    fn field(&self, source: &Value) -> Result<String> {
        let path = source["fieldRef"]["fieldPath"].text().replace('.', "/");
        let value = self.object.pointer(&format!("/{path}"));
        Ok(value.context(path)?.text().to_owned())
    }

    /// Writes the files of a volume, or of one source of a projected volume.
    async fn project(&self, source: &Value, within: &str, folder: &Path) -> Result<()> {
        let admin = self.cluster.admin();
        for (kind, collection) in [("configMap", "configmaps"), ("secret", "secrets")] {
            let Some(source) = source.get(kind) else {
                continue;
            };
            let name = source.get("secretName").unwrap_or(&source["name"]).text();
            let path = format!("{within}/{collection}/{name}");
            let object = eventually(&path, || admin.read(&path)).await?;
            let all = object["data"].entries();
            let all = Value::from_iter(all.map(|(key, _)| json!({"key": key, "path": key})));
            for item in source.get("items").unwrap_or(&all).items() {
                let data = object["data"][item["key"].text()].as_str();
                let data = data.with_context(|| format!("{path} has no {item}"))?;
                let data = match kind {
                    "secret" => BASE64_STANDARD.decode(data)?,
                    _ => data.into(),
                };
                fs::write(folder.join(item["path"].text()), data)?;
            }
        }
        for item in source["downwardAPI"]["items"].items() {
            fs::write(folder.join(item["path"].text()), self.field(item)?)?;
        }
        if let Some(file) = source["serviceAccountToken"]["path"].as_str() {
            let account = self.object["spec"]["serviceAccountName"].text();
            let path = format!("{within}/serviceaccounts/{account}/token");
            let issued = admin.create(&path, &json!({"spec": {}})).await?;
            fs::write(folder.join(file), issued["status"]["token"].text())?;
        }
        Ok(())
    }
}
