//! Flux's controllers aren't packaged. Its command has their CRDs, and reads their objects.

use super::Recipe;
use anyhow::Result;
use informerd_tests::{
    ControlPlane, accept, eventually, samples,
    shell::Shell,
    source::{self, Json},
    tool,
};

#[tokio::test]
async fn every_type_that_flux_installs_is_cached() -> Result<()> {
    let (control_plane, shell) = (ControlPlane::builder().start().await?, Shell::new()?);
    let recipe = Recipe::start(&control_plane, "{presets: [flux, core]}").await?;
    let flux = format!(
        "'{}' --kubeconfig '{}'",
        tool("flux")?.display(),
        recipe.kubeconfig.display()
    );
    let extra = "--components-extra image-reflector-controller,image-automation-controller";
    let mut crds = source::documents(
        &shell
            .run(&format!("{flux} install --export {extra}"))
            .await?,
    )?;
    crds.retain(|it| it["kind"] == "CustomResourceDefinition");
    assert!(crds.len() > 10);
    for crd in &crds {
        control_plane.admin().create(samples::CRDS, crd).await?;
    }
    for spec in crds.iter().map(|it| &it["spec"]) {
        for version in spec["versions"]
            .items()
            .iter()
            .filter(|it| it["storage"] == true)
        {
            let [group, version, plural] =
                [&spec["group"], &version["name"], &spec["names"]["plural"]].map(Json::text);
            is_cached(&recipe, &format!("/apis/{group}/{version}/{plural}")).await?;
        }
    }

    let create = format!(
        "{flux} create source git shop -n default --export \
           --url https://git.example.test/shop --branch main | kubectl --kubeconfig '{}' apply -f -",
        recipe.kubeconfig.display()
    );
    shell.run(&create).await?;
    is_cached(&recipe, "/apis/source.toolkit.fluxcd.io/v1/gitrepositories").await?;
    let printed = shell
        .run(&format!("{flux} get sources git -n default"))
        .await?;
    assert!(printed.contains("\nshop"), "{printed}");
    recipe
        .hits(
            "flux",
            "list",
            &["gitrepositories.source.toolkit.fluxcd.io"],
        )
        .await?;

    let metadata = recipe
        .client
        .with_header("accept", &accept::metadata(accept::JSON));
    metadata
        .watch("/api/v1/configmaps?watch=true")
        .await?
        .hit()?;
    Ok(())
}

async fn is_cached(recipe: &Recipe, path: &str) -> Result<()> {
    eventually(path, || async {
        recipe.client.get(path).await?.hit().map(drop)
    })
    .await
}
