//! Drives Chromium through its DevTools protocol.

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{SinkExt, StreamExt};
use informerd_tests::{Client, OrWait, Process, Scratch, chromium, text, with_timeout};
use serde_json::{Value, json};
use std::{env, fs, path::Path};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};
use tokio_tungstenite::{WebSocketStream, tungstenite::protocol::Role};

pub(super) struct Browser {
    socket: WebSocketStream<BufReader<TcpStream>>,
    calls: u64,
    /// A page has finished loading since the last step began.
    has_loaded: bool,
    _process: Process,
    _profile: Scratch,
}

impl Browser {
    pub(super) async fn start() -> Result<Self> {
        let profile = Scratch::new()?;
        let mut command = chromium(&profile)?;
        command.args([
            "--remote-debugging-port=0",
            "--hide-scrollbars",
            "about:blank",
        ]);
        let process = Process::spawn(&mut command, profile.join("log"))?;
        let find_tab = || async {
            let file = fs::read_to_string(profile.join("DevToolsActivePort")).or_wait()?;
            let address = format!("127.0.0.1:{}", file.split_once('\n').or_wait()?.0);
            let client = Client::builder(&format!("http://{address}")).build()?;
            let tabs = client.read("/json/list").await.or_wait()?;
            let mut tabs = tabs.as_array().into_iter().flatten();
            let tab = tabs.find(|it| it["type"] == "page").or_wait()?;
            Ok((address, text(&tab["id"])?.to_owned()))
        };
        let (address, tab) = process.until("Chromium", find_tab).await?;

        let mut stream = BufReader::new(TcpStream::connect(&address).await?);
        let upgrade = format!(
            "GET /devtools/page/{tab} HTTP/1.1\r\nHost: {address}\r\nConnection: Upgrade\r\n\
             Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {}\r\n\r\n",
            STANDARD.encode([0; 16])
        );
        stream.write_all(upgrade.as_bytes()).await?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(stream.read_line(&mut head).await? > 0, "{head}");
        }
        let mut browser = Self {
            socket: WebSocketStream::from_raw_socket(stream, Role::Client, None).await,
            calls: 0,
            has_loaded: false,
            _process: process,
            _profile: profile,
        };
        browser.call("Page.enable", json!({})).await?;
        Ok(browser)
    }

    async fn receive(&mut self) -> Result<Value> {
        let message = with_timeout("Chromium", self.socket.next()).await?;
        let message: Value = serde_json::from_slice(&message.context("closed")??.into_data())?;
        self.has_loaded |= message["method"] == "Page.loadEventFired";
        Ok(message)
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let call = json!({"id": self.calls, "method": method, "params": params});
        self.socket.send(call.to_string().into()).await?;
        loop {
            let mut message = self.receive().await?;
            if message["id"] == self.calls {
                let failure = message.pointer("/result/exceptionDetails");
                ensure!(
                    failure.or(message.get("error")).is_none(),
                    "{call}: {message}"
                );
                return Ok(message["result"].take());
            }
        }
    }

    async fn evaluate(&mut self, expression: &str) -> Result<Value> {
        let params = json!({"expression": expression, "returnByValue": true});
        Ok(self.call("Runtime.evaluate", params).await?["result"]["value"].take())
    }

    /// Waits for the page that a call leads to. No text on it may have become an element.
    async fn step(&mut self, method: &str, params: Value) -> Result<Shown> {
        self.has_loaded = false;
        self.call(method, params).await?;
        while !self.has_loaded {
            self.receive().await?;
        }
        let read = "[document.querySelectorAll('script, img').length, document.body.innerText]";
        // The status would refresh itself, and that would pass for the next step's page.
        let read = self.evaluate(&format!("stop(); {read}")).await?;
        ensure!(read[0] == 0, "{read}");
        let words = text(&read[1])?.split_whitespace();
        Ok(Shown(Vec::from_iter(words).join(" ")))
    }

    pub(super) async fn open(&mut self, url: &str) -> Result<Shown> {
        self.step("Page.navigate", json!({"url": url})).await
    }

    /// Clicks the first link that begins with this text.
    pub(super) async fn click(&mut self, text: &str) -> Result<Shown> {
        let expression = format!(
            "[...document.querySelectorAll('a')].find(it => it.textContent.startsWith({}))
                .dispatchEvent(new MouseEvent('click'))",
            json!(text)
        );
        self.step("Runtime.evaluate", json!({"expression": expression}))
            .await
    }

    /// Fills in a field, and submits its form.
    pub(super) async fn submit(&mut self, field: &str, value: &str) -> Result<Shown> {
        let expression = format!(
            "{{ const it = document.querySelector('input[name={field}]');
                it.value = {}; it.form.requestSubmit() }}",
            json!(value)
        );
        self.step("Runtime.evaluate", json!({"expression": expression}))
            .await
    }

    /// Checks that the page fits a wide and a narrow screen. If `INFORMERD_SCREENSHOTS` names a
    /// folder, it saves a picture of each there.
    pub(super) async fn look(&mut self, name: &str) -> Result<()> {
        for (width, scheme) in [(390, "dark"), (1120, "light")] {
            let screen =
                json!({"width": width, "height": 300, "deviceScaleFactor": 1, "mobile": false});
            self.call("Emulation.setDeviceMetricsOverride", screen)
                .await?;
            let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
            self.call("Emulation.setEmulatedMedia", media).await?;
            let taken = self
                .evaluate("document.documentElement.scrollWidth")
                .await?;
            ensure!(taken == width, "{name} takes {taken} of {width} pixels");
            if let Some(folder) = env::var_os("INFORMERD_SCREENSHOTS") {
                let whole = json!({"captureBeyondViewport": true});
                let picture = self.call("Page.captureScreenshot", whole).await?;
                let path = Path::new(&folder).join(format!("{name}-{scheme}.png"));
                fs::write(path, STANDARD.decode(text(&picture["data"])?)?)?;
            }
        }
        Ok(())
    }
}

/// A page's visible text, with single spaces.
pub(super) struct Shown(String);

impl Shown {
    pub(super) fn has(self, texts: &[&str]) -> Result<Self> {
        for text in texts {
            ensure!(self.0.contains(text), "{text:?} is not in {:?}", self.0);
        }
        Ok(self)
    }

    pub(super) fn count(&self, text: &str) -> usize {
        self.0.matches(text).count()
    }

    pub(super) fn lacks(self, text: &str) -> Result<Self> {
        ensure!(!self.0.contains(text), "{text:?} is in {:?}", self.0);
        Ok(self)
    }
}
