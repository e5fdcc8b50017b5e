//! Asks the kernel about one socket with sock_diag(7), which takes the same time however many
//! sockets there are.

use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::{
    AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage, TCP_LISTEN,
    inet::{ExtensionFlags, InetRequest, SocketId, StateFlags},
};
use netlink_sys::{Socket, protocols::NETLINK_SOCK_DIAG};
use nix::unistd::Uid;
use std::{io, net::SocketAddr};

/// `INET_DIAG_NOCOOKIE`, which matches any socket.
const ANY_COOKIE: [u8; 8] = [0xff; 8];

/// `LOOPBACK_IFINDEX`, which finds a socket that is bound to that device as well as one that isn't.
const LOOPBACK_INDEX: u32 = 1;

/// The user whose process has a socket open from `client` to `server`.
pub(super) async fn owner(client: SocketAddr, server: SocketAddr) -> io::Result<Option<Uid>> {
    let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family: if client.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_address: client.ip(),
            source_port: client.port(),
            destination_address: server.ip(),
            destination_port: server.port(),
            interface_id: LOOPBACK_INDEX,
            cookie: ANY_COOKIE,
        },
    }));
    request.header.flags = NLM_F_REQUEST;
    match exchange(request)? {
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
            // A socket that its process has closed has no inode, and may name root as its owner.
            // Without a connection, the kernel gives whichever socket listens at that address.
            let socket = response.header;
            let is_open = socket.inode != 0 && socket.state != TCP_LISTEN;
            Ok(is_open.then_some(Uid::from_raw(socket.uid)))
        }
        NetlinkPayload::Error(error) if error.to_io().kind() != io::ErrorKind::NotFound => {
            Err(error.into())
        }
        _ => Ok(None),
    }
}

/// The kernel answers within the call to `send`, so this never waits.
fn exchange(
    mut request: NetlinkMessage<SockDiagMessage>,
) -> io::Result<NetlinkPayload<SockDiagMessage>> {
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    let kernel = Socket::new(NETLINK_SOCK_DIAG)?;
    kernel.send(&bytes, 0)?;
    let (bytes, _) = kernel.recv_from_full()?;
    let response = NetlinkMessage::deserialize(&bytes).map_err(io::Error::other)?;
    Ok(response.payload)
}
