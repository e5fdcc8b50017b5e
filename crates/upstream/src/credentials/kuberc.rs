//! kuberc's policy for credential plugins.
//!
//! A kubectl behind informerd never sees the plugin, so informerd has to apply the policy.

use crate::kubeconfig::{clean_path, documents};
use serde::Deserialize;
use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

#[derive(Debug, PartialEq)]
enum Policy {
    AllowAll,
    DenyAll,
    Allowlist(Vec<PathBuf>),
}

#[derive(Debug, PartialEq)]
enum Refusal {
    Denied,
    NotFound,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Preference {
    credential_plugin_policy: Option<String>,
    credential_plugin_allowlist: Option<Vec<AllowlistEntry>>,
}

#[derive(Deserialize)]
struct AllowlistEntry {
    command: Option<String>,
    /// What kubectl 1.35 calls `command`.
    name: Option<String>,
}

/// The program to run for `command`, if the policy allows that. The error continues a sentence
/// about the plugin. This blocks.
///
/// The file is found as by `DefaultGetPreferences` in kubectl's `pkg/kuberc/kuberc.go`.
pub(super) fn allowed_program(command: &str) -> Result<PathBuf, String> {
    let is_gated = env::var("KUBECTL_KUBERC").is_ok_and(|it| it.eq_ignore_ascii_case("false"));
    let named = env::var_os("KUBERC").filter(|it| !it.is_empty());
    let default = env::home_dir().map(|home| home.join(".kube/kuberc"));
    let file = named.clone().map(PathBuf::from).or(default);
    let Some(file) = file.filter(|file| !is_gated && file != "off") else {
        return Ok(command.into());
    };
    let policy = match fs::read(&file) {
        Ok(bytes) => Policy::parse(bytes),
        Err(error) if named.is_some() => Err(error.to_string()),
        Err(error) => {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!("can't read {}: {error}", file.display());
            }
            Ok(Policy::AllowAll)
        }
    };
    let file = file.display();
    // kubectl passes over a default file that it can't parse. But a typo must not end a ban.
    let policy = policy.map_err(|cause| format!("can't run, as {file} can't be used: {cause}"))?;
    let program = policy.allowed_program(command, &env::var_os("PATH").unwrap_or_default());
    program.map_err(|refusal| match refusal {
        Refusal::Denied => format!("is not allowed by the credentialPluginPolicy of {file}"),
        Refusal::NotFound => "can't be found in PATH".into(),
    })
}

impl Policy {
    fn parse(bytes: Vec<u8>) -> Result<Self, String> {
        for document in documents(bytes)? {
            let preference = Preference::deserialize(document).map_err(|it| it.to_string())?;
            if let Some(policy) = preference.policy()? {
                return Ok(policy);
            }
        }
        Ok(Self::AllowAll)
    }

    /// Follows `checkAllowlistLocked` in client-go's `plugin/pkg/client/auth/exec/exec.go`. An
    /// allowed plugin runs by its path, since its own `env` could set another `PATH`.
    fn allowed_program(&self, command: &str, path: &OsStr) -> Result<PathBuf, Refusal> {
        match self {
            Self::AllowAll => Ok(command.into()),
            Self::DenyAll => Err(Refusal::Denied),
            Self::Allowlist(allowed) => {
                let program = look_up(command.as_ref(), path).ok_or(Refusal::NotFound)?;
                let mut allowed = allowed.iter().filter_map(|entry| look_up(entry, path));
                allowed.find(|it| *it == program).ok_or(Refusal::Denied)
            }
        }
    }
}

impl Preference {
    /// Refuses what `ValidatePluginPolicy` in client-go's `exec.go` refuses.
    fn policy(self) -> Result<Option<Policy>, String> {
        let policy = self.credential_plugin_policy.unwrap_or_default();
        match (&*policy, self.credential_plugin_allowlist) {
            ("", None) => Ok(None),
            ("AllowAll", None) => Ok(Some(Policy::AllowAll)),
            ("DenyAll", None) => Ok(Some(Policy::DenyAll)),
            ("Allowlist", Some(entries)) if !entries.is_empty() => {
                let commands = entries.into_iter().map(AllowlistEntry::command);
                Ok(Some(Policy::Allowlist(commands.collect::<Result<_, _>>()?)))
            }
            ("Allowlist", _) => Err("credentialPluginAllowlist names no command".into()),
            ("" | "AllowAll" | "DenyAll", Some(_)) => {
                Err("credentialPluginAllowlist needs credentialPluginPolicy: Allowlist".into())
            }
            _ => Err(format!(
                "credentialPluginPolicy is {policy:?}, and not AllowAll, DenyAll or Allowlist"
            )),
        }
    }
}

impl AllowlistEntry {
    fn command(self) -> Result<PathBuf, String> {
        let [command, name] = [self.command, self.name].map(|it| it.filter(|it| !it.is_empty()));
        match (command, name) {
            (Some(command), Some(name)) if command != name => Err(format!(
                "an entry of credentialPluginAllowlist has both {command:?} and {name:?}"
            )),
            (Some(command), _) | (_, Some(command)) => Ok(command.into()),
            (None, None) => Err("an entry of credentialPluginAllowlist has no command".into()),
        }
    }
}

/// Go's `exec.LookPath`, which takes no program from a relative folder of `path`.
fn look_up(command: &Path, path: &OsStr) -> Option<PathBuf> {
    if command.components().count() > 1 {
        return Some(clean_path(command));
    }
    let is_program = |it: fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
    let folders = env::split_paths(path).filter(|folder| folder.is_absolute());
    let mut files = folders.map(|folder| clean_path(&folder.join(command)));
    files.find(|file| fs::metadata(file).is_ok_and(is_program))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALLOWLIST: &str = "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: ";

    fn parse(text: &str) -> Result<Policy, String> {
        Policy::parse(text.into())
    }

    #[test]
    fn a_policy_is_read_in_both_spellings() {
        for (text, expected) in [
            ("", Policy::AllowAll),
            ("# Nothing yet\n", Policy::AllowAll),
            ("aliases: []", Policy::AllowAll),
            ("credentialPluginPolicy: AllowAll", Policy::AllowAll),
            (
                "aliases: []\n---\ncredentialPluginPolicy: DenyAll",
                Policy::DenyAll,
            ),
            (
                &format!("{ALLOWLIST}[{{name: a}}, {{command: b}}, {{name: c, command: c}}]"),
                Policy::Allowlist(["a", "b", "c"].map(PathBuf::from).into()),
            ),
        ] {
            assert_eq!(parse(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_mistake_allows_nothing() {
        for text in [
            "credentialPluginPolicy: denyall",
            "credentialPluginPolicy: [DenyAll",
            "credentialPluginPolicy: Allowlist",
            "credentialPluginAllowlist: [{command: a}]",
            &format!("{ALLOWLIST}[]"),
            &format!("{ALLOWLIST}[a]"),
            &format!("{ALLOWLIST}[{{comand: a}}]"),
            &format!("{ALLOWLIST}[{{name: a, command: b}}]"),
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn commands_are_compared_after_a_lookup_in_path() {
        for (entry, command, expected) in [
            ("sh", "sh", Ok("/bin/sh")),
            ("sh", "/bin/sh", Ok("/bin/sh")),
            ("/bin/sh", "sh", Ok("/bin/sh")),
            ("/bin/sh", "/elsewhere/../bin/sh", Ok("/bin/sh")),
            ("sh", "/elsewhere/sh", Err(Refusal::Denied)),
            ("sh", "./sh", Err(Refusal::Denied)),
            ("sh", "ls", Err(Refusal::Denied)),
            ("absent", "absent", Err(Refusal::NotFound)),
        ] {
            let policy = Policy::Allowlist(vec![entry.into()]);
            let program = policy.allowed_program(command, "/absent:/bin".as_ref());
            assert_eq!(program, expected.map(PathBuf::from), "{entry} {command}");
        }
    }
}
