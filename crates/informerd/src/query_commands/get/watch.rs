//! `informerd get --watch`.

use super::{
    printer::Printer,
    request::{Listed, Request},
};
use crate::{
    instance::report_unanswered,
    query_commands::listing::{Listing, Row},
    terminal::{ignore_closed_pipe, remark},
};
use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream::FuturesUnordered};
use informerd_wire::{Status, json::Node, table::is_table};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::{
    cell::RefCell,
    io::{self, Write},
    mem,
    process::ExitCode,
    time::Duration,
};
use tokio::time::sleep;

const PAUSE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    change: String,
    object: Box<RawValue>,
}

/// One cluster's failure ends only its own watch, and a closed pipe ends them all.
pub(super) async fn run(request: &Request<'_>) -> Result<ExitCode> {
    let flags = request.flags;
    let answers = flags
        .scope
        .ask(async |client| request.list(client).await)
        .await?;
    let mut code = report_unanswered(&answers.unanswered);
    let mut all = Vec::from_iter(answers.answered.into_iter().map(|it| it.value));
    let mut printer = Printer::new(flags, all.iter());
    for listed in &mut all {
        for row in mem::take(&mut listed.listing.rows) {
            printer.push(listed, Some("ADDED"), &row)?;
        }
    }
    let printer = RefCell::new(printer);
    let follow = async |mut listed: Listed| {
        let ended = follow(request, &mut listed, &printer).await;
        listed.client.with(ended)
    };
    let mut watches = FuturesUnordered::from_iter(all.into_iter().map(follow));
    while let Some(ended) = watches.next().await {
        let prefix = ended.prefix();
        match ended.value {
            Ok(unprinted) => return Ok(ignore_closed_pipe(Err(unprinted)).map(|()| code)?),
            Err(error) => remark(format_args!(
                "error: {prefix}the watch has ended: {error:#}"
            )),
        }
        code = ExitCode::FAILURE;
    }
    Ok(code)
}

/// Prints events until stdout fails, and returns that failure. A stream that ends or breaks is
/// resumed at the last version, so no change is missed or repeated.
async fn follow(
    request: &Request<'_>,
    from: &mut Listed,
    printer: &RefCell<Printer<'_>>,
) -> Result<io::Error> {
    let flush = || io::stdout().write_all(printer.borrow_mut().take_text().as_bytes());
    if let Err(unprinted) = flush() {
        return Ok(unprinted);
    }
    loop {
        let url = request
            .rows_url(&from.collection)
            .with("watch", [true])
            .with("allowWatchBookmarks", [true])
            .with("resourceVersion", [&from.listing.version]);
        let lines = from
            .client
            .watch(url.as_str(), request.accept(), request.is_query());
        let mut lines = lines.await?;
        while let Some(line) = lines.next().await {
            let event = serde_json::from_str(&line?).context("an event can't be read")?;
            receive(from, event, &mut printer.borrow_mut())?;
            if let Err(unprinted) = flush() {
                return Ok(unprinted);
            }
        }
        sleep(PAUSE).await;
    }
}

fn receive(
    from: &mut Listed,
    Event { change, object }: Event,
    printer: &mut Printer<'_>,
) -> Result<()> {
    if change == "ERROR" {
        let Status { code, message, .. } = serde_json::from_str(object.get())?;
        bail!("{message} ({code}). Run the command again");
    }
    let rows = if is_table(&Node::new(object.get())) {
        let table: Listing = serde_json::from_str(object.get())?;
        from.listing.version = table.version;
        if !table.columns.is_empty() {
            from.listing.columns = table.columns;
        }
        table.rows
    } else {
        let row = Row::of_object(object);
        from.listing.version = row.metadata()?.resource_version;
        vec![row]
    };
    let mut rows = rows.iter().filter(|_| change != "BOOKMARK");
    rows.try_for_each(|row| printer.push(from, Some(&change), row))
}
