-- Prepares a database for `export --follow`. A superuser runs it once, with psql 15 or later.
\getenv writer_password DATABASE_WRITER_PASSWORD
\getenv reader_password DATABASE_READER_PASSWORD

CREATE EXTENSION IF NOT EXISTS postgis;

CREATE ROLE stream_engine_writer LOGIN PASSWORD :'writer_password';
CREATE SCHEMA stream_engine AUTHORIZATION stream_engine_writer;
CREATE SCHEMA stream_engine_internal AUTHORIZATION stream_engine_writer;

-- For Grafana and QGIS. It may read the events' tables, and nothing else.
CREATE ROLE stream_engine_reader LOGIN PASSWORD :'reader_password';
ALTER ROLE stream_engine_reader SET statement_timeout = '1min';
GRANT USAGE ON SCHEMA stream_engine TO stream_engine_reader;
ALTER DEFAULT PRIVILEGES FOR ROLE stream_engine_writer IN SCHEMA stream_engine
    GRANT SELECT ON TABLES TO stream_engine_reader;
