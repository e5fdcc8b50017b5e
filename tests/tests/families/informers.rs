//! The library's factory, informers and listers.

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream::BoxStream};
use informerd_cache::informer::{Event, Factory, Options};
use informerd_tests::{OrWait, eventually, families, fixture::Fixture, samples, with_timeout};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    ResourceExt,
    core::{ApiResource, DynamicObject, GroupVersionKind, NotUsed, Object, Selector},
};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use std::{ops::Deref, sync::Arc, time::Duration};

/// A namespace with the ConfigMaps `a` and `b`, which have the labels `odd=true` and `odd=false`.
struct LabelledMaps {
    base: Fixture<'static>,
    path: String,
}

impl Deref for LabelledMaps {
    type Target = Fixture<'static>;

    fn deref(&self) -> &Self::Target {
        &self.base
    }
}

impl LabelledMaps {
    async fn new() -> Result<Self> {
        let base = Fixture::new().await?;
        let path = base.core("configmaps");
        let fixture = Self { base, path };
        fixture.add("a", true).await?;
        fixture.add("b", false).await?;
        Ok(fixture)
    }

    async fn add(&self, name: &str, odd: bool) -> Result<()> {
        let object = samples::config_map(name, json!({"odd": odd.to_string()}));
        self.admin.create(&self.path, &object).await.map(drop)
    }

    async fn set(&self, name: &str, odd: bool) -> Result<()> {
        let patch = json!({"metadata": {"labels": {"odd": odd.to_string()}}});
        self.admin
            .patch(&format!("{}/{name}", self.path), &patch)
            .await
            .map(drop)
    }

    async fn factory(&self, options: Options) -> Result<Factory> {
        let config = crate::kube_config(self.control_plane).await?;
        Ok(Factory::new(config, options.namespace(&self.namespace)?).await?)
    }

    /// How many watches of the ConfigMaps the apiserver has been asked for, leaving out the empty
    /// one with which an informer tests for streaming lists.
    fn watches(&self) -> Result<usize> {
        let events = self
            .control_plane
            .audit()
            .mentioning(&format!("{}?", self.path))?;
        Ok(events
            .iter()
            .filter(|it| it.verb == "watch" && it.stage == "RequestReceived")
            .filter(|it| !it.uri.contains("informerd-probe"))
            .count())
    }
}

fn names<K: ResourceExt>(objects: Vec<Arc<K>>) -> Vec<String> {
    objects.iter().map(|it| it.name_any()).collect()
}

async fn expect<K: ResourceExt>(
    events: &mut BoxStream<'_, Event<K>>,
    expected: &[&str],
) -> Result<()> {
    for expected in expected {
        let found = match with_timeout(expected, events.next())
            .await?
            .context("the stream ended")?
        {
            Event::Added(it) => format!("added {}", it.name_any()),
            Event::Updated { old, new } if old.labels() != new.labels() => {
                format!("updated {}", new.name_any())
            }
            Event::Deleted(it) => format!("deleted {}", it.name_any()),
            Event::Resync(it) => format!("resync {}", it.name_any()),
            Event::Synced => "synced".into(),
            _ => "another".into(),
        };
        assert_eq!(found, *expected);
    }
    Ok(())
}

#[tokio::test]
async fn listers_read_one_shared_watch() -> Result<()> {
    let fixture = LabelledMaps::new().await?;
    let factory = fixture.factory(Options::default()).await?;
    let (first, second) = (
        factory.informer::<ConfigMap>(),
        factory.informer::<ConfigMap>(),
    );
    first.add_index("odd", |it| vec![it.labels()["odd"].clone()]);
    assert!(
        factory.wait_for_sync().await && !first.has_synced(),
        "nothing has started"
    );
    factory.start();
    let namespaces = factory.informer::<Namespace>();
    factory.start();
    assert!(factory.wait_for_sync().await && second.has_synced());
    assert_eq!(fixture.watches()?, 1);

    let (all, lister) = (Selector::default(), second.lister());
    let own = lister.namespace(&fixture.namespace);
    assert_eq!(names(lister.list(&all)), ["a", "b"]);
    assert_eq!(
        names(own.list(&[("odd", "false")].into_iter().collect())),
        ["b"]
    );
    assert!(lister.namespace("default").list(&all).is_empty());
    assert_eq!(own.get("a")?.data.as_ref().context("no data")?["name"], "a");
    assert_eq!(
        own.get("c").unwrap_err().to_string(),
        r#"configmap "c" not found"#
    );
    assert!(lister.get("a").is_err(), "it takes a namespace");
    namespaces.lister().get("default")?;

    assert_eq!(names(own.by_index("odd", "true")?), ["a"]);
    assert!(own.by_index("even", "true").is_err());
    let mut events = first.events();
    fixture.set("a", false).await?;
    expect(&mut events, &["added a", "added b", "synced", "updated a"]).await?;
    assert_eq!(names(own.by_index("odd", "false")?), ["a", "b"]);
    assert!(own.by_index("odd", "true")?.is_empty());

    factory.stop();
    assert!(with_timeout("the end", events.next()).await?.is_none());
    own.get("b")?;
    Ok(())
}

#[tokio::test]
async fn selectors_apply_to_the_list_and_the_watch() -> Result<()> {
    let fixture = LabelledMaps::new().await?;
    let options = Options::default().selectors("odd=true", "metadata.name!=c")?;
    let factory = fixture.factory(options).await?;
    let mut odd = factory.informer::<ConfigMap>().events();
    let unshared =
        factory.unshared::<ConfigMap>(&(), Options::default().namespace(&fixture.namespace)?);
    factory.start();
    expect(&mut odd, &["added a", "synced"]).await?;
    assert!(unshared.wait_for_sync().await);
    assert_eq!(
        (
            names(unshared.lister().list(&Selector::default())).len(),
            fixture.watches()?
        ),
        (2, 2)
    );

    fixture.add("c", true).await?;
    fixture.set("b", true).await?;
    fixture.set("a", false).await?;
    fixture.admin.delete(&format!("{}/b", fixture.path)).await?;
    expect(&mut odd, &["added b", "deleted a", "deleted b"]).await?;
    assert!(Options::default().selectors("a b", "").is_err());
    Ok(())
}

#[tokio::test]
async fn a_late_subscriber_has_no_gap() -> Result<()> {
    let fixture = LabelledMaps::new().await?;
    let factory = fixture.factory(Options::default()).await?;
    let informer = factory.informer::<ConfigMap>();
    factory.start();
    let (mut streams, mut expected) = (Vec::new(), vec!["a".to_owned(), "b".to_owned()]);
    for index in 10..40 {
        expected.push(format!("c{index}"));
        fixture.add(&format!("c{index}"), true).await?;
        streams.push(informer.events());
    }
    for events in streams {
        let added = events.filter_map(async |event| match event {
            Event::Added(it) => Some(it.name_any()),
            _ => None,
        });
        assert_eq!(
            with_timeout("all", added.take(expected.len()).collect::<Vec<_>>()).await?,
            expected
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_resync_repeats_the_objects_and_asks_the_cluster_nothing() -> Result<()> {
    let fixture = LabelledMaps::new().await?;
    let factory = fixture
        .factory(Options::default().resync(Duration::from_secs(1)))
        .await?;
    let informer = factory.informer::<ConfigMap>();
    factory.start();
    factory.wait_for_sync().await;
    let audit = fixture.control_plane.audit().since_now();
    let (mut events, mut quiet) = (informer.events(), informer.events_with_resync(None));
    expect(&mut events, &["added a", "added b", "synced"]).await?;
    expect(
        &mut events,
        &["resync a", "resync b", "resync a", "resync b"],
    )
    .await?;
    let mut asked = audit.mentioning(&fixture.path)?;
    asked.retain(|it| it.stage == "RequestReceived");
    assert!(asked.is_empty(), "{asked:?}");

    fixture.set("b", true).await?;
    expect(&mut quiet, &["added a", "added b", "synced", "updated b"]).await
}

#[tokio::test]
async fn a_lazy_informer_follows_its_crd() -> Result<()> {
    let fixture = LabelledMaps::new().await?;
    let kind = families::kind("NodeProfileDescriptor")?;
    let group = "node.katalyst.kubewharf.io";
    let of = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1alpha1", &kind.kind));
    let factory = fixture.factory(Options::default()).await?;
    let lazy = factory.lazy::<DynamicObject>(&of);
    factory.start();
    assert!(factory.wait_for_sync().await && lazy.get().is_none());

    for name in ["first", "second"] {
        kind.install(&fixture.admin).await?;
        let lister = with_timeout("the type", lazy.ready())
            .await?
            .context("it stopped")?
            .lister();
        kind.create(&fixture.admin, "", name).await?;
        let object = eventually("the object", || async { lister.get(name).or_wait() }).await?;
        assert_eq!(object.data["spec"], json!({}));
        assert_eq!(names(lister.list(&Selector::default())), [name]);

        fixture
            .admin
            .delete(&format!("{}/{}.{group}", samples::CRDS, kind.plural))
            .await?;
        eventually("the type to go", || async {
            lazy.get().is_none().then_some(()).or_wait()
        })
        .await?;
        let missing = lister.get(name).unwrap_err();
        assert_eq!(
            missing.resource,
            "nodeprofiledescriptor.node.katalyst.kubewharf.io"
        );
    }
    factory.stop();
    assert!(lazy.ready().await.is_none());
    Ok(())
}

#[tokio::test]
async fn a_panic_in_an_index_stops_the_informer() -> Result<()> {
    let fixture = LabelledMaps::new().await?;
    let (early, late) = (
        fixture.factory(Options::default()).await?,
        fixture.factory(Options::default()).await?,
    );
    for (factory, fatal) in [(&early, "a"), (&late, "c")] {
        factory
            .informer::<ConfigMap>()
            .add_index("name", move |it| {
                assert_ne!(it.name_any(), fatal);
                Vec::new()
            });
        factory.start();
    }
    assert!(!with_timeout("the first list to fail", early.wait_for_sync()).await?);

    let informer = late.informer::<ConfigMap>();
    let mut events = informer.events();
    expect(&mut events, &["added a", "added b", "synced"]).await?;
    assert!(!informer.is_stopped());
    fixture.add("c", true).await?;
    assert!(
        with_timeout("the stream to end", events.next())
            .await?
            .is_none()
    );
    assert!(informer.is_stopped());
    let lister = informer.lister().namespace(&fixture.namespace);
    assert!(lister.get("b").is_ok() && lister.get("c").is_err());
    Ok(())
}

#[tokio::test]
async fn a_panic_in_deserialize_ends_the_wait_for_all() -> Result<()> {
    #[derive(Clone)]
    struct Fatal;

    impl<'de> Deserialize<'de> for Fatal {
        fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("as the test wants");
        }
    }

    let factory = LabelledMaps::new()
        .await?
        .factory(Options::default())
        .await?;
    let absent = GroupVersionKind::gvk("absent.example.com", "v1", "Absent");
    let waiting = factory.informer_of::<DynamicObject>(&ApiResource::from_gvk(&absent));
    let failing =
        factory.informer_of::<Object<Fatal, NotUsed>>(&ApiResource::erase::<Namespace>(&()));
    factory.start();
    assert!(!with_timeout("the list to fail", factory.wait_for_sync()).await?);
    assert!(failing.is_stopped() && !waiting.is_stopped());
    Ok(())
}
