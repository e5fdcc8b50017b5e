//! `informerd status`.

use crate::{
    instance::{Instance, report_unanswered},
    runtime,
    terminal::{self, Format, plain, print},
};
use anyhow::{Context, Result};
use clap::Args;
use http::Method;
use informerd_server::{STATUS_PATH, Table};
use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub(crate) struct Status {
    /// How to print the status
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    instance: Instance,
}

impl Status {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let instance = self.instance.itself();
        let statuses = instance.ask(TIMEOUT, async |client| {
            client.page(Method::GET, STATUS_PATH).await
        });
        let statuses = runtime::block_on(statuses).context("can't get the status")?;
        match self.output {
            Format::Json => print(statuses.to_json()?)?,
            Format::Table => {
                let mut out = Vec::new();
                for (index, status) in statuses.answered.iter().enumerate() {
                    if let Some(cluster) = &status.cluster {
                        let gap = if index == 0 { "" } else { "\n" };
                        writeln!(out, "{gap}==> {} <==", plain(cluster))?;
                    }
                    write_status(&mut out, &status.value)?;
                }
                print(out)?;
            }
        }
        Ok(report_unanswered(&statuses.unanswered))
    }
}

fn write_status(out: &mut impl Write, status: &informerd_server::Status) -> io::Result<()> {
    for line in [status.headline(), status.hit_rate()]
        .iter()
        .chain(&status.reach())
        .chain(status.savings())
        .chain(&status.notes)
    {
        writeln!(out, "{}", plain(line))?;
    }
    for Table {
        title,
        columns,
        rows,
    } in status.tables().into_iter().filter(|it| !it.rows.is_empty())
    {
        let header = columns.iter().map(|it| it.to_uppercase()).collect();
        let mut table = terminal::Table::with_header(header);
        rows.into_iter().for_each(|row| table.push(row));
        write!(out, "\n{title}\n{}", table.take_text())?;
    }
    Ok(())
}
