//! `informerd status`.

use crate::{
    instance::{Instance, Page},
    runtime,
    terminal::plain,
};
use anyhow::Result;
use clap::Args;
use http::Method;
use informerd_server::{STATUS_PATH, Table};
use std::{
    io::{self, Write},
    time::Duration,
};
use tabwriter::TabWriter;

const PAGE: Page = Page {
    method: Method::GET,
    path: STATUS_PATH,
    timeout: Duration::from_secs(10),
    purpose: "get the status of",
};

#[derive(Args)]
pub(crate) struct Status {
    #[command(flatten)]
    instance: Instance,
}

impl Status {
    pub(crate) fn run(self) -> Result<()> {
        let status: informerd_server::Status = runtime::block_on(self.instance.fetch(PAGE))?;
        let mut out = TabWriter::new(io::stdout());
        for line in [status.headline(), status.hit_rate()]
            .iter()
            .chain(&status.traffic())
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
            writeln!(out, "\n{title}\n{}", columns.join("\t").to_uppercase())?;
            for row in rows {
                writeln!(out, "{}", Vec::from_iter(row.iter().map(plain)).join("\t"))?;
            }
        }
        Ok(out.flush()?)
    }
}
