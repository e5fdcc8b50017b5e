//! `informerd get`.

mod counts;
mod document;
mod flags;
mod list;
mod output;
mod printer;
mod request;
mod template;
mod watch;

pub(crate) use self::flags::Get;

use self::request::Request;
use super::object;
use anyhow::{Result, bail};
use std::process::ExitCode;

impl Get {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let (resources, name) = object::parse_several(&self.resource, self.name.as_deref())?;
        let requests = Vec::from_iter(resources.into_iter().map(|resource| Request {
            flags: &self,
            resource,
            name: name.clone(),
        }));
        match (&self.count_by, self.watch, &requests[..]) {
            (None, false, _) => list::run(&self, &requests).await,
            (Some(path), _, [request]) => counts::run(request, path).await,
            (None, true, [request]) => watch::run(request).await,
            _ => bail!("--watch and --count-by take one type"),
        }
    }
}
