//! A port on loopback that leads only to one moment.
//!
//! Some clients drop the path of their kubeconfig's server. At the instance itself they would reach
//! the present, and could write to it. Here that path is their key, so they reach nothing.

use crate::{instance::Client, run::new_token};
use anyhow::Result;
use http::{HeaderName, Request, Response, header};
use http_body_util::{BodyExt, Either, Limited};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use informerd_server::AT_PATH;
use informerd_upstream::Body;
use informerd_wire::{Encoding, Status};
use jiff::Timestamp;
use std::{collections::HashMap, convert::Infallible, net::Ipv4Addr, sync::Arc};
use tokio::net::TcpListener;

/// Only a review of one's own rights has a body.
const MAX_BODY_BYTES: usize = 1 << 20;
/// These are about the way to the relay.
const OWN_HEADERS: [HeaderName; 5] = [
    header::AUTHORIZATION,
    header::CONNECTION,
    header::HOST,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

const LOST_PATH: &str = "this request has lost the path of its kubeconfig's server, which names the moment; start `kubectl proxy` with --append-server-path";

type Answer = Response<Either<Incoming, Body>>;

/// Each client by the first segment of its path, which no other user of the machine can guess.
struct Relay {
    clients: HashMap<String, Client>,
    moment: String,
}

/// Takes clients that are at `time`, and returns the URL of each. It serves until the runtime ends.
pub(super) async fn start(clients: &[Client], time: Timestamp) -> Result<Vec<String>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (mut urls, moment) = (Vec::new(), format!("{AT_PATH}{time}"));
    let mut relay = Relay {
        clients: HashMap::new(),
        moment,
    };
    for client in clients {
        let key = new_token()?;
        urls.push(format!(
            "http://{}/{key}{}",
            listener.local_addr()?,
            relay.moment
        ));
        relay.clients.insert(key, client.clone());
    }
    let relay = Arc::new(relay);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let relay = relay.clone();
            tokio::spawn(async move {
                let answer = async |request| {
                    Ok::<_, Infallible>(relay.pass(request).await.unwrap_or_else(refusal))
                };
                http1::Builder::new()
                    .serve_connection(TokioIo::new(socket), service_fn(&answer))
                    .await
            });
        }
    });
    Ok(urls)
}

impl Relay {
    async fn pass(&self, request: Request<Incoming>) -> Result<Answer, Status> {
        let (mut head, body) = request.into_parts();
        let target = head.uri.to_string();
        let (client, rest) = self
            .find(&target)
            .ok_or_else(|| status(403, "Forbidden", LOST_PATH))?;
        let body = Limited::new(body, MAX_BODY_BYTES).collect().await;
        let body = body.map_err(|_| status(403, "Forbidden", "the past can only be read"))?;
        OWN_HEADERS
            .iter()
            .for_each(|it| _ = head.headers.remove(it));
        let response = client
            .pass(rest, Request::from_parts(head, body.to_bytes().into()))
            .await;
        let response =
            response.map_err(|error| status(502, "InternalError", &format!("{error:#}")))?;
        Ok(response.map(Either::Left))
    }

    /// The client that `target` is for, and what follows the moment.
    fn find<'a>(&self, target: &'a str) -> Option<(&Client, &'a str)> {
        let (key, rest) = target.strip_prefix('/')?.split_once(&self.moment)?;
        Some((self.clients.get(key)?, rest))
            .filter(|_| rest.is_empty() || rest.starts_with(['/', '?']))
    }
}

fn status(code: u16, reason: &str, message: &str) -> Status {
    Status::new(code, reason, format!("informerd: {message}"))
}

fn refusal(status: Status) -> Answer {
    let mut json = Vec::new();
    status.encode(Encoding::Json, &mut json);
    let response = Response::builder()
        .status(status.code)
        .header(header::CONTENT_TYPE, Encoding::Json.media_type());
    response
        .body(Either::Right(json.into()))
        .expect("the code is one of ours")
}
