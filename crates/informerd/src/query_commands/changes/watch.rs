//! `informerd changes --watch`.

use super::{
    Changes, notes,
    printer::{Layout, Printer},
    selection::Output,
};
use crate::{
    instance::{Client, report_unanswered},
    query_commands::report::report_coverage,
    terminal::{ignore_closed_pipe, json_line, remark},
};
use anyhow::{Context, Result};
use futures_util::{StreamExt, stream::FuturesUnordered};
use http::Method;
use informerd_server::answer::{ChangeItem, Gap, Merged, Notice};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use std::{
    cell::RefCell,
    collections::HashSet,
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};
use tokio::time::sleep;

const PAUSE: Duration = Duration::from_secs(1);
/// The most lines that are laid out together, if they have all arrived.
const MAX_BATCH: usize = 500;

enum Line {
    Change(Box<ChangeItem>),
    Notice(Notice),
}

/// How far one cluster's watch has come.
struct Position {
    /// Every change up to this time has been printed.
    since: Timestamp,
    /// The changes that have been printed for the nanosecond after it. More may have that time.
    latest: HashSet<(String, String, String)>,
    /// The gaps that have been printed and that end after `since`, by their type and end.
    gaps: HashSet<(String, Timestamp)>,
}

enum End {
    Until,
    Unprinted(io::Error),
}

/// One cluster's failure ends only its own watch, and a closed pipe ends them all.
pub(super) async fn run(flags: &Changes) -> Result<ExitCode> {
    let selection = &flags.selection;
    // A watch that is resumed must begin at the same time, so no duration is sent.
    let since = flags.since.map_or_else(Timestamp::now, |it| it.time);
    let clients = RefCell::new(Vec::new());
    // The stream has no word on the types that it leaves out.
    let answers = selection.scope.ask(async |client| {
        let url = flags
            .url(&client)?
            .with("since", [since])
            .with("limit", [1]);
        let answer = client.page(Method::GET, url.as_str()).await?;
        clients.borrow_mut().push(client);
        Ok([answer])
    });
    let first: Merged<ChangeItem> = answers.await?.merge();
    report_coverage(&first);
    let mut code = report_unanswered(&first.unanswered);
    if selection.folds() && flags.manager.is_none() {
        remark("note: changes of status or by controllers are left out; --all shows them");
    }
    let printer = RefCell::new(Printer::new(selection, Layout::Watch, true));
    let follow = async |client: Client| client.with(follow(flags, &client, since, &printer).await);
    let mut watches = FuturesUnordered::from_iter(clients.take().into_iter().map(follow));
    while let Some(ended) = watches.next().await {
        let prefix = ended.prefix();
        match ended.value {
            Ok(End::Until) => {}
            Ok(End::Unprinted(error)) => return Ok(ignore_closed_pipe(Err(error)).map(|()| code)?),
            Err(error) => {
                remark(format_args!(
                    "error: {prefix}the watch has ended: {error:#}"
                ));
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

async fn follow(
    flags: &Changes,
    client: &Client,
    since: Timestamp,
    printer: &RefCell<Printer<'_>>,
) -> Result<End> {
    let mut position = Position::new(since);
    loop {
        let url = flags
            .url(client)?
            .with("watch", [true])
            .with("since", [position.since])
            .with("until", flags.until.map(|it| it.time));
        let mut batches = client.follow(url.as_str()).await?.ready_chunks(MAX_BATCH);
        let mut is_cut = false;
        while let Some(batch) = batches.next().await {
            let mut lines = Vec::new();
            for line in batch {
                match line? {
                    Some(line) => lines.push(Line::parse(&line).context("a change can't be read")?),
                    None => is_cut = true,
                }
            }
            is_cut |= matches!(lines.last(), Some(Line::Notice(Notice::Error { .. })));
            lines.retain(|it| position.advance(it));
            let text = match flags.selection.output {
                Output::Json => json_lines(client, lines)?,
                _ => rows(client, lines, &mut printer.borrow_mut()),
            };
            if let Err(error) = io::stdout().write_all(text.as_bytes()) {
                return Ok(End::Unprinted(error));
            }
        }
        // Within `informerd at`, a watch ends at that moment.
        if !is_cut && (flags.until.is_some() || client.is_past()) {
            return Ok(End::Until);
        }
        sleep(PAUSE).await;
    }
}

fn json_lines(client: &Client, lines: Vec<Line>) -> Result<String> {
    let text = |line| match line {
        Line::Change(change) => json_line(&client.with(change)),
        Line::Notice(notice) => json_line(&client.with(notice)),
    };
    lines.into_iter().map(text).collect()
}

fn rows(client: &Client, lines: Vec<Line>, printer: &mut Printer<'_>) -> String {
    let mut gaps = Vec::new();
    for line in lines {
        match line {
            Line::Change(change) => printer.push(&client.with(*change)),
            Line::Notice(Notice::Gap {
                resource,
                since,
                until,
            }) => gaps.push((Gap { since, until }, resource)),
            Line::Notice(Notice::Error { .. }) => {}
        }
    }
    for gap in notes::group(gaps.iter().map(|(gap, resource)| (*gap, &**resource))) {
        let prefix = client.with(()).prefix();
        remark(format_args!(
            "warning: {prefix}{}: {}",
            gap.types(),
            gap.describe()
        ));
    }
    printer.take_text()
}

impl Line {
    /// An untagged enum can't hold the raw values of a change.
    fn parse(line: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Tag {
            r#type: String,
        }
        match &*serde_json::from_str::<Tag>(line)?.r#type {
            "GAP" | "ERROR" => serde_json::from_str(line).map(Self::Notice),
            _ => serde_json::from_str(line).map(Self::Change),
        }
    }
}

impl Position {
    fn new(since: Timestamp) -> Self {
        Self {
            since,
            latest: HashSet::new(),
            gaps: HashSet::new(),
        }
    }

    /// Returns whether `line` is to be printed.
    fn advance(&mut self, line: &Line) -> bool {
        match line {
            Line::Change(change) => {
                let before = change.time.checked_sub(SignedDuration::from_nanos(1));
                self.reach(before.unwrap_or(change.time));
                let ChangeItem {
                    object,
                    uid,
                    resource_version,
                    ..
                } = &**change;
                self.latest.insert((
                    object.api_version.clone(),
                    uid.clone(),
                    resource_version.clone(),
                ))
            }
            Line::Notice(Notice::Gap {
                resource, until, ..
            }) => self.gaps.insert((resource.clone(), *until)),
            Line::Notice(Notice::Error { until, .. }) => {
                self.reach(*until);
                false
            }
        }
    }

    fn reach(&mut self, time: Timestamp) {
        if time > self.since {
            self.since = time;
            self.latest.clear();
            self.gaps.retain(|(_, until)| *until > time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_break_between_changes_of_one_time_loses_and_repeats_none() {
        let change = |uid: &str| {
            let change = json!({
                "apiVersion": "v1", "kind": "Pod", "namespace": "a", "name": uid, "uid": uid,
                "time": "1970-01-01T00:00:02Z", "type": "ADDED", "diff": [],
            });
            Line::parse(&change.to_string()).unwrap()
        };
        let mut position = Position::new(Timestamp::UNIX_EPOCH);
        assert!(position.advance(&change("a")));
        assert_eq!(position.since.to_string(), "1970-01-01T00:00:01.999999999Z");
        assert_eq!(
            ["a", "b"].map(|it| position.advance(&change(it))),
            [false, true]
        );
    }
}
