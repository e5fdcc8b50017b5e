//! `Accept`, pretty printing and `Warning` headers.

use crate::support::{Fixture, accept, queries};
use anyhow::Result;
use serde_json::json;

#[tokio::test]
async fn whatever_comes_down_to_json_is_a_hit() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;

    let accepts = [
        "",
        "*/*",
        "application/json",
        "application/json, */*",
        "application/json, */*;q=0.8",
        "application/json;q=0",
        "application/json; charset=utf-8",
        "application/json;stream=watch",
        "application/yaml;q=0.5,application/json",
        "application/json,application/yaml",
        "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    ];
    for accept in accepts {
        let asking = served.with_header("accept", accept);
        for path in &collections {
            asking.same(&format!("{path}/absent")).await?.code(404)?;
            let answers = asking.hits([path.clone(), format!("{path}/a")]).await;
            for answer in answers.map_err(|error| error.context(accept))? {
                assert_eq!(
                    answer.header("content-type"),
                    Some(accept::JSON),
                    "{accept}"
                );
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn other_choices_and_406s_are_the_apiservers() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;

    let cases = [
        ("application/yaml", 200),
        ("application/yaml,application/json", 200),
        ("*/*,application/yaml", 200),
        ("application/json;q=0.5,application/yaml", 200),
        ("application/json;as=Table;v=v1beta1;g=meta.k8s.io", 200),
        ("application/yaml;as=Table;v=v1;g=meta.k8s.io", 200),
        ("application/cbor,application/json", 200),
        (
            "application/json;as=Nothing;v=v1;g=meta.k8s.io,application/json",
            200,
        ),
        ("application/cbor", 406),
        ("text/html", 406),
        ("Application/JSON", 406),
        ("json", 406),
        ("application/json;as=Table", 406),
        ("application/json;as=Table;v=v2;g=meta.k8s.io", 406),
        (
            "application/vnd.kubernetes.protobuf;as=Table;v=v1;g=meta.k8s.io",
            406,
        ),
    ];
    for (accept, code) in cases {
        let asking = served.with_header("accept", accept);
        for path in &collections {
            let answer = asking.same(&format!("{path}/a")).await;
            answer
                .and_then(|answer| answer.code(code))
                .map_err(|error| error.context(accept))?;
        }
    }
    let yaml = served.with_header("accept", "application/yaml");
    yaml.same(&format!("{}?watch=true", collections[0]))
        .await?
        .code(406)?;
    Ok(())
}

#[tokio::test]
async fn json_stands_in_for_protobuf_where_accept_allows() -> Result<()> {
    let fixture = Fixture::new().await?;
    let [config_maps, widgets] = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&["--protobuf=false"]).await?;

    for accept in [
        accept::PROTOBUF_OR_JSON,
        "application/vnd.kubernetes.protobuf, */*",
    ] {
        // The apiserver itself falls back for custom resources.
        let mut asking = served.with_header("accept", accept);
        asking.hit(&widgets).await?.success()?;

        // An error needs no object, so it is in protobuf as the apiserver's is.
        for path in [&config_maps, &widgets] {
            asking.hit(&format!("{path}/absent")).await?.code(404)?;
        }

        asking.direct = served.direct.clone();
        asking
            .hits([config_maps.clone(), format!("{config_maps}/a")])
            .await?;
        asking
            .watch(&format!("{config_maps}?{}", asking.state_query()))
            .await?
            .expect_state(&["ADDED a"])
            .await?;
    }
    let only = served.with_header("accept", accept::PROTOBUF);
    only.forwarded(&config_maps, "media-type")
        .await?
        .success()?;
    only.same(&widgets).await?.code(406)?;
    Ok(())
}

#[tokio::test]
async fn people_get_pretty_json() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a", "b"]).await?;
    let nested =
        json!({"spec": {"empty": {}, "none": [], "deep": [[1, {"a": "{\"b\": [1,\\"}], []]}});
    fixture
        .admin
        .patch(&format!("{}/a", collections[1]), &nested)
        .await?;
    let served = fixture.serve_both(&[]).await?;

    let cases = [
        ("curl/8.5.0", "", true),
        ("Wget/1.21", "", true),
        ("Mozilla/5.0 (X11)", "", true),
        ("Curl/8", "", false),
        ("other", "pretty=true", true),
        ("other", "pretty=1", true),
        ("other", "pretty=yes", false),
        ("curl/8.5.0", "pretty=false", false),
        ("curl/8.5.0", "pretty=", true),
    ];
    for (agent, query, pretty) in cases {
        let asking = served.with_header("user-agent", agent);
        for path in &collections {
            let ends = [
                "?",
                "/a?",
                "/absent?",
                "?limit=1&",
                "?labelSelector=absent&",
            ];
            for answer in asking
                .hits(ends.map(|end| format!("{path}{end}{query}")))
                .await?
            {
                assert_eq!(
                    answer.body.starts_with(b"{\n  \""),
                    pretty,
                    "{agent}: {answer}"
                );
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn every_form_but_a_watch_can_be_pretty() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a", "b"]).await?;
    let served = fixture.serve_both(&[]).await?;
    let curl = served.with_header("user-agent", "curl/8.5.0");

    for path in collections {
        let by_accept = served.with_header("accept", "application/json;pretty=1");
        let table = curl.with_header("accept", accept::TABLE);
        let metadata = curl.with_header("accept", &accept::metadata_list(accept::JSON));
        for asking in [by_accept, table, metadata] {
            for answer in asking
                .hits(queries(&path, &["", "limit=1", "labelSelector=absent"]))
                .await?
            {
                assert!(answer.body.starts_with(b"{\n"), "{answer}");
            }
        }
        let mut watch = curl
            .watch(&format!("{path}?watch=true&pretty=true"))
            .await?;
        watch.expect(&["ADDED a", "ADDED b"]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_deprecated_type_carries_its_warning() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture
        .custom_widgets(|spec| {
            spec["versions"][0]["deprecated"] = true.into();
            spec["versions"][0]["deprecationWarning"] = "use \"gadgets\", or not".into();
        })
        .await?;
    let endpoints = fixture.core("endpoints");
    fixture
        .fill(&endpoints, [json!({"metadata": {"name": "a"}})])
        .await?;
    let served = fixture
        .serve(&format!("endpoints,{}", widgets.resource()), &[])
        .await?;

    for path in [endpoints, widgets.within(&fixture.namespace)] {
        for asking in [served.clone(), served.with_header("accept", accept::TABLE)] {
            for answer in asking
                .hits([path.clone(), format!("{path}/a"), format!("{path}/absent")])
                .await?
            {
                // Endpoints are deprecated from 1.33.
                let is_deprecated =
                    path.ends_with("widgets") || fixture.control_plane.minor() >= 33;
                assert_eq!(
                    answer.header("warning").is_some(),
                    is_deprecated,
                    "{answer}"
                );
            }
            asking.watch(&format!("{path}?watch=true")).await?;
        }
    }
    Ok(())
}
