//! What informerd can tell about the pod that it runs in.

use std::{env, fs};

/// The first line of a pod's /etc/hosts. With `hostNetwork`, the kubelet writes another
/// (`managedHostsHeader` in Kubernetes' pkg/kubelet/kubelet_pods.go).
const OWN_NETWORK: &str = "# Kubernetes-managed hosts file.\n";

pub(crate) fn is_in_one() -> bool {
    env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// Whether this is a pod whose loopback only its own containers can reach. The network namespace
/// doesn't tell, since a node may itself be a container.
pub(crate) fn has_own_network() -> bool {
    is_in_one()
        && fs::read("/etc/hosts").is_ok_and(|hosts| hosts.starts_with(OWN_NETWORK.as_bytes()))
}
