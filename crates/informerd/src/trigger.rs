//! `informerd topology-trigger`.

use crate::{cluster::Cluster, logging, signals};
use anyhow::Result;
use clap::Args;
use informerd_cache::informer::{Factory, Options};

#[derive(Args)]
pub(crate) struct Trigger {
    #[command(flatten)]
    cluster: Cluster,

    /// The least severe lines to log
    #[arg(
        long,
        env = "INFORMERD_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: logging::Level,

    /// Text for people, or a JSON object on each line
    #[arg(
        long,
        env = "INFORMERD_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    log_format: logging::Format,
}

impl Trigger {
    /// Work that is still queued at a signal is found again at the next start.
    pub(crate) fn run(self) -> Result<()> {
        let _log = logging::start(self.log_level, self.log_format, false);
        self.cluster.run(async |upstream| {
            let shutdown = signals::shutdown()?;
            let factory = Factory::on(upstream.clone(), Options::default());
            tokio::select! {
                result = informerd_topology::trigger(&factory, upstream.client()) => Ok(result?),
                () = shutdown => Ok(()),
            }
        })
    }
}
