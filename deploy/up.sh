#!/bin/sh
# Starts everything in docker-compose.yml. The first run makes its secrets, in .env.
set -eu
cd "$(dirname "$0")/.."

umask 077
for name in MAP_TOKEN GRAFANA_PASSWORD \
    DATABASE_ADMIN_PASSWORD DATABASE_WRITER_PASSWORD DATABASE_READER_PASSWORD; do
    if ! grep -qs "^$name=" .env; then
        printf '\n%s=%s\n' "$name" "$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')" >>.env
    fi
done

docker compose up --build --wait "$@"
cat <<'END'
Map           http://127.0.0.1:9464  (MAP_TOKEN in .env)
Grafana       http://127.0.0.1:3000  (admin, and GRAFANA_PASSWORD in .env)
PostGIS       127.0.0.1:15432, database stream_engine  (stream_engine_reader, and DATABASE_READER_PASSWORD in .env)
Prometheus    http://127.0.0.1:9090
Alertmanager  http://127.0.0.1:9093
END
