//! The ways by which a program reaches a control plane.

use crate::{transcript::Transcript, types};
use anyhow::{Context, Result};
use informerd_tests::{
    Client, ControlPlane, Credentials, Informerd, InformerdBuilder, Kubeconfig, Scratch,
    eventually, samples, unique,
};
use std::path::PathBuf;

/// The flags that cache every type which can be watched. `--on-demand` leaves out these two.
pub(crate) const EVERYTHING: [&str; 2] = ["--on-demand", "--resource=secrets,leases"];

/// A kubeconfig, and the record of what programs printed when given it.
pub(crate) struct Target {
    /// Who the audit log says made the requests that came this way.
    pub(crate) user: String,
    pub(crate) namespace: String,
    /// For the test's own requests, which take the same way.
    pub(crate) client: Client,
    pub(crate) transcript: Transcript,
    /// Whether informerd forwards the reads that `--consistency auto` makes strict.
    pub(crate) is_auto: bool,
    /// The programs' home, with the kubeconfig and their caches.
    pub(crate) dir: Scratch,
    _informerd: Option<Informerd>,
}

impl Target {
    pub(crate) fn direct(control_plane: &ControlPlane) -> Result<Self> {
        let user = unique("direct");
        let identity = control_plane.authority().client(&user, "system:masters")?;
        let dir = Scratch::new()?;
        let kubeconfig = control_plane.kubeconfig(Credentials::Certificate(identity));
        kubeconfig.write(&dir.join("kubeconfig"))?;
        Ok(Self {
            user,
            namespace: "default".to_owned(),
            client: control_plane.admin(),
            transcript: Transcript::default(),
            is_auto: false,
            dir,
            _informerd: None,
        })
    }

    /// Through informerd in shared mode, by the kubeconfig that it writes: HTTP/1.1 without TLS.
    pub(crate) async fn shared(informerd: InformerdBuilder) -> Result<Self> {
        let dir = Scratch::new()?;
        let informerd = informerd.arg("--write-kubeconfig");
        let informerd = informerd.arg(dir.join("kubeconfig")).start().await?;
        Ok(Self::through(informerd.client(), informerd, dir))
    }

    /// Through informerd in caller mode, with a client certificate: HTTP/2 over TLS.
    pub(crate) async fn caller(
        control_plane: &ControlPlane,
        informerd: InformerdBuilder,
    ) -> Result<Self> {
        let dir = Scratch::new()?;
        let authority = control_plane.authority();
        let informerd = informerd.for_callers(control_plane)?.start().await?;

        let identity = authority.client(&unique("caller"), "system:masters")?;
        let client = Client::builder(informerd.url()).trust(authority.pem());
        let client = client.identity(identity.clone()).build()?;
        let kubeconfig = Kubeconfig {
            server: informerd.url().to_owned(),
            ..control_plane.kubeconfig(Credentials::Certificate(identity))
        };
        kubeconfig.write(&dir.join("kubeconfig"))?;
        Ok(Self::through(client, informerd, dir))
    }

    /// Through informerd in shared mode, with writes allowed and every type warm.
    pub(crate) async fn cached(control_plane: &ControlPlane) -> Result<Self> {
        Self::warmed(Informerd::builder(control_plane)).await
    }

    /// Like [`Self::cached`], where the cache answers a program that watches too, and only in JSON.
    pub(crate) async fn live(control_plane: &ControlPlane) -> Result<Self> {
        let informerd =
            Informerd::builder(control_plane).args(["--consistency=live", "--protobuf=false"]);
        Ok(Self {
            is_auto: false,
            ..Self::warmed(informerd).await?
        })
    }

    async fn warmed(informerd: InformerdBuilder) -> Result<Self> {
        // On a busy machine, a proof of freshness may take longer than the default allows.
        let flags = ["--allow-writes", "--max-staleness=1m"];
        let target = Self::shared(informerd.args(EVERYTHING).args(flags)).await?;
        target.warm().await?;
        Ok(target)
    }

    fn through(client: Client, informerd: Informerd, dir: Scratch) -> Self {
        Self {
            user: informerd.user().to_owned(),
            namespace: "default".to_owned(),
            client,
            transcript: Transcript::default(),
            is_auto: true,
            dir,
            _informerd: Some(informerd),
        }
    }

    /// Moves to a new namespace, so that two targets can make objects of the same names.
    pub(crate) async fn isolated(mut self) -> Result<Self> {
        self.namespace = samples::namespace(&self.client).await?;
        Ok(self)
    }

    /// Moves to a namespace that exists.
    pub(crate) fn within(mut self, namespace: &str) -> Self {
        namespace.clone_into(&mut self.namespace);
        self
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    /// The path of a core collection or object, such as `pods/web`, in its namespace.
    pub(crate) fn core(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    /// Likewise for the group `apps`.
    pub(crate) fn apps(&self, rest: &str) -> String {
        format!("/apis/apps/v1/namespaces/{}/{rest}", self.namespace)
    }

    /// Reads every type that can be watched until the cache answers.
    pub(crate) async fn warm(&self) -> Result<()> {
        self.warm_as("application/json").await
    }

    pub(crate) async fn warm_as(&self, media_type: &str) -> Result<()> {
        let client = self.client.with_header("accept", media_type);
        for watchable in types::watchable(&self.client).await? {
            let path = format!("{}?limit=1", watchable.collection(None));
            let hit = || async { client.get(&path).await?.success()?.hit() };
            let answer = eventually("a warm cache", hit).await?;
            let found = answer.header("content-type").context("no content type")?;
            assert_eq!(found, media_type, "{path}");
        }
        Ok(())
    }
}
