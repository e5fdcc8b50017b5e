//! docker-compose.yml, and its part of docs/shared-service.md.
//!
//! No container engine is needed: each container runs as a process, in a mount namespace that holds
//! its volumes.

mod container;
mod image;
mod ports;

use self::{
    container::{Container, Mount},
    ports::Ports,
};
use crate::{
    shell::Shell,
    source::{self, Json, ROOT},
};
use anyhow::{Context, Result, bail};
use informerd_tests::{OrWait, eventually};
use serde_json::Value;
use std::fs;

/// The order in which the test starts them.
const SERVICES: [&str; 5] = ["credentials", "etcd", "apiserver", "informerd", "samples"];

#[tokio::test]
async fn the_services_come_up_and_alice_gets_hits() -> Result<()> {
    let project = Project::load().await?;
    let (shell, dir) = (&project.shell, &project.shell.dir);
    let [credentials, etcd, apiserver, informerd, samples] = SERVICES.map(|it| project.service(it));
    let (credentials, informerd, samples) = (credentials?, informerd?, samples?);

    credentials.run(dir).await?.said(0, "")?;
    let _running = [
        etcd?.spawn(dir)?,
        apiserver?.spawn(dir)?,
        informerd.spawn(dir)?,
    ];
    assert_eq!(
        project.config["services"]["samples"]["restart"],
        "on-failure"
    );
    eventually("the samples", || async {
        samples.run(dir).await?.said(0, "").or_wait()
    })
    .await?;
    // A later `up` runs it again, and the apiserver would not know new tokens.
    credentials.run(dir).await?.said(0, "")?;

    let guide = source::blocks("docs/shared-service.md", "Docker Compose", "sh")?;
    let [with_docker, as_alice] = &guide[..] else {
        bail!("expected two blocks: {guide:?}");
    };
    let fetch = with_docker.split_once(" -T credentials ");
    let fetch = fetch.and_then(|(_, rest)| rest.trim_end().split_once(" >"));
    let (command, file) = fetch.context("the guide fetches no kubeconfig")?;
    let fetch = Container {
        args: command.split(' ').map(str::to_owned).collect(),
        ..credentials
    };
    dir.write("alice", fetch.run(dir).await?.said(0, "token")?.output)?;

    let script = project.ports.rewrite(&as_alice.replace(file, "alice"))?;
    let output = shell.run(&script).await?;
    for expected in ["web-1", "Cache-Status: informerd; hit"] {
        assert!(output.contains(expected), "no {expected}:\n{output}");
    }

    let mut check = informerd;
    check.args[0] = "check".to_owned();
    check.run(dir).await?.said(0, "deployments")?;
    Ok(())
}

#[tokio::test]
async fn it_builds_the_image_and_publishes_only_informerd_on_loopback() -> Result<()> {
    let project = Project::load().await?;
    for (name, service) in project.config["services"].entries() {
        let position = |name| SERVICES.iter().position(|it| it == name).context("unknown");
        for (needed, _) in service["depends_on"].entries() {
            assert!(position(needed)? < position(name)?, "{name} needs {needed}");
        }
        assert_eq!(service["ports"].is_array(), name == "informerd");
    }

    let informerd = &project.config["services"]["informerd"];
    source::read(informerd["build"]["dockerfile"].text())?;
    let flags = informerd["command"].texts();
    let listeners = flags
        .iter()
        .filter_map(|it| it.split_once("listen=0.0.0.0:"));
    let listening: Vec<_> = listeners
        .map(|(_, port)| format!("127.0.0.1:{port}:{port}"))
        .collect();
    let published = informerd["ports"].items().iter().map(|it| {
        let (host, port) = (it["host_ip"].text(), it["published"].text());
        format!("{host}:{port}:{}", it["target"])
    });
    assert_eq!(published.collect::<Vec<_>>(), listening);
    Ok(())
}

struct Project {
    config: Value,
    shell: Shell,
    ports: Ports,
}

impl Project {
    async fn load() -> Result<Self> {
        let shell = Shell::new()?;
        let config = format!("docker-compose -f '{ROOT}/docker-compose.yml' config --format json");
        Ok(Self {
            // A warning would spoil the JSON.
            config: serde_json::from_str(&shell.run(&config).await?)?,
            shell,
            ports: Ports::default(),
        })
    }

    fn service(&self, name: &str) -> Result<Container> {
        let service = &self.config["services"][name];
        let rewrite = |value: &Value| self.ports.rewrite(value.text());
        let args = service["command"].items().iter().map(rewrite);
        let mut container = Container {
            image: service["image"].as_str().unwrap_or(name).to_owned(),
            args: args.collect::<Result<_>>()?,
            hosts: SERVICES.map(str::to_owned).into(),
            ..Container::default()
        };
        for (name, value) in service["environment"].entries() {
            container.env.insert(name.clone(), rewrite(value)?);
        }
        for volume in service["volumes"].items() {
            // The source of a bind mount is absolute, and stays as it is.
            let source = self.shell.dir.join(volume["source"].text());
            if volume["type"] == "volume" {
                fs::create_dir_all(&source)?;
            }
            container.mounts.push(Mount {
                source,
                target: volume["target"].text().to_owned(),
                writable: volume["read_only"] != true,
            });
        }
        Ok(container)
    }
}
