//! `testdata/format-1` must open in every later release, so it is never written again.
//!
//! informerd wrote those files in front of Kubernetes 1.34. Their fingerprint was then set to zeros,
//! and their times to 2025-01-01. `web.json` is how that instance answered a GET of one pod.

use super::*;
use crate::testing::{cache_id, context, synced};
use informerd_store::{Index, MemoryPool, Query};
use informerd_wire::{
    Encoding, GroupVersionResource, fields::FieldSelector, labels::LabelSelector,
    options::Selectors, table::Timestamp,
};
use tempfile::TempDir;

const TESTDATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata");

fn open_copy(max_size: usize) -> (Arc<Disk>, TempDir) {
    let dir = TempDir::new().unwrap();
    for file in fs::read_dir(format!("{TESTDATA}/format-1")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    (
        Disk::open(dir.path(), [0; 32], max_size).unwrap().into(),
        dir,
    )
}

fn in_shop(group: &str, plural: &str, encoding: Encoding) -> CacheId {
    CacheId {
        resource: GroupVersionResource::new(group, "v1", plural),
        namespace: Some("shop".into()),
        encoding,
        private_to: None,
    }
}

async fn load(disk: &Arc<Disk>, id: &CacheId) -> Snapshot {
    let image = Index::new("image", "spec.containers[*].image").unwrap();
    let options = Arc::new(ResourceOptions {
        indexes: Vec::from_iter((id.resource.plural == "pods").then_some(image)),
        ..ResourceOptions::default()
    });
    let saved = disk.open_cache(id, &options).await.unwrap().unwrap();
    assert!(saved.contents.current_at.elapsed() > Duration::from_secs(86_400));
    assert!(saved.type_info.bookmark().is_some() && saved.type_info.end_bookmark().is_some());
    let mut snapshot = Snapshot::new(saved.type_info.clone());
    for block in saved.blocks {
        for object in
            decode_block(&block.unwrap(), &saved.type_info, &MemoryPool::default()).unwrap()
        {
            snapshot.insert(object.into());
        }
    }
    snapshot
}

fn select(snapshot: &Snapshot, labels: &str, fields: &str) -> Vec<String> {
    let selectors = Selectors {
        labels: LabelSelector::parse(labels).unwrap(),
        fields: FieldSelector::parse(fields).unwrap(),
    };
    let query = Query::new(snapshot.type_info(), None, &selectors).unwrap();
    Vec::from_iter(
        snapshot
            .select(&query, "")
            .map(|object| object.key().to_owned()),
    )
}

#[tokio::test]
async fn the_files_of_format_1_open_whole() {
    let (disk, _dir) = open_copy(usize::MAX);
    let pods = load(&disk, &in_shop("", "pods", Encoding::Json)).await;
    assert_eq!(select(&pods, "app=db", ""), ["shop/db"]);
    assert_eq!(
        select(&pods, "", "index.image=nginx,spec.nodeName=node-web"),
        ["shop/web"]
    );

    let (web, mut json, mut row) = (pods.by_key("shop/web").unwrap(), Vec::new(), Vec::new());
    web.write(pods.type_info(), &mut json);
    assert_eq!(
        json,
        fs::read(format!("{TESTDATA}/web.json"))
            .unwrap()
            .trim_ascii_end()
    );
    let five_minutes_later: Timestamp = "2026-12-29T05:35:27Z".parse().unwrap();
    web.row().unwrap().put(five_minutes_later, &mut row, |_| {});
    assert!(row.starts_with(br#"{"cells":["web","0/1","Pending","0","5m","#));
    assert_eq!(
        pods.type_info().table.as_ref().unwrap().column_names()[4],
        "Age"
    );

    let on_demand = [
        in_shop("", "pods", Encoding::Protobuf),
        in_shop("example.test", "widgets", Encoding::Json),
    ];
    assert!(on_demand.iter().all(|id| disk.on_demand().contains(id)));
    assert_eq!(
        select(
            &load(&disk, &on_demand[0]).await,
            "app",
            "spec.nodeName=node-db"
        ),
        ["shop/db"]
    );
    assert_eq!(
        select(&load(&disk, &on_demand[1]).await, "", "spec.color=red"),
        ["shop/knob"]
    );

    let (discovery, _) = disk.load_discovery().await.unwrap();
    assert!(
        discovery
            .resources
            .iter()
            .any(|api| api.kind == "Widget" && api.watchable)
    );
    assert!(
        discovery
            .documents
            .iter()
            .any(|it| it.path == "/apis/example.test/v1")
    );
}

#[tokio::test]
async fn older_files_give_way_to_the_bound_and_a_larger_one_is_not_written() {
    for (max_size, expected) in [(1000, 1), (10, 3)] {
        let (disk, _dir) = open_copy(max_size);
        let saveable = synced(context(Default::default()), true)
            .saveable()
            .unwrap();
        disk.save_cache(&cache_id(), &Arc::default(), saveable, true)
            .await;
        assert_eq!(disk.files(CACHE_SUFFIX).unwrap().len(), expected);
        assert!(disk.files(TEMPORARY_SUFFIX).unwrap().is_empty());
    }
}
