"""Tells the operator of the feed's faults, in the log and in a metric."""

import logging
import time
from collections import Counter
from collections.abc import Mapping

from stream_engine.core.health.faults import Fault, Sighting
from stream_engine.engine.diagnosis import diagnose
from stream_engine.kafka.units.context import UnitContext

log = logging.getLogger(__name__)

REMINDER_S = 1800


class HealthWatch:
    def __init__(self, context: UnitContext) -> None:
        self._context = context
        self._logged_s: dict[tuple[str, str], float] = {}
        self._objects: dict[str, dict[str, int]] = {}
        """By fleet and fault."""

    def observe(self, fleet: str, sightings: Mapping[Fault, Sighting]) -> None:
        self._objects.pop(fleet, None)
        for problem in diagnose(sightings, self._context.settings) if sightings else ():
            self._objects.setdefault(fleet, {})[problem.fault] = problem.objects
            if (fleet, problem.fault) not in self._logged_s:
                self._logged_s[fleet, problem.fault] = time.monotonic()
                whose = f"fleet {fleet}" if fleet else "feed"
                log.warning("The %s has the fault %s. %s", whose, problem.fault, problem)

    def show(self) -> None:
        objects, oldest_s = Counter[str](), time.monotonic() - REMINDER_S
        for own in self._objects.values():
            objects.update(own)
        for fault in set(Fault) - {Fault.SILENT_WHEN_PARKED}:
            self._context.show(self._context.metrics.faults, objects[fault], fault.value)
        self._logged_s = {key: at_s for key, at_s in self._logged_s.items() if at_s > oldest_s}
