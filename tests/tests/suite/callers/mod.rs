//! `--auth caller`.

mod extensions;
mod identity;
mod logs;
mod matrix;
mod reviews;
mod tls;

use crate::support::{Bed, Served};
use anyhow::Result;
use informerd_tests::{
    Client, Differential, Identity, InformerdBuilder,
    rbac::{Account, Grant, rule},
};

const READ: &[&str] = &["get", "list", "watch"];

/// What a caller shows.
#[derive(Clone)]
enum Credential {
    None,
    Token(String),
    Certificate(Identity),
}

impl Bed {
    /// Starts `builder` in caller mode.
    async fn for_callers(&self, builder: InformerdBuilder, resources: &str) -> Result<Served> {
        self.start(
            builder
                .for_callers(self.control_plane)?
                .args(["--resource", resources]),
        )
        .await
    }

    fn client(&self, url: &str, credential: &Credential) -> Result<Client> {
        let builder = Client::builder(url).trust(self.control_plane.authority().pem());
        match credential {
            Credential::None => builder.build(),
            Credential::Token(token) => Ok(builder.build()?.with_token(token)),
            Credential::Certificate(identity) => builder.identity(identity.clone()).build(),
        }
    }

    /// A comparison in which both servers are shown `credential`.
    fn calling(&self, served: &Served, credential: &Credential) -> Result<Differential> {
        let mut both = Differential::clone(served);
        both.direct = self.client(&self.control_plane.url(), credential)?;
        both.proxy = self.client(served.informerd.url(), credential)?;
        Ok(both)
    }

    async fn account(&self) -> Result<Account> {
        Account::new(&self.admin, &self.namespace).await
    }

    /// Lets `user` use these verbs on the namespace's ConfigMaps.
    async fn allow(&self, user: &str, verbs: &[&str]) -> Result<Grant> {
        let rule = rule(verbs, &["configmaps"]);
        Grant::new(&self.admin, user, Some(&self.namespace), rule).await
    }

    fn certificate(&self, user: &str, group: &str) -> Result<Credential> {
        Ok(Credential::Certificate(
            self.control_plane.authority().client(user, group)?,
        ))
    }
}
