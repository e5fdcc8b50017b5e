//! The library's informers, when their watch is lost, late or refused.

use crate::support::{Action, Break, FaultFixture, Pace};
use anyhow::{Context, Result};
use futures_util::{StreamExt, future::try_join_all};
use http::Method;
use informerd_cache::informer::{Event, Factory, Informer, Options, SyncError};
use informerd_tests::{Credentials, OrWait, eventually, with_timeout};
use k8s_openapi::api::core::v1::{ConfigMap, Event as CoreEvent};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PostParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::time::Duration;

async fn connect(
    fixture: &FaultFixture<'_>,
    credentials: Credentials,
) -> Result<(Factory, Client)> {
    let file = serde_json::from_value(fixture.relay.kubeconfig(credentials).to_json())?;
    let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
    config.default_namespace = fixture.namespace.clone();
    let options = Options::default().namespace(&fixture.namespace)?;
    let factory = Factory::new(config.clone(), options).await?;
    let client = factory.read_your_writes(config.try_into()?);
    Ok((factory, client))
}

/// An informer of the ConfigMaps whose events come late, and the means to write them.
async fn lagging(
    fixture: &FaultFixture<'_>,
    labels: &str,
) -> Result<(Informer<ConfigMap>, Api<ConfigMap>)> {
    let (factory, client) = connect(fixture, Credentials::None).await?;
    let options = Options::default().namespace(&fixture.namespace)?;
    let informer = factory.unshared(&(), options.selectors(labels, "")?);
    informer.synced().await?;
    fixture
        .relay
        .set_pace(Pace::Late(Duration::from_millis(300)));
    Ok((informer, Api::default_namespaced(client)))
}

fn object<K: DeserializeOwned>(metadata: Value) -> K {
    serde_json::from_value(json!({"metadata": metadata})).expect("it needs only metadata")
}

fn listed(informer: &Informer<ConfigMap>) -> Vec<ConfigMap> {
    let objects = informer.lister().list(&Default::default());
    objects.iter().map(|it| ConfigMap::clone(it)).collect()
}

#[tokio::test]
async fn a_relist_gives_tombstones_and_only_what_changed() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    for name in ["changed", "gone", "same"] {
        fixture.add(name).await?;
    }
    let (factory, _) = connect(&fixture, Credentials::None).await?;
    let informer = factory.informer::<ConfigMap>();
    factory.start();
    factory.wait_for_sync().await;
    let mut events = informer.events().skip(4);

    fixture.relay.hold("");
    fixture.touch("changed").await?;
    fixture.admin.delete(&fixture.object("gone")).await?;
    fixture.add("new").await?;
    fixture
        .relay
        .expire_before(fixture.touch_another_type().await?);
    fixture.relay.break_reflectors(Break::End);
    informer
        .lister()
        .namespace(&fixture.namespace)
        .get("gone")?;
    fixture.relay.release();

    for expected in [
        "tombstone gone",
        "updated changed",
        "added new",
        "added last",
    ] {
        let found = match with_timeout(expected, events.next())
            .await?
            .context("it ended")?
        {
            Event::Tombstone(it) => format!("tombstone {}", it.name_any()),
            Event::Updated { new, .. } => format!("updated {}", new.name_any()),
            Event::Added(it) => format!("added {}", it.name_any()),
            other => format!("{other:?}"),
        };
        assert_eq!(found, expected);
        if expected == "added new" {
            fixture.add("last").await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_lister_shows_each_kind_of_write_once_it_has_returned() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informer, api) = lagging(&fixture, "").await?;
    let is_current = async |count: usize| {
        let shown = listed(&informer);
        assert_eq!(shown, api.list(&Default::default()).await?.items);
        assert_eq!(shown.len(), count);
        anyhow::Ok(())
    };
    let (post, generated) = (PostParams::default(), object(json!({"generateName": "a-"})));
    let created = try_join_all((0..8).map(|_| api.create(&post, &generated))).await?;
    is_current(8).await?;
    api.delete(&created[0].name_any(), &Default::default())
        .await?;
    is_current(7).await?;
    api.delete_collection(&Default::default(), &Default::default())
        .await?;
    is_current(0).await?;

    let held = object(json!({"name": "held", "finalizers": ["example.com/hold"]}));
    api.create(&post, &held).await?;
    api.delete("held", &Default::default()).await?;
    is_current(1).await?;
    let lift = Patch::Merge(json!({"metadata": {"finalizers": null}}));
    api.patch("held", &Default::default(), &lift).await?;
    is_current(0).await?;
    assert_eq!(fixture.relists(), 1, "the watch showed them all");
    Ok(())
}

#[tokio::test]
async fn a_write_may_enter_leave_or_miss_an_informers_selection() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informer, api) = lagging(&fixture, "app=web").await?;
    api.create(&Default::default(), &object(json!({"name": "a"})))
        .await?;
    for (app, count) in [("web", 1), ("db", 0)] {
        let patch = Patch::Merge(json!({"metadata": {"labels": {"app": app}}}));
        api.patch("a", &Default::default(), &patch).await?;
        assert_eq!(listed(&informer).len(), count);
    }
    Ok(())
}

#[tokio::test]
async fn a_write_returns_though_neither_an_event_nor_a_bookmark_shows_it() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (factory, client) = connect(&fixture, Credentials::None).await?;
    let warnings = Options::default().selectors("", "type=Warning")?;
    let informer = factory.unshared::<CoreEvent>(&(), warnings.namespace(&fixture.namespace)?);
    informer.synced().await?;
    let mut event: CoreEvent = object(json!({"name": "normal"}));
    event.involved_object.namespace = Some(fixture.namespace.clone());
    let api = Api::default_namespaced(client);
    with_timeout("the write", api.create(&Default::default(), &event)).await??;
    Ok(())
}

#[tokio::test]
async fn a_lister_shows_a_write_that_only_seemed_to_fail() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (informer, api) = lagging(&fixture, "").await?;
    fixture.relay.set_rule(|seen| match seen.method {
        Method::POST => Action::MaskAnswer(500),
        _ => Action::Pass,
    });
    let failed = api
        .create(&Default::default(), &object(json!({"name": "a"})))
        .await;
    assert!(matches!(failed, Err(kube::Error::Api(status)) if status.code == 500));
    assert_eq!(listed(&informer).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_forbidden_type_is_an_error_until_it_is_granted() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let account = fixture.account().await?;
    let config = fixture
        .control_plane
        .kubeconfig(Credentials::Token(account.token));
    let file = serde_json::from_value(config.to_json())?;
    let config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
    let options = Options::default().namespace(&fixture.namespace)?;
    let factory = Factory::new(config.clone(), options).await?;
    let informer = factory.informer::<ConfigMap>();
    factory.start();
    let error = with_timeout("the error", factory.synced()).await?;
    assert!(
        matches!(&error, Err(SyncError::Forbidden { resource, message })
            if resource == "configmaps" && message.contains(&account.user)),
        "{error:?}"
    );

    // An informer that has no objects holds up no write.
    fixture.allow(&account.user, &["create"]).await?;
    let client = factory.read_your_writes(config.try_into()?);
    let api = Api::<ConfigMap>::namespaced(client, &fixture.namespace);
    let created = object(json!({"name": "a"}));
    with_timeout("the write", api.create(&Default::default(), &created)).await??;

    let grant = fixture.allow(&account.user, &["list", "watch"]).await?;
    assert!(with_timeout("the sync", factory.wait_for_sync()).await?);
    assert_eq!(
        (factory.synced().await, listed(&informer).len()),
        (Ok(()), 1)
    );
    grant.revoke(&fixture.admin).await
}

#[tokio::test]
async fn each_refusal_has_its_error_and_an_outage_has_none() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (factory, _) = connect(&fixture, Credentials::None).await?;
    let absent = GroupVersionKind::gvk("absent.example.com", "v1", "Absent");
    let absent = factory.informer_of::<DynamicObject>(&ApiResource::from_gvk(&absent));
    let maps = factory.informer::<ConfigMap>();
    factory.start();
    let resource = "absents.absent.example.com".to_owned();
    let error = with_timeout("the error", factory.synced()).await?;
    assert_eq!(error, Err(SyncError::NotServed { resource }));

    let selected = factory.unshared::<ConfigMap>(&(), Options::default().selectors("", "a=b")?);
    let error = with_timeout("the error", selected.synced()).await?;
    assert!(
        matches!(error, Err(SyncError::Selector { .. })),
        "{error:?}"
    );

    maps.synced().await?;
    for code in [401, 503] {
        fixture.relay.set_rule(move |_| Action::Refuse(code));
        fixture.relay.break_reflectors(Break::End);
        eventually("the error to change", || async {
            let is_unauthorized = maps
                .error()
                .map(|it| matches!(it, SyncError::Unauthorized { .. }));
            (is_unauthorized == (code == 401).then_some(true))
                .then_some(())
                .or_wait()
        })
        .await?;
    }
    factory.stop();
    assert!(matches!(
        absent.synced().await,
        Err(SyncError::Stopped { .. })
    ));
    Ok(())
}

#[tokio::test]
async fn a_write_that_a_refused_informer_cannot_show_is_an_error() -> Result<()> {
    let fixture = FaultFixture::shared().await?;
    let (factory, client) = connect(&fixture, Credentials::None).await?;
    let _maps = factory.informer::<ConfigMap>();
    factory.start();
    with_timeout("the sync", factory.synced()).await??;
    fixture.relay.set_rule(|seen| match seen.own {
        true => Action::Refuse(403),
        false => Action::Pass,
    });
    fixture.relay.break_reflectors(Break::End);
    let (api, created) = (
        Api::<ConfigMap>::default_namespaced(client),
        object(json!({"name": "a"})),
    );
    eventually("the refusal", || async {
        factory.informer::<ConfigMap>().error().or_wait()
    })
    .await?;
    let written = with_timeout("the write", api.create(&Default::default(), &created)).await?;
    let Err(kube::Error::Service(cause)) = written else {
        panic!("{written:?}");
    };
    assert!(matches!(
        cause.downcast_ref(),
        Some(SyncError::Forbidden { .. })
    ));
    Ok(())
}
