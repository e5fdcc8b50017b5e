//! A client that runs as another user of the machine.

use anyhow::{Result, ensure};
use std::{
    env,
    io::{self, Write},
    process::Command,
};

/// A uid that no account has.
pub const UID: &str = "54321";

/// Ways to become that user: for root, and for someone whom sudo asks for no password.
const LAUNCHERS: [&[&str]; 2] = [&["setpriv"], &["sudo", "--non-interactive", "setpriv"]];

pub struct OtherUser(&'static [&'static str]);

impl OtherUser {
    /// Returns `None`, and says so past the test runner's capture, if this machine allows no change
    /// of user. Under CI that is an error.
    pub fn find() -> Result<Option<Self>> {
        let works = |user: &Self| {
            user.command("true")
                .output()
                .is_ok_and(|it| it.status.success())
        };
        let found = LAUNCHERS.into_iter().map(Self).find(works);
        if found.is_none() {
            let cause = "acting as another user takes root, or sudo without a password";
            ensure!(env::var_os("CI").is_none(), cause);
            writeln!(io::stderr(), "left out: {cause}")?;
        }
        Ok(found)
    }

    /// Runs curl, and returns the response's body with its status code at the end.
    pub fn curl(&self, arguments: &[&str]) -> Result<String> {
        let mut curl = self.command("curl");
        curl.args(["--silent", "--noproxy", "*", "--write-out", "%{http_code}"]);
        Ok(String::from_utf8(curl.args(arguments).output()?.stdout)?)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.0[0]);
        command.args(&self.0[1..]);
        command.args(["--reuid", UID, "--regid", UID, "--clear-groups", program]);
        command
    }
}
