//! The cluster's DNS, cut down to the addresses of Services.

use crate::Client;
use anyhow::{Context, Result};
use std::{net::Ipv4Addr, thread};
use tokio::{net::UdpSocket, runtime, sync::oneshot};

const HEADER: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];

/// Answers for `NAME.NAMESPACE.svc.cluster.local` until it is dropped.
pub(super) struct Dns {
    _stop: oneshot::Sender<()>,
}

impl Dns {
    pub(super) fn start(address: &str, admin: Client) -> Result<Self> {
        let socket = std::net::UdpSocket::bind((address, 53))?;
        socket.set_nonblocking(true)?;
        let (_stop, stopped) = oneshot::channel();
        // A shared node outlives the runtime of the test that started it.
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    Err(error) = serve(socket, admin) => panic!("the node's DNS failed: {error:#}"),
                    _ = stopped => {}
                }
            });
        });
        Ok(Self { _stop })
    }
}

async fn serve(socket: std::net::UdpSocket, admin: Client) -> Result<()> {
    let socket = UdpSocket::from_std(socket)?;
    let mut buffer = [0; 512];
    loop {
        let (length, asker) = socket.recv_from(&mut buffer).await?;
        // An asker that gets no answer asks again, unless its pod is gone.
        if let Ok(answer) = answer(&buffer[..length], &admin).await {
            let _ = socket.send_to(&answer, asker).await;
        }
    }
}

/// The messages are those of RFC 1035, section 4.1.
async fn answer(query: &[u8], admin: &Client) -> Result<Vec<u8>> {
    let (mut labels, mut at) = (Vec::new(), HEADER);
    while let length @ 1.. = usize::from(*query.get(at).context("cut off")?) {
        let label = query.get(at + 1..=at + length).context("cut off")?;
        labels.push(str::from_utf8(label)?);
        at += 1 + length;
    }
    let question = query.get(HEADER..at + 5).context("cut off")?;
    let address = resolve(&labels, admin).await?;
    let record = address.filter(|_| query[at + 1..at + 3] == TYPE_A);

    let (id, no_such_name) = (&query[..2], 3);
    let flags = [0x85, 0x80 | address.map_or(no_such_name, |_| 0)];
    let counts = [0, 1, 0, record.is_some().into(), 0, 0, 0, 0];
    let mut answer = [id, &flags, &counts, question].concat();
    if let Some(address) = record {
        // The question's name, type A, class IN, no time to live, and four bytes.
        answer.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4]);
        answer.extend(address.octets());
    }
    Ok(answer)
}

async fn resolve(labels: &[&str], admin: &Client) -> Result<Option<Ipv4Addr>> {
    let [name, namespace, "svc", "cluster", "local"] = labels else {
        return Ok(None);
    };
    let path = format!("/api/v1/namespaces/{namespace}/services/{name}");
    let service = admin.get(&path).await?.json()?;
    let address = service["spec"]["clusterIP"].as_str();
    Ok(address.and_then(|it| it.parse().ok()))
}
