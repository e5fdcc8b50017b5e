use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use tokio_rustls::TlsAcceptor;

/// What the listener proves itself with.
pub struct Tls(TlsAcceptor);

#[derive(Debug, thiserror::Error)]
#[error("can't use {}: {cause}", file.display())]
pub struct TlsError {
    file: PathBuf,
    cause: String,
}

impl Tls {
    pub fn load(cert: &Path, key: &Path) -> Result<Self, TlsError> {
        let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
        let chain: Vec<_> = chain.map_err(|error| TlsError::new(cert, error))?;
        if chain.is_empty() {
            return Err(TlsError::new(cert, "it holds no certificate in PEM"));
        }
        let private =
            PrivateKeyDer::from_pem_file(key).map_err(|error| TlsError::new(key, error))?;
        let config = ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(chain, private);
        let mut config = config.map_err(|error| {
            TlsError::new(
                key,
                format!("it doesn't go with {}: {error}", cert.display()),
            )
        })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.0.clone()
    }
}

impl TlsError {
    fn new(file: &Path, cause: impl ToString) -> Self {
        Self {
            file: file.to_owned(),
            cause: cause.to_string(),
        }
    }
}
