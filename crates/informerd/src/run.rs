//! `informerd run`: one command against an instance of its own.

mod seat;

use self::seat::Seat;
use crate::{
    child::{self, CACHE_VARIABLE, Child},
    config::{Auth, Config},
    kubeconfig,
    logging::{self, Level},
    runtime,
    serve::{Server, start_serving_threads},
};
use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use clap::{ArgMatches, Args, parser::ValueSource};
use informerd_server::Address;
use informerd_upstream::KubeContext;
use std::{ffi::OsString, fs, net::Ipv4Addr, path::Path, process::ExitCode, sync::Arc};
use tokio::{process::Command, sync::watch};

/// How clients reach an instance. `run` decides that itself, so that a file can serve both commands.
const OWN_SETTINGS: [&str; 8] = [
    "listen",
    "admin_listen",
    "tls_cert",
    "tls_key",
    "write_kubeconfig",
    "world_readable_kubeconfig",
    "client_ca",
    "allow_local_users",
];

#[derive(Args)]
#[command(
    mut_args(|flag| if OWN_SETTINGS.contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag }),
    after_help = "The command gets KUBECONFIG and KUBECACHEDIR, and for curl also INFORMERD_SERVER, INFORMERD_TOKEN and \
        INFORMERD_CERTIFICATE_AUTHORITY. Only errors are logged, unless --log-level is given."
)]
pub(crate) struct Run {
    #[command(flatten)]
    config: Config,

    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub(crate) fn run(self, config: Config, flags: &ArgMatches) -> Result<ExitCode> {
        let config = private(config, flags)?;
        let threads = start_serving_threads(&config)?;
        let log = logging::start(config.log_level, config.log_format, config.has_contexts());
        let (token, dir) = (new_token()?, tempfile::tempdir()?);
        runtime::block_on(async {
            let configs = watch::Sender::new(Arc::new(config));
            let mut cache_dir = None;
            let listen = async |contexts: &[KubeContext]| {
                let seat = Seat::take(contexts)
                    .await
                    .context("can't listen on loopback")?;
                cache_dir = seat.cache_dir;
                Ok(seat.listener)
            };
            let server = Server::bind(configs.subscribe(), &log, Some(&token), listen).await?;
            let mut command = self.command(&server, &token, dir.path())?;
            command.env(
                CACHE_VARIABLE,
                cache_dir.unwrap_or(dir.path().join("cache")),
            );
            let child = match Child::spawn(&mut command)? {
                Ok(child) => child,
                Err(code) => return Ok(code),
            };
            let mut code = None;
            let exit = async { code = Some(child.wait().await) };
            server.serve(&threads, exit).await;
            Ok(code.context("the server has stopped")??)
        })
    }

    /// The token is not among the arguments, which every user can see.
    fn command(&self, server: &Server, token: &str, dir: &Path) -> Result<Command> {
        let (file, authority) = (dir.join("kubeconfig"), dir.join("ca.crt"));
        let current = server.current();
        let name = current
            .as_ref()
            .map(|it| &*it.name)
            .filter(|name| !name.is_empty());
        let kubeconfig = server.kubeconfig(name.unwrap_or(kubeconfig::NAME), Some(token));
        kubeconfig.write(&file, false)?;
        fs::write(&authority, server.trusted().unwrap_or_default())?;
        let mut command = child::command(&self.command);
        command
            .env("KUBECONFIG", file)
            .env("INFORMERD_SERVER", server.url())
            .env("INFORMERD_TOKEN", token)
            .env("INFORMERD_CERTIFICATE_AUTHORITY", authority);
        Ok(command)
    }
}

fn private(mut config: Config, flags: &ArgMatches) -> Result<Config> {
    for id in OWN_SETTINGS {
        ensure!(
            flags.value_source(id) != Some(ValueSource::CommandLine),
            "--{} is for `informerd serve`: `run` has a port, a certificate and a kubeconfig of its own",
            id.replace('_', "-")
        );
    }
    ensure!(
        config.auth == Auth::Shared,
        "`run` lends your own credentials to the command, so it can't use --auth caller"
    );
    config.listen = Address::Tcp((Ipv4Addr::LOCALHOST, 0).into());
    (config.admin_listen, config.tls_cert, config.tls_key) = (None, None, None);
    // The terminal is the command's.
    if flags.value_source("log_level") == Some(ValueSource::DefaultValue) {
        config.log_level = Level::Error;
    }
    Ok(config)
}

pub(crate) fn new_token() -> Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| anyhow!("can't get random bytes"))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}
