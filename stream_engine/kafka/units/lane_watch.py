"""Tells the operator how a lane's fleets are doing, in the log and in metrics."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.times import NO_TIME, US_PER_S, iso_time
from stream_engine.kafka.metrics import FLEET_STATES
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.logs import Log
from stream_engine.kafka.storage.tick_log import Phase
from stream_engine.kafka.units.context import UnitContext
from stream_engine.kafka.units.fleet_ticks import FleetTicks, Output
from stream_engine.kafka.units.health_watch import HealthWatch
from stream_engine.kafka.units.reject_watch import REMINDER_S, LateLog, some_of
from stream_engine.kafka.units.stall_watch import StallWatch

log = logging.getLogger(__name__)

NEWS_S = 2
"""Fleets that come, fall silent or go within this time share a line of the log."""
_LATE_CAUSE = "Their ticks had closed. A device's clock may be wrong, or a supplier was silent."
_NEW = "New fleets: %s. The first tick of each may wait for input.idle_s."
_SILENT = "Fleets that are silent: %s."
_GONE = "Fleets that have gone, and are forgotten: %s."


class LaneWatch:
    def __init__(
        self, context: UnitContext, fleets: Mapping[str, FleetTicks], logs: Sequence[Log]
    ) -> None:
        self._context, self._fleets, self._logs = context, fleets, logs
        self._stalls, self._health = StallWatch(context), HealthWatch(context)
        self._late_log = LateLog(context.settings[KafkaSettings].input_topic, _LATE_CAUSE)
        self._counted: dict[str, tuple[Counter[str], Counter[str]]] = {}
        self._silent: set[str] = set()
        self._news: dict[str, list[str]] = {_NEW: [], _SILENT: [], _GONE: []}
        self._has_told_start = False
        self._told_s = self._told_limit_s = -float("inf")

    def adopt(self, fleet: FleetTicks, *, is_new: bool = False) -> None:
        self._counted[fleet.name] = _totals(fleet)
        if is_new:
            self._news[_NEW].append(fleet.name)

    def count(self, committed: Mapping[FleetTicks, Output]) -> None:
        context, metrics = self._context, self._context.metrics
        for fleet, output in committed.items():
            (outcomes, limits), before = _totals(fleet), self._counted[fleet.name]
            for outcome, count in (outcomes - before[0]).items():
                metrics.pings.labels(outcome).inc(count)
            context.count_limits(limits, before[1])
            self._counted[fleet.name] = outcomes, limits
            self._health.observe(fleet.name, fleet.merger.builder.monitor.take_recent())
            for seconds in output.tick_seconds:
                metrics.tick_seconds.labels("ticks").observe(seconds)
            self._tell_start(output)
            if fleet.name not in self._fleets:
                del self._counted[fleet.name]
                self._health.observe(fleet.name, {})
                self._news[_GONE].append(fleet.name)
        rejects = Rejects.concat([each for out in committed.values() for _, each in out.rejects])
        metrics.count_rejects(rejects)
        self._late_log.observe(rejects)
        self._tell_limit(rejects)
        self._health.show()

    async def check(self, names: Sequence[str]) -> None:
        offsets = [progress.offset for progress in self._fleets[""].merger.reported]
        await self._stalls.check([self._fleets[name] for name in names], offsets)
        if names == [""]:  # No fleet's trouble makes the worker unready for the others.
            is_warming_up = self._fleets[""].is_warming_up
            warming_up = "warming up from the history files" if is_warming_up else None
            self._context.problem = warming_up or self._stalls.problem_of(self._fleets[""])

    def show(self, names: Sequence[str]) -> None:
        context, metrics = self._context, self._context.metrics
        fleets = [self._fleets[name] for name in names]
        silent = {fleet.name for fleet in fleets if fleet.is_silent}
        ticks_s = [fleet.last_tick_s for fleet in fleets if fleet.last_tick_s is not None]
        context.show(metrics.waiting, sum(fleet.waiting for fleet in fleets))
        context.show(metrics.last_tick, max(ticks_s, default=None))
        context.show(metrics.objects, sum(fleet.objects for fleet in fleets) if ticks_s else None)
        context.show(metrics.silent, len(silent) == len(fleets))
        if "" in silent - self._silent:
            log.info("The feed is silent: every partition of the input is read and quiet.")
        self._news[_SILENT] += sorted(silent - self._silent - {""})
        self._silent = silent
        if names == [""] or time.monotonic() - self._told_s >= NEWS_S:
            self._told_s = time.monotonic()
            context.show(metrics.lag, sum(blocks.lag for blocks in self._logs))
            watermark_us = max((fleet.merger.watermark_us for fleet in fleets), default=NO_TIME)
            if watermark_us != NO_TIME:
                context.show(metrics.watermark, watermark_us / US_PER_S)
            if names != [""]:
                self._show_fleets(fleets)

    def _show_fleets(self, fleets: Sequence[FleetTicks]) -> None:
        context, metrics = self._context, self._context.metrics
        by_state: dict[str, dict[str, float]] = {state: {} for state in FLEET_STATES}
        for fleet in fleets:
            by_state[self._state_of(fleet)][fleet.name] = fleet.last_tick_s or 0
        for state, last_ticks_s in by_state.items():
            context.show(metrics.fleets, len(last_ticks_s), state)
        context.show_highest(metrics.silent_fleets, by_state["silent"])
        context.show_highest(metrics.stalled_fleets, by_state["stalled"])
        backlogs = Counter[str]()
        for blocks in self._logs:
            backlogs.update({name: blocks.backlog(name) for name in blocks.fleets})
        context.show_backlogs(backlogs)
        for line, names in self._news.items():
            if names:
                log.info(line, some_of(names))
                names.clear()

    def _state_of(self, fleet: FleetTicks) -> str:
        if self._stalls.problem_of(fleet):
            return "stalled"
        return "silent" if fleet.is_silent else "live" if fleet.is_live else "starting"

    def _tell_start(self, output: Output) -> None:
        live = (tick for _, tick, phase, _ in output.ticks if phase is Phase.LIVE)
        if not self._has_told_start and (first := next(live, None)):
            log.info("Closing ticks, from %s.", iso_time(first.time_s))
            self._has_told_start = True

    def _tell_limit(self, rejects: Rejects) -> None:
        refused = rejects.fleets[rejects.reason == Reason.TOO_MANY_FLEETS]
        if len(refused) and time.monotonic() - self._told_limit_s > REMINDER_S:
            self._told_limit_s = time.monotonic()
            log.warning(
                "Unit %s has %d fleets, and rejects the pings of further ones: %s. Check "
                "input.fleet, or lower kafka.forget_fleet_days.",
                self._context.unit,
                len(self._fleets) - 1,
                some_of(sorted({name.decode() for name in refused.tolist()})),
            )


def _totals(fleet: FleetTicks) -> tuple[Counter[str], Counter[str]]:
    """Of pings by outcome, and of limits hit."""
    builder = fleet.merger.builder
    return Counter(accepted=builder.accepted, duplicate=builder.duplicates), fleet.merger.limits_hit
