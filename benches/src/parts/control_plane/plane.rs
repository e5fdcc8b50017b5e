//! One of many control planes that are alike, and keep an audit log.

use super::objects;
use crate::{
    cluster::Cluster,
    fixture::{ALL_PODS, PODS},
    pod::{self, Pod},
    usage,
};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use informerd_tests::{
    Client, ControlPlane,
    rbac::{Account, Grant},
    samples,
};
use serde_json::json;
use std::{convert::Infallible, rc::Rc, time::Duration};
use tokio::time::interval;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
const HEARTBEAT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Size {
    /// 10,000 pods
    Large,
    /// 200 pods
    Small,
}

impl Size {
    pub(super) fn pods(self) -> usize {
        match self {
            Self::Small => pod::PER_NAMESPACE,
            Self::Large => PODS,
        }
    }
}

pub(super) struct Plane {
    pub(super) pods: Rc<[Pod]>,
    pub(super) admin: Client,
    cluster: Cluster,
}

impl Plane {
    pub(super) async fn start_many(size: Size, count: usize) -> Result<Vec<Self>> {
        let pods = (0..size.pods()).map(|index| Pod::new(index, size.pods()));
        let pods = Rc::from_iter(pods);
        // The first may have to create the kept data.
        let mut planes = vec![Self::start(&pods).await?];
        // Few at a time, because an apiserver that starts too slowly gives up.
        let others = stream::iter(1..count).map(|_| Self::start(&pods));
        planes.extend(others.buffered(2).try_collect::<Vec<_>>().await?);
        Ok(planes)
    }

    async fn start(pods: &Rc<[Pod]>) -> Result<Self> {
        let cluster = Cluster::start_with(ControlPlane::builder(), pods).await?;
        objects::add(&cluster.control_plane, pods).await?;
        let admin = cluster.control_plane.admin();
        let lease = json!({"metadata": {"name": "heartbeat"}});
        admin.create(LEASES, &lease).await?;
        Ok(Self {
            pods: pods.clone(),
            admin,
            cluster,
        })
    }

    pub(super) fn control_plane(&self) -> &ControlPlane {
        &self.cluster.control_plane
    }

    /// The CPU time that the apiserver and etcd have used so far.
    pub(super) fn cpu(&self) -> Result<Duration> {
        let plane = self.control_plane();
        Ok(usage::cpu(plane.apiserver().pid())? + usage::cpu(plane.etcd().pid())?)
    }

    /// Returns when the apiserver has collected its garbage, which a heap profile can ask for.
    pub(super) async fn collect_garbage(&self) -> Result<()> {
        let profile = self.admin.get("/debug/pprof/heap?gc=1").await?;
        profile.success().map(drop)
    }

    /// New tokens of a new service account, which may read in `namespace` or else everywhere.
    pub(super) async fn tokens(
        &self,
        count: usize,
        namespace: Option<&str>,
    ) -> Result<Vec<String>> {
        let account = Account::new(&self.admin, "default").await?;
        let rule =
            json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
        Grant::new(&self.admin, &account.user, namespace, rule).await?;
        try_join_all((0..count).map(|_| account.new_token(&self.admin))).await
    }

    pub(super) async fn still_has_its_pods(&self) -> Result<()> {
        let first = self.admin.read(&format!("{ALL_PODS}?limit=1")).await?;
        let others = &first["metadata"]["remainingItemCount"];
        ensure!(*others == self.pods.len() - 1, "1 + {others} pods are left");
        Ok(())
    }

    async fn keep_renewing_a_lease(&self) -> Result<Infallible> {
        let (lease, mut ticks) = (format!("{LEASES}/heartbeat"), interval(HEARTBEAT));
        loop {
            ticks.tick().await;
            self.admin.patch(&lease, &samples::change()).await?;
        }
    }
}

/// In a real cluster etcd's revision never rests, which makes a cache harder to prove current.
pub(super) async fn while_revisions_move<T>(
    planes: &[Plane],
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        outcome = work => outcome,
        Err(error) = try_join_all(planes.iter().map(Plane::keep_renewing_a_lease)) => Err(error),
    }
}
