//! The port of a run, and the folder for its kubectl's own caches.
//!
//! kubectl files discovery and OpenAPI under the server's address. On a new port it would fetch
//! them again, and leave one more copy. So runs against the same clusters come back to the same port.

use crate::child::CACHE_VARIABLE;
use aws_lc_rs::digest::{Context, SHA256};
use informerd_server::{Address, Listener};
use informerd_upstream::KubeContext;
use std::{
    env, io,
    net::Ipv4Addr,
    ops::Range,
    path::{Path, PathBuf},
};

/// Linux gives none of these to outgoing connections.
const PORTS: Range<u16> = 61_000..65_000;

/// This many runs at once have a lasting port.
const PORTS_FOR_EACH: u16 = 4;

pub(super) struct Seat {
    pub(super) listener: Listener,
    /// `None` if nothing that kubectl caches would be used again.
    pub(super) cache_dir: Option<PathBuf>,
}

impl Seat {
    pub(super) async fn take(contexts: &[KubeContext]) -> io::Result<Self> {
        let bind =
            async |port| Listener::bind(&Address::Tcp((Ipv4Addr::LOCALHOST, port).into())).await;
        let id = id_of(contexts);
        let first = PORTS.start + (id % PORTS.len() as u64) as u16;
        for port in first..first + PORTS_FOR_EACH {
            if let Ok(listener) = bind(port).await {
                // Other clusters may have the same port, and must not have the same discovery.
                let own = Path::new("informerd").join(format!("{id:016x}"));
                return Ok(Self {
                    listener,
                    cache_dir: usual_cache_dir().map(|it| it.join(own)),
                });
            }
        }
        Ok(Self {
            listener: bind(0).await?,
            cache_dir: None,
        })
    }
}

/// The same as long as each context leads to the same server.
fn id_of(contexts: &[KubeContext]) -> u64 {
    let mut hash = Context::new(&SHA256);
    for KubeContext { name, server, .. } in contexts {
        hash.update(format!("{name}\n{server}\n").as_bytes());
    }
    let hash = hash.finish();
    u64::from_be_bytes(*hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
}

/// See `getDefaultCacheDir` in cli-runtime's `pkg/genericclioptions/config_flags.go`.
fn usual_cache_dir() -> Option<PathBuf> {
    let chosen = env::var_os(CACHE_VARIABLE).filter(|it| !it.is_empty());
    let default = || Some(env::home_dir()?.join(".kube/cache"));
    chosen.map(PathBuf::from).or_else(default)
}
