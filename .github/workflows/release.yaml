# A tag such as v0.2.0 makes a release with binaries for Linux and macOS, the images and the chart,
# and pushes the images to the repository's own registry.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  linux:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # The binary that isn't static needs this glibc or a later one.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    permissions:
      contents: read
    defaults:
      run:
        shell: bash
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: cargo build --locked --release --package informerd
      - run: scripts/image --name "informerd:$ARCH"
      - name: Check that the tag is the binary's version
        run: test "$(target/image/informerd --version)" = "informerd ${GITHUB_REF_NAME#v}"
      - name: Pack both binaries and the image
        run: |
          mkdir dist
          name=dist/informerd-$GITHUB_REF_NAME-linux-$ARCH
          scripts/archive target/release/informerd "$name.tar.gz"
          scripts/archive --static target/image/informerd "$name-static.tar.gz"
          cp target/image/image.tar "$name-image.tar"
      - uses: actions/upload-artifact@v7
        with:
          name: dist-linux-${{ matrix.arch }}
          path: dist

  macos:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: macos-15-intel}
          - {arch: arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
    env:
      ARCH: ${{ matrix.arch }}
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked --release --package informerd
      - name: Pack the binary, and check that the tag is its version
        run: |
          mkdir dist
          archive=dist/informerd-$GITHUB_REF_NAME-darwin-$ARCH.tar.gz
          scripts/archive target/release/informerd "$archive"
          tar -xzf "$archive" informerd
          test "$(./informerd --version)" = "informerd ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v7
        with:
          name: dist-darwin-${{ matrix.arch }}
          path: dist

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - name: Push both images, under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "dist/informerd-$GITHUB_REF_NAME-linux-$arch-image.tar"
            docker tag "informerd:$arch" "$image-$arch"
            docker push "$image-$arch"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Pack the chart, pointed at that image
        run: |
          sed -i "s|^  repository: informerd$|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" deploy/chart/values.yaml
          helm package deploy/chart --destination dist
      - name: Make the release
        working-directory: dist
        run: |
          sha256sum -- informerd-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
