//! The start of every part: the pods, a caller, and the way to a server as that caller.

use crate::{
    cluster::{Cluster, until_answered},
    pod::Pod,
    server::{Kind, Server},
};
use anyhow::Result;
use informerd_tests::{
    ControlPlane, Informerd,
    rbac::{self, Account, Grant},
};
use std::{
    path::Path,
    time::{Duration, Instant},
};

pub(crate) const PODS: usize = 10_000;
pub(crate) const ALL_PODS: &str = "/api/v1/pods";

pub(crate) struct Fixture {
    pub(crate) pods: Vec<Pod>,
    pub(crate) cluster: Cluster,
    /// The token of a service account that may read every core type.
    pub(crate) token: String,
}

/// A ready informerd, over TLS and with `--auth caller`.
pub(crate) struct Instance {
    pub(crate) informerd: Informerd,
    pub(crate) server: Server,
    pub(crate) sync_time: Duration,
}

impl Fixture {
    pub(crate) async fn start() -> Result<Self> {
        Self::with_pods(PODS).await
    }

    pub(crate) async fn with_pods(count: usize) -> Result<Self> {
        let pods: Vec<_> = (0..count).map(|index| Pod::new(index, count)).collect();
        let cluster = Cluster::start(&pods).await?;
        let admin = cluster.control_plane.admin();
        let Account { user, token, .. } = Account::new(&admin, "default").await?;
        let rule = rbac::rule(&["get", "list", "watch"], &["*"]);
        Grant::new(&admin, &user, None, rule).await?;
        Ok(Self {
            pods,
            cluster,
            token,
        })
    }

    pub(crate) fn control_plane(&self) -> &ControlPlane {
        &self.cluster.control_plane
    }

    pub(crate) fn apiserver(&self) -> Server {
        let plane = self.control_plane();
        self.server(
            Kind::Apiserver,
            plane.url(),
            vec![plane.apiserver().pid(), plane.etcd().pid()],
        )
    }

    pub(crate) async fn informerd(&self, flags: &[&str]) -> Result<Instance> {
        self.instance(Kind::Informerd, &Informerd::binary()?, flags)
            .await
    }

    pub(crate) async fn instance(
        &self,
        kind: Kind,
        binary: &Path,
        flags: &[&str],
    ) -> Result<Instance> {
        let plane = self.control_plane();
        let builder = Informerd::builder(plane).binary(binary);
        let builder = builder.for_callers(plane)?.args(flags);
        let started = Instant::now();
        let mut informerd = builder.spawn().await?;
        informerd.prints_log = false;
        let client = informerd.client();
        until_answered(&client, "/informerd/readyz").await?;
        Ok(Instance {
            sync_time: started.elapsed(),
            server: self.server(kind, informerd.url().into(), vec![informerd.pid()]),
            informerd,
        })
    }

    pub(crate) fn server(&self, kind: Kind, url: String, pids: Vec<u32>) -> Server {
        Server::new(
            kind,
            url,
            self.control_plane().authority().pem(),
            &self.token,
            pids,
        )
    }
}
