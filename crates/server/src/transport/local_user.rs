//! Tells which user of this machine is at the other end of a loopback connection.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;

#[cfg(target_os = "linux")]
use self::linux::owner;
#[cfg(not(target_os = "linux"))]
use self::macos::owner;
use nix::unistd::{Uid, geteuid};
use std::io;
use tokio::net::TcpStream;

/// A client that is not known to run as informerd's own user or as root.
#[derive(Debug, thiserror::Error)]
pub(super) enum Stranger {
    #[error("this client runs as the user {0}")]
    User(Uid),
    #[error("no process of those users has this client's socket")]
    Unowned,
    #[error("the owner of this client's socket can't be looked up: {0}")]
    Unknown(#[from] io::Error),
}

pub(super) async fn check(socket: &TcpStream) -> Result<(), Stranger> {
    match owner(socket.peer_addr()?, socket.local_addr()?).await? {
        Some(user) if user.is_root() || user == geteuid() => Ok(()),
        Some(user) => Err(Stranger::User(user)),
        None => Err(Stranger::Unowned),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::{IpAddr, SocketAddr};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    /// The client's end and the server's, once the client has connected to `address`.
    async fn connection(address: &str) -> (TcpStream, TcpStream) {
        let address: IpAddr = address.parse().unwrap();
        let listener = TcpListener::bind((address.to_canonical(), 0));
        let listener = listener.await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let client = TcpStream::connect((address, port)).await.unwrap();
        (client, listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn a_socket_of_this_process_is_known_while_it_is_open() {
        // Java connects to an IPv4 address from an IPv6 socket.
        let has_ipv6 = TcpListener::bind("[::1]:0").await.is_ok();
        let addresses = ["127.0.0.1", "::1", "::ffff:127.0.0.1"];
        for address in &addresses[..if has_ipv6 { 3 } else { 1 }] {
            let (mut client, server) = connection(address).await;
            check(&server).await.expect(address);
            client.shutdown().await.unwrap();
            check(&server).await.expect(address);
        }
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_socket_that_is_bound_to_the_loopback_device_is_known() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = tokio::net::TcpSocket::new_v4().unwrap();
        client.bind_device(Some(b"lo")).unwrap();
        let _client = client.connect(listener.local_addr().unwrap()).await;
        check(&listener.accept().await.unwrap().0).await.unwrap();
    }

    /// Anyone can send a request and close at once, and Linux then names root as the owner.
    #[tokio::test]
    async fn a_closed_socket_is_nobodys() {
        let (client, mut server) = connection("127.0.0.1").await;
        drop(client);
        assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
        assert!(matches!(check(&server).await, Err(Stranger::Unowned)));
    }

    #[tokio::test]
    async fn a_listener_at_the_clients_address_is_not_the_client() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = SocketAddr::from(([127, 0, 0, 1], 1));
        let owner = owner(listener.local_addr().unwrap(), server);
        assert_eq!(owner.await.unwrap(), None);
    }
}
