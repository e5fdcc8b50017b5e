//! Streams and upgraded connections, from kubectl to a kubelet.

use crate::{
    hit_rate,
    mock::kubelet::{EXIT_CODE, Kubelet},
    target::Target,
    transcript::EXACT,
};
use anyhow::{Context, Result, ensure};
use informerd_tests::{ControlPlane, Informerd, with_timeout};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const EXEC: &str = "kubectl exec -i web -- shout";
const ATTACH: &str = "kubectl attach -i --quiet web";
const PORT_FORWARD: &str = "kubectl port-forward --address=127.0.0.1 web :80";

#[derive(Clone, Copy)]
enum Protocol {
    WebSocket,
    Spdy,
}

impl Protocol {
    const ALL: [Self; 2] = [Self::WebSocket, Self::Spdy];

    fn line(self, command: &str) -> String {
        let on = matches!(self, Self::WebSocket);
        format!(
            "KUBECTL_REMOTE_COMMAND_WEBSOCKETS={on} KUBECTL_PORT_FORWARD_WEBSOCKETS={on} {command}"
        )
    }
}

#[tokio::test]
async fn upgrades_pass_where_writes_are_allowed() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let kubelet = Kubelet::start(control_plane).await?;
    let informerd = || Informerd::builder(control_plane).arg("--resource=pods");
    let shared = Target::shared(informerd().arg("--allow-writes")).await?;
    let caller = Target::caller(control_plane, informerd()).await?;

    for cached in [shared, caller].map(|target| target.within(&kubelet.namespace)) {
        let direct = Target::direct(control_plane)?.within(&kubelet.namespace);
        for target in [&direct, &cached] {
            for protocol in Protocol::ALL {
                converse(target, &protocol.line(EXEC)).await?;
                converse(target, &protocol.line(ATTACH)).await?;
                forward_port(target, &protocol.line(PORT_FORWARD)).await?;
            }
        }
        direct.transcript.matches(&cached.transcript, EXACT)?;
        // kubectl falls back to SPDY in silence. WebSocket is a GET, and SPDY a POST.
        let expected = [
            "get exec",
            "get attach",
            "get portforward",
            "create exec",
            "create attach",
            "create portforward",
        ];
        assert_eq!(subresources(control_plane, &cached)?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn without_allow_writes_logs_stream_and_upgrades_are_refused() -> Result<()> {
    let control_plane = ControlPlane::shared().await?;
    let kubelet = Kubelet::start(control_plane).await?;
    let direct = Target::direct(control_plane)?.within(&kubelet.namespace);
    let cached = Target::shared(Informerd::builder(control_plane))
        .await?
        .within(&kubelet.namespace);

    for target in [&direct, &cached] {
        let logs = target.start("kubectl logs --follow web")?;
        // Each line is written only once the one before it has arrived.
        assert_eq!(logs.lines(1).await?, "started\n");
        kubelet.log("second\n")?;
        assert_eq!(logs.lines(2).await?, "started\nsecond\n");
        kubelet.log("last\n")?;
        kubelet.end_log();
        assert_eq!(logs.exits(0).await?, "started\nsecond\nlast\n");
    }

    for protocol in Protocol::ALL {
        for command in [EXEC, ATTACH, PORT_FORWARD] {
            cached
                .fails(&protocol.line(command), "--allow-writes")
                .await?;
        }
    }
    assert_eq!(subresources(control_plane, &cached)?, ["get log"]);
    Ok(())
}

/// Each answer comes before the next line is typed, and the exit code after stdin has closed.
async fn converse(target: &Target, line: &str) -> Result<()> {
    let mut command = target.start(line)?;
    for word in ["hello\n", "again\n"] {
        command.type_in(word).await?;
        command.printed(&word.to_uppercase()).await?;
    }
    let output = command.exits(EXIT_CODE).await?;
    ensure!(
        output.starts_with("HELLO\nAGAIN\nstdin closed\n"),
        "{output}"
    );
    Ok(())
}

async fn forward_port(target: &Target, line: &str) -> Result<()> {
    let forwarder = target.start(line)?;
    // Forwarding from 127.0.0.1:PORT -> 80
    let banner = forwarder.lines(1).await?;
    let address = banner.split(' ').nth(2).context("no address")?;
    let mut stream = TcpStream::connect(address).await?;

    // More than any buffer on the way holds, with every byte value.
    let sent: Vec<u8> = (0..=u8::MAX).cycle().take(1 << 20).collect();
    let mut received = Vec::new();
    let (mut reader, mut writer) = stream.split();
    let send = async {
        writer.write_all(&sent).await?;
        writer.shutdown().await
    };
    let exchange = async { tokio::try_join!(send, reader.read_to_end(&mut received)) };
    with_timeout(line, exchange).await??;
    let length = received.len();
    ensure!(
        received == sent.to_ascii_uppercase(),
        "`{line}` garbled the {length} bytes it gave"
    );
    Ok(())
}

/// The verb and subresource of kubectl's requests for those of the pod that reached the apiserver.
fn subresources(control_plane: &ControlPlane, target: &Target) -> Result<Vec<String>> {
    let prefix = target.core("pods/web/");
    let requests = hit_rate::requests(control_plane, "kubectl/", target)?;
    let summaries = requests.iter().filter_map(|request| {
        let subresource = request.uri.strip_prefix(&prefix)?.split('?').next()?;
        Some(format!("{} {subresource}", request.verb))
    });
    Ok(summaries.collect())
}
