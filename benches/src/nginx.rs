//! The yardstick: nginx sending finished answers from files.

use anyhow::Result;
use informerd_tests::{Authority, Client, OrWait, Process, Scratch, free_port, nginx, unique};
use std::fs;

pub(crate) struct Nginx {
    process: Process,
    url: String,
    dir: Scratch,
}

impl Nginx {
    pub(crate) async fn start(authority: &Authority) -> Result<Self> {
        let dir = Scratch::new()?;
        let port = free_port()?;
        let identity = authority.server()?;
        dir.write("cert", identity.cert)?;
        dir.write("key", identity.key)?;
        fs::create_dir(dir.join("files"))?;
        dir.write("files/ready", "{}")?;

        let process = nginx(&dir, &directives(port))?;
        let url = format!("https://127.0.0.1:{port}");
        let client = Client::builder(&url).trust(authority.pem()).build()?;
        process
            .until("nginx", || async { client.read("/ready").await.or_wait() })
            .await?;
        Ok(Self { process, url, dir })
    }

    /// Serves `body`, and returns its path.
    pub(crate) fn publish(&self, body: &[u8]) -> Result<String> {
        let name = unique("answer");
        self.dir.write(&format!("files/{name}"), body)?;
        Ok(format!("/{name}"))
    }

    pub(crate) fn url(&self) -> String {
        self.url.clone()
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.pid()
    }
}

fn directives(port: u16) -> String {
    format!(
        "default_type application/json;
        keepalive_requests 1000000000;
        keepalive_timeout 1h;
        server {{
            listen 127.0.0.1:{port} ssl http2;
            ssl_protocols TLSv1.3;
            ssl_certificate cert;
            ssl_certificate_key key;
            root files;
        }}"
    )
}
