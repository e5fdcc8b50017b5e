//! The way from a workload's clients to its control plane.

use super::plane::Plane;
use anyhow::Result;
use informerd_tests::{
    Client, ControlPlane, Credentials, Informerd, Kubeconfig, User, array, eventually, unique,
    wait_for,
};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    Direct,
    Through,
}

/// What a workload needs beyond informerd's defaults.
#[derive(Clone, Copy)]
pub(super) enum Needs {
    Nothing,
    Writes,
    /// Caller mode, which caches nothing unless it is told to.
    Callers,
}

pub(super) struct Route<'a> {
    pub(super) plane: &'a Plane,
    informerd: Option<Informerd>,
}

impl<'a> Route<'a> {
    pub(super) async fn open(plane: &'a Plane, way: Way, needs: Needs) -> Result<Self> {
        let informerd = match way {
            Way::Direct => None,
            Way::Through => Some(start_informerd(plane.control_plane(), needs).await?),
        };
        Ok(Self { plane, informerd })
    }

    pub(super) fn way(&self) -> Way {
        self.informerd
            .as_ref()
            .map_or(Way::Direct, |_| Way::Through)
    }

    /// Waits until informerd has filled the caches that it has begun.
    pub(super) async fn filled(&self) -> Result<()> {
        let Some(informerd) = &self.informerd else {
            return Ok(());
        };
        let admin = self.plane.control_plane().token(User::Admin);
        let client = informerd.client().with_token(&admin);
        eventually("the caches to fill", || async {
            let status = client.read("/informerd/status").await?;
            for cache in array(&status["caches"])? {
                wait_for!(cache["state"] == "live", "{cache}");
            }
            Ok(())
        })
        .await
    }

    /// For a client that acts as informerd does in shared mode. Directly it has a certificate like
    /// informerd's, so that a request costs the apiserver the same both ways.
    pub(super) fn shared(&self) -> Result<Kubeconfig> {
        let plane = self.plane.control_plane();
        Ok(match &self.informerd {
            Some(informerd) => Kubeconfig::plain(informerd.url()),
            None => {
                let identity = plane.authority().client("direct", "system:masters")?;
                plane.kubeconfig(Credentials::Certificate(identity))
            }
        })
    }

    /// For a client with a token of its own, under [`Needs::Callers`].
    pub(super) fn caller(&self, token: &str) -> Kubeconfig {
        let credentials = Credentials::Token(token.to_owned());
        let mut kubeconfig = self.plane.control_plane().kubeconfig(credentials);
        if let Some(informerd) = &self.informerd {
            kubeconfig.server = informerd.url().to_owned();
        }
        kubeconfig
    }

    /// A new path, for a file or a folder.
    pub(super) fn scratch(&self, name: &str) -> PathBuf {
        self.plane.control_plane().scratch().join(unique(name))
    }

    pub(super) fn write(&self, kubeconfig: &Kubeconfig) -> Result<PathBuf> {
        let file = self.scratch("kubeconfig");
        kubeconfig.write(&file)?;
        Ok(file)
    }
}

async fn start_informerd(plane: &ControlPlane, needs: Needs) -> Result<Informerd> {
    let builder = Informerd::builder(plane);
    let builder = match needs {
        Needs::Nothing => builder,
        Needs::Writes => builder.arg("--allow-writes"),
        Needs::Callers => builder.for_callers(plane)?.arg("--on-demand"),
    };
    let mut informerd = builder.start().await?;
    informerd.prints_log = false;
    Ok(informerd)
}

/// A client on connections of its own, with HTTP/2 where there is TLS, as client-go has.
pub(super) fn connect(kubeconfig: &Kubeconfig) -> Result<Client> {
    let mut builder = Client::builder(&kubeconfig.server);
    if let Some(ca) = &kubeconfig.ca {
        builder = builder.trust(ca.clone()).http2();
    }
    match &kubeconfig.credentials {
        Credentials::Token(token) => Ok(builder.build()?.with_token(token)),
        Credentials::Certificate(identity) => builder.identity(identity.clone()).build(),
        _ => builder.build(),
    }
}
