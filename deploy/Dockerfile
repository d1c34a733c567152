# From the repository's root: docker build -t klplan -f deploy/Dockerfile .
FROM mambaorg/micromamba:2.9.0 AS micromamba

FROM debian:bookworm-slim AS build
WORKDIR /src
COPY deploy/install-packages deploy/packages.txt deploy/
RUN deploy/install-packages build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY deploy/install-toolchain deploy/
RUN deploy/install-toolchain /opt/toolchain
ENV PATH=/opt/toolchain/bin:$PATH
COPY CMakeLists.txt ./
COPY cmake cmake
COPY proto proto
COPY core core
COPY server server
COPY client client
RUN cmake -S . -B build -G Ninja \
    && cmake --build build --parallel "$(nproc)" \
    && cmake --install build --strip --component programs --prefix /staged

FROM debian:bookworm-slim
COPY deploy/install-packages deploy/packages.txt /tmp/deploy/
RUN /tmp/deploy/install-packages run \
    && apt-get clean \
    && rm -rf /tmp/deploy /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home klplan \
    && install --directory --owner klplan --mode 700 /data
COPY --from=build /staged /usr/local
COPY deploy/demo-robot /usr/local/bin/
COPY examples/pendulum /usr/local/share/klplan/pendulum
USER 10001
# Beyond loopback the server requires TLS and a token, which it makes at its first start.
ENV KLPLAN_LISTEN=0.0.0.0:50051 KLPLAN_DATA_DIR=/data KLPLAN_CREDENTIALS=/data/credentials.json
VOLUME /data
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=5s CMD ["klplan", "health"]
ENTRYPOINT ["klplan-server"]
