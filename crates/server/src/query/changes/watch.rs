//! `/informerd/changes?watch=true`: a line of JSON for each change, the earliest first.
//!
//! It asks the same question again and again, each time from where the last answer ended. So it
//! follows caches that start, list again or grow wider, and ends once its caller has lost the right.

use crate::{
    counted::counted,
    moment::timestamp,
    query::{
        answer::{Answer, ChangeItem, Notice},
        error::QueryError,
        question::{Changes, Limit, When},
        service::{Asker, Call, Era, QueryService},
    },
    request::{ApiError, WatchEnd},
};
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures_util::{Stream, StreamExt, stream};
use informerd_wire::Status;
use jiff::Timestamp;
use serde::Serialize;
use std::{
    mem,
    sync::Arc,
    time::{Duration, SystemTime},
};
use tokio::time::sleep;

const INTERVAL: Duration = Duration::from_millis(500);

struct Watch {
    service: Arc<QueryService>,
    asker: Asker,
    question: Changes,
    end: WatchEnd,
    began: SystemTime,
    /// Every change up to this time has been sent.
    position: SystemTime,
    /// What the clock showed at the last look.
    looked: SystemTime,
    /// For each type and namespace, the time up to which its gaps have been sent.
    known: HashMap<Key, Timestamp>,
    /// The types and namespaces that the last look has read.
    last_covered: HashSet<Key>,
    pace: Pace,
}

type Key = (String, Option<String>);

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Behind,
    CaughtUp,
    Ended,
}

impl QueryService {
    /// Begins at the question's `since`, or else now. Only one with `until` ends by itself.
    pub(in crate::query) async fn watch_changes(
        self: Arc<Self>,
        asker: Asker,
        question: Changes,
    ) -> Result<impl Stream<Item = Bytes>, QueryError> {
        let permit = self.admission.watch(&asker.info, asker.caller.as_ref())?;
        let began = question.since.map_or_else(SystemTime::now, |it| it.0);
        let mut watch = Watch {
            end: WatchEnd::at_shutdown(&asker.info.connection).holding(permit),
            question: Changes {
                until: question.until_within(asker.info.at).map(When),
                limit: Limit::default(),
                ..question
            },
            service: self,
            asker,
            began,
            position: began,
            looked: SystemTime::now(),
            known: HashMap::default(),
            last_covered: HashSet::default(),
            pace: Pace::Behind,
        };
        let first = watch.look(Era::Present).await?;
        let rest = stream::unfold(watch, async |mut it| Some((it.next().await?, it)));
        Ok(stream::iter([first]).chain(rest))
    }
}

impl Watch {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            let pause = match self.pace {
                Pace::Behind => Duration::ZERO,
                Pace::CaughtUp => INTERVAL,
                Pace::Ended => return None,
            };
            let looked = tokio::select! {
                biased;
                () = self.end.wait() => Err(ApiError::unavailable("the instance is stopping")),
                () = sleep(pause) => self.look(Era::Watched).await,
            };
            match looked.map_err(Status::from) {
                Ok(lines) if lines.is_empty() => {}
                Ok(lines) => return Some(lines),
                Err(status) if status.code == 429 => self.pace = Pace::CaughtUp,
                Err(Status { message, .. }) => {
                    self.pace = Pace::Ended;
                    let until = timestamp(self.position);
                    return Some(line(&Notice::Error { message, until }).into());
                }
            }
        }
    }

    /// The lines for what has happened since the last look.
    async fn look(&mut self, era: Era) -> Result<Bytes, ApiError> {
        // Changes would get times before the position, and be passed over.
        if mem::replace(&mut self.looked, SystemTime::now()) > self.looked {
            return Err(ApiError::unavailable("the clock was set back"));
        }
        let from = self.position;
        self.question.since = Some(When(from));
        let call = Call {
            era,
            ..self.service.admit_asker(&self.asker).await?
        };
        let (answered, reached) = call.changes(&self.question, true).await?;
        self.position = self.position.max(reached);
        self.pace = match self.question.until {
            _ if answered.answer.truncated => Pace::Behind,
            Some(until) if self.position >= until.0 => Pace::Ended,
            _ => Pace::CaughtUp,
        };
        let gaps = self.new_gaps(&answered.answer, timestamp(from));
        let gaps = gaps.iter().map(|(since, notice)| (*since, line(notice)));
        let changes = answered.answer.items.iter().map(|it| (it.time, line(it)));
        let mut lines = Vec::from_iter(gaps.chain(changes));
        lines.sort_by_key(|(time, _)| *time);
        let lines = Vec::from_iter(lines.into_iter().flat_map(|(_, line)| line));
        Ok(counted(lines, self.service.caches.registry.memory()))
    }

    /// A gap is sent once it is over, or the watch is. Each comes with the time at which it began.
    fn new_gaps(
        &mut self,
        answer: &Answer<ChangeItem>,
        from: Timestamp,
    ) -> Vec<(Timestamp, Notice)> {
        let last_covered = mem::take(&mut self.last_covered);
        let (position, mut notices) = (timestamp(self.position), Vec::new());
        for covered in &answer.covered {
            let key = (covered.resource.clone(), covered.namespace.clone());
            // The watch has moved on without a type that it had to skip, whatever its history has.
            let skipped_until = (!last_covered.contains(&key)).then_some(from);
            self.last_covered.insert(key.clone());
            let known = self.known.entry(key).or_insert(timestamp(self.began));
            let before = covered.since.max(skipped_until).map(|it| (*known, it));
            let gaps = before
                .into_iter()
                .chain(covered.gaps.iter().map(|it| (it.since, it.until)));
            let mut is_open = false;
            for (since, until) in gaps
                .map(|(since, until)| (since.max(*known), until))
                .collect::<Vec<_>>()
            {
                is_open = until >= position && self.pace != Pace::Ended;
                if is_open {
                    *known = since;
                    break;
                }
                let resource = covered.resource.clone();
                notices.extend((since < until).then_some((
                    since,
                    Notice::Gap {
                        resource,
                        since,
                        until,
                    },
                )));
            }
            if !is_open {
                *known = position;
            }
        }
        notices
    }
}

fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("its keys are strings");
    line.push(b'\n');
    line
}
