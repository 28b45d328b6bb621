"""What the worker gives a unit to work with."""

import logging
import time
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field

from prometheus_client import Gauge

from stream_engine.core.errors import EngineError
from stream_engine.core.settings import Settings
from stream_engine.feeds.files import FileFeed
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.connection import BrokerTroubleError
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
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")


@dataclass
class UnitContext:
    unit: UnitId
    layout: Layout
    cluster: Cluster
    metrics: Metrics
    recover: bool
    history: FileFeed | None
    stopping: bool = False
    """Set by the worker: commit what is in hand, and return."""
    problem: str | None = "starting"
    """Why `/readyz` is false."""
    thread: WorkThread = field(default_factory=WorkThread)
    _doubted_s: dict[str, float] = field(default_factory=dict)
    _series: set[tuple[Gauge, tuple[str, ...]]] = field(default_factory=set)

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
            self._series.add((gauge, labels))
            gauge.labels(str(self.unit), *labels).set(value)

    def hide_others(self, gauge: Gauge, kept: Container[str]) -> None:
        """Remove this unit's series of the gauge whose last label is not among those."""
        for series in [s for s in self._series if s[0] is gauge and s[1][-1] not in kept]:
            self._series.remove(series)
            gauge.remove(str(self.unit), *series[1])

    def count_limits(self, now: Counter[str], before: Counter[str]) -> None:
        for limit, count in (now - before).items():
            self.metrics.limits_hit.labels(limit).inc(count)

    def close(self) -> None:
        self.thread.close()
        for gauge, labels in self._series:
            gauge.remove(str(self.unit), *labels)
