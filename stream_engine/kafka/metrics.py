"""The worker's Prometheus metrics. Counters move only after a commit, so they count things once."""

from collections.abc import Sequence

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from stream_engine.analyzers.prediction.scores import Score
from stream_engine.core.arrays import Floats
from stream_engine.core.events import Events, count_by_name
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.kafka.layout import KINDS

FLEET_STATES = ("starting", "live", "silent", "stalled")
_TICK_BUCKETS_S = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter, gauge = self._counter, self._gauge
        self.received = counter("pings_received", "Pings read; an unreadable record counts as one")
        self.pings = counter("pings", "Pings by what became of them", "outcome")
        self.rejected = counter("pings_rejected", "Rejected pings", "reason")
        self.skipped = counter("records_skipped", "Tombstones, and records that hold no position")
        self.events = counter("events", "Events published", "type")
        self.limits_hit = counter("limits_hit", "Times that a limit cut work short", "limit")
        self.restores = counter("restores", "Times that a unit loaded its state", "kind")
        self.cpu = counter("unit_cpu_seconds", "CPU time of the unit's own thread", "unit")
        self._outcomes = counter("prediction_outcomes", "Predictions scored", "ticks")
        self._covered = counter("prediction_covered", "Those within their radius", "ticks")
        self._error = counter("prediction_error_meters", "Their summed error", "ticks", "predictor")
        self.incidents = gauge("incidents_open", "Incidents under way", "unit", "assessment")
        self.occupancy = gauge("zone_occupancy", "Open visits to the zone", "unit", "zone")
        self.capacity = gauge("zone_capacity", "The zone's capacity", "unit", "zone")
        self.ready = gauge("ready", "1 while /readyz succeeds")
        self.units = gauge("units", "Units that this worker owns", "kind")
        self.waiting = gauge("pings_waiting", "Pings whose tick has not closed", "unit")
        self.lag = gauge("consumer_lag_offsets", "Offsets that the unit has yet to read", "unit")
        self.watermark = gauge("watermark_timestamp_seconds", "Earlier pings are late", "unit")
        self.silent = gauge("feed_silent", "1 while every input partition is idle", "unit")
        self.fleets = gauge("fleets", "The fleets of a lane", "unit", "state")
        self.silent_fleets = gauge("fleet_silent_since_seconds", "Its last tick", "unit", "fleet")
        self.stalled_fleets = gauge("fleet_stalled_since_seconds", "Its last tick", "unit", "fleet")
        self.fleet_lag = gauge("fleet_lag_records", "Its blocks or ticks to do", "unit", "fleet")
        self.objects = gauge("objects", "Objects in the last snapshot", "unit")
        self.faults = gauge("feed_fault_objects", "Objects that a fault touches", "unit", "fault")
        self.last_tick = gauge("tick_timestamp_seconds", "The last tick committed", "unit")
        self.checkpoint_bytes = gauge("checkpoint_bytes", "The last checkpoint's size", "unit")
        self.checkpoint_time = gauge("checkpoint_timestamp_seconds", "When it was made", "unit")
        self.tick_seconds = Histogram(
            "stream_engine_tick_seconds",
            "Time spent computing one tick",
            ["kind"],
            registry=self.registry,
            buckets=_TICK_BUCKETS_S,
        )
        for outcome in ("accepted", "duplicate", "rejected"):
            self.pings.labels(outcome)
        for reason in Reason:
            self.rejected.labels(reason.label)
        for kind in KINDS:
            self.restores.labels(kind)
            self.units.labels(kind)

    def count_rejects(self, rejects: Rejects) -> None:
        self.pings.labels("rejected").inc(len(rejects))
        for reason, count in rejects.counts().items():
            self.rejected.labels(reason.label).inc(count)

    def count_events(self, events: Events) -> None:
        for name, count in count_by_name(events).items():
            self.events.labels(name).inc(count)

    def count_scores(self, scores: Sequence[Score], before: Sequence[Score]) -> None:
        """Both are means since the predictor's start. What they differ by is new."""
        earlier = {score.ticks: _sums(score) for score in before}
        for score in scores:
            series = (
                self._outcomes.labels(score.ticks),
                self._covered.labels(score.ticks),
                self._error.labels(score.ticks, "engine"),
                self._error.labels(score.ticks, "constant_velocity"),
            )
            added = (_sums(score) - earlier.get(score.ticks, 0)).clip(min=0)
            for counter, amount in zip(series, added.tolist(), strict=True):
                counter.inc(amount)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"stream_engine_{name}", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"stream_engine_{name}", meaning, labels, registry=self.registry)


def _sums(score: Score) -> Floats:
    means = (1, score.coverage, score.error_m, score.constant_velocity_error_m)
    return np.array([mean * score.outcomes for mean in means])
