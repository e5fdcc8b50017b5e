//! From a client certificate to the user that the apiserver would see in it: see
//! `CommonNameUserConversion` in its `pkg/authentication/request/x509/x509.go`.

use super::{
    attributes::{Attributes, ResourceAttributes},
    identity::Identity,
    impersonation::User,
    review,
};
use crate::transport::ClientChain;
use aws_lc_rs::digest::{SHA256, digest};
use informerd_task::{RESTART_PAUSE, supervise};
use informerd_upstream::{Error, Upstream};
use std::time::{Duration, SystemTime};
use tokio::{sync::watch, time::timeout};
use x509_parser::{parse_x509_certificate, x509::AttributeTypeAndValue};

/// The key under which a user's `extra` names the credential.
pub const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

/// The attribute in which Kubernetes keeps a user's uid.
const UID: &str = "1.3.6.1.4.1.57683.2";

const AUTHENTICATED: &str = "system:authenticated";

/// An upgrade of the cluster, or a change to informerd's role, shows after this long.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

/// The fields that a certificate's user has besides a name and groups. They depend on the cluster's version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct UserFields {
    uid: bool,
    /// The credential's id is sent only if informerd may impersonate it. Else requests would fail.
    credential_id: bool,
}

/// Learns the [`UserFields`] when the first certificate comes, and keeps them current.
pub(super) struct UserFieldsWatch {
    upstream: Upstream,
    fields: std::sync::OnceLock<watch::Receiver<Option<UserFields>>>,
}

impl UserFieldsWatch {
    pub(super) fn new(upstream: Upstream) -> Self {
        Self {
            upstream,
            fields: Default::default(),
        }
    }

    /// Returns `None` if upstream has yet to answer.
    pub(super) async fn get(&self) -> Option<UserFields> {
        let fields = self.fields.get_or_init(|| self.start());
        if fields.borrow().is_none() {
            let _ = Box::pin(timeout(
                FIRST_ANSWER_TIMEOUT,
                fields.clone().wait_for(Option::is_some),
            ))
            .await;
        }
        *fields.borrow()
    }

    fn start(&self) -> watch::Receiver<Option<UserFields>> {
        let ((sender, receiver), upstream) = (watch::channel(None), self.upstream.clone());
        let follow = move || UserFields::follow(upstream.clone(), sender.clone());
        tokio::spawn(supervise("certificate fields", RESTART_PAUSE, follow));
        receiver
    }
}

impl UserFields {
    async fn follow(upstream: Upstream, sender: watch::Sender<Option<Self>>) {
        loop {
            let learned = Self::learn(&upstream).await.ok();
            sender.send_modify(|fields| *fields = learned.or(*fields));
            let pause = learned.map_or(RETRY_INTERVAL, |_| REFRESH_INTERVAL);
            // The receiver goes when the context stops.
            if timeout(pause, sender.closed()).await.is_ok() {
                return;
            }
        }
    }

    async fn learn(upstream: &Upstream) -> Result<Self, Error> {
        let right = Attributes::Resource(ResourceAttributes {
            verb: "impersonate",
            group: "authentication.k8s.io",
            version: "v1",
            resource: "userextras",
            subresource: CREDENTIAL_ID,
            ..ResourceAttributes::default()
        });
        let minor = review::minor_version(upstream).await?.unwrap_or(u32::MAX);
        Ok(Self {
            uid: minor >= 33,
            credential_id: minor >= 32 && review::informerd_may(upstream, &right).await?,
        })
    }
}

/// Who the apiserver would take the holder of this chain for, if it is good now.
pub(super) fn identity(chain: &ClientChain, fields: UserFields) -> Option<Identity> {
    let der = chain.verified()?;
    let (_, certificate) = parse_x509_certificate(der).ok()?;
    let subject = certificate.subject();
    let text = |it: &AttributeTypeAndValue<'_>| it.as_str().ok().map(str::to_owned);
    let uids = subject
        .iter_attributes()
        .filter(|it| fields.uid && it.attr_type().to_id_string() == UID);
    let mut uids = uids.map(text).collect::<Option<Vec<_>>>()?;
    let credential_id = || {
        let hash = digest(&SHA256, der);
        let hex = String::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02x}")));
        (CREDENTIAL_ID.to_owned(), format!("X509SHA256={hex}"))
    };
    let mut user = User {
        name: text(subject.iter_common_name().last()?)?,
        uid: uids.pop(),
        groups: subject
            .iter_organization()
            .map(text)
            .collect::<Option<_>>()?,
        extra: Vec::from_iter(fields.credential_id.then(credential_id)),
    };
    // Naming it also keeps upstream from adding the groups of a service account.
    let classed = |group: &String| group == AUTHENTICATED || group == "system:unauthenticated";
    if user.name != "system:anonymous" && !user.groups.iter().any(classed) {
        user.groups.push(AUTHENTICATED.into());
    }
    let expires = SystemTime::from(certificate.validity().not_after.to_datetime());
    (uids.is_empty() && user.fits_headers())
        .then(|| Identity::certified(user.name.clone(), user.headers(), expires))
}
