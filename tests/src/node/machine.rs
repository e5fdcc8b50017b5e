//! The namespaces and cgroups that stand in for a node's machine. The scripts beside this file say
//! how they are made.

use crate::{Process, Ran, Scratch, process::Janitor, tool, unique, wait_for};
use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns};
use std::{
    fs::{self, File},
    path::Path,
    process::Command,
};
use tokio::runtime::{Handle, RuntimeFlavor};

const HOST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/node/host.sh");
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

const FILES: [(&str, &str); 6] = [
    ("init.sh", include_str!("init.sh")),
    ("images.sh", include_str!("images.sh")),
    ("environment", include_str!("environment")),
    ("containerd.toml", include_str!("containerd.toml")),
    ("network.conflist", include_str!("network.conflist")),
    ("kubelet.yaml", include_str!("kubelet.yaml")),
];

pub(super) struct Machine {
    /// The parent of the machine's pid 1. It is in all the other namespaces.
    pub(super) process: Process,
    /// `/run/node` inside.
    pub(super) dir: Scratch,
    _janitor: Janitor,
}

impl Machine {
    /// Returns once the machine has its network.
    pub(super) async fn start(name: &str, address: &str, image: Option<&Path>) -> Result<Self> {
        let containerd = tool("containerd")?.canonicalize()?;
        let debian = containerd.ancestors().nth(3).context("no usr/bin")?;
        let dir = Scratch::new()?;
        for (name, contents) in FILES {
            dir.write(name, contents)?;
        }

        let mut command = Command::new(HOST);
        command.env_clear().env("PATH", SYSTEM_PATH);
        command.envs([("NODE_NAME", name), ("NODE_ADDRESS", address)]);
        command.arg("start").arg(dir.path());
        command.arg("debian").arg(debian);
        if let Some(image) = image {
            command.arg("image.tar").arg(image);
        }
        for program in ["kubelet", "kube-proxy", "kubectl"] {
            command.arg(program).arg(tool(program)?);
        }
        let machine = Self {
            _janitor: Janitor::new(&format!("'{HOST}' stop"), dir.path())?,
            process: Process::spawn(&mut command, dir.join("init.log"))?,
            dir,
        };
        let has_network = || async {
            wait_for!(fs::exists(machine.dir.join("has-network"))?);
            Ok(())
        };
        machine.process.until("the network", has_network).await?;
        Ok(machine)
    }

    /// Moves this thread into the machine's network, and so all that it starts or opens from now on.
    pub(super) fn join_network(&self) -> Result<()> {
        let flavor = Handle::current().runtime_flavor();
        ensure!(
            flavor == RuntimeFlavor::CurrentThread,
            "a test on a node must have one thread, as #[tokio::test] has by default"
        );
        let network = File::open(format!("/proc/{}/ns/net", self.process.pid()))?;
        setns(network, CloneFlags::CLONE_NEWNET).context("joining the node's network")
    }

    /// Runs a script inside, as the machine's root.
    pub(super) async fn run(&self, script: &str) -> Result<String> {
        let pid = self.process.pid();
        let mut command = Command::new("nsenter");
        command.env_clear().env("PATH", SYSTEM_PATH).args([
            &format!("--target={pid}"),
            &format!("--pid=/proc/{pid}/ns/pid_for_children"),
            "--user",
            "--mount",
            "--net",
            "bash",
            "-euc",
            &format!("source /run/node/environment\n{script}"),
        ]);
        let process = Process::spawn(&mut command, self.dir.join(unique("log")))?;
        let ran = Ran::to_end(process).await?.said(0, "");
        Ok(ran.with_context(|| script.to_owned())?.output)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.process.kill();
        let _ = Command::new(HOST).arg("stop").arg(self.dir.path()).status();
    }
}
