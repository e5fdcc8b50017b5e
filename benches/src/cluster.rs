//! A control plane that holds the pods. Creating them takes minutes, so etcd's data is kept.

use crate::pod::{self, Pod};
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use informerd_tests::{Client, ControlPlane, ControlPlaneBuilder, Scratch};
use serde_json::json;
use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

const WRITERS: usize = 8;

pub(crate) struct Cluster {
    pub(crate) control_plane: ControlPlane,
    _data: Scratch,
}

impl Cluster {
    pub(crate) async fn start(pods: &[Pod]) -> Result<Self> {
        Self::start_with(ControlPlane::builder().without_audit(), pods).await
    }

    /// Starts on a copy of the kept data, so that every run begins alike.
    pub(crate) async fn start_with(builder: ControlPlaneBuilder, pods: &[Pod]) -> Result<Self> {
        let kept = kept_data(pods)?;
        if !kept.exists() {
            fill(&kept, pods).await?;
        }
        let data = Scratch::new()?;
        let copy = data.join("etcd");
        let status = Command::new("cp").arg("-R").args([&kept, &copy]).status()?;
        ensure!(status.success(), "could not copy {}", kept.display());
        let cluster = Self {
            control_plane: builder.etcd_data(copy).start().await?,
            _data: data,
        };
        cluster.filled().await?;
        Ok(cluster)
    }

    pub(crate) async fn restart(&mut self) -> Result<()> {
        self.control_plane.respawn_apiserver()?;
        until_answered(&self.control_plane.admin(), "/readyz").await?;
        self.filled().await
    }

    /// At version 0 only the apiserver's watch cache can select, and it refuses until it is full.
    async fn filled(&self) -> Result<()> {
        let path = "/api/v1/pods?resourceVersion=0&labelSelector=absent";
        until_answered(&self.control_plane.admin(), path).await
    }
}

/// The folder for these pods. Its name changes when they do.
fn kept_data(pods: &[Pod]) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    for pod in pods.iter().step_by(101) {
        format!("{}{}{}", pod.path(), pod.manifest(), pod.status()).hash(&mut hasher);
    }
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let cache = cache.map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let name = format!("{}-pods-{:016x}", pods.len(), hasher.finish());
    let cache = cache.context("set HOME or XDG_CACHE_HOME")?;
    Ok(cache.join("informerd/bench").join(name))
}

async fn fill(kept: &Path, pods: &[Pod]) -> Result<()> {
    eprintln!("Creating {} pods, once, in {}", pods.len(), kept.display());
    // Only a finished fill gets the real name.
    let partial = kept.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    fs::create_dir_all(&partial)?;

    let builder = ControlPlane::builder().without_audit();
    let control_plane = builder.etcd_data(&partial).start().await?;
    let admin = control_plane.admin();
    for pod in pods.iter().step_by(pod::PER_NAMESPACE) {
        let namespace = json!({"metadata": {"name": pod.namespace}});
        admin.create("/api/v1/namespaces", &namespace).await?;
    }
    stream::iter(pods)
        .map(|pod| create(&admin, pod))
        .buffer_unordered(WRITERS)
        .try_collect::<()>()
        .await?;

    // etcd runs without fsync, so let it close its files.
    control_plane.stop_apiserver();
    control_plane.etcd().signal("TERM")?;
    control_plane.etcd().exited().await?;
    Ok(fs::rename(partial, kept)?)
}

/// Two writes by two managers, as in a real cluster, so that managedFields has its real size.
async fn create(admin: &Client, pod: &Pod) -> Result<()> {
    let collection = format!("{}?fieldManager=kube-controller-manager", pod.collection());
    admin.create(&collection, &pod.manifest()).await?;
    let status = format!("{}/status?fieldManager=kubelet", pod.path());
    admin.patch(&status, &pod.status()).await?;
    Ok(())
}

/// Asks more often than the tests do, and for longer.
pub(crate) async fn until_answered(client: &Client, path: &str) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(900);
    loop {
        match async { client.get(path).await?.success() }.await {
            Err(_) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(25)).await
            }
            outcome => return outcome.map(drop),
        }
    }
}
