# There are two ways to build the same image, which holds one static binary and no operating system:
#   docker/build-image    on Linux, with the local Rust toolchain; it pulls nothing
#   docker build .        anywhere, from source; it pulls a Rust image

FROM scratch AS base
# A new volume gets the owner of the directory that it is mounted on, so these directories must
# belong to the node's user.
COPY --chown=65532:65532 docker/volume/ /secret/
COPY --chown=65532:65532 docker/volume/ /data/
COPY --chown=65532:65532 docker/volume/ /store/
COPY docker/routers.conf /routers.conf
USER 65532:65532
# SQLite needs a folder for temporary files, and the root file system may be read-only.
ENV SQLITE_TMPDIR=/store
ENV AIRSIDE__REMOTE__BIND=0.0.0.0:2551 AIRSIDE__HTTP__BIND=0.0.0.0:8558
EXPOSE 2551/udp 8558/tcp
HEALTHCHECK --interval=2s --timeout=2s --start-period=10s CMD ["/airside", "health"]
ENTRYPOINT ["/airside"]
CMD ["run"]

FROM base AS prebuilt
COPY docker/airside /airside

FROM rust:1.95 AS build
WORKDIR /source
COPY . .
RUN docker/build-binary

FROM base AS source
COPY --from=build /source/docker/airside /airside
