# Build from the project's folder: docker build --file deploy/Dockerfile --tag stream-engine .
FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
ARG EXTRAS=alerts,avro,coasts,mqtt,postgis
WORKDIR /source
COPY LICENSE README.md pyproject.toml requirements.lock ./
COPY stream_engine stream_engine
RUN python -m venv /opt/stream-engine \
    && /opt/stream-engine/bin/pip install --no-cache-dir --constraint requirements.lock ".[${EXTRAS}]"

# Kernels are compiled for a class of processors, as the image may run on another than this one.
# On x86-64 that is the class which polars needs anyway.
FROM base AS for-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM base AS for-arm64
ENV NUMBA_CPU_NAME=generic

FROM for-${TARGETARCH}
RUN useradd --uid 10001 --user-group --no-create-home engine \
    && install --directory --owner engine --group engine /var/cache/stream-engine
COPY --from=build /opt/stream-engine /opt/stream-engine
ENV PATH=/opt/stream-engine/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/stream-engine \
    STREAM_ENGINE_HTTP__HOST=0.0.0.0
USER 10001:10001
RUN stream-engine compile --set convoy.enabled=true --set flock.enabled=true --set swarm.enabled=true
EXPOSE 9464 9474 9484
ENTRYPOINT ["stream-engine"]
CMD ["run"]
