//! Tables, which are what `kubectl get` prints.

use crate::support::{CRDS, Fixture, accept, array, kinds};
use anyhow::{Result, ensure};
use informerd_tests::{OrWait, eventually, query, version, wait_for};
use serde_json::json;

const INCLUSIONS: [&str; 4] = [
    "",
    "includeObject=Metadata",
    "includeObject=Object",
    "includeObject=None",
];

#[tokio::test]
async fn objects_and_pages() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a", "b", "c"]).await?;
    let served = fixture.serve_both(&[]).await?;
    let tables = served.with_header("accept", accept::TABLE);

    for path in collections {
        for inclusion in INCLUSIONS {
            let cases = [
                ("?", 3),
                ("/a?", 1),
                ("?labelSelector=name%3Db&", 1),
                ("?labelSelector=absent&", 0),
            ];
            let answers = tables
                .hits(cases.map(|(end, _)| format!("{path}{end}{inclusion}")))
                .await?;
            for (answer, (_, rows)) in answers.iter().zip(cases) {
                assert_eq!(array(&answer.json()?["rows"])?.len(), rows, "{answer}");
            }
            assert_eq!(
                tables.pages(&format!("{path}?{inclusion}"), 2).await?.len(),
                2
            );
        }
        tables.hit(&format!("{path}/absent")).await?.code(404)?;
        tables
            .forwarded(&format!("{path}?includeObject=object"), "media-type")
            .await?
            .code(400)?;
        // Without a Table it means nothing.
        served
            .same(&format!("{path}?includeObject=object"))
            .await?
            .success()?;
    }
    Ok(())
}

#[tokio::test]
async fn watches_and_streaming_lists() -> Result<()> {
    let fixture = Fixture::new().await?;
    let collections = fixture.both(&["a"]).await?;
    let served = fixture.serve_both(&[]).await?;
    let tables = served.with_header("accept", accept::TABLE);

    for path in collections {
        let start = version(&served.hit(&path).await?.json()?);
        fixture
            .fill(&path, [fixture.either(&path, "b").await?])
            .await?;
        served.settle(&path).await?;

        let mut watches = Vec::new();
        for inclusion in INCLUSIONS {
            let path = query::labels(&format!("{path}?{inclusion}"), "!hidden");
            let mut stream = tables
                .watch(&format!("{path}&{}", tables.state_query()))
                .await?;
            stream.expect_state(&["ADDED a", "ADDED b"]).await?;
            let mut resumed = tables
                .watch(&format!("{path}&watch=true&resourceVersion={start}"))
                .await?;
            resumed.expect(&["ADDED b"]).await?;
            watches.extend([stream, resumed]);
        }

        fixture
            .label(&format!("{path}/a"), "changed", "yes")
            .await?;
        fixture.label(&format!("{path}/a"), "hidden", "yes").await?;
        fixture.admin.delete(&format!("{path}/b")).await?;
        for watch in &mut watches {
            watch
                .expect(&["MODIFIED a", "DELETED a", "DELETED b"])
                .await?;
        }
        // Here the bookmark is the first event, and so brings the columns.
        let empty = format!("{path}?labelSelector=absent&{}", tables.state_query());
        tables.watch(&empty).await?.expect_state(&[]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn every_watchable_type() -> Result<()> {
    let fixture = Fixture::new().await?;
    let (served, kinds) = kinds::serve_all(&fixture, &[]).await?;
    let tables = served.with_header("accept", accept::TABLE);

    kinds::check_each(&kinds, async |kind| {
        let table = tables.hit(&kind.object()).await?.json()?;
        ensure!(array(&table["rows"])?.len() == 1, "{table}");
        tables
            .hit(&format!("{}&includeObject=Object", kind.list()))
            .await?;
        tables
            .hit(&format!("{}&labelSelector=absent", kind.list()))
            .await?;
        super::time_cells::agree(&tables, &kind.object()).await?;

        let mut stream = tables
            .watch(&format!("{}&{}", kind.list(), tables.state_query()))
            .await?;
        for expected in ["ADDED"]
            .into_iter()
            .chain(tables.streams().then_some("BOOKMARK"))
        {
            let event = stream.next().await?;
            ensure!(
                event.is_some_and(|event| event.kind == expected),
                "no {expected}"
            );
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_rows_conditions_are_kept() -> Result<()> {
    let fixture = Fixture::new().await?;
    let pods = fixture.core("pods");
    let mut pod = informerd_tests::samples::pod("a", json!({}));
    pod["status"] = json!({"phase": "Succeeded"});
    fixture.fill(&pods, [pod]).await?;
    let served = fixture.serve("pods", &[]).await?;

    let table = served
        .with_header("accept", accept::TABLE)
        .hit(&pods)
        .await?
        .json()?;
    assert_eq!(table["rows"][0]["conditions"][0]["type"], "Completed");
    Ok(())
}

#[tokio::test]
async fn a_changed_crd_changes_columns_defaults_and_fields() -> Result<()> {
    let fixture = Fixture::new().await?;
    let widgets = fixture.custom_widgets(|_| {}).await?;
    let path = widgets.within(&fixture.namespace);
    fixture
        .fill(&path, [widgets.object("a", json!({}), json!({"size": 2}))])
        .await?;
    let served = fixture.serve(&widgets.resource(), &[]).await?;
    let tables = served.with_header("accept", accept::TABLE);
    tables.hit(&path).await?;

    let mut versions = widgets.definition("Namespaced")["spec"]["versions"].take();
    let column =
        |name, kind| json!({"name": name, "type": kind, "jsonPath": format!(".spec.{name}")});
    versions[0]["additionalPrinterColumns"] = json!([
        column("size", "integer"),
        column("color", "string"),
        column("shiny", "boolean")
    ]);
    versions[0]["selectableFields"] = json!([{"jsonPath": ".spec.color"}]);
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["color"]["default"] =
        "grey".into();
    let crd = format!("{CRDS}/{}", widgets.resource());
    fixture
        .admin
        .patch(&crd, &json!({"spec": {"versions": versions}}))
        .await?;

    // The object changes although its version doesn't.
    eventually("the new definition", || async {
        let table = tables
            .hit(&query::fields(&path, "spec.color=grey"))
            .await
            .or_wait()?
            .json()?;
        wait_for!(
            table["rows"][0]["cells"] == json!(["a", 2, "grey", null]),
            "{table}"
        );
        served
            .same(&query::fields(&path, "spec.size=2"))
            .await
            .or_wait()?
            .code(400)
    })
    .await?;
    assert_eq!(
        served.hit(&format!("{path}/a")).await?.json()?["spec"]["color"],
        "grey"
    );
    Ok(())
}

/// A large type is listed in pages.
#[tokio::test]
async fn each_row_of_a_large_type_is_its_own_objects() -> Result<()> {
    let fixture = Fixture::new().await?;
    let names = Vec::from_iter((0..300).map(|index| format!("n{index}")));
    let paths = fixture
        .both(&Vec::from_iter(names.iter().map(String::as_str)))
        .await?;
    let served = fixture
        .serve_both(&["--namespace", &fixture.namespace])
        .await?;
    for path in paths {
        served.hit(&path).await?;
        let tables = served.with_header("accept", accept::TABLE);
        tables.hit(&format!("{path}?includeObject=Object")).await?;
    }
    Ok(())
}
