//! Compression: the apiserver's rule, and `--gzip`.

use crate::support::{Fixture, Served, accept};
use anyhow::Result;
use flate2::read::GzDecoder;
use informerd_tests::{Differential, Response, mask, same_bytes};
use serde_json::json;
use std::io::Read;

/// The largest body that is sent as it is.
const THRESHOLD: usize = 128 * 1024;

/// Creates a ConfigMap whose JSON has exactly `size` bytes, and returns its path.
async fn sized(fixture: &Fixture, name: &str, size: usize) -> Result<String> {
    let path = format!("{}/{name}", fixture.config_maps(&[name]).await?);
    let mut filler = 0;
    // The version in it may gain a digit on the way.
    loop {
        fixture
            .admin
            .patch(&path, &json!({"data": {"x": "x".repeat(filler)}}))
            .await?;
        match fixture.admin.get(&path).await?.body.len() {
            length if length == size => return Ok(path),
            length => filler = filler + size - length,
        }
    }
}

fn is_gzip(response: &Response) -> bool {
    response.header("content-encoding") == Some("gzip")
}

fn decoded(response: &Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    match is_gzip(response) {
        true => drop(GzDecoder::new(&*response.body).read_to_end(&mut body)?),
        false => body.extend(&response.body),
    }
    Ok(mask::list(&mask::ages(&body)))
}

/// The apiserver's answer and informerd's, which must have the same content.
async fn both(served: &Served, headers: &[(&str, &str)], path: &str) -> Result<[Response; 2]> {
    let with = |asking: Differential, &(name, value)| asking.with_header(name, value);
    let asking = headers.iter().fold((**served).clone(), with);
    let (expected, actual) = tokio::try_join!(asking.direct.get(path), asking.proxy.get(path))?;
    same_bytes(&decoded(&expected)?, &decoded(&actual)?)?;
    Ok([expected, actual])
}

#[tokio::test]
async fn always_follows_the_apiservers_rule() -> Result<()> {
    let fixture = Fixture::new().await?;
    let at = sized(&fixture, "at", THRESHOLD).await?;
    let over = sized(&fixture, "over", THRESHOLD + 1).await?;
    let list = fixture.core("configmaps");
    let served = fixture.serve("configmaps", &["--gzip", "always"]).await?;

    let (pretty, none) = (
        format!("{at}?pretty=true"),
        format!("{list}?labelSelector=absent"),
    );
    let whole_table = format!("{list}?includeObject=Object");
    let cases = [
        (&at, "gzip", accept::JSON, false),
        (&over, "gzip", accept::JSON, true),
        (&pretty, "gzip", accept::JSON, true),
        (&list, "gzip", accept::JSON, true),
        (&none, "gzip", accept::JSON, false),
        (&list, "gzip", accept::TABLE, false),
        (&whole_table, "gzip", accept::TABLE, true),
        (&over, "br, gzip, deflate", accept::JSON, true),
        (&over, "gzip;q=1", accept::JSON, false),
        (&over, "identity", accept::JSON, false),
        (&over, "*", accept::JSON, false),
    ];
    for (path, encoding, accept, compressed) in cases {
        let headers = [("accept-encoding", encoding), ("accept", accept)];
        let [expected, actual] = both(&served, &headers, path).await?;
        for answer in [expected, actual.hit()?] {
            assert_eq!(is_gzip(&answer), compressed, "{encoding}: {answer}");
            assert_eq!(
                answer.header("vary"),
                compressed.then_some("Accept-Encoding")
            );
        }
    }

    let asking = served.with_header("accept-encoding", "gzip");
    asking
        .watch(&format!("{list}?watch=true"))
        .await?
        .expect(&["ADDED at", "ADDED over"])
        .await?;
    let [_, forwarded] = both(
        &served,
        &[("accept-encoding", "gzip"), ("accept", "application/yaml")],
        &over,
    )
    .await?;
    assert!(is_gzip(&forwarded.forwarded("media-type")?));
    fixture.admin.delete(&list).await?;
    Ok(())
}

#[tokio::test]
async fn otherwise_a_client_on_this_host_gets_plain_bytes() -> Result<()> {
    let fixture = Fixture::new().await?;
    let large = sized(&fixture, "large", 2 * THRESHOLD).await?;

    for flags in [&[][..], &["--gzip", "remote"], &["--gzip", "never"]] {
        let served = fixture.serve("configmaps", flags).await?;
        let [expected, actual] = both(&served, &[("accept-encoding", "gzip")], &large).await?;
        assert!(is_gzip(&expected));
        assert!(!is_gzip(&actual.hit()?), "{flags:?}");
    }
    fixture.admin.delete(&large).await?;
    Ok(())
}

#[tokio::test]
async fn lists_that_share_compressed_objects_stay_right_through_changes() -> Result<()> {
    let fixture = Fixture::new().await?;
    let list = fixture.core("configmaps");
    let object = |index: usize| {
        let metadata = json!({
            "name": format!("n{index:03}"),
            "labels": {"half": (index / 60).to_string()},
            "annotations": {"x": index.to_string().repeat(2000)},
        });
        json!({"metadata": metadata, "data": {"x": index.to_string().repeat(8000)}})
    };
    fixture.fill(&list, (0..120).map(object)).await?;
    let served = fixture
        .serve("configmaps", &["--gzip", "always", "--protobuf"])
        .await?;
    let metadata = [accept::JSON, accept::PROTOBUF].map(accept::metadata_list);
    let forms = [
        (accept::JSON, ""),
        (accept::JSON, "pretty=true"),
        (accept::JSON, "keepFields=data"),
        (accept::PROTOBUF, ""),
        (accept::TABLE, ""),
        (accept::TABLE, "includeObject=Object"),
        (&metadata[0], ""),
        (&metadata[1], ""),
    ];
    for changed in ["n000", "n061", "n119"] {
        for (accept, form) in forms {
            served.with_header("accept", accept).settle(&list).await?;
            for query in ["", "&labelSelector=half%3D1"] {
                let (plain, path) = (
                    served.proxy.with_header("accept", accept),
                    format!("{list}?{form}{query}"),
                );
                let compressed = plain
                    .with_header("accept-encoding", "gzip")
                    .get(&path)
                    .await?
                    .hit()?;
                assert!(is_gzip(&compressed));
                same_bytes(
                    &decoded(&plain.get(&path).await?.hit()?)?,
                    &decoded(&compressed)?,
                )?;
            }
        }
        fixture
            .label(&format!("{list}/{changed}"), "half", "2")
            .await?;
    }
    Ok(())
}
