# The image of scripts/image, for machines on which that script doesn't run.
# From the root of the repository: docker build --file deploy/Dockerfile --tag informerd .

# It has Python, and the C compiler and make that aws-lc, jemalloc and zstd need.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    scripts/image --output /image \
    && mkdir /image/root \
    && tar --extract --file /image/root.tar --directory /image/root

FROM scratch
COPY --from=build /image/root /
# A number, since the kubelet can't tell from a name that the user isn't root.
USER 65532:65532
ENV PATH=/usr/local/bin
ENTRYPOINT ["informerd"]
CMD ["serve"]
