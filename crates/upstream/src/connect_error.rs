//! Why a connection could not be made, in a form that callers can act on.

use itertools::Itertools;
use rustls::{CertificateError, InvalidMessage};
use std::{error::Error, io, iter};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ConnectError {
    pub kind: ConnectErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectErrorKind {
    /// Nothing listens at the address.
    Refused,
    /// No trusted authority has signed the server's certificate.
    UnknownAuthority,
    /// The server's certificate is for other names.
    WrongName,
    /// The server answered the TLS handshake with something else, such as plain HTTP.
    NotTls,
    Other,
}

impl ConnectError {
    /// Classifies `error` by the types of its causes, whose words change between releases.
    pub fn new(error: &(dyn Error + 'static)) -> Self {
        let kind = iter::successors(Some(error), |&error| inner(error)).find_map(classify);
        Self {
            kind: kind.unwrap_or(ConnectErrorKind::Other),
            message: causes(error),
        }
    }
}

impl From<&str> for ConnectError {
    fn from(message: &str) -> Self {
        Self {
            kind: ConnectErrorKind::Other,
            message: message.into(),
        }
    }
}

pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).join(": ")
}

/// The `source` of an `io::Error` skips the error that it wraps, which is where rustls puts its own.
fn inner<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => Some(error.get_ref()?),
        None => error.source(),
    }
}

fn classify(error: &(dyn Error + 'static)) -> Option<ConnectErrorKind> {
    if let Some(error) = error.downcast_ref::<io::Error>() {
        // A unix socket that no one listens on may have no file at all.
        let kinds = [io::ErrorKind::ConnectionRefused, io::ErrorKind::NotFound];
        return kinds
            .contains(&error.kind())
            .then_some(ConnectErrorKind::Refused);
    }
    match error.downcast_ref()? {
        rustls::Error::InvalidCertificate(error) => classify_certificate(error),
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            Some(ConnectErrorKind::NotTls)
        }
        _ => None,
    }
}

fn classify_certificate(error: &CertificateError) -> Option<ConnectErrorKind> {
    match error {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            Some(ConnectErrorKind::UnknownAuthority)
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            Some(ConnectErrorKind::WrongName)
        }
        // webpki refuses a self-signed authority that serves as a leaf before it looks for an issuer.
        CertificateError::Other(other) => matches!(
            other.0.downcast_ref(),
            Some(webpki::Error::CaUsedAsEndEntity)
        )
        .then_some(ConnectErrorKind::UnknownAuthority),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::{ConnectErrorKind::*, *};
    use rustls::OtherError;
    use std::sync::Arc;

    #[test]
    fn the_kind_comes_from_types_and_never_from_words() {
        // tokio-rustls wraps the error once, and hyper-rustls again.
        let tls = |error: rustls::Error| io::Error::other(io::Error::other(error));
        let self_signed = OtherError(Arc::new(webpki::Error::CaUsedAsEndEntity));
        for (error, expected) in [
            (io::ErrorKind::ConnectionRefused.into(), Refused),
            (
                tls(CertificateError::UnknownIssuer.into()),
                UnknownAuthority,
            ),
            (
                tls(CertificateError::Other(self_signed).into()),
                UnknownAuthority,
            ),
            (tls(CertificateError::NotValidForName.into()), WrongName),
            (tls(InvalidMessage::InvalidContentType.into()), NotTls),
            (tls(CertificateError::Expired.into()), Other),
            (io::Error::other("Connection refused: UnknownIssuer"), Other),
        ] {
            assert_eq!(ConnectError::new(&error).kind, expected, "{error}");
        }
    }
}
