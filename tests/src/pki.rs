//! Certificates, made afresh for each control plane.

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio_rustls::TlsAcceptor;

/// A certificate authority.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Identity {
    pub cert: String,
    pub key: String,
}

impl Identity {
    /// The TLS of a server that presents this certificate, and offers these protocols.
    pub fn acceptor(&self, protocols: &[&str]) -> Result<TlsAcceptor> {
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let mut config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(self.cert.as_bytes())?],
                PrivateKeyDer::from_pem_slice(self.key.as_bytes())?,
            )?;
        config.alpn_protocols = protocols.iter().map(|it| it.as_bytes().to_vec()).collect();
        Ok(Arc::new(config).into())
    }
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name = common_name("informerd test authority");
        let issuer = CertifiedIssuer::self_signed(params, key()?)?;
        Ok(Self(issuer))
    }

    /// The authority's own certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A serving certificate for loopback.
    pub fn server(&self) -> Result<Identity> {
        self.server_also_called(&[])
    }

    /// A serving certificate for loopback, and for these names and addresses.
    pub fn server_also_called(&self, names: &[&str]) -> Result<Identity> {
        self.server_called(&[&["localhost", "127.0.0.1"], names].concat())
    }

    /// A serving certificate for these names and addresses alone.
    pub fn server_called(&self, names: &[&str]) -> Result<Identity> {
        let names = names.iter();
        let mut params = CertificateParams::new(Vec::from_iter(names.map(|&it| it.to_owned())))?;
        params.distinguished_name = common_name("localhost");
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A client certificate for `user` in `group`.
    pub fn client(&self, user: &str, group: &str) -> Result<Identity> {
        let mut params = CertificateParams::default();
        params.distinguished_name = common_name(user);
        params
            .distinguished_name
            .push(DnType::OrganizationName, group);
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// One that was good in 2020.
    pub fn expired_client(&self, user: &str) -> Result<Identity> {
        let mut params = CertificateParams::default();
        params.distinguished_name = common_name(user);
        params.not_after = rcgen::date_time_ymd(2021, 1, 1);
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A client certificate for `user`, in `system:masters`, that expires after `lifetime`.
    pub fn short_lived_client(&self, user: &str, lifetime: Duration) -> Result<Identity> {
        let mut params = CertificateParams::default();
        params.distinguished_name = common_name(user);
        params
            .distinguished_name
            .push(DnType::OrganizationName, "system:masters");
        params.not_after = (SystemTime::now() + lifetime).into();
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// The authority's certificate and key, for signing with `openssl`.
    pub fn identity(&self) -> Identity {
        Identity {
            cert: self.pem(),
            key: self.0.key().serialize_pem(),
        }
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Identity> {
        params.extended_key_usages = vec![purpose];
        let key = key()?;
        Ok(Identity {
            cert: params.signed_by(&key, &self.0)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

fn common_name(name: &str) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, name);
    subject
}

/// On P-256, whose handshakes are many times quicker than those of the library's default.
pub(crate) fn key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}
