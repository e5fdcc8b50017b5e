//! The resource families and the library. Their API groups are fixed, so they have a control plane
//! apart from the suite's.

mod example;
mod informers;
mod kinds;
mod old_cluster;
mod topology;

use anyhow::Result;
use informerd_tests::{ControlPlane, User};
use kube::config::{KubeConfigOptions, Kubeconfig};

async fn kube_config(control_plane: &ControlPlane) -> Result<kube::Config> {
    let file = Kubeconfig::read_from(control_plane.kubeconfig_file(User::Admin)?)?;
    Ok(kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}
