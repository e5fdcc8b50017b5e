# From the root of the repository: docker build --file deploy/Dockerfile --tag informerd .

# It has the C compiler and make, which aws-lc, jemalloc and zstd need.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release --package informerd \
    && strip -o /informerd target/release/informerd

# The builder's glibc, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /informerd /usr/local/bin/informerd
COPY LICENSE /usr/share/doc/informerd/LICENSE
# A number, since the kubelet can't tell from a name that the user isn't root.
USER 65532:65532
ENTRYPOINT ["informerd"]
CMD ["serve"]
