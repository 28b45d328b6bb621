"""Tells the operator of the feed's faults, in the log and in a metric."""

import logging
import time
from collections.abc import Mapping

from stream_engine.core.health.faults import Fault, Sighting
from stream_engine.engine.diagnosis import diagnose
from stream_engine.kafka.units.context import UnitContext

log = logging.getLogger(__name__)

REMINDER_S = 1800


class HealthWatch:
    def __init__(self, context: UnitContext) -> None:
        self._context = context
        self._logged_s: dict[str, float] = {}

    def observe(self, sightings: Mapping[Fault, Sighting]) -> None:
        context, now_s = self._context, time.monotonic()
        problems = {problem.fault: problem for problem in diagnose(sightings, context.settings)}
        for fault in set(Fault) - {Fault.SILENT_WHEN_PARKED}:
            objects = problems[fault].objects if fault in problems else 0
            context.show(context.metrics.faults, objects, fault.value)
        for name, problem in problems.items():
            if now_s - self._logged_s.get(name, -float("inf")) > REMINDER_S:
                self._logged_s[name] = now_s
                log.warning("The feed has the fault %s. %s", name, problem)
