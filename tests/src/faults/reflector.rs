//! Faults inside the body of one of informerd's own watches.

use anyhow::{Result, anyhow};
use bytes::Bytes;
use futures_util::{Stream, stream};
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use std::time::Duration;
use tokio::sync::{broadcast, watch};

/// A way for a watch to end.
#[derive(Clone, Copy, Debug)]
pub enum Break {
    /// At once and cleanly. Events that were held back are lost.
    End,
    /// Cleanly, halfway through the next event.
    EndMidEvent,
    /// With a reset, halfway through the next event.
    ResetMidEvent,
}

/// Stops the watches of `resource` at the first event that contains all `markers`.
pub(super) struct Hold {
    pub(super) resource: String,
    pub(super) markers: Vec<String>,
}

pub(super) struct ReflectorWatch {
    pub(super) path: String,
    pub(super) holds: watch::Receiver<Vec<Hold>>,
    pub(super) breaks: broadcast::Receiver<Break>,
}

enum Step {
    Relay(ReflectorWatch, Incoming),
    Finish(Break),
}

impl ReflectorWatch {
    pub(super) fn relay(self, body: Incoming) -> impl Stream<Item = Result<Frame<Bytes>>> {
        stream::try_unfold(Step::Relay(self, body), |step| async {
            match step {
                Step::Relay(reflector, body) => reflector.next(body).await,
                Step::Finish(Break::ResetMidEvent) => {
                    // A reset discards whatever has not been sent yet.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    Err(anyhow!("reset on purpose"))
                }
                Step::Finish(_) => Ok(None),
            }
        })
    }

    async fn next(mut self, mut body: Incoming) -> Result<Option<(Frame<Bytes>, Step)>> {
        let (data, last) = {
            let mut chunk = std::pin::pin!(released(&mut body, &self.path, &mut self.holds));
            let mut last = None;
            loop {
                tokio::select! {
                    biased;
                    Ok(how) = self.breaks.recv() => match how {
                        Break::End => return Ok(None),
                        _ => last = Some(how),
                    },
                    data = &mut chunk => break (data?, last),
                }
            }
        };
        Ok(data.map(|data| match last {
            Some(how) => (Frame::data(data.slice(..data.len() / 2)), Step::Finish(how)),
            None => (Frame::data(data), Step::Relay(self, body)),
        }))
    }
}

/// The next chunk, once no hold applies to it. The apiserver starts a chunk for each live event.
async fn released(
    body: &mut Incoming,
    path: &str,
    holds: &mut watch::Receiver<Vec<Hold>>,
) -> Result<Option<Bytes>> {
    let Some(frame) = body.frame().await else {
        return Ok(None);
    };
    let data = frame?.into_data().unwrap_or_default();
    let applies = |hold: &Hold| {
        let contains = |marker: &String| memchr::memmem::find(&data, marker.as_bytes()).is_some();
        path.ends_with(&hold.resource) && hold.markers.iter().all(contains)
    };
    holds.wait_for(|holds| !holds.iter().any(applies)).await?;
    Ok(Some(data))
}
