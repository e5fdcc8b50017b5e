//! Client certificates. As in the apiserver, the handshake only proves that the client holds the
//! key. The chain is judged with each request, so a bad one gets 401 and an old one stops working.
//! Only one that can't be parsed, such as one of X.509 version 1, fails the handshake.

use super::Tls;
use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};
use std::sync::Arc;

/// The certificates that a client has presented.
pub(crate) struct ClientChain {
    certificates: Vec<CertificateDer<'static>>,
    tls: Arc<Tls>,
}

impl ClientChain {
    pub(super) fn new(certificates: &[CertificateDer<'static>], tls: Arc<Tls>) -> Self {
        let certificates = certificates.to_vec();
        Self { certificates, tls }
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

/// Lets any chain, or none, through the handshake. Signatures are checked as usual.
#[derive(Debug)]
pub(super) struct AnyChain(pub(super) Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for AnyChain {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
