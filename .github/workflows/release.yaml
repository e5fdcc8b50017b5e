# A tag such as v0.1.0 makes a release with binaries and the chart, and an image in the
# repository's own registry.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --file deploy/Dockerfile --tag informerd .
      - name: Check that the tag is the binary's version
        run: test "$(docker run --rm informerd --version)" = "informerd ${GITHUB_REF_NAME#v}"
      - name: Pack the image's binary
        run: |
          docker cp "$(docker create informerd):/usr/local/bin/informerd" informerd
          tar -czf "informerd-$GITHUB_REF_NAME-linux-$ARCH.tar.gz" informerd LICENSE README.md
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.arch }}
          path: informerd-*.tar.gz
      - name: Push the image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker tag informerd "$image"
          docker push "$image"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          path: dist
          merge-multiple: true
      - name: Put both images under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Pack the chart, pointed at that image
        run: |
          sed -i "s|^  repository: informerd$|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" deploy/chart/values.yaml
          helm package deploy/chart --destination dist
      - name: Make the release
        working-directory: dist
        run: |
          sha256sum -- *gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
