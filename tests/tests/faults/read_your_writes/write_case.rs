//! An instance whose caches are live but get no events, and every way to read from it.

use crate::support::{FaultFixture, Format, Item, STREAM, Stream};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use informerd_tests::{Client, Informerd};
use serde_json::Value;
use std::cell::Cell;

pub(super) struct WriteCase {
    pub(super) fixture: FaultFixture<'static>,
    pub(super) client: Client,
    /// The path of the object called `it`.
    pub(super) it: String,
    /// The version at which the caches were stopped.
    held_at: Cell<u64>,
    _informerd: Informerd,
}

impl WriteCase {
    /// Creates `objects`, caches their built-in type and holds its events back.
    pub(super) async fn start(resource: &str, objects: &[Value]) -> Result<Self> {
        let mut fixture = FaultFixture::shared().await?;
        let api = match resource {
            "deployments" => "apis/apps/v1",
            "horizontalpodautoscalers" => "apis/autoscaling/v2",
            _ => "api/v1",
        };
        fixture.path = format!("/{api}/namespaces/{}/{resource}", fixture.namespace);
        Self::on(fixture, resource, objects).await
    }

    pub(super) async fn on(
        fixture: FaultFixture<'static>,
        resource: &str,
        objects: &[Value],
    ) -> Result<Self> {
        for object in objects {
            fixture.admin.create(&fixture.path, object).await?;
        }
        // By default a client that watches would be forwarded, whatever the barriers do.
        let flags = [
            "--allow-writes",
            "--consistency=live",
            "--protobuf",
            "--max-staleness=2m",
        ];
        let informerd = fixture.caching(resource).args(flags).start().await?;
        let case = Self {
            client: informerd.client(),
            it: fixture.object("it"),
            held_at: Cell::default(),
            fixture,
            _informerd: informerd,
        };
        case.hold().await?;
        Ok(case)
    }

    /// Lets the caches catch up until every format is a hit, and then stops their events.
    pub(super) async fn hold(&self) -> Result<()> {
        self.fixture.relay.release();
        for &format in Format::all_for(&self.fixture.path) {
            self.held_at
                .set(self.fixture.settle_in(format, &self.client).await?);
        }
        self.fixture.relay.hold(self.resource());
        Ok(())
    }

    /// Requires current reads while no event arrives, and while all but the deletion do. Then the
    /// cache must answer again.
    pub(super) async fn verify(&self) -> Result<()> {
        self.reads_are_current()
            .await
            .context("without any event")?;
        self.fixture.relay.hold_from(self.resource(), &["DELETED"]);
        self.reads_are_current()
            .await
            .context("without a deletion")?;
        self.hold().await?;
        self.fixture.relay.release();

        // Upstream may answer these from any past, so they could undo what the write barrier did.
        let lax = self
            .fixture
            .relay
            .seen(|seen| !seen.own && seen.parameter("resourceVersion").as_deref() == Some("0"));
        ensure!(lax.is_empty(), "forwarded at version 0: {lax:?}");
        Ok(())
    }

    pub(super) async fn reads_are_current(&self) -> Result<()> {
        let truth = self.fixture.truth().await?.items;
        let old = format!("resourceVersion={}", self.held_at.get());
        for version in ["", "resourceVersion=0", &old] {
            let formats = Format::all_for(&self.fixture.path).iter();
            try_join_all(formats.map(|&format| self.read_every_way(format, version, &truth)))
                .await?;
        }
        Ok(())
    }

    async fn read_every_way(&self, format: Format, version: &str, truth: &[Item]) -> Result<()> {
        let get = async {
            let path = format!("{}?{version}", self.it);
            let response = format.for_objects(&self.client).get(&path).await?;
            let found = match response.status.as_u16() {
                404 => Vec::new(),
                _ => vec![
                    format
                        .object(&response.body)
                        .with_context(|| response.to_string())?,
                ],
            };
            let name = self.it.rsplit('/').next();
            let mut it = truth.to_vec();
            it.retain(|item| item.key.rsplit('/').next() == name);
            ensure!(
                Item::all_show(&found, &it),
                "expected {it:?} as {format:?}: {response}"
            );
            Ok(())
        };
        let list = async {
            let path = format!("{}?{version}", self.fixture.path);
            let response = format.for_lists(&self.client).get(&path).await?.success()?;
            let found = format.list(&response.body)?.items;
            ensure!(
                Item::all_show(&found, truth),
                "expected {truth:?} as {format:?}: {response}"
            );
            Ok(())
        };
        let watch = async |query: &str| {
            let path = format!("{}?{query}&{version}", self.fixture.path);
            let mut stream = Stream::open(&self.client, format, &path).await?;
            let state = stream.initial_state().await?;
            let found = state
                .with_context(|| format!("no state in {}", stream.head))?
                .items;
            ensure!(
                Item::all_show(&found, truth),
                "expected {truth:?}, found {found:?}: {}",
                stream.head
            );
            Ok(())
        };
        let plain_watch = async {
            match version {
                "" | "resourceVersion=0" => watch("watch=true&allowWatchBookmarks=true").await,
                _ => Ok(()),
            }
        };
        tokio::try_join!(get, list, watch(STREAM), plain_watch).map(drop)
    }

    fn resource(&self) -> &str {
        self.fixture.path.rsplit('/').next().unwrap_or_default()
    }
}
