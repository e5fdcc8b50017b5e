#!/bin/sh
# Links a static debug build of informerd from the dependencies that the tests were built with.
#
#   build-static.sh TARGET-FOLDER OUTPUT
#
# `cargo rustc`, which scripts/image uses, takes one package. That would give the dependencies other
# features, and compile them again. So this builds the workspace, as cargo's wrapper of rustc.
set -eu

if [ -n "${AS_RUSTC_WRAPPER:-}" ]; then
  [ "${CARGO_BIN_NAME:-}" != informerd ] || set -- "$@" -C target-feature=+crt-static
  exec "$@"
fi

cd "$(dirname "$0")/../../.."
# `cargo test` sets these, and a build script that watches one would run again.
for name in $(env | grep -oE '^CARGO_(PKG|MANIFEST)_[A-Z_]+'); do unset "$name"; done

# The profile sets this binary apart from the usual one, and the example brings the dev-dependencies.
RUSTC_WRAPPER=$0 AS_RUSTC_WRAPPER=1 CARGO_BUILD_BUILD_DIR=$1 \
  cargo build --locked --workspace --bin informerd --example demo --target-dir "$1/static" \
  --config 'profile.dev.package.informerd.strip="symbols"'
cp "$1/static/debug/informerd" "$2"
