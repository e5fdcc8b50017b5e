name: Test

on:
  push:
    branches: [main]
  pull_request:
  # Kubernetes has new releases even when this project has no new commits.
  schedule:
    - cron: "17 4 * * 1"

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
      # The tests run a node, in namespaces and cgroups that they make.
      options: --init --privileged
      # The node's containerd can't keep its overlays on the container's own.
      volumes: [/tmp]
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
      - name: Let this container have cgroups for the node
        # A cgroup with processes can't give controllers to its children.
        run: |
          cd /sys/fs/cgroup
          mkdir steps
          while read -r process <cgroup.procs; do echo "$process" >steps/cgroup.procs; done
          echo +cpu +cpuset +memory +pids >cgroup.subtree_control
      - run: scripts/test --all-versions

  newest-kubernetes:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: rust:1.95-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/cache@v6
        with:
          path: |
            /usr/local/cargo/registry
            target
          key: newest-${{ hashFiles('Cargo.lock') }}
      - name: Find the newest release
        run: |
          release=$(curl --fail --silent --show-error --location --retry 3 https://dl.k8s.io/release/stable.txt)
          echo "TESTBED_KUBERNETES=${release#v}" | tee --append "$GITHUB_ENV"
      - run: scripts/tools etcd kubectl kube-apiserver@1.34.3 "kube-apiserver@$TESTBED_KUBERNETES"
      - run: cargo build --locked --workspace --bins
      - run: >-
          cargo test --locked --workspace --test suite --
          api:: forms:: extensions:: properties:: callers:: newer::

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
