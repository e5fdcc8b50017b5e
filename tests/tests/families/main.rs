//! The resource families, the library and Kubernetes 1.24. The families' API groups are fixed, so
//! these tests have control planes apart from the suite's.

mod example;
mod informers;
mod kinds;
mod old_cluster;
mod topology;

use anyhow::Result;
use http::Method;
use informerd_tests::{ControlPlane, User};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

/// The shared Kubernetes 1.24, which the caller has to itself until it drops the guard. The tests
/// that use it compare whole cluster-scoped lists, so each starts without Nodes and NodePools.
async fn old_control_plane() -> Result<(&'static ControlPlane, MutexGuard<'static, ()>)> {
    static SHARED: OnceCell<ControlPlane> = OnceCell::const_new();
    static IN_USE: Mutex<()> = Mutex::const_new(());
    let guard = IN_USE.lock().await;
    let start = || ControlPlane::builder().version("1.24.3").start();
    let control_plane = SHARED.get_or_try_init(start).await?;
    for path in ["/api/v1/nodes", "/apis/apps.openyurt.io/v1alpha1/nodepools"] {
        let response = control_plane
            .admin()
            .send(Method::DELETE, path, None)
            .await?;
        if response.status != 404 {
            response.success()?;
        }
    }
    Ok((control_plane, guard))
}

async fn kube_config(control_plane: &ControlPlane) -> Result<kube::Config> {
    let file = Kubeconfig::read_from(control_plane.kubeconfig_file(User::Admin)?)?;
    Ok(kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}
