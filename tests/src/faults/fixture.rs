//! The start of most fault tests: a namespace of their own, and a faulty relay to the apiserver.

use super::{Break, FaultyRelay, Format, Listing};
use crate::{
    Client, ControlPlane, Credentials, Informerd, InformerdBuilder, Kubeconfig, Response, Watch,
    eventually, fixture::Fixture, samples, version, wait_for,
};
use anyhow::{Result, ensure};
use serde_json::json;
use std::ops::{Deref, DerefMut};

/// A [`Fixture`] with a faulty relay to its apiserver. [`Fixture::admin`] bypasses the relay.
pub struct FaultFixture<'a> {
    base: Fixture<'a>,
    pub relay: FaultyRelay,
    /// The collection under test: the namespace's ConfigMaps, unless a test sets another.
    pub path: String,
}

impl<'a> Deref for FaultFixture<'a> {
    type Target = Fixture<'a>;

    fn deref(&self) -> &Fixture<'a> {
        &self.base
    }
}

impl DerefMut for FaultFixture<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.base
    }
}

impl<'a> FaultFixture<'a> {
    pub async fn shared() -> Result<Self> {
        Self::around(Fixture::new().await?).await
    }

    pub async fn on(control_plane: &'a ControlPlane) -> Result<Self> {
        Self::around(Fixture::on(control_plane).await?).await
    }

    async fn around(base: Fixture<'a>) -> Result<Self> {
        Ok(Self {
            relay: FaultyRelay::start(base.admin.clone()).await?,
            path: base.core("configmaps"),
            base,
        })
    }

    /// An instance behind the relay that caches `resource` in this namespace.
    pub fn caching(&self, resource: &str) -> InformerdBuilder {
        self.informerd()
            .kubeconfig(self.relay.kubeconfig(Credentials::None))
            .args(["--namespace", &self.namespace, "--resource", resource])
    }

    /// An instance that caches the ConfigMaps, with `inner` as its upstream.
    pub fn chained_to(&self, inner: &Informerd) -> InformerdBuilder {
        self.caching("configmaps")
            .kubeconfig(Kubeconfig::plain(inner.url()))
    }

    /// Starts an instance that caches the ConfigMaps, and waits until it answers from them.
    pub async fn start(&self, flags: &[&str]) -> Result<(Informerd, Client)> {
        let informerd = self.caching("configmaps").args(flags).start().await?;
        let client = informerd.client();
        self.settle(&client).await?;
        Ok((informerd, client))
    }

    pub fn object(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }

    /// Creates a ConfigMap directly, and returns its version.
    pub async fn add(&self, name: &str) -> Result<u64> {
        self.add_large(name, 0).await
    }

    pub async fn add_large(&self, name: &str, bytes: usize) -> Result<u64> {
        let object = json!({"metadata": {"name": name}, "data": {"filler": "x".repeat(bytes)}});
        let admin = Format::Metadata.for_objects(&self.admin);
        Ok(version(&admin.create(&self.path, &object).await?))
    }

    /// Changes an object directly, and returns its new version.
    pub async fn touch(&self, name: &str) -> Result<u64> {
        let admin = Format::Metadata.for_objects(&self.admin);
        Ok(version(
            &admin.patch(&self.object(name), &samples::change()).await?,
        ))
    }

    /// Changes an object of another type, and returns the cluster's new version.
    pub async fn touch_another_type(&self) -> Result<u64> {
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        Ok(version(&self.admin.patch(&path, &samples::change()).await?))
    }

    /// Expires every version so far, and ends the reflectors without the events that were held
    /// back.
    pub async fn force_relist(&self) -> Result<()> {
        self.relay.hold("");
        self.relay.expire_before(self.touch_another_type().await?);
        self.relay.break_reflectors(Break::End);
        self.relay.release();
        Ok(())
    }

    /// How often informerd has listed the collection since the relay last forgot.
    pub fn relists(&self) -> usize {
        self.relay
            .seen(|seen| seen.own && seen.lists(&self.path))
            .len()
    }

    /// The apiserver's own list.
    pub async fn truth(&self) -> Result<Listing> {
        self.truth_in(Format::Json).await
    }

    async fn truth_in(&self, format: Format) -> Result<Listing> {
        format.list(
            &format
                .for_lists(&self.admin)
                .get(&self.path)
                .await?
                .success()?
                .body,
        )
    }

    /// Fails unless `response` is a JSON list of the present state.
    pub async fn is_current(&self, response: &Response) -> Result<()> {
        ensure!(response.status == 200, "expected a list: {response}");
        let (found, truth) = (
            Format::Json.list(&response.body)?.items,
            self.truth().await?.items,
        );
        ensure!(
            found == truth,
            "expected {truth:?}, found {found:?} in {response}"
        );
        Ok(())
    }

    /// Waits until the cache answers with the present state, and returns that list's version.
    /// Each hit before that must be the state at its own version.
    pub async fn settle(&self, client: &Client) -> Result<u64> {
        self.settle_in(Format::Json, client).await
    }

    pub async fn settle_in(&self, format: Format, client: &Client) -> Result<u64> {
        let client = format.for_lists(client);
        eventually("the cache to hold the present state", || async {
            let response = client.get(&self.path).await?.hit()?.success()?;
            let (found, truth) = (
                format.list(&response.body)?,
                self.truth_in(format).await?.items,
            );
            if found.items != truth {
                let (path, version) = (&self.path, found.version);
                let exact = format!("{path}?resourceVersion={version}&resourceVersionMatch=Exact");
                let then = format.for_lists(&self.admin).get(&exact).await?.success()?;
                found.has_the_objects_of(&format.list(&then.body)?)?;
            }
            wait_for!(found.items == truth, "expected {truth:?}, found {found:?}");
            Ok(found.version)
        })
        .await
    }

    /// The path of a watch of the changes after `version`.
    pub fn since(&self, version: u64) -> String {
        format!("{}?watch=true&resourceVersion={version}", self.path)
    }

    /// A watch from the cache, of the changes from now on.
    pub async fn watch(&self, client: &Client) -> Result<Watch> {
        let version = self.settle(client).await?;
        client.watch(&self.since(version)).await?.hit()
    }
}
