//! Links jemalloc's settings into the program. Cargo's own configuration would be missing when
//! informerd is installed from a package or from git, and Rust exports no symbol without `unsafe`.

use std::env;

const SETTINGS: &str = "src/malloc_conf.c";

fn main() {
    println!("cargo::rerun-if-changed={SETTINGS}");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // In a library the linker would pass it over, since jemalloc has a weak default.
        for object in cc::Build::new().file(SETTINGS).compile_intermediates() {
            println!("cargo::rustc-link-arg={}", object.display());
        }
    }
}
