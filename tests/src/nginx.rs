use crate::{Process, Scratch, tool};
use anyhow::Result;
use std::process::Command;

/// Starts nginx in `files` with these directives of its `http` block. It is one process, so that one
/// pid has all its CPU, and it logs no requests.
pub fn nginx(files: &Scratch, directives: &str) -> Result<Process> {
    let temporary = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]
        .map(|it| format!("{it}_temp_path temp;"))
        .concat();
    let config = format!(
        "daemon off;
        master_process off;
        # Ignored unless started as root, when the default group may not exist.
        user root;
        pid pid;
        error_log stderr;
        events {{}}
        http {{ access_log off; {temporary} {directives} }}"
    );
    let mut command = Command::new(tool("nginx")?);
    command.args(["-e", "stderr", "-p"]).arg(files.join(""));
    command.arg("-c").arg(files.write("config", config)?);
    Process::spawn(&mut command, files.join("log"))
}
