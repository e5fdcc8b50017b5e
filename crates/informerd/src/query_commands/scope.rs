use crate::{
    instance::{Answers, Client, Instance, QUERY_TIMEOUT},
    values::Namespace,
    when::When,
};
use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use std::cell::Cell;

/// The clusters and the namespaces that a question is about.
#[derive(Args)]
pub(super) struct Scope {
    /// The namespace [default: that of each context]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<Namespace>,

    /// Look in all namespaces
    #[arg(short = 'A', long)]
    pub(super) all_namespaces: bool,

    /// Read a moment of the instance's record: a duration ago such as 20m, or a time such as 14:05 or 2026-03-01T12:00:00Z
    #[arg(long, value_name = "WHEN")]
    at: Option<When>,

    #[command(flatten)]
    pub(super) instance: Instance,

    /// An assistant is shown no Secret, and is told when a limit has cut a list.
    #[arg(skip)]
    pub(super) is_for_assistant: bool,
}

impl Scope {
    pub(super) async fn ask<T>(
        &self,
        question: impl AsyncFn(Client) -> Result<T>,
    ) -> Result<Answers<T>> {
        let question = async |client: Client| match self.at {
            Some(when) => question(client.at(when.moment())?).await,
            None => question(client).await,
        };
        self.instance.ask(QUERY_TIMEOUT, question).await
    }

    /// Also gives the moment to which the ages in the answers count.
    pub(super) async fn ask_dated<T>(
        &self,
        question: impl AsyncFn(&Client) -> Result<T>,
    ) -> Result<(Answers<T>, Timestamp)> {
        let now = Cell::new(Timestamp::now());
        let dated = async |client| question(&client).await.inspect(|_| now.set(client.now()));
        Ok((self.ask(dated).await?, now.get()))
    }

    /// `None` for all namespaces. As in kubectl, `-A` wins over `-n`.
    pub(super) fn namespace<'a>(&'a self, client: &'a Client) -> Option<&'a str> {
        let named = self.namespace.as_ref().map(|it| &it.0);
        (!self.all_namespaces).then(|| named.unwrap_or(&client.namespace).as_str())
    }

    pub(super) fn names_clusters(&self) -> bool {
        self.instance.names_clusters()
    }

    /// The words for an empty answer. A namespace that the user didn't name is easy to forget.
    pub(super) fn found_no(&self, what: &str) -> String {
        match &self.namespace {
            _ if self.all_namespaces => format!("No {what} found."),
            Some(Namespace(name)) => format!("No {what} found in {name} namespace."),
            None => format!("No {what} found in the context's namespace; -A looks in all."),
        }
    }

    /// The first cells of a row, which say where its object is.
    pub(super) fn cells(&self, cluster: Option<&str>, namespace: &str) -> Vec<String> {
        let cluster = cluster.filter(|_| self.names_clusters());
        let namespace = self.all_namespaces.then_some(namespace);
        cluster
            .into_iter()
            .chain(namespace)
            .map(str::to_owned)
            .collect()
    }

    /// A header that begins with the names of [`Self::cells`].
    pub(super) fn header(&self, rest: &[&str]) -> Vec<String> {
        let mut header = self.cells(Some("CLUSTER"), "NAMESPACE");
        header.extend(rest.iter().map(|&name| name.to_owned()));
        header
    }
}
