//! The samples in `testdata` must open in every later release, so they are never written again.
//!
//! informerd wrote `format-1` in front of Kubernetes 1.34. The files' fingerprint was then set to zeros,
//! and their times to 2025-01-01. `web.json` is how that instance answered a GET of one pod.
//! `format-2` is the same directory, loaded and saved by the first release with that format.

use super::*;
use crate::testing::{cache_id, context, synced};
use informerd_store::{Index, MemoryPool, Selection};
use informerd_upstream::Verdict;
use informerd_wire::{
    Encoding, GroupVersionResource, fields::FieldSelector, labels::LabelSelector,
    options::Selectors, table::Timestamp,
};
use tempfile::TempDir;

const TESTDATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata");

/// The samples' user, as known while upstream is out of reach.
const OFFLINE: Identity = Identity {
    cluster: [0; 32],
    fingerprint: [0; 32],
    plugin: None,
    has_credentials: true,
    opaque_token: None,
    verdict: None,
};
const ONLINE: Identity = Identity {
    verdict: Some(Verdict::User([1; 32])),
    ..OFFLINE
};

async fn open_copy(format: u8, identity: &Identity, max_size: usize) -> (Arc<Disk>, TempDir) {
    let dir = TempDir::new().unwrap();
    for file in fs::read_dir(format!("{TESTDATA}/format-{format}")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    let disk = Arc::new(Disk::open(dir.path(), Memory::new(max_size).into()).unwrap());
    assert_eq!(disk.admit(identity).await, Ownership::Same);
    (disk, dir)
}

fn in_shop(group: &str, plural: &str, encoding: Encoding) -> CacheId {
    CacheId {
        resource: GroupVersionResource::new(group, "v1", plural),
        namespace: Some("shop".into()),
        encoding,
        private_to: None,
    }
}

fn options(id: &CacheId) -> Arc<ResourceOptions> {
    let image = Index::new("image", "spec.containers[*].image").unwrap();
    Arc::new(ResourceOptions {
        indexes: Vec::from_iter((id.resource.plural == "pods").then_some(image)),
        ..ResourceOptions::default()
    })
}

async fn load(disk: &Arc<Disk>, id: &CacheId) -> Snapshot {
    let saved = disk
        .open_cache(id, &options(id), Tables::Keep)
        .await
        .unwrap()
        .unwrap();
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
        shard: None,
    };
    let query = Selection::new(snapshot.type_info(), None, &selectors).unwrap();
    Vec::from_iter(
        snapshot
            .select(&query, "")
            .map(|object| object.key().to_owned()),
    )
}

#[tokio::test]
async fn the_files_of_each_format_open_whole_online_and_offline() {
    for format in 1..=file::Format::LATEST as u8 {
        for identity in [OFFLINE, ONLINE] {
            let (disk, _dir) = open_copy(format, &identity, usize::MAX).await;
            assert_whole(disk).await;
        }
    }
}

async fn assert_whole(disk: Arc<Disk>) {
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

/// Edits the objects in the sample's files as a faulty release might have written them.
fn falsify(dir: &TempDir, right: &[u8], wrong: &[u8]) {
    const FRAME_HEAD: usize = 46;
    let path = dir
        .path()
        .join(file_name(&in_shop("", "pods", Encoding::Json)));
    let mut bytes = fs::read(&path).unwrap()[..FRAME_HEAD].to_vec();
    let keys = Keys {
        present: None,
        format_1: Some(OFFLINE.fingerprint),
    };
    let mut reader = Reader::open(&path, keys).unwrap().unwrap();
    let [header, mut objects] = [(); 2].map(|()| reader.block().unwrap().content().unwrap());
    let at = objects.windows(right.len()).position(|it| it == right);
    objects[at.unwrap()..][..right.len()].copy_from_slice(wrong);
    for content in [header, objects] {
        let block = zstd::bulk::compress(&content, 1).unwrap();
        bytes.extend((block.len() as u32).to_le_bytes());
        bytes.extend(block);
    }
    fs::write(path, bytes).unwrap();
}

#[tokio::test]
async fn no_value_that_an_earlier_release_derived_is_used() {
    let (disk, dir) = open_copy(1, &ONLINE, usize::MAX).await;
    falsify(&dir, b"\x03app\x03web", b"\x03app\x03bad");
    falsify(&dir, b"\x08node-web", b"\x08node-bad");
    falsify(&dir, b"\x05image\x05nginx", b"\x05image\x05wrong");
    let pods = load(&disk, &in_shop("", "pods", Encoding::Json)).await;
    let fields = "index.image=nginx,spec.nodeName=node-web";
    assert_eq!(select(&pods, "app=web", fields), ["shop/web"]);
}

#[tokio::test]
async fn a_cell_that_was_wrongly_taken_for_an_age_costs_only_the_tables() {
    let (disk, dir) = open_copy(1, &ONLINE, usize::MAX).await;
    // This pod's age now counts from nothing, so upstream's text of it would be needed.
    falsify(&dir, b"creationTimestamp", b"unrelatedTimetamp");
    let id = in_shop("", "pods", Encoding::Json);
    for (tables, expected) in [(Tables::Keep, None), (Tables::Omit, Some(2))] {
        let saved = disk.open_cache(&id, &options(&id), tables).await;
        let mut saved = saved.unwrap().unwrap();
        let block = saved.blocks.next().unwrap().unwrap();
        let objects = decode_block(&block, &saved.type_info, &MemoryPool::default());
        assert_eq!(objects.ok().map(|it| it.len()), expected);
    }
}

#[tokio::test]
async fn what_is_written_is_read_back_the_same() {
    let (disk, _dir) = open_copy(1, &ONLINE, usize::MAX).await;
    for id in [
        in_shop("", "pods", Encoding::Json),
        in_shop("", "pods", Encoding::Protobuf),
        in_shop("example.test", "widgets", Encoding::Json),
    ] {
        let (snapshot, options) = (load(&disk, &id).await, options(&id));
        let open = async || {
            let saved = disk.open_cache(&id, &options, Tables::Keep).await;
            saved.unwrap().unwrap()
        };
        let contents = open().await.contents;
        let description = contents.description.clone();
        let saveable = Saveable {
            snapshot: snapshot.clone(),
            contents,
        };
        disk.save_cache(&id, &options, saveable, true).await;

        let mut saved = open().await;
        assert_eq!(
            saved.blocks.next().unwrap().unwrap().format,
            file::Format::LATEST
        );
        assert_eq!(saved.contents.description, description);
        assert!(load(&disk, &id).await.iter().eq(snapshot.iter()));
    }
}

#[tokio::test]
async fn older_files_give_way_to_the_bound_and_a_larger_one_is_not_written() {
    for (max_size, expected) in [(1000, 1), (10, 3)] {
        let (disk, _dir) = open_copy(1, &ONLINE, max_size).await;
        let saveable = synced(context(Default::default()), true)
            .saveable()
            .unwrap();
        disk.save_cache(&cache_id(), &Arc::default(), saveable, true)
            .await;
        assert_eq!(disk.files(CACHE_SUFFIX).unwrap().len(), expected);
        assert!(disk.files(TEMPORARY_SUFFIX).unwrap().is_empty());
    }
}
