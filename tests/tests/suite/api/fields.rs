//! Field selectors: their grammar, and the fields of each kind, in JSON and in protobuf.

use crate::support::{Fixture, Served, accept, merged, warm};
use anyhow::Result;
use informerd_tests::{query, samples};
use serde_json::{Value, json};

/// A collection with two objects, which differ in each of the kind's fields.
struct Pair {
    list: String,
    names: [String; 2],
}

/// Which of the two a selector selects.
const FIRST: [bool; 2] = [true, false];
const SECOND: [bool; 2] = [false, true];
const BOTH: [bool; 2] = [true, true];

impl Pair {
    async fn new(fixture: &Fixture, collection: &str, objects: [Value; 2]) -> Result<Self> {
        let names = ["a", "b"].map(|suffix| format!("{}-{suffix}", fixture.namespace));
        let named = objects.into_iter().zip(&names).map(|(object, name)| {
            let metadata = json!({"name": name, "labels": {"pair": fixture.namespace}});
            merged(object, json!({"metadata": metadata}))
        });
        fixture.fill(collection, named).await?;
        let list = query::labels(collection, &format!("pair={}", fixture.namespace));
        Ok(Self { list, names })
    }

    /// Checks each `FIELD=VALUE` and its negation.
    async fn selects(&self, served: &Served, terms: &[(&str, [bool; 2])]) -> Result<()> {
        let mut cases = Vec::new();
        for &(term, selected) in terms {
            cases.push((term.to_owned(), selected));
            cases.push((term.replacen('=', "!=", 1), selected.map(|yes| !yes)));
        }
        let paths = || {
            cases
                .iter()
                .map(|(term, _)| query::fields(&self.list, term))
        };
        for (answer, (term, selected)) in served.hits(paths()).await?.iter().zip(&cases) {
            let names = self.names.iter().zip(selected).filter(|(_, yes)| **yes);
            let names: Vec<_> = names.map(|(name, _)| name.clone()).collect();
            assert_eq!(answer.names()?, names, "{term}");
        }

        // A protobuf cache finds its fields by other means. Custom resources have none.
        if !self.list.contains("widgets") {
            let protobuf = served.with_header("accept", accept::PROTOBUF);
            warm(&protobuf.proxy, &self.list).await?;
            protobuf.hits(paths().step_by(2)).await?;
        }
        Ok(())
    }

    async fn refuses(&self, served: &Served, terms: &[&str]) -> Result<()> {
        for term in terms {
            let path = query::fields(&self.list, term);
            served.forwarded(&path, "unknown-field").await?.code(400)?;
        }
        Ok(())
    }
}

async fn serve(fixture: &Fixture, resources: &str) -> Result<Served> {
    fixture.serve(resources, &["--protobuf"]).await
}

#[tokio::test]
async fn pods() -> Result<()> {
    let fixture = Fixture::new().await?;
    let plain = json!({"spec": samples::pod_spec(), "status": {"nominatedNodeName": "next"}});
    let running = json!({
        "spec": merged(samples::pod_spec(), json!({
            "nodeName": "node",
            "restartPolicy": "Never",
            "schedulerName": "mine",
            "serviceAccountName": "robot",
            "hostNetwork": true,
        })),
        "status": {"phase": "Running", "podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]},
    });
    let pair = Pair::new(&fixture, &fixture.core("pods"), [running, plain]).await?;
    let served = serve(&fixture, "pods").await?;

    let terms = [
        ("spec.nodeName=node", FIRST),
        ("spec.nodeName=", SECOND),
        ("spec.host=node", FIRST),
        ("spec.restartPolicy=Never", FIRST),
        ("spec.schedulerName=mine", FIRST),
        ("spec.serviceAccountName=robot", FIRST),
        ("spec.hostNetwork=true", FIRST),
        ("spec.hostNetwork=false", SECOND),
        ("status.phase=Running", FIRST),
        ("status.podIP=127.0.0.1", FIRST),
        ("status.podIP=", SECOND),
        ("status.podIPs=", BOTH),
        ("status.nominatedNodeName=next", SECOND),
    ];
    pair.selects(&served, &terms).await?;
    pair.refuses(
        &served,
        &["spec.priority=0", "metadata.uid=x", "spec.nodename=node"],
    )
    .await
}

#[tokio::test]
async fn nodes_and_namespaces() -> Result<()> {
    let fixture = Fixture::new().await?;
    let cordoned = json!({"spec": {"unschedulable": true}});
    let nodes = Pair::new(&fixture, "/api/v1/nodes", [cordoned, json!({})]).await?;
    let namespaces = Pair::new(&fixture, "/api/v1/namespaces", [json!({}), json!({})]).await?;
    fixture
        .admin
        .delete(&format!("/api/v1/namespaces/{}", namespaces.names[0]))
        .await?;
    let served = serve(&fixture, "nodes,namespaces").await?;

    let terms = [
        ("spec.unschedulable=true", FIRST),
        ("spec.unschedulable=false", SECOND),
    ];
    nodes.selects(&served, &terms).await?;
    nodes.refuses(&served, &["metadata.namespace="]).await?;
    let terms = [
        ("status.phase=Terminating", FIRST),
        ("status.phase=Active", SECOND),
    ];
    namespaces.selects(&served, &terms).await?;
    namespaces.refuses(&served, &["metadata.namespace="]).await
}

#[tokio::test]
async fn secrets_and_services() -> Result<()> {
    let fixture = Fixture::new().await?;
    let typed = json!({"type": "example.test/a,b=c\\d"});
    let secrets = Pair::new(&fixture, &fixture.core("secrets"), [typed, json!({})]).await?;
    let headless = json!({"spec": {"clusterIP": "None"}});
    let external = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
    let services = Pair::new(&fixture, &fixture.core("services"), [headless, external]).await?;
    let served = serve(&fixture, "secrets,services").await?;

    let terms = [
        (r"type=example.test/a\,b\=c\\d", FIRST),
        ("type=Opaque", SECOND),
    ];
    secrets.selects(&served, &terms).await?;
    if fixture.control_plane.minor() < 31 {
        return services
            .refuses(&served, &["spec.clusterIP=None", "spec.type=ClusterIP"])
            .await;
    }
    let terms = [
        ("spec.clusterIP=None", FIRST),
        ("spec.clusterIP=", SECOND),
        ("spec.type=ClusterIP", FIRST),
    ];
    services.selects(&served, &terms).await
}

#[tokio::test]
async fn replication_controllers_replica_sets_and_jobs() -> Result<()> {
    let fixture = Fixture::new().await?;
    let with_status =
        |object: Value, status| [merged(object.clone(), json!({"status": status})), object];
    let template = samples::deployment("a")["spec"]["template"].take();
    let objects = with_status(
        json!({"spec": {"template": template}}),
        json!({"replicas": 300}),
    );
    let controllers = Pair::new(&fixture, &fixture.core("replicationcontrollers"), objects).await?;
    let objects = with_status(samples::deployment("a"), json!({"replicas": 2}));
    let sets = Pair::new(
        &fixture,
        &fixture.path("/apis/apps/v1", "replicasets"),
        objects,
    )
    .await?;
    let objects = with_status(samples::job("a"), json!({"succeeded": 2}));
    let jobs = Pair::new(&fixture, &fixture.path("/apis/batch/v1", "jobs"), objects).await?;
    let served = serve(&fixture, "replicationcontrollers,replicasets,jobs").await?;

    let terms = [
        ("status.replicas=300", FIRST),
        ("status.replicas=0", SECOND),
    ];
    controllers.selects(&served, &terms).await?;
    sets.refuses(&served, &["status.replicas=2"]).await?;
    let terms = [
        ("status.successful=2", FIRST),
        ("status.successful=0", SECOND),
    ];
    jobs.selects(&served, &terms).await?;
    jobs.refuses(&served, &["status.succeeded=2"]).await
}

#[tokio::test]
async fn events_in_both_groups() -> Result<()> {
    let fixture = Fixture::new().await?;
    let namespace = &fixture.namespace;
    let full = json!({
        "involvedObject": {
            "kind": "Pod",
            "namespace": namespace,
            "name": "web",
            "uid": "u",
            "apiVersion": "v1",
            "resourceVersion": "7",
            "fieldPath": "spec.containers{main}",
        },
        "reason": "Failed",
        "type": "Warning",
        "source": {"component": "kubelet"},
    });
    let bare = json!({"involvedObject": {"namespace": namespace}, "reportingComponent": "robot"});
    let old = Pair::new(&fixture, &fixture.core("events"), [full, bare]).await?;
    let new = Pair {
        list: old.list.replace("/api/v1", "/apis/events.k8s.io/v1"),
        names: old.names.clone(),
    };
    let served = serve(&fixture, "events,events.events.k8s.io").await?;

    let in_namespace = format!("namespace={namespace}");
    let reference = [
        ("kind=Pod", FIRST),
        (&in_namespace, BOTH),
        ("name=web", FIRST),
        ("uid=u", FIRST),
        ("uid=", SECOND),
        ("apiVersion=v1", FIRST),
        ("resourceVersion=7", FIRST),
        ("fieldPath=spec.containers{main}", FIRST),
    ];
    for (pair, prefix) in [(&old, "involvedObject"), (&new, "regarding")] {
        let terms = reference.map(|(term, selected)| (format!("{prefix}.{term}"), selected));
        pair.selects(
            &served,
            &terms
                .each_ref()
                .map(|(term, selected)| (&**term, *selected)),
        )
        .await?;
        pair.selects(
            &served,
            &[("reason=Failed", FIRST), ("type=Warning", FIRST)],
        )
        .await?;
    }
    let terms = [
        ("reportingComponent=robot", SECOND),
        ("source=kubelet", FIRST),
        ("source=robot", SECOND),
    ];
    old.selects(&served, &terms).await?;
    old.refuses(
        &served,
        &["regarding.name=web", "reportingController=robot"],
    )
    .await?;
    new.selects(&served, &[("reportingController=robot", SECOND)])
        .await?;
    new.refuses(&served, &["involvedObject.name=web", "source=kubelet"])
        .await
}

#[tokio::test]
async fn signing_requests_and_resource_slices() -> Result<()> {
    let fixture = Fixture::new().await?;
    let request = crate::support::kinds::sample("certificatesigningrequests.certificates.k8s.io")?;
    let signed_by = |name| merged(request.clone(), json!({"spec": {"signerName": name}}));
    let objects = ["example.test/one", "example.test/two"].map(signed_by);
    let path = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
    let requests = Pair::new(&fixture, path, objects).await?;
    let served = serve(&fixture, "csr").await?;

    requests
        .selects(&served, &[("spec.signerName=example.test/one", FIRST)])
        .await?;
    requests.refuses(&served, &["metadata.namespace="]).await?;
    // Earlier releases serve ResourceSlices only when told to.
    if fixture.control_plane.minor() < 34 {
        return Ok(());
    }
    let pool = json!({"name": "pool", "resourceSliceCount": 1});
    let local = json!({"spec": {"driver": "one.example.test", "pool": pool, "nodeName": "node"}});
    let global = json!({"spec": {"driver": "two.example.test", "pool": pool, "allNodes": true}});
    let slices = Pair::new(
        &fixture,
        "/apis/resource.k8s.io/v1/resourceslices",
        [local, global],
    )
    .await?;
    let served = serve(&fixture, "resourceslices").await?;
    let terms = [
        ("spec.nodeName=node", FIRST),
        ("spec.nodeName=", SECOND),
        ("spec.driver=two.example.test", SECOND),
    ];
    slices.selects(&served, &terms).await?;
    match fixture.control_plane.minor() {
        ..37 => slices.refuses(&served, &["spec.pool.name=pool"]).await?,
        _ => {
            slices
                .selects(
                    &served,
                    &[("spec.pool.name=pool,spec.nodeName=node", FIRST)],
                )
                .await?
        }
    }
    slices.refuses(&served, &["metadata.namespace="]).await
}

#[tokio::test]
async fn a_custom_resources_selectable_fields() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.widgets().await?;
    let full = json!({"color": "<red> \"é\"", "size": 0, "shiny": false, "other": "x"});
    let objects = [full, json!({})].map(|spec| widgets.object("", json!({}), spec));
    let pair = Pair::new(&fixture, &widgets.within(&fixture.namespace), objects).await?;
    let served = serve(&fixture, &widgets.resource()).await?;

    let terms = [
        ("spec.color=<red> \"é\"", FIRST),
        ("spec.color=", SECOND),
        ("spec.size=0", FIRST),
        ("spec.size=", SECOND),
        ("spec.shiny=false", FIRST),
        ("spec.shiny=", SECOND),
    ];
    pair.selects(&served, &terms).await?;
    pair.refuses(&served, &["spec.other=x", ".spec.color=red"])
        .await
}

#[tokio::test]
async fn the_grammar() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a", "b", "c"]).await?;
    let served = fixture.serve("configmaps", &[]).await?;

    let own = format!("metadata.namespace={}", fixture.namespace);
    let valid = [
        ("metadata.name==a", "a"),
        ("metadata.name=a,metadata.name=a", "a"),
        ("metadata.name=b,metadata.name=a", ""),
        ("metadata.name!=a,metadata.name!=c", "b"),
        (",metadata.name=a,,", "a"),
        ("metadata.name= a", ""),
        ("metadata.name!=", "abc"),
        ("metadata.namespace=default", ""),
        (&own, "abc"),
    ];
    let paths = valid
        .iter()
        .map(|(selector, _)| query::fields(&path, selector));
    for (answer, (selector, names)) in served.hits(paths).await?.iter().zip(valid) {
        assert_eq!(answer.names()?.concat(), names, "{selector}");
    }
    let narrowed = served
        .hit(&query::fields("/api/v1/configmaps", &own))
        .await?;
    assert_eq!(narrowed.names()?, ["a", "b", "c"]);

    // The apiserver makes a key of a name, so some of these are errors.
    let odd = [
        "=",
        "!=",
        "=a",
        "metadata.name=",
        "metadata.name=..",
        "metadata.name=a/b",
        "metadata.name=a%b",
        " metadata.name=a",
    ];
    for selector in odd {
        served.same(&query::fields(&path, selector)).await?;
    }
    for selector in [
        "a",
        r"metadata.name=a\n",
        r"metadata.name=a\",
        "metadata.name=a=b",
        "metadata.name===a",
    ] {
        served
            .forwarded(&query::fields(&path, selector), "malformed")
            .await?
            .code(400)?;
    }
    served
        .forwarded(&query::fields(&path, "data.name=a"), "unknown-field")
        .await?
        .code(400)?;
    Ok(())
}
