//! A small ReplicaSet controller. For each PodTemplate with the annotation `example.com/replicas`,
//! it keeps that many pods, in the namespace of your context, and reports in `example.com/pods`.
//!
//! ```sh
//! cargo run -p informerd-cache --features runtime --example replicas
//! ```
//!
//! The pods have generated names, so the apiserver would take a second one as readily as the first.
//! Counting them in a cache is safe only because the cache has each of this program's writes.

use futures_util::StreamExt;
use informerd_cache::informer::{Factory, Lister, NoSuchIndex, Options, SyncError};
use k8s_openapi::api::core::v1::{Pod, PodTemplate};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams},
    runtime::controller::Action,
};
use serde_json::json;
use std::{num::ParseIntError, process::ExitCode, sync::Arc, time::Duration};

const REPLICAS: &str = "example.com/replicas";
const PODS: &str = "example.com/pods";

struct Context {
    client: Client,
    pods: Lister<Pod>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{REPLICAS} is no number: {0}")]
    Replicas(#[from] ParseIntError),
    #[error(transparent)]
    Index(#[from] NoSuchIndex),
    #[error(transparent)]
    Write(#[from] kube::Error),
}

#[tokio::main]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let config = kube::Config::infer().await?;
    let options = Options::default().namespace(&config.default_namespace)?;
    let factory = Factory::new(config.clone(), options).await?;
    let client = factory.read_your_writes(Client::try_from(config)?);

    let (templates, pods) = (factory.informer::<PodTemplate>(), factory.informer::<Pod>());
    pods.add_index("owner", |pod| {
        Vec::from_iter(pod.owner_references().iter().map(|it| it.uid.clone()))
    });
    factory.start();
    match factory.synced().await {
        Err(SyncError::Forbidden { resource, .. }) => {
            eprintln!("grant this program list and watch on {resource}");
            return Ok(ExitCode::FAILURE);
        }
        other => other?,
    }

    let context = Arc::new(Context {
        client,
        pods: pods.lister(),
    });
    templates
        .controller()
        .owns_shared_stream(pods.touched_objects())
        .shutdown_on_signal()
        .run(reconcile, retry, context)
        .for_each(async |_| {})
        .await;
    Ok(ExitCode::SUCCESS)
}

async fn reconcile(template: Arc<PodTemplate>, context: Arc<Context>) -> Result<Action, Error> {
    let Some(wanted) = template.annotations().get(REPLICAS) else {
        return Ok(Action::await_change());
    };
    let (wanted, uid): (usize, _) = (wanted.parse()?, template.uid().unwrap_or_default());
    let mut pods = context.pods.by_index("owner", &uid)?;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());

    let api = Api::<Pod>::default_namespaced(context.client.clone());
    for _ in pods.len()..wanted {
        let pod = pod_of(&template);
        api.create(&PostParams::default(), &pod).await?;
    }
    for pod in pods.iter().skip(wanted) {
        let name = pod.name_any();
        api.delete(&name, &DeleteParams::default()).await?;
    }

    let (name, count) = (template.name_any(), wanted.to_string());
    if template.annotations().get(PODS) != Some(&count) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {PODS: count}}}));
        let api = Api::<PodTemplate>::default_namespaced(context.client.clone());
        api.patch(&name, &PatchParams::default(), &patch).await?;
    }
    println!("{name} has {count} pods");
    Ok(Action::await_change())
}

fn retry(template: Arc<PodTemplate>, error: &Error, _: Arc<Context>) -> Action {
    eprintln!("{}: {error}", template.name_any());
    Action::requeue(Duration::from_secs(5))
}

fn pod_of(owner: &PodTemplate) -> Pod {
    let template = owner.template.clone().unwrap_or_default();
    Pod {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", owner.name_any())),
            owner_references: owner.controller_owner_ref(&()).map(|it| vec![it]),
            ..template.metadata.unwrap_or_default()
        },
        spec: template.spec,
        status: None,
    }
}
