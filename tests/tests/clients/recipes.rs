//! docs/recipes.md, in caller mode as under the chart. The edge node is with the node's tests.

mod argocd;
mod flux;
mod prometheus;

use anyhow::{Result, ensure};
use informerd_tests::{
    Client, ControlPlane, Credentials, Informerd, User, accept, eventually, source, text, unique,
};
use std::path::PathBuf;

/// An instance with the configuration that the page gives for a program.
struct Recipe {
    informerd: Informerd,
    /// An administrator's, which leads to the instance.
    kubeconfig: PathBuf,
    client: Client,
}

impl Recipe {
    async fn start(control_plane: &ControlPlane, config: &str) -> Result<Self> {
        let row = format!("| `{config}` |");
        ensure!(
            source::read("docs/recipes.md")?.contains(&row),
            "the page lacks {row}"
        );
        let dir = control_plane.scratch();
        let file = dir.write(&unique("config"), config)?;
        let builder = Informerd::builder(control_plane).for_callers(control_plane)?;
        let informerd = builder
            .args(["--access-log", "--config"])
            .arg(file)
            .start()
            .await?;

        let token = control_plane.token(User::Admin);
        let client = informerd.client().with_token(&token);
        let mut kubeconfig = control_plane.kubeconfig(Credentials::Token(token));
        kubeconfig.server = informerd.url().into();
        let path = dir.join(unique("kubeconfig"));
        kubeconfig.write(&path)?;
        Ok(Self {
            informerd,
            kubeconfig: path,
            client,
        })
    }

    /// Waits until a program has had such a read of each of these types from a cache.
    async fn hits(&self, program: &str, verb: &str, resources: &[&str]) -> Result<()> {
        for resource in resources {
            let request = format!(r#"verb="{verb}" resource="{resource}""#);
            let agent = format!(r#"user_agent="{program}"#);
            self.informerd
                .logged(&[&request, r#"cache="hit""#, &agent])
                .await?;
        }
        Ok(())
    }
}

/// The program itself isn't packaged, so this reads as its reflectors do.
#[tokio::test]
async fn each_type_of_kube_state_metrics_is_listed_and_watched_from_a_cache() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let recipe = Recipe::start(control_plane, "{presets: [kube-state-metrics]}").await?;
    let client = recipe
        .client
        .with_header("accept", accept::PROTOBUF_OR_JSON);
    let preset = source::read("crates/informerd/presets/programs/kube-state-metrics.yaml")?;
    let names: Vec<String> = serde_saphyr::from_str(&preset)?;
    for name in names {
        let path = match name.split_once('.').unwrap_or_default() {
            (plural, "") => format!("/api/v1/{plural}"),
            (plural, group) => {
                let group = control_plane
                    .admin()
                    .read(&format!("/apis/{group}"))
                    .await?;
                format!(
                    "/apis/{}/{plural}",
                    text(&group["preferredVersion"]["groupVersion"])?
                )
            }
        };
        let list = format!("{path}?limit=500&resourceVersion=0");
        eventually(&list, || async {
            client.get(&list).await?.success()?.hit()
        })
        .await?;
        client
            .watch(&format!("{path}?watch=true&resourceVersion=0"))
            .await?
            .hit()?;
    }
    recipe
        .client
        .get("/api/v1/secrets")
        .await?
        .success()?
        .forwarded("not-cached")?;
    Ok(())
}

#[tokio::test]
async fn the_preset_of_a_node_needs_its_name() -> Result<()> {
    let builder = Informerd::builder(ControlPlane::shared().await?);
    let said = builder.arg("--preset=node").failure().await?;
    assert!(said.contains("--preset node needs --node-name"), "{said}");
    Ok(())
}
