//! Looks for a socket among those of the processes that informerd may inspect. Unless informerd
//! runs as root, those are its own user's.

use informerd_task::run_blocking;
use netstat2::{AddressFamilyFlags, ProtocolFlags, ProtocolSocketInfo, iterate_sockets_info};
use nix::unistd::Uid;
use std::{
    io,
    net::{IpAddr, SocketAddr},
};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// The user whose process has a socket open from `client` to `server`.
pub(super) async fn owner(client: SocketAddr, server: SocketAddr) -> io::Result<Option<Uid>> {
    run_blocking(move || Ok(process(client, server)?.and_then(user))).await
}

fn process(client: SocketAddr, server: SocketAddr) -> io::Result<Option<Pid>> {
    let sockets = iterate_sockets_info(AddressFamilyFlags::all(), ProtocolFlags::TCP);
    let address = |ip: IpAddr, port| SocketAddr::new(ip.to_canonical(), port);
    let found = sockets.map_err(io::Error::other)?.flatten().find(|socket| {
        matches!(&socket.protocol_socket_info, ProtocolSocketInfo::Tcp(tcp)
            if address(tcp.local_addr, tcp.local_port) == client
                && address(tcp.remote_addr, tcp.remote_port) == server)
    });
    Ok(found.and_then(|socket| Some(Pid::from_u32(*socket.associated_pids.first()?))))
}

fn user(pid: Pid) -> Option<Uid> {
    let mut system = System::new();
    let only_user = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, only_user);
    Some(Uid::from_raw(**system.process(pid)?.effective_user_id()?))
}
