# The whole system on one machine, with a simulated feed. deploy/up.sh starts it: see docs/guides/deploy.md.
name: stream-engine

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  logging: { driver: local } # It rotates.

x-pipeline: &pipeline
  STREAM_ENGINE_KAFKA__BOOTSTRAP: kafka:19092
  STREAM_ENGINE_KAFKA__SHARDS: "2"

x-engine: &engine
  <<: *service
  build: { context: ., dockerfile: deploy/Dockerfile }
  init: true
  read_only: true
  tmpfs: [/tmp]
  stop_grace_period: 30s
  depends_on:
    kafka: { condition: service_healthy }

x-check: &check
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 1m

x-worker: &worker
  <<: *engine
  command: [run]
  environment:
    <<: *pipeline
    STREAM_ENGINE_HTTP__TOKEN: ${MAP_TOKEN:?run deploy/up.sh, or set it in .env}
  networks:
    default: { aliases: [worker] } # Grafana asks whichever one is running.
  healthcheck:
    <<: *check
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
    start_period: 10m # Some settings need kernels that the image lacks.

services:
  kafka:
    <<: *service
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, "--bootstrap-server=kafka:19092", --list]
      timeout: 30s

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:9464:9464"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:9465:9464"]

  alerts:
    <<: *engine
    command: [alerts]
    environment:
      <<: *pipeline
      STREAM_ENGINE_HTTP__PUBLIC_URL: ${MAP_URL:-http://127.0.0.1:9464/} # Alerts link to it.
      STREAM_ENGINE_ALERTS__HOOKS__ALERTMANAGER__TYPE: alertmanager
      STREAM_ENGINE_ALERTS__HOOKS__ALERTMANAGER__URL: http://alertmanager:9093
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9474/readyz')"]

  postgis:
    <<: *service
    build: deploy/postgis
    environment:
      POSTGRES_DB: stream_engine
      POSTGRES_PASSWORD: ${DATABASE_ADMIN_PASSWORD:?run deploy/up.sh, or set it in .env}
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
      DATABASE_WRITER_PASSWORD: ${DATABASE_WRITER_PASSWORD:?run deploy/up.sh, or set it in .env}
      DATABASE_READER_PASSWORD: ${DATABASE_READER_PASSWORD:?run deploy/up.sh, or set it in .env}
    ports: ["127.0.0.1:15432:5432"] # Many machines have a PostgreSQL of their own on 5432.
    volumes:
      - ./deploy/postgis/setup.sql:/docker-entrypoint-initdb.d/setup.sql:ro
      - postgis:/var/lib/postgresql/data
    healthcheck:
      <<: *check
      test: [CMD, pg_isready, --host=127.0.0.1] # It listens there only once it is set up.

  export:
    <<: *engine
    command: [export, --follow]
    depends_on:
      kafka: { condition: service_healthy }
      postgis: { condition: service_healthy }
    environment:
      <<: *pipeline
      STREAM_ENGINE_EXPORT__DATABASE_URL: postgresql://stream_engine_writer@postgis:5432/stream_engine
      PGPASSWORD: ${DATABASE_WRITER_PASSWORD:?run deploy/up.sh, or set it in .env}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9484/readyz')"]

  feed:
    <<: *engine
    command: [simulate]
    environment: *pipeline
    healthcheck:
      <<: *check
      test: [CMD, grep, -q, ":4A94 01 ", /proc/net/tcp] # It has a connection open to port 19092.

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./deploy/alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/up.sh, or set it in .env}
      GF_PLUGINS_PREINSTALL_SYNC: yesoreyeram-infinity-datasource@3.8.0
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/incidents.json
      DATABASE_READER_PASSWORD: ${DATABASE_READER_PASSWORD:?run deploy/up.sh, or set it in .env}
      MAP_TOKEN: ${MAP_TOKEN:?run deploy/up.sh, or set it in .env}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      start_period: 5m # The first start downloads the plugin.

volumes:
  kafka:
  postgis:
  prometheus:
  alertmanager:
  grafana:
