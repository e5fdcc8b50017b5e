//! kubectl's reading commands on every type that can be watched, through a read-only informerd.

use super::AGENT;
use crate::{
    hit_rate::HitRate,
    target::{EVERYTHING, Target},
    transcript::{EXACT, SAME_OBJECTS},
    types::{self, Type},
};
use anyhow::{Context, Result, ensure};
use informerd_tests::{ControlPlane, Informerd, eventually};
use serde_json::json;

/// A cluster with objects of every type, and both ways to it.
struct Cluster {
    direct: Target,
    cached: Target,
    types: Vec<Type>,
    control_plane: ControlPlane,
}

impl Cluster {
    async fn start() -> Result<Self> {
        let control_plane = ControlPlane::builder().start().await?;
        let setup = Target::direct(&control_plane)?;
        let apply = "kubectl apply --server-side --validate=false";
        setup.run(&format!("{apply} -f gadget-crd.yaml")).await?;
        let gadgets = "/apis/example.test/v1/gadgets";
        eventually("the CRD to be served", || setup.client.read(gadgets)).await?;
        let objects = "-f gadgets.yaml -f namespaced.yaml -f cluster-scoped.yaml";
        setup.run(&format!("{apply} {objects}")).await?;
        let statuses = "--subresource=status -f statuses.yaml";
        setup.run(&format!("{apply} {statuses}")).await?;

        let listed = "kubectl api-resources --verbs=watch -o name";
        let listed = setup.run(listed).await?;
        let mut types = types::watchable(&setup.client).await?;
        let preferred = |name| {
            let index = types.iter().position(|found| found.name == name);
            Ok(types.remove(index.with_context(|| format!("discovery lacks {name}"))?))
        };
        let types = listed.lines().map(preferred).collect::<Result<_>>()?;

        let cached = Target::shared(Informerd::builder(&control_plane).args(EVERYTHING)).await?;
        cached.warm().await?;
        Ok(Self {
            direct: Target::direct(&control_plane)?,
            cached,
            types,
            control_plane,
        })
    }

    async fn run(&self, line: &str) -> Result<()> {
        tokio::try_join!(self.direct.run(line), self.cached.run(line))?;
        Ok(())
    }

    async fn same_tables(&self, line: &str) -> Result<()> {
        self.run(line).await?;
        let cached = &self.cached.transcript;
        self.direct.transcript.matches(cached, SAME_OBJECTS)
    }

    async fn same_bytes(&self, line: &str) -> Result<()> {
        self.run(line).await?;
        let cached = &self.cached.transcript;
        self.direct.transcript.matches(cached, EXACT)
    }

    async fn require_hits(&self, work: &str) -> Result<()> {
        HitRate::count(&self.control_plane, AGENT, &self.direct, &self.cached)
            .await?
            .require(work)
    }
}

#[tokio::test]
async fn get_describe_and_explain_print_the_same() -> Result<()> {
    let cluster = Cluster::start().await?;
    let names: Vec<_> = cluster.types.iter().map(|found| &*found.name).collect();
    let all = names.join(",");

    for line in [
        &format!("kubectl get {all}"),
        &format!("kubectl get {all} -o wide --show-labels --chunk-size=20"),
        "kubectl get all --all-namespaces",
        "kubectl get pods --chunk-size=1 --selector=app=web",
        "kubectl get pods --field-selector=spec.nodeName=sample,status.phase!=Failed",
        "kubectl get gadgets --field-selector=spec.color=red",
        "kubectl get pod/running node/sample gadget/red -o wide",
        "kubectl describe pods,deployments,jobs,services,configmaps,gadgets",
        "kubectl describe node sample",
        "kubectl events",
        "kubectl events --for=pod/running",
    ] {
        cluster.same_tables(line).await?;
    }
    for name in &names {
        // Sorting by a field outside the table's cells makes kubectl ask for whole objects.
        let line = format!("kubectl get {name} --sort-by=.metadata.uid");
        cluster.same_tables(&line).await?;
    }
    for line in [
        &format!("kubectl get {all} -o json --show-managed-fields"),
        "kubectl get pod/running gadget/red -o yaml",
        "kubectl api-resources -o wide",
        "kubectl api-versions",
        "kubectl version",
        "kubectl explain deployments.spec.strategy",
        "kubectl explain gadgets.spec",
        "kubectl auth can-i list pods",
    ] {
        cluster.same_bytes(line).await?;
    }
    for target in [&cluster.direct, &cluster.cached] {
        target.fails("kubectl get pod absent", "NotFound").await?;
    }
    let cached = &cluster.cached.transcript;
    cluster.direct.transcript.matches(cached, EXACT)?;
    cluster
        .require_hits("kubectl get, describe and events")
        .await
}

#[tokio::test]
async fn get_with_watch_prints_the_same() -> Result<()> {
    let cluster = Cluster::start().await?;
    let admin = cluster.control_plane.admin();
    for (step, watched) in cluster.types.iter().enumerate() {
        let collection = watched.collection(Some("default"));
        let names = admin.get(&collection).await?.names()?;
        ensure!(!names.is_empty(), "the fixtures lack {}", watched.name);

        let line = format!("kubectl get {} -w --label-columns=step", watched.name);
        let watches = [cluster.direct.start(&line)?, cluster.cached.start(&line)?];
        for watch in &watches {
            watch.lines(1 + names.len()).await?;
        }
        // Both Event types hold the same objects, so a fixed value would be no change.
        let change = json!({"metadata": {"labels": {"step": step.to_string()}}});
        admin
            .patch(&format!("{collection}/{}", names[0]), &change)
            .await?;
        for watch in watches {
            watch.lines(2 + names.len()).await?;
            watch.stop().await?;
        }
    }
    let cached = &cluster.cached.transcript;
    cluster.direct.transcript.matches(cached, SAME_OBJECTS)?;
    cluster
        .require_hits(&format!("kubectl get -w, {} types", cluster.types.len()))
        .await
}
