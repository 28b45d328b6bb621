"""What the worker gives a unit to work with."""

import heapq
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import itemgetter

from prometheus_client import Gauge

from stream_engine.core.errors import EngineError
from stream_engine.core.settings import Settings
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.connection import BrokerTroubleError
from stream_engine.kafka.history import History
from stream_engine.kafka.layout import Layout, UnitId
from stream_engine.kafka.metrics import Metrics
from stream_engine.kafka.units.work_thread import WorkThread

log = logging.getLogger(__name__)

POLL_S = 0.5
"""The longest that a unit waits for input before it looks at its timers and at `stopping`."""
DOUBT_S = 900
"""A loss that is seen twice within this time is real."""
COMMIT_WORK_S = 0.5
"""In a backfill, ticks share a transaction until they have taken this long."""
MAX_FLEET_SERIES = 50
"""Of one gauge and unit."""
MIN_FLEET_LAG = 10
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")


@dataclass
class UnitContext:
    unit: UnitId
    layout: Layout
    cluster: Cluster
    metrics: Metrics
    recover: bool
    history: History | None
    stopping: bool = False
    """Set by the worker: commit what is in hand, and return."""
    problem: str | None = "starting"
    """Why `/readyz` is false."""
    thread: WorkThread = field(init=False)
    _doubted_s: dict[str, float] = field(default_factory=dict)
    _series: dict[Gauge, set[tuple[str, ...]]] = field(default_factory=lambda: defaultdict(set))

    def __post_init__(self) -> None:
        self.thread = WorkThread(self.metrics.cpu.labels(str(self.unit)).inc)

    @property
    def settings(self) -> Settings:
        return self.layout.settings

    def accept_loss(self, cause: str, remedy: str) -> None:
        """Stops the worker, unless the operator has allowed the loss. Both are drastic, so the
        unit first restores and looks again."""
        doubt = cause.translate(_WITHOUT_DIGITS)  # Its offsets may have moved on meanwhile.
        if time.monotonic() - self._doubted_s.get(doubt, -float("inf")) > DOUBT_S:
            self._doubted_s[doubt] = time.monotonic()
            raise BrokerTroubleError(f"{cause}.")
        if not self.recover:
            raise EngineError(
                f"Unit {self.unit}: {cause}. Run once with --recover to {remedy}, or start afresh "
                "under another `name`."
            )
        log.warning("Unit %s: %s. Recovering: will %s.", self.unit, cause, remedy)

    def show(self, gauge: Gauge, value: float | None, *labels: str) -> None:
        """Set this unit's series of the gauge, which lasts as long as the worker has the unit."""
        if value is not None:
            self._series[gauge].add(labels)
            gauge.labels(str(self.unit), *labels).set(value)

    def show_only(self, gauge: Gauge, values: Mapping[str, float]) -> None:
        """By the gauge's last label. This unit's other series of it are removed."""
        for labels in [each for each in self._series[gauge] if each[-1] not in values]:
            self._series[gauge].remove(labels)
            gauge.remove(str(self.unit), *labels)
        for label, value in values.items():
            self.show(gauge, value, label)

    def show_highest(self, gauge: Gauge, by_fleet: Mapping[str, float]) -> None:
        highest = heapq.nlargest(MAX_FLEET_SERIES, by_fleet.items(), key=itemgetter(1))
        self.show_only(gauge, dict(highest))

    def show_backlogs(self, by_fleet: Mapping[str, int]) -> None:
        behind = {name: lag for name, lag in by_fleet.items() if name and lag >= MIN_FLEET_LAG}
        self.show_highest(self.metrics.fleet_lag, behind)

    def count_limits(self, now: Counter[str], before: Counter[str]) -> None:
        for limit, count in (now - before).items():
            self.metrics.limits_hit.labels(limit).inc(count)

    def close(self) -> None:
        self.thread.close()
        self.metrics.cpu.remove(str(self.unit))
        for gauge, series in self._series.items():
            for labels in series:
                gauge.remove(str(self.unit), *labels)
