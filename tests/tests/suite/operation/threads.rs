use crate::support::Fixture;
use anyhow::Result;
use informerd_tests::{OrWait, wait_for};
use std::fs;

#[tokio::test]
async fn as_many_threads_serve_as_the_flag_says() -> Result<()> {
    let fixture = Fixture::new().await?;
    let path = fixture.config_maps(&["a"]).await?;
    let served = fixture.serve("configmaps", &["--threads=11"]).await?;
    served.hit(&path).await?;

    informerd_tests::eventually("eleven serving threads", || async {
        let mut serving = 0;
        for task in fs::read_dir(format!("/proc/{}/task", served.informerd.pid()))? {
            let name = fs::read_to_string(task?.path().join("comm")).or_wait()?;
            serving += usize::from(name.trim() == "serving");
        }
        wait_for!(serving == 11, "there are {serving}");
        Ok(())
    })
    .await
}
