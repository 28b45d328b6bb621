"""The exporter's Prometheus metrics."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

_PREFIX = "stream_engine_export_"


class ExportMetrics:
    def __init__(self, tables: Iterable[str]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.ready = Gauge(f"{_PREFIX}ready", "1 while /readyz succeeds", registry=registry)
        self.rows = Counter(f"{_PREFIX}rows", "Rows written", ["table"], registry=registry)
        self.skipped = Counter(f"{_PREFIX}skipped", "Records that gave no row", registry=registry)
        for table in tables:
            self.rows.labels(table)
