//! The listener's TLS, which follows its files as they change.

mod any_chain;

use self::any_chain::AnyChain;
use parking_lot::RwLock;
use rcgen::{CertificateParams, DnType, KeyPair, PKCS_ECDSA_P256_SHA256};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio::{task::spawn_blocking, time::sleep};
use tokio_rustls::TlsAcceptor;
use x509_parser::parse_x509_certificate;

/// Reading the files works on every kind of volume, and through the links that Kubernetes swaps.
const READ_INTERVAL: Duration = Duration::from_secs(1);

/// What the listener proves itself with, and whose client certificates it takes.
pub struct Tls {
    certificate: Certificate,
    client_ca: Option<PathBuf>,
    current: RwLock<Loaded>,
}

pub enum Certificate {
    Files {
        cert: PathBuf,
        key: PathBuf,
    },
    /// A certificate and a key that informerd has made, both in PEM.
    Generated {
        cert: String,
        key: String,
    },
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("can't use {}: {cause}", file.display())]
pub struct TlsError {
    file: PathBuf,
    cause: String,
}

struct Loaded {
    pems: Pems,
    chain: Vec<CertificateDer<'static>>,
    config: Arc<ServerConfig>,
    verifier: Option<Arc<dyn ClientCertVerifier>>,
}

#[derive(PartialEq)]
struct Pems {
    cert: Pem,
    key: Pem,
    client_ca: Option<Pem>,
}

#[derive(PartialEq)]
struct Pem {
    file: PathBuf,
    text: Vec<u8>,
}

impl Certificate {
    /// A self-signed one for these host names and addresses.
    pub fn generate(names: Vec<String>) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut params = CertificateParams::new(names)?;
        params
            .distinguished_name
            .push(DnType::CommonName, "informerd");
        Ok(Self::Generated {
            cert: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

impl Tls {
    pub fn load(certificate: Certificate, client_ca: Option<PathBuf>) -> Result<Self, TlsError> {
        let loaded = Pems::read(&certificate, client_ca.as_deref())?.load()?;
        Ok(Self {
            certificate,
            client_ca,
            current: RwLock::new(loaded),
        })
    }

    /// What a client has to trust, in PEM. The certificate's file may hold its key too.
    pub fn trusted(&self) -> String {
        let encode = |it: &CertificateDer<'_>| pem::encode(&pem::Pem::new("CERTIFICATE", &**it));
        self.current.read().chain.iter().map(encode).collect()
    }

    /// The authority that [`Self::trusted`] lacks, if its chain ends before a root.
    pub fn missing_authority(&self) -> Option<String> {
        let loaded = self.current.read();
        let parsed = loaded.chain.iter().map(|der| parse_x509_certificate(der));
        let chain = Vec::from_iter(parsed.flatten().map(|(_, certificate)| certificate));
        let mut last = chain.first()?;
        // A root is its own issuer, so the walk stays there.
        for _ in &chain {
            match chain.iter().find(|it| it.subject() == last.issuer()) {
                Some(issuer) => last = issuer,
                None => return Some(last.issuer().to_string()),
            }
        }
        None
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.current.read().config.clone().into()
    }

    pub(super) fn verifier(&self) -> Option<Arc<dyn ClientCertVerifier>> {
        self.current.read().verifier.clone()
    }

    /// Files that can't be used, as in the middle of a rotation, leave things as they are.
    pub(super) async fn follow_files(self: Arc<Self>) {
        let mut reported = None;
        loop {
            sleep(READ_INTERVAL).await;
            let this = self.clone();
            let failure = spawn_blocking(move || this.reload())
                .await
                .ok()
                .and_then(Result::err);
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                tracing::warn!("keeping the TLS files as they were: {error}");
            }
            reported = failure;
        }
    }

    fn reload(&self) -> Result<(), TlsError> {
        let pems = Pems::read(&self.certificate, self.client_ca.as_deref())?;
        if pems != self.current.read().pems {
            *self.current.write() = pems.load()?;
            tracing::info!("reloaded the TLS files");
        }
        Ok(())
    }
}

impl Pems {
    fn read(certificate: &Certificate, client_ca: Option<&Path>) -> Result<Self, TlsError> {
        let generated = |text: &str| Pem {
            file: "the generated certificate".into(),
            text: text.into(),
        };
        let (cert, key) = match certificate {
            Certificate::Files { cert, key } => (Pem::read(cert)?, Pem::read(key)?),
            Certificate::Generated { cert, key } => (generated(cert), generated(key)),
        };
        let client_ca = client_ca.map(Pem::read).transpose()?;
        Ok(Self {
            cert,
            key,
            client_ca,
        })
    }

    fn load(self) -> Result<Loaded, TlsError> {
        let Self {
            cert,
            key,
            client_ca,
        } = &self;
        let chain = cert.certificates()?;
        let private = PrivateKeyDer::from_pem_slice(&key.text).map_err(|it| key.unusable(it))?;
        let verifier = client_ca.as_ref().map(Pem::verifier).transpose()?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has them");
        let builder = match &verifier {
            Some(verifier) => {
                builder.with_client_cert_verifier(Arc::new(AnyChain(verifier.clone())))
            }
            None => builder.with_no_client_auth(),
        };
        let mut config = builder
            .with_single_cert(chain.clone(), private)
            .map_err(|error| {
                key.unusable(format!(
                    "it doesn't go with {}: {error}",
                    cert.file.display()
                ))
            })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Loaded {
            pems: self,
            chain,
            config: config.into(),
            verifier,
        })
    }
}

impl Pem {
    fn read(file: &Path) -> Result<Self, TlsError> {
        let file = file.to_owned();
        match fs::read(&file).map_err(|error| error.to_string()) {
            Ok(text) => Ok(Self { file, text }),
            Err(cause) => Err(TlsError { file, cause }),
        }
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        match CertificateDer::pem_slice_iter(&self.text).collect::<Result<Vec<_>, _>>() {
            Ok(all) if all.is_empty() => Err(self.unusable("it holds no certificate in PEM")),
            result => result.map_err(|error| self.unusable(error)),
        }
    }

    fn verifier(&self) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
        let mut roots = RootCertStore::empty();
        for certificate in self.certificates()? {
            roots
                .add(certificate)
                .map_err(|error| self.unusable(error))?;
        }
        let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        builder.build().map_err(|error| self.unusable(error))
    }

    fn unusable(&self, cause: impl ToString) -> TlsError {
        TlsError {
            file: self.file.clone(),
            cause: cause.to_string(),
        }
    }
}

fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
