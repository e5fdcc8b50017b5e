//! Each sample in `testdata` must always open. An instance wrote it, and was then killed.

use super::*;
use informerd_wire::table::Timestamp;
use std::{fs, path::Path};

fn time(text: &str) -> SystemTime {
    text.parse::<Timestamp>().unwrap().into()
}

#[test]
fn format_1_opens_whole_and_is_continued() {
    let (dir, sample) = (
        TempDir::new().unwrap(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/format-1"),
    );
    fs::create_dir(dir.path().join("folder")).unwrap();
    for file in fs::read_dir(sample).unwrap().map(Result::unwrap) {
        fs::copy(
            file.path(),
            dir.path().join("folder").join(file.file_name()),
        )
        .unwrap();
    }
    let mut run = Run::within(dir, ROOMY, time("2027-01-02T13:00:00Z"));
    assert_eq!(run.writer.take_earlier().len(), 1);
    run.current(&Cache::listed(None, 300, "default/web-0@300"));
    let later = run.write();
    assert_eq!(run.at(later), "default/web-0@300");

    let then = time("2027-01-02T12:42:41Z");
    let snapshot = run.moment(&pods(None), then).unwrap();
    assert_eq!(
        snapshot.iter().map(|it| it.name()).join(" "),
        "db-0 db-1 web-0 web-1 web-2"
    );
    let mut row = Vec::new();
    let web = snapshot.by_key("default/web-1").unwrap().row().unwrap();
    web.put(snapshot.type_info().frozen_at.unwrap(), &mut row, |_| {});
    let row = String::from_utf8(row).unwrap();
    assert!(
        row.starts_with(r#"{"cells":["web-1","1/1","Running","3","3s","#),
        "{row}"
    );
    assert!(snapshot.type_info().has_sure_table() && snapshot.type_info().end_bookmark().is_some());

    let discovery = run.reader().discovery(then).unwrap();
    assert!(discovery.resources.iter().any(|it| it.kind == "NodePool"));
    assert!(discovery.find("/version", "").is_some());

    let config_maps = Scope {
        resource: GroupVersionResource::new("", "v1", "configmaps"),
        namespace: None,
    };
    let changes = run
        .reader()
        .changes(everything(config_maps))
        .unwrap()
        .changes;
    let changes = changes.iter().map(|it| {
        let value = it
            .after
            .as_deref()
            .and_then(|it| Node::new(it).text("data.x"));
        format!("{value:?} by {}", it.author.as_ref().unwrap().1)
    });
    assert_eq!(
        changes.collect_vec(),
        [
            r#"Some("1") by kubectl-create"#,
            r#"Some("2") by kubectl-patch"#,
            "None by kubectl"
        ]
    );
}
