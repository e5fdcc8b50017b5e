//! A pod that is resized. The cgroup tree is a mock, mounted where only informerd sees it.

use crate::support::FaultFixture;
use anyhow::Result;
use informerd_tests::{
    Client, Informerd, OrWait, Scratch, eventually, free_port, unique, wait_for,
};
use std::fs;

/// Sets the limit for both versions of cgroups, since this machine may have either.
fn resize(tree: &Scratch, bytes: u64) -> Result<()> {
    fs::create_dir_all(tree.join("memory"))?;
    for file in ["memory.max", "memory/memory.limit_in_bytes"] {
        fs::rename(tree.write("next", bytes.to_string())?, tree.join(file))?;
    }
    Ok(())
}

#[tokio::test]
async fn a_smaller_pod_evicts_a_type_and_a_larger_one_brings_it_back() -> Result<()> {
    let (fixture, tree) = (FaultFixture::shared().await?, Scratch::new()?);
    for _ in 0..3 {
        fixture.add_large(&unique("large"), 1_000_000).await?;
    }
    fixture.add("small").await?;
    resize(&tree, 100_000_000)?;
    let script = r#"mount --bind "$TREE" /sys/fs/cgroup && exec "$INFORMERD" serve "$@""#;
    let address = format!("127.0.0.1:{}", free_port()?);
    let _running = fixture
        .caching("configmaps")
        .binary("unshare")
        .env("TREE", tree.join(""))
        .env("INFORMERD", Informerd::binary()?)
        .args(["--listen", &address, "--allow-local-users"])
        .launch(&["--map-root-user", "--mount", "sh", "-c", script, "sh"])?;
    let client = Client::builder(&format!("http://{address}")).build()?;

    for (bytes, fits) in [(100_000_000, true), (5_000_000, false), (200_000_000, true)] {
        resize(&tree, bytes)?;
        eventually("the limit to follow", || async {
            let status = client.read("/informerd/status").await.or_wait()?;
            wait_for!(status["memoryLimitBytes"] == bytes / 10 * 7, "{status}");
            let response = client.get(&fixture.object("small")).await?.success()?;
            match fits {
                true => response.hit(),
                false => response.forwarded("memory"),
            }
        })
        .await?;
    }
    Ok(())
}
