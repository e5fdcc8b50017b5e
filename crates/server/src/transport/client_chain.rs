//! Client certificates. As in the apiserver, the handshake only proves that the client holds the
//! key. The chain is judged with each request, so a bad one gets 401 and an old one stops working.
//! Only one that can't be parsed, such as one of X.509 version 1, fails the handshake.

use super::Tls;
use rustls::{
    ServerConnection,
    pki_types::{CertificateDer, UnixTime},
};
use std::sync::Arc;

/// The certificates that a client has presented.
#[derive(Clone)]
pub(crate) struct ClientChain {
    certificates: Vec<CertificateDer<'static>>,
    tls: Arc<Tls>,
}

impl ClientChain {
    pub(super) fn of(session: &ServerConnection, tls: &Arc<Tls>) -> Option<Self> {
        let certificates = session.peer_certificates()?.to_vec();
        Some(Self {
            certificates,
            tls: tls.clone(),
        })
    }

    /// The client's own certificate, if `--client-ca` vouches for it now.
    pub(crate) fn verified(&self) -> Option<&CertificateDer<'static>> {
        let (own, intermediates) = self.certificates.split_first()?;
        let verified = self
            .tls
            .verifier()?
            .verify_client_cert(own, intermediates, UnixTime::now());
        verified
            .inspect_err(|error| tracing::debug!(%error, "a client's certificate is bad"))
            .ok()?;
        Some(own)
    }
}
