//! Configuration files: the examples, and as people really save them.

use crate::support::Fixture;
use anyhow::Result;
use informerd_tests::{User, unique};
use std::fs;

#[tokio::test]
async fn each_example_starts_and_serves_pods() -> Result<()> {
    let fixture = Fixture::new().await?;
    let mut started = 0;
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../config"))? {
        let file = entry?.path();
        if file.extension().is_none_or(|it| it != "yaml") {
            continue;
        }
        let mut builder = fixture.informerd().arg("--config").arg(&file);
        if fs::read_to_string(&file)?.contains("auth: caller") {
            builder = builder.for_callers(fixture.control_plane)?;
        }
        let informerd = builder.start().await?;
        let client = informerd
            .client()
            .with_token(&fixture.control_plane.token(User::Admin));
        client.get("/api/v1/namespaces/default/pods").await?.hit()?;
        assert!(!informerd.log().contains("WARN"), "{}", file.display());
        started += 1;
    }
    assert!(started >= 3);
    Ok(())
}

#[tokio::test]
async fn a_file_from_windows_works_and_a_wrong_key_has_its_line() -> Result<()> {
    let fixture = Fixture::new().await?;
    let text = "\u{feff}# Ours\r\n---\r\nresources:\r\n  - ConfigMaps  # all\r\n  - name: LIMITRANGES\r\nmaxStaleness: 20s\r\n";
    let with = |text: &str| {
        let file = fixture
            .control_plane
            .scratch()
            .write(&unique("config"), text)?;
        anyhow::Ok(fixture.informerd().arg("--config").arg(file))
    };
    let served = fixture.start(with(text)?).await?;
    served
        .hits([fixture.core("configmaps"), fixture.core("limitranges")])
        .await?;
    served
        .forwarded(&fixture.core("pods"), "not-cached")
        .await?;

    for (wrong, message) in [
        (
            text.replace("maxStaleness", "maxStalenes"),
            r#"line 6 has the unknown key "maxStalenes"; did you mean "maxStaleness"?"#,
        ),
        (
            text.replace("RANGES\r\n", "RANGES\r\n    namespace: a\r\n"),
            r#"line 6 has the unknown key "namespace""#,
        ),
    ] {
        let log = with(&wrong)?.failure().await?;
        assert!(log.contains(message), "{log}");
    }
    Ok(())
}
