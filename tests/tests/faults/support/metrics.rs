use anyhow::{Context, Result};
use informerd_tests::Client;

/// The value of a metric that has no labels.
pub(crate) async fn metric(client: &Client, name: &str) -> Result<u64> {
    let page = client.get("/informerd/metrics").await?.success()?;
    let text = page.text();
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    Ok(value.with_context(|| format!("no {name}"))?.parse()?)
}
