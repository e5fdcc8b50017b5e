name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      image: rust:1.95-bookworm
      # The tests of the manifests make mount namespaces.
      options: --init --privileged
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install what scripts/tools doesn't fetch
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends python3-venv
          rustup component add clippy rustfmt
      - uses: actions/cache@v6
        with:
          path: |
            ~/.cache/informerd
            /usr/local/cargo/registry
            target
          key: test-${{ hashFiles('Cargo.lock', 'scripts/tools') }}
      - run: scripts/test --all-versions

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: docker build --file deploy/Dockerfile --tag informerd .
      - run: docker run --rm --read-only informerd --version

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo run --locked --package informerd -- --version
      - run: plutil -lint deploy/laptop/informerd.plist
