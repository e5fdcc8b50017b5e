//! Why a request to an instance has failed, and what to do about it.

use super::connection::Connection;
use anyhow::anyhow;
use informerd_upstream::{ConnectErrorKind, Error};
use informerd_wire::{Malformed, Status};

/// An answer without informerd's `Cache-Status`.
pub(super) const FOREIGN: Error = Error::Malformed(Malformed("an answer that is not informerd's"));

/// `Error`'s own messages speak of the apiserver, and name none of the commands' flags.
pub(super) fn explain(error: Error, server: &Connection) -> anyhow::Error {
    match error {
        _ if error == FOREIGN => anyhow!(
            "{server} is no informerd: its answer lacks informerd's marks. Name an instance with --server, or pass a kubeconfig that leads to one"
        ),
        Error::Connect(cause) => match cause.kind {
            ConnectErrorKind::Refused => anyhow!(
                "nothing listens at {server}. Start `informerd serve`, or name a running instance with --server or --kubeconfig"
            ),
            ConnectErrorKind::UnknownAuthority => anyhow!(
                "the certificate of {server} is signed by an unknown authority. Pass that authority's certificate with --certificate-authority"
            ),
            ConnectErrorKind::WrongName => {
                anyhow!(
                    "can't trust {server}: {cause}. Pass one of its names with --tls-server-name"
                )
            }
            ConnectErrorKind::NotTls => {
                anyhow!("{server} doesn't speak TLS. Begin --server with http://")
            }
            ConnectErrorKind::Other => anyhow!("can't connect to {server}: {cause}"),
        },
        Error::NotHttp(_) => anyhow!(
            "{server} doesn't speak plain HTTP. If the instance has --tls-cert, begin --server with https://"
        ),
        Error::Broken(cause) => anyhow!("the connection to {server} broke: {cause}"),
        Error::Credentials(cause) => anyhow!("can't get your credentials for {server}: {cause}"),
        Error::Timeout => anyhow!("{server} didn't answer in time"),
        Error::TooLarge => anyhow!("{server} sent a response larger than any object"),
        Error::OtherColumns => anyhow!("{server} sent a Table with other columns than before"),
        Error::Malformed(Malformed(what)) => anyhow!("{server} sent {what}"),
        Error::Status(Status { code, message, .. }) => {
            let remedy = match code {
                401 => CREDENTIALS,
                403 if server.lacks_credentials => CREDENTIALS,
                _ => "",
            };
            anyhow!("{server} answered {code}: {message:.2000}{remedy}")
        }
    }
}

const CREDENTIALS: &str =
    ". Pass valid credentials with --token-file, INFORMERD_TOKEN or --kubeconfig";
