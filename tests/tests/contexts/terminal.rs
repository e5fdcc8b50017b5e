//! A terminal for a program such as k9s, whose screen a test can read.

use anyhow::{Context, Result};
use informerd_tests::{eventually, wait_for};
use parking_lot::Mutex;
use std::{process::Stdio, sync::Arc};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, ChildStdin, Command},
};

const ROWS: u16 = 40;
const COLUMNS: u16 = 200;

/// Dropping it closes the terminal, which ends the program.
pub(crate) struct Terminal {
    keyboard: ChildStdin,
    screen: Arc<Mutex<vt100::Parser>>,
    _process: Child,
}

impl Terminal {
    /// `script` is util-linux's program of that name, with the environment for `commands`.
    pub(crate) fn open(mut script: Command, commands: &str) -> Result<Self> {
        let commands = format!("stty rows {ROWS} columns {COLUMNS}\n{commands}");
        let mut process = script
            .args(["--quiet", "--command", &commands, "/dev/null"])
            .env("TERM", "xterm")
            .env("LANG", "C.UTF-8")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("starting script")?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (keyboard, mut output) = pipes.context("no pipes")?;
        let screen = Arc::new(Mutex::new(vt100::Parser::new(ROWS, COLUMNS, 0)));
        let drawn = screen.clone();
        tokio::spawn(async move {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer).await {
                drawn.lock().process(&buffer[..length]);
            }
        });
        Ok(Self {
            keyboard,
            screen,
            _process: process,
        })
    }

    pub(crate) async fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.keyboard.write_all(keys.as_bytes()).await?)
    }

    /// Waits until the screen shows `text`, and returns the screen.
    pub(crate) async fn shows(&self, text: &str) -> Result<String> {
        eventually(text, || async {
            let screen = self.screen.lock().screen().contents();
            wait_for!(screen.contains(text), "{screen}");
            Ok(screen)
        })
        .await
    }
}
