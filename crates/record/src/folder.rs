//! Each context, cluster and user has a folder of its own, so none reads or replaces another's past.

use crate::{Directory, Error, directory::create_folder};
use aws_lc_rs::digest::{SHA256, digest};
use informerd_cacher::Owner;
use informerd_upstream::{Identity, Verdict};
use serde::{Deserialize, Serialize};
use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

/// It lets the folder be found while upstream can't say who the user is.
const OWNER_FILE: &str = "owner.json";

#[derive(Serialize, Deserialize)]
struct OwnerFile {
    context: String,
    owner: Owner,
}

/// The folder of `identity`, if upstream has accepted that. Files are found by this path, so it
/// must not change.
pub(crate) fn of(directory: &Directory, context: &str, identity: &Identity) -> Option<PathBuf> {
    let user = match identity.verdict? {
        Verdict::User(user) => user,
        Verdict::Unnamed => identity.fingerprint,
    };
    let hash = digest(
        &SHA256,
        &[&identity.cluster, &user, context.as_bytes()].concat(),
    );
    let hash = u128::from_be_bytes(*hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes"));
    let legible = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    let name = String::from_iter(context.chars().map(legible).take(100));
    let name = if name.is_empty() { "cluster" } else { &name };
    Some(directory.path().join(format!("{name}-{hash:032x}")))
}

/// The folder in which upstream last accepted credentials like those of `identity`.
pub(crate) fn find_offline(
    directory: &Directory,
    context: &str,
    identity: &Identity,
) -> Option<PathBuf> {
    let folders = fs::read_dir(directory.path())
        .ok()?
        .flatten()
        .map(|it| it.path());
    let own = folders.filter(|it| is_owned_by(it, context, identity));
    own.max_by_key(|it| {
        it.join(OWNER_FILE)
            .metadata()
            .and_then(|it| it.modified())
            .ok()
    })
}

/// Whether `identity` is the owner of `folder`, as far as can be told without upstream.
fn is_owned_by(folder: &Path, context: &str, identity: &Identity) -> bool {
    let read = || serde_json::from_slice(&fs::read(folder.join(OWNER_FILE)).ok()?).ok();
    read().is_some_and(|it: OwnerFile| it.context == context && it.owner.is(identity))
}

/// Creates the folder, and notes the credentials that upstream has accepted for it.
pub(crate) fn claim(folder: &Path, context: &str, identity: &Identity) -> Result<(), Error> {
    create_folder(folder)?;
    let Some(owner) = Owner::of(identity) else {
        return Ok(());
    };
    let json = serde_json::to_vec(&OwnerFile {
        context: context.into(),
        owner,
    });
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(&json.expect("its keys are strings"))?;
    file.persist(folder.join(OWNER_FILE))
        .map_err(|it| it.error)?;
    Ok(())
}
