use serde::Deserialize;
use std::{
    fmt, fs, io,
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixSocket, UnixStream};
use tokio_util::either::Either;

/// The backlog has room for the clients that all come back after a restart.
const BACKLOG: u32 = 4096;

pub(super) type Socket = Either<TcpStream, UnixStream>;

/// `HOST:PORT`, `:PORT` or `unix:PATH`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Address {
    Tcp(SocketAddr),
    /// A port without a host. It stands for every IPv4 address, unless it is given a host.
    Port(u16),
    Unix(PathBuf),
}

/// A listening socket. Dropping the listener of a unix socket removes its file.
pub struct Listener {
    inner: Either<TcpListener, UnixListener>,
    address: Address,
}

impl Address {
    /// Whether only this host can reach the address.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Tcp(address) => address.ip().is_loopback(),
            Self::Port(_) => false,
            Self::Unix(_) => true,
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = match text.split_once(':') {
            Some(("unix", path)) => (!path.is_empty()).then(|| Self::Unix(path.into())),
            Some(("", port)) => port.parse().ok().map(Self::Port),
            _ => text
                .to_socket_addrs()
                .ok()
                .and_then(|all| all.min_by_key(SocketAddr::is_ipv6))
                .map(Self::Tcp),
        };
        address.ok_or("expected HOST:PORT, :PORT or unix:PATH".into())
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
            .map_err(|error| format!("invalid value {text:?}: {error}"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Port(port) => write!(f, ":{port}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

impl Listener {
    fn bind_tcp(address: SocketAddr) -> io::Result<Self> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self {
            address: Address::Tcp(socket.local_addr()?),
            inner: Either::Left(socket.listen(BACKLOG)?),
        })
    }

    pub async fn bind(address: &Address) -> io::Result<Self> {
        match address {
            Address::Tcp(address) => Self::bind_tcp(*address),
            Address::Port(port) => Self::bind_tcp((Ipv4Addr::UNSPECIFIED, *port).into()),
            Address::Unix(path) => {
                remove_if_abandoned(path).await?;
                let socket = UnixSocket::new_stream()?;
                socket.bind(path)?;
                // Nobody can connect before the socket listens, so it is never open to other users.
                fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
                Ok(Self {
                    inner: Either::Right(socket.listen(BACKLOG)?),
                    address: address.clone(),
                })
            }
        }
    }

    /// Lets every user connect to a unix socket, which at first only its owner can.
    pub fn open_to_all_users(&self) -> io::Result<()> {
        match &self.address {
            Address::Unix(path) => fs::set_permissions(path, fs::Permissions::from_mode(0o666)),
            Address::Tcp(_) | Address::Port(_) => Ok(()),
        }
    }

    /// The bound address. For port 0 it has the port that the kernel chose.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Accepts a connection, and waits out failures such as running out of file descriptors.
    pub(super) async fn accept(&self) -> (Socket, Option<IpAddr>) {
        loop {
            match self.try_accept().await {
                Ok(accepted) => return accepted,
                Err(error) => tracing::warn!(%error, "can't accept a connection"),
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn try_accept(&self) -> io::Result<(Socket, Option<IpAddr>)> {
        match &self.inner {
            Either::Left(listener) => {
                let (socket, address) = listener.accept().await?;
                // This fails only on a socket that is already dead.
                let _ = socket.set_nodelay(true);
                Ok((Either::Left(socket), Some(address.ip())))
            }
            Either::Right(listener) => Ok((Either::Right(listener.accept().await?.0), None)),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            let _ = fs::remove_file(path);
        }
    }
}

/// A process that is killed leaves its socket's file behind.
async fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket());
    let refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && UnixStream::connect(path).await.is_err_and(refused) {
        fs::remove_file(path)?;
    }
    Ok(())
}

/// Hands a socket over to the runtime that this is called in.
pub(super) fn adopt(socket: Socket) -> io::Result<Socket> {
    Ok(match socket {
        Either::Left(socket) => Either::Left(TcpStream::from_std(socket.into_std()?)?),
        Either::Right(socket) => Either::Right(UnixStream::from_std(socket.into_std()?)?),
    })
}
