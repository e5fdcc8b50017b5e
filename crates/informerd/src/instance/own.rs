//! The instance that `informerd serve` would be in this environment, as in its own container.

use crate::{
    config::{Auth, Config},
    pod,
};
use anyhow::Result;
use informerd_server::Address;
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::{Path, PathBuf},
};

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

pub(super) struct OwnInstance {
    /// In the form of `--server`.
    pub(super) server: String,
    /// The instance's own certificate. Its authority need not be at hand.
    pub(super) certificate: Option<PathBuf>,
    /// Present in a pod, if the instance asks who is calling.
    pub(super) token_file: Option<PathBuf>,
}

impl OwnInstance {
    pub(super) fn find() -> Result<Self> {
        Ok(Self::of(&Config::of_environment()?))
    }

    fn of(config: &Config) -> Self {
        let has_callers = config.auth == Auth::Caller;
        let scheme = match has_callers || config.tls_cert.is_some() {
            true => "https",
            false => "http",
        };
        // A socket's file doesn't prove who is behind it.
        let takes_token = has_callers && !matches!(config.listen, Address::Unix(_));
        let is_pod = pod::is_in_one() && Path::new(POD_TOKEN).exists();
        Self {
            server: match config.listen {
                Address::Tcp(address) => format!("{scheme}://{}", reachable(address)),
                Address::Port(port) => format!("{scheme}://{}:{port}", Ipv4Addr::LOCALHOST),
                Address::Unix(ref path) => format!("unix:{}", path.display()),
            },
            certificate: config.tls_cert.clone(),
            token_file: (takes_token && is_pod).then(|| POD_TOKEN.into()),
        }
    }
}

fn reachable(mut listener: SocketAddr) -> SocketAddr {
    match listener.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => listener.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => listener.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    listener
}
