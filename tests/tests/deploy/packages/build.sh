#!/usr/bin/env bash
# Builds informerd and an example of the library from the packages that `cargo package` makes.
#
#   build.sh TARGET-FOLDER OUTPUT    OUTPUT is outside the checkout, and gets debug/informerd
#
# The dependencies come compiled from TARGET-FOLDER. That works only if they have the features that
# they had there, so the tests and the benchmark are members here too, though neither is built.
set -euo pipefail
root=$(cd "$(dirname "$0")/../../../.." && pwd)
target=$1 output=$2

cd "$root"
cargo package --quiet --locked --allow-dirty --no-verify --target-dir "$output"

cd "$output"
cp -R "$root"/{Cargo.lock,.cargo,tests,benches} .
# Under crates/, a package would take the place of the checkout's crate in TARGET-FOLDER.
sed -e 's|path = "crates/[a-z]*", ||; s|crates/\*|unpacked/*|' "$root/Cargo.toml" >Cargo.toml
echo '[patch.crates-io]' >>Cargo.toml
for package in package/*.crate; do
  name=${package##*/} name=${name%-*}
  mkdir -p "unpacked/$name"
  # A package's files all have one old date, at which cargo would take an earlier build as current.
  tar --extract --touch --strip-components 1 --file "$package" --directory "unpacked/$name"
  echo "$name = { path = \"unpacked/$name\" }" >>Cargo.toml
done

CARGO_BUILD_BUILD_DIR=$target CARGO_INCREMENTAL=0 \
  cargo build --offline --workspace --bin informerd --example demands --target-dir .
