//! Reads and edits the `auth-provider` of one user, while other programs use the same file.

use super::yaml::documents;
use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::Value;
use std::{
    collections::HashMap,
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};
use tempfile::TempPath;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// kubectl holds its lock only while it writes the file.
const MAX_LOCK_POLLS: usize = 100;

/// Where a user is defined.
#[derive(Clone)]
pub(crate) struct UserEntry {
    pub(crate) file: PathBuf,
    pub(crate) name: String,
}

/// A lock on refreshing one user's tokens. Its file is removed before the lock is released.
pub(crate) struct RefreshLock {
    _name: TempPath,
    _locked: File,
}

impl UserEntry {
    /// Waits until no other context or informerd is refreshing this user. kubectl's own lock can't
    /// serve, since kubectl doesn't wait for that but fails. The kernel frees this one after a crash.
    pub(crate) async fn lock_for_refresh(&self) -> io::Result<RefreshLock> {
        let user = URL_SAFE_NO_PAD.encode(&digest(&SHA256, self.name.as_bytes()).as_ref()[..9]);
        let path = fs::canonicalize(&self.file)?.with_added_extension(format!("{user}.lock"));
        loop {
            let file = File::options().create(true).append(true).open(&path)?;
            let inode = file.metadata()?.ino();
            match file.try_lock() {
                // The last holder may have removed the file that was opened here.
                Ok(()) if fs::metadata(&path).is_ok_and(|it| it.ino() == inode) => {
                    return Ok(RefreshLock {
                        _name: TempPath::try_from_path(path)?,
                        _locked: file,
                    });
                }
                Err(TryLockError::Error(error)) => return Err(error),
                _ => tokio::time::sleep(LOCK_POLL_INTERVAL).await,
            }
        }
    }

    /// The provider's settings as the file has them now. This blocks.
    pub(crate) fn provider_settings(&self) -> Option<HashMap<String, String>> {
        let mut documents = documents(fs::read(&self.file).ok()?).ok()?;
        let settings = settings_of(&mut documents, &self.name)?;
        super::tidy(settings);
        serde_json::from_value(settings.take()).ok()
    }

    /// Sets the provider's `settings`, unless its refresh token is no longer `refresh_token`, as
    /// after a new login. This blocks.
    pub(crate) fn save(&self, refresh_token: &str, settings: &[(&str, &str)]) -> io::Result<()> {
        let _lock = lock_as_kubectl(&self.file)?;
        let old = fs::read(&self.file)?;
        let new = edited(&old, &self.name, refresh_token, settings).map_err(io::Error::other)?;
        let Some(new) = new.filter(|new| *new != old) else {
            return Ok(());
        };
        // A write in place keeps links, mounts, the owner and the mode. The file is never cut to
        // nothing, which a reader could see, and from which a full disk would allow no way back.
        let file = File::options().write(true).open(&self.file)?;
        let write = |bytes: &[u8]| {
            file.write_all_at(bytes, 0)?;
            file.set_len(bytes.len() as u64)
        };
        write(&new).or_else(|error| write(&old).and(Err(error)))
    }
}

/// `lockFile` in client-go's `tools/clientcmd/loader.go`.
fn lock_as_kubectl(file: &Path) -> io::Result<TempPath> {
    let lock = file.with_added_extension("lock");
    for _ in 0..MAX_LOCK_POLLS {
        match File::create_new(&lock) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                thread::sleep(LOCK_POLL_INTERVAL);
            }
            created => return created.and_then(|_| TempPath::try_from_path(lock)),
        }
    }
    Err(io::Error::other(format!("{} stays", lock.display())))
}

fn settings_of<'a>(documents: &'a mut [Value], user: &str) -> Option<&'a mut Value> {
    let lists = documents.iter_mut().filter_map(|it| it.get_mut("users"));
    let mut entries = lists.filter_map(Value::as_array_mut).flatten();
    let entry = entries.find(|entry| text_of(&entry["name"]) == user)?;
    let settings = entry.pointer_mut("/user/auth-provider/config");
    settings.filter(|it| it.is_object())
}

fn text_of(scalar: &Value) -> String {
    match scalar {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The file's new contents, or `None` if `user` hasn't that `refresh_token`. Only the values change
/// in the text, so comments and layout stay. Where that can't be done, as for a value that two users
/// share by an alias, the file is written anew, as kubectl always does.
fn edited(
    contents: &[u8],
    user: &str,
    refresh_token: &str,
    settings: &[(&str, &str)],
) -> Result<Option<Vec<u8>>, String> {
    let mut expected = documents(contents.into())?;
    let stored = settings_of(&mut expected, user);
    if stored.is_none_or(|it| text_of(&it["refresh-token"]) != refresh_token) {
        return Ok(None);
    }
    let mut text = String::from_utf8(contents.into()).ok();
    for &(key, new) in settings {
        let value = &mut settings_of(&mut expected, user).expect("it was found")[key];
        let old = std::mem::replace(value, new.into());
        if old != new {
            let reads_right =
                |text: &String| documents(text.clone().into()).as_ref() == Ok(&expected);
            text = text.and_then(|text| edits(&text, key, &old, new).find(reads_right));
        }
    }
    let anew = || serde_saphyr::to_string_multiple(&expected).map_err(|it| it.to_string());
    Ok(Some(text.map_or_else(anew, Ok)?.into()))
}

/// Each text that may give `key` the value `new`. Which is right depends on where else `old` occurs,
/// on the characters of `new` and on the style of the text, so the caller reads them back.
fn edits<'a>(
    text: &'a str,
    key: &str,
    old: &Value,
    new: &str,
) -> impl Iterator<Item = String> + use<'a> {
    const NEIGHBOUR: &str = "refresh-token";
    let quoted = Value::from(new).to_string();
    let mut replacements = vec![
        (text_of(old), new.to_owned()),
        (old.to_string(), quoted.clone()),
        (format!("'{}'", text_of(old)), quoted.clone()),
        (text_of(old), quoted.clone()),
    ];
    if old.is_null() {
        let lines = text.lines().filter_map(|line| line.split_once(NEIGHBOUR));
        replacements.extend(lines.map(|(indent, _)| {
            let in_block = format!("{key}: {quoted}\n{indent}{NEIGHBOUR}");
            (NEIGHBOUR.to_owned(), in_block)
        }));
        let in_json = format!("\"{key}\": {quoted}, \"{NEIGHBOUR}\"");
        replacements.push((format!("\"{NEIGHBOUR}\""), in_json));
    }
    replacements.retain(|(from, _)| !from.is_empty());
    replacements.into_iter().flat_map(move |(from, to)| {
        let starts = Vec::from_iter(text.match_indices(&from).map(|(start, _)| start));
        let edit = move |start: usize| [&text[..start], &to, &text[start + from.len()..]].concat();
        starts.into_iter().map(edit)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn kubeconfig(first: &str, second: &str) -> String {
        let user = |name, config| {
            format!("- name: {name}\n  user:\n    auth-provider:\n      config: {config}\n")
        };
        format!("# old\nusers:\n{}{}", user("a", first), user("b", second))
    }

    /// Edits the user `b`, and requires that `a` stays.
    fn edit(text: &str, new: &str) -> String {
        let settings = [("id-token", "id"), ("refresh-token", new)];
        let after = edited(text.as_bytes(), "b", "old", &settings).unwrap();
        let after = after.unwrap();
        let read = |text: &[u8], user| {
            settings_of(&mut documents(text.into()).unwrap(), user).map(Value::take)
        };
        assert_eq!(read(&after, "a"), read(text.as_bytes(), "a"));
        let expected = json!({"id-token": "id", "refresh-token": new});
        assert_eq!(read(&after, "b"), Some(expected));
        String::from_utf8(after).unwrap()
    }

    #[test]
    fn only_the_values_of_one_user_change_in_any_style() {
        for config in [
            "{id-token: older, refresh-token: old}",
            "{id-token: '', refresh-token: 'old'}",
            r#"{"refresh-token": "old"}"#,
            "\n        refresh-token: >-\n          old",
        ] {
            for new in ["a.b-c", "*a!'\"", "123"] {
                let after = edit(&kubeconfig(config, config), new);
                assert!(after.starts_with("# old\n"), "{after}");
            }
        }
    }

    #[test]
    fn a_token_is_saved_also_where_the_text_cannot_be_kept() {
        edit(&kubeconfig("&both {refresh-token: old}", "*both"), "new");
        edit(&kubeconfig("{}", r#"{"refresh-token": "\u006fld"}"#), "new");
    }

    #[test]
    fn a_later_login_is_left_alone() {
        let text = kubeconfig("{refresh-token: old}", "{refresh-token: later}");
        let settings = [("refresh-token", "new")];
        assert_eq!(edited(text.as_bytes(), "b", "old", &settings), Ok(None));
    }
}
