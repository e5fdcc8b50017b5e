//! A machine that sleeps.

use crate::support::FaultFixture;
use anyhow::{Context, Result, ensure};
use informerd_tests::Scratch;
use std::process::Command;

const NIGHT: usize = 8 * 3600;

#[tokio::test]
async fn an_answer_after_a_night_says_its_age_until_upstream_is_back() -> Result<()> {
    let directory = Scratch::new()?;
    let source = directory.write("suspend.c", include_str!("suspend.c"))?;
    let library = directory.join("suspend.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-o"])
        .arg(&library)
        .arg(source);
    ensure!(cc.status()?.success(), "{cc:?} failed");

    let fixture = FaultFixture::shared().await?;
    fixture.add("it").await?;
    let informerd = fixture
        .caching("configmaps")
        .arg("--serve-stale=24h")
        .env("LD_PRELOAD", library)
        .env("SLEPT", directory.join("slept"))
        .start()
        .await?;
    let client = informerd.client();
    fixture.settle(&client).await?;

    fixture.relay.network.pause();
    fixture.touch("it").await?;
    directory.write("slept", vec![0; NIGHT])?;
    let answer = client.get(&fixture.path).await?.hit()?;
    let age: usize = answer.header("age").context("no Age")?.parse()?;
    assert!((NIGHT..NIGHT + 60).contains(&age), "{answer}");
    assert!(answer.header("warning").is_some());

    fixture.relay.network.mend();
    fixture.settle(&client).await.map(drop)
}
