//! The yardstick: nginx sending finished answers from files, or passing requests on to the apiserver.

use anyhow::Result;
use informerd_tests::{Client, ControlPlane, OrWait, Process, Scratch, free_port, nginx, unique};
use std::fs;

pub(crate) struct Nginx {
    process: Process,
    url: String,
    dir: Scratch,
}

impl Nginx {
    pub(crate) async fn start(plane: &ControlPlane) -> Result<Self> {
        let authority = plane.authority();
        let dir = Scratch::new()?;
        let port = free_port()?;
        let identity = authority.server()?;
        dir.write("cert", identity.cert)?;
        dir.write("key", identity.key)?;
        fs::create_dir(dir.join("files"))?;
        dir.write("files/ready", "{}")?;

        let process = nginx(&dir, &directives(port, &plane.url()))?;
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

fn directives(port: u16, apiserver: &str) -> String {
    let apiserver = apiserver.trim_start_matches("https://");
    format!(
        "default_type application/json;
        keepalive_requests 1000000000;
        keepalive_timeout 1h;
        upstream apiserver {{
            server {apiserver};
            keepalive 16;
            keepalive_requests 1000000000;
        }}
        server {{
            listen 127.0.0.1:{port} ssl http2;
            ssl_protocols TLSv1.3;
            ssl_certificate cert;
            ssl_certificate_key key;
            root files;
            location /api/ {{
                proxy_pass https://apiserver;
                proxy_http_version 1.1;
                proxy_set_header Connection '';
                proxy_max_temp_file_size 0;
                proxy_buffers 16 64k;
            }}
        }}"
    )
}
