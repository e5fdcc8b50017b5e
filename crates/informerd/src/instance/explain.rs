//! Why a request to an instance has failed, and what to do about it.

use anyhow::anyhow;
use informerd_upstream::Error;
use informerd_wire::{Malformed, Status};
use std::fmt::Display;

/// An answer without informerd's `Cache-Status`.
pub(super) const FOREIGN: Error = Error::Malformed(Malformed("an answer that is not informerd's"));

/// `Error`'s own messages speak of the apiserver. Its causes are the words of hyper, rustls and the
/// system, so the usual ones are known by those words.
pub(super) fn explain(error: Error, server: impl Display) -> anyhow::Error {
    let says = |cause: &str, words: &[&str]| words.iter().any(|it| cause.contains(it));
    match error {
        _ if error == FOREIGN => anyhow!(
            "{server} is no informerd: its answer lacks informerd's marks. Name an instance with --server, or pass a kubeconfig that leads to one"
        ),
        Error::Connect(cause) if says(&cause, &["Connection refused", "No such file"]) => anyhow!(
            "nothing listens at {server}. Start `informerd serve`, or name a running instance with --server or --kubeconfig"
        ),
        Error::Connect(cause)
            if says(
                &cause,
                &["UnknownIssuer", "BadSignature", "CaUsedAsEndEntity"],
            ) =>
        {
            anyhow!(
                "the certificate of {server} is signed by an unknown authority. Pass that authority's certificate with --certificate-authority"
            )
        }
        Error::Connect(cause) if says(&cause, &["not valid for name"]) => {
            anyhow!("can't trust {server}: {cause}. Pass one of its names with --tls-server-name")
        }
        Error::Connect(cause) if says(&cause, &["InvalidContentType"]) => {
            anyhow!("{server} doesn't speak TLS. Begin --server with http://")
        }
        Error::Broken(cause) if says(&cause, &["invalid HTTP version"]) => anyhow!(
            "{server} doesn't speak plain HTTP. If the instance has --tls-cert, begin --server with https://"
        ),
        Error::Connect(cause) => anyhow!("can't connect to {server}: {cause}"),
        Error::Broken(cause) => anyhow!("the connection to {server} broke: {cause}"),
        Error::Credentials(cause) => anyhow!("can't get your credentials for {server}: {cause}"),
        Error::Timeout => anyhow!("{server} didn't answer in time"),
        Error::Malformed(Malformed(what)) => anyhow!("{server} sent {what}"),
        Error::Status(Status { code, message, .. }) => {
            let remedy = match code {
                401 => CREDENTIALS,
                403 if says(&message, &["system:anonymous", "non-resource URL"]) => CREDENTIALS,
                404 if says(&message, &["no such page"]) => {
                    ". The instance may be too old for this, or this is its --admin-listen port"
                }
                _ => "",
            };
            anyhow!("{server} answered {code}: {message:.2000}{remedy}")
        }
    }
}

const CREDENTIALS: &str =
    ". Pass valid credentials with --token-file, INFORMERD_TOKEN or --kubeconfig";
