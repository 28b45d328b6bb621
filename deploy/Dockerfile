# Build from the project's folder: docker build --file deploy/Dockerfile --tag stream-engine .
FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
ARG EXTRAS=alerts,avro,coasts,mqtt,postgis
WORKDIR /source
COPY LICENSE README.md pyproject.toml requirements.lock ./
COPY stream_engine stream_engine
RUN python -m venv /opt/stream-engine \
    && /opt/stream-engine/bin/pip install --no-cache-dir --constraint requirements.lock ".[${EXTRAS}]"

FROM base
RUN useradd --uid 10001 --user-group --no-create-home engine \
    && install --directory --owner engine --group engine /var/cache/stream-engine
COPY --from=build /opt/stream-engine /opt/stream-engine
# Kernels are compiled at the first start, for the processor that runs them.
ENV PATH=/opt/stream-engine/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/stream-engine \
    STREAM_ENGINE_HTTP__HOST=0.0.0.0
VOLUME /var/cache/stream-engine
USER 10001:10001
EXPOSE 9464 9474 9484
ENTRYPOINT ["stream-engine"]
CMD ["run"]
