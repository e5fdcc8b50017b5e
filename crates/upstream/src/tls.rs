//! TLS towards the cluster. It takes the certificates and keys that Go takes and webpki doesn't.

use kube::{Config, client::ConfigExt};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{net::IpAddr, sync::Arc, time::SystemTime};
use tower::BoxError;
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

#[derive(Clone)]
pub(crate) struct ClientCertificate {
    key: Arc<CertifiedKey>,
    pub(crate) not_after: SystemTime,
    /// The certificate's subject, in DER.
    pub(crate) subject: Vec<u8>,
}

impl ClientCertificate {
    /// Takes certificates of any X.509 version, and a key in any form whatever its PEM label says.
    pub(crate) fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, BoxError> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain).flatten().collect();
        let leaf = chain
            .first()
            .and_then(|der| parse_x509_certificate(der).ok());
        let (_, leaf) = leaf.ok_or("the client certificate is no X.509 certificate in PEM")?;
        let signer = PrivateKeyDer::from_pem_slice(key)
            .ok()
            .and_then(|labelled| {
                let key = PrivateKeyDer::try_from(labelled.secret_der()).ok()?;
                aws_lc_rs::sign::any_supported_type(&key).ok()
            });
        let signer = signer.ok_or("the client key is no RSA, ECDSA or Ed25519 key in PEM")?;
        if signer
            .public_key()
            .is_some_and(|it| *it != *leaf.public_key().raw)
        {
            return Err("the client key doesn't belong to the client certificate".into());
        }
        Ok(Self {
            subject: leaf.subject().as_raw().to_vec(),
            not_after: leaf.validity().not_after.to_datetime().into(),
            key: Arc::new(CertifiedKey::new(chain, signer)),
        })
    }
}

impl PartialEq for ClientCertificate {
    fn eq(&self, other: &Self) -> bool {
        self.key.cert == other.key.cert
    }
}

/// A name for which a server's `certificate`, in DER, is valid.
pub fn server_name(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = parse_x509_certificate(certificate).ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    names
        .value
        .general_names
        .iter()
        .find_map(|name| match *name {
            GeneralName::DNSName(name) => Some(name.replace('*', "any")),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                let address = v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                Some(address.ok()?.to_string())
            }
            _ => None,
        })
}

pub(crate) fn client_config(
    config: &Config,
    certificate: Option<&ClientCertificate>,
) -> Result<ClientConfig, BoxError> {
    let mut tls = match &config.root_cert {
        Some(listed) if !config.accept_invalid_certs && config.root_cert_file.is_none() => {
            ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()?
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(Verifier::new(listed)?))
                .with_no_client_auth()
        }
        // `kube` has the system's authorities, and follows the rotation of a pod's.
        _ => {
            let mut anonymous = config.clone();
            anonymous.auth_info = Default::default();
            anonymous.rustls_client_config()?
        }
    };
    if let Some(certificate) = certificate {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate.key.clone()));
    }
    Ok(tls)
}

/// Verifies as webpki does, and also trusts a server whose very certificate is one of the listed
/// authorities. Its name, dates and purpose must still be right, and it must hold the key.
#[derive(Debug)]
struct Verifier {
    listed: Vec<CertificateDer<'static>>,
    webpki: Arc<WebPkiServerVerifier>,
}

impl Verifier {
    fn new(listed: &[Vec<u8>]) -> Result<Self, BoxError> {
        let listed: Vec<_> = listed.iter().cloned().map(CertificateDer::from).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.clone());
        let provider = aws_lc_rs::default_provider().into();
        let webpki = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        let webpki = webpki.map_err(|_| "the certificate authority holds no certificate in PEM")?;
        Ok(Self { listed, webpki })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.listed.iter().all(|listed| listed != leaf) {
            return self
                .webpki
                .verify_server_cert(leaf, intermediates, name, ocsp, now);
        }
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        let (_, leaf) = parse_x509_certificate(leaf).map_err(|_| CertificateError::BadEncoding)?;
        let purposes = leaf
            .extended_key_usage()
            .map_err(|_| CertificateError::BadEncoding)?;
        let now = now.as_secs().cast_signed();
        if now < leaf.validity().not_before.timestamp() {
            Err(CertificateError::NotValidYet.into())
        } else if now > leaf.validity().not_after.timestamp() {
            Err(CertificateError::Expired.into())
        } else if purposes.is_some_and(|it| !it.value.server_auth && !it.value.any) {
            Err(CertificateError::InvalidPurpose.into())
        } else {
            Ok(ServerCertVerified::assertion())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.webpki
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.webpki
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}
