//! A running instance, as the commands that ask it something reach it.

mod answers;
mod client;
mod connection;
mod explain;
mod flags;
mod own;
mod targets;

pub(crate) use self::{
    answers::{Answers, report_unanswered},
    client::Client,
    flags::{Instance, Private, SERVER_VARIABLE},
};

use self::targets::Target;
use crate::terminal::{plain, remark};
use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use informerd_server::answer::{InCluster, Unanswered};
use std::{pin::pin, time::Duration};
use tokio::time::timeout;

/// The default of `--request-timeout` for a question about objects.
pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// After this time, the user is told which cluster the others are waiting for.
const PATIENCE: Duration = Duration::from_secs(5);

/// A context that a question would be put to.
pub(crate) struct Chosen {
    /// `None` for a pod's own cluster, and if the instance doesn't tell.
    pub(crate) name: Option<String>,
    pub(crate) namespace: String,
}

impl Instance {
    /// Asks none of the clusters.
    pub(crate) async fn chosen(&self) -> Result<Vec<Chosen>> {
        let limit = self.request_timeout.map_or(QUERY_TIMEOUT, |it| it.0);
        let targets = client::within(limit, Box::pin(targets::choose(self, limit))).await?;
        let chosen = targets.into_iter().map(|it| Chosen {
            name: it.context,
            namespace: it.namespace,
        });
        Ok(chosen.collect())
    }

    /// Puts `question` to each chosen cluster at once. Without `--contexts`, the one cluster's
    /// failure is the command's.
    pub(crate) async fn ask<T>(
        &self,
        default_timeout: Duration,
        question: impl AsyncFn(Client) -> Result<T>,
    ) -> Result<Answers<T>> {
        let limit = self.request_timeout.map_or(default_timeout, |it| it.0);
        let escaped = |error| anyhow!(plain(format_args!("{error:#}")));
        let targets = client::within(limit, targets::choose(self, limit)).await;
        let ask = async |target: Target| {
            let cluster = target.cluster.clone();
            let answer = async { question(target.connect(self, limit).await?).await };
            let answer = with_progress(cluster.as_deref(), client::within(limit, answer)).await;
            InCluster {
                cluster,
                value: answer,
            }
        };
        let mut answers = Answers::default();
        for InCluster { cluster, value } in
            join_all(targets.map_err(escaped)?.into_iter().map(ask)).await
        {
            match (cluster, value) {
                (cluster, Ok(value)) => answers.answered.push(InCluster { cluster, value }),
                (Some(cluster), Err(error)) => {
                    answers.unanswered.push(Unanswered {
                        cluster,
                        error: format!("{error:#}"),
                    });
                }
                (None, Err(error)) => return Err(escaped(error)),
            }
        }
        Ok(answers)
    }
}

async fn with_progress<T>(cluster: Option<&str>, answer: impl Future<Output = T>) -> T {
    let mut answer = pin!(answer);
    if let Some(cluster) = cluster {
        match timeout(PATIENCE, &mut answer).await {
            Ok(answer) => return answer,
            Err(_) => remark(format_args!("waiting: {cluster} has not answered yet")),
        }
    }
    answer.await
}
