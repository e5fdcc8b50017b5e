//! scripts/image, scripts/archive and the Dockerfile.

use crate::{
    shell::Shell,
    source::{self, Json, ROOT},
};
use anyhow::{Context, Result};
use informerd_tests::{Informerd, image};
use regex::Regex;
use serde_json::{Value, json};
use std::fs;

#[test]
fn any_user_may_read_the_images_files() -> Result<()> {
    let listing = image::built()?.run("tar --list --verbose --numeric-owner --file root.tar")?;
    for line in listing.lines() {
        let expected = match line.rsplit(' ').next().unwrap_or_default() {
            "tmp/" => "drwxrwxrwt 0/0",
            "usr/local/bin/informerd" => "-rwxr-xr-x 0/0",
            path if path.ends_with('/') => "drwxr-xr-x 0/0",
            _ => "-rw-r--r-- 0/0",
        };
        assert!(line.starts_with(expected), "{line}");
    }
    Ok(())
}

#[test]
fn dockers_format_has_the_same_image_and_a_second_run_the_same_bytes() -> Result<()> {
    let built = image::built()?;
    let config = built.run("skopeo inspect --config docker-archive:image.tar:informerd:test")?;
    assert_eq!(serde_json::from_str::<Value>(&config)?, built.config);
    built.run(&format!(
        "umask 077; '{ROOT}/scripts/image' --name informerd:test --binary static --output again
         cmp image.tar again/image.tar"
    ))?;
    Ok(())
}

#[test]
fn the_image_and_the_archive_have_the_notices() -> Result<()> {
    let built = image::built()?;
    built.run(&format!(
        "'{ROOT}/scripts/archive' --static informerd release.tar.gz
         mkdir release; tar --extract --file release.tar.gz --directory release
         release/informerd --version"
    ))?;
    for folder in ["root/usr/share/doc/informerd", "release"] {
        let read = |file| fs::read_to_string(built.dir.join(folder).join(file));
        assert_eq!(read("LICENSE")?, source::read("LICENSE")?);
        assert!(read("third-party/glibc.txt")?.contains("LESSER GENERAL PUBLIC LICENSE"));
        assert!(read("third-party/rust-std.html")?.contains("Rust Standard Library"));
        let crates = read("third-party/crates.txt")?;
        for text in [
            "\ntokio 1.",
            "\nkube-client ",
            ": jemalloc/COPYING",
            ": aws-lc/LICENSE",
            ": zstd/LICENSE",
            "Mozilla Public License",
        ] {
            assert!(crates.contains(text), "{folder} lacks {text}");
        }
        assert!(!crates.contains("\nproptest "), "only the tests link that");
    }
    Ok(())
}

#[tokio::test]
async fn the_script_refuses_what_could_not_run() -> Result<()> {
    let (shell, dynamic) = (Shell::new()?, Informerd::binary()?);
    for (arguments, message) in [
        (format!("--binary '{}'", dynamic.display()), "dynamically"),
        ("--binary deploy/Dockerfile".into(), "no Linux program"),
        ("--binary none --name informerd".into(), "REPOSITORY:TAG"),
    ] {
        let script = format!("'{ROOT}/scripts/image' --output out {arguments}");
        shell.attempt(&script).await?.said(1, message)?;
    }
    Ok(())
}

#[test]
fn the_dockerfile_has_the_scripts_settings() -> Result<()> {
    let config = &image::built()?.config["config"];
    assert_eq!(config["User"], instruction("USER")?);
    assert_eq!(config["Env"], json!([instruction("ENV")?]));
    for (name, key) in [("ENTRYPOINT", "Entrypoint"), ("CMD", "Cmd")] {
        assert_eq!(instruction(name)?, config[key].to_string());
    }
    Ok(())
}

/// The arguments of the Dockerfile's first such instruction.
fn instruction(name: &str) -> Result<String> {
    let dockerfile = source::read("deploy/Dockerfile")?;
    let found = dockerfile.lines().find_map(|it| it.strip_prefix(name));
    Ok(found.context(name.to_owned())?.trim().to_owned())
}

#[test]
fn the_build_gets_every_member_of_the_workspace() -> Result<()> {
    let (manifest, ignore) = (source::read("Cargo.toml")?, source::read(".dockerignore")?);
    let members = Regex::new(r"(?m)^members = (\[.*\])")?.captures(&manifest);
    let members: Vec<String> = serde_json::from_str(&members.context("no members")?[1])?;
    for member in members {
        let kept = format!("!{}", member.trim_end_matches("/*"));
        assert!(ignore.lines().any(|it| it == kept), "no {kept}");
    }
    Ok(())
}

#[test]
fn versions_are_those_of_the_workspace() -> Result<()> {
    let builder = format!("rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    assert!(instruction("FROM")?.starts_with(&builder));
    let toolchain = format!("RUSTUP_TOOLCHAIN: \"{}\"", env!("CARGO_PKG_RUST_VERSION"));
    for name in ["test", "release"] {
        let workflow = source::read(&format!(".github/workflows/{name}.yaml"))?;
        assert!(
            workflow.contains(&builder) && workflow.contains(&toolchain),
            "{name}"
        );
    }

    let chart = source::documents(&source::read("deploy/chart/Chart.yaml")?)?;
    for key in ["version", "appVersion"] {
        assert_eq!(chart[0][key].text(), env!("CARGO_PKG_VERSION"), "{key}");
    }
    Ok(())
}
