//! `informerd get`.

mod counts;
mod flags;
mod list;
mod output;
mod printer;
mod request;
mod watch;

pub(crate) use self::flags::Get;

use self::request::Request;
use super::object;
use anyhow::Result;

use std::process::ExitCode;

impl Get {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let (resource, name) = object::parse(&self.resource, self.name.as_deref())?;
        let request = Request {
            flags: &self,
            resource,
            name,
        };
        match &self.count_by {
            Some(path) => counts::run(&request, path).await,
            None if self.watch => watch::run(&request).await,
            None => list::run(&request).await,
        }
    }
}
