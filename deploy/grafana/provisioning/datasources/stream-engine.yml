apiVersion: 1
datasources:
  - name: Prometheus
    uid: stream-engine-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s
  - name: stream-engine
    uid: stream-engine-map
    type: yesoreyeram-infinity-datasource
    access: proxy
    url: http://worker:9464
    jsonData:
      auth_method: bearerToken
      allowedHosts: ["http://worker:9464"]
    secureJsonData:
      bearerToken: $MAP_TOKEN
  - name: PostGIS
    uid: stream-engine-postgis
    type: grafana-postgresql-datasource
    url: postgis:5432
    user: stream_engine_reader
    jsonData:
      database: stream_engine
      sslmode: disable
      postgresVersion: 1500
    secureJsonData:
      password: $DATABASE_READER_PASSWORD
