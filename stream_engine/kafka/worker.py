"""The worker: a member of the consumer group, which runs the units that the group gives it.

The group only shares out the work. Correctness rests on the store: two workers that both think
they own a unit fence each other, and still publish each event once.
"""

import asyncio
import contextlib
import gc
import logging
from collections.abc import Collection
from typing import Any

from aiokafka import AIOKafkaConsumer

from stream_engine.core.settings import Settings
from stream_engine.feeds.files import FileFeed
from stream_engine.kafka.assignment import UnitAssignor
from stream_engine.kafka.client.cluster import Cluster, open_cluster
from stream_engine.kafka.client.connection import (
    BrokerTroubleError,
    client_options,
    close_clients,
    ignore_abandoned_sends,
    with_deadline,
)
from stream_engine.kafka.history import History
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.messages import EventSink
from stream_engine.kafka.metrics import Metrics
from stream_engine.kafka.name_conflicts import NameConflictGuard
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.action_log import ActionLog
from stream_engine.kafka.storage.checkpoints import open_store
from stream_engine.kafka.storage.map_reader import MapReader
from stream_engine.kafka.units.context import UnitContext
from stream_engine.kafka.units.decode import DecodeUnit
from stream_engine.kafka.units.detector import DetectorUnit
from stream_engine.kafka.units.shard import ShardUnit
from stream_engine.kafka.units.ticks import TicksUnit
from stream_engine.kafka.units.work_thread import WorkThread
from stream_engine.kafka.warm_up import warm_up
from stream_engine.web.access import NEEDS_TOKEN, is_loopback
from stream_engine.web.action_routes import action_routes
from stream_engine.web.routes import map_routes
from stream_engine.web.server import listen, monitoring_routes
from stream_engine.web.settings import HttpSettings

log = logging.getLogger(__name__)

STOP_TIMEOUT_S = 10
"""A unit that has not stopped by then is dropped, which is as safe as a crash."""
RETRY_S = 1
_MEMBERSHIP_RETRY_S = 0.2

_UNITS: dict[str, type[DecodeUnit | TicksUnit | ShardUnit | DetectorUnit]] = {
    "decode": DecodeUnit,
    "ticks": TicksUnit,
    "shard": ShardUnit,
    "detector": DetectorUnit,
}


class Worker:
    def __init__(
        self, settings: Settings, *, recover: bool = False, history: FileFeed | None = None
    ) -> None:
        self.metrics = Metrics()
        self.metrics.ready.set_function(lambda: not self.problems())
        self._settings, self._recover = settings, recover
        self._history = History(history) if history else None
        self._kafka, self._layout = settings[KafkaSettings], Layout(settings)
        self._wake_up = asyncio.Event()
        self._assignor = UnitAssignor(self._layout, self._wake_up.set)
        self._guard = NameConflictGuard(self._layout)
        self._units: dict[int, tuple[UnitContext, asyncio.Task[None]]] = {}
        self._problem: str | None = "connecting"
        self._stop = asyncio.Event()

    def stop(self) -> None:
        self._stop.set()
        self._wake_up.set()

    def problems(self) -> list[str]:
        """Why the worker is not ready."""
        units = [f"{each.unit}: {each.problem}" for each, _ in self._units.values() if each.problem]
        return [self._problem, *units] if self._problem else units

    async def run(self) -> None:
        """Until `stop`, or a fault that no retry can mend."""
        asyncio.get_running_loop().set_exception_handler(ignore_abandoned_sends)
        http, views = self._settings[HttpSettings], MapReader(self._layout)
        routes = monitoring_routes(self._settings, self.metrics.registry, self.problems)
        actions = ActionLog(self._layout)
        routes += map_routes(self._settings, views)
        routes += action_routes(self._settings, actions, views)
        async with listen(routes, http.host, http.port), open_cluster(self._kafka) as cluster:
            if http.secret is None and not is_loopback(http.host):
                log.info("The map is off. %s", NEEDS_TOKEN)
            with contextlib.suppress(BrokerTroubleError):  # It is checked again before joining.
                await self._guard.check(cluster)
            await self._layout.create(cluster)
            views.cluster = actions.cluster = cluster
            await self._compile()
            while not self._stop.is_set():
                try:
                    await self._be_member(cluster)
                except BrokerTroubleError as error:
                    if str(error) != self._problem:
                        log.warning("Will join the group again: %s", error)
                    self._problem = str(error)
                    await asyncio.sleep(RETRY_S)
        log.info("Stopped.")

    async def _compile(self) -> None:
        self._problem, thread = "compiling", WorkThread()
        log.info("Loading kernels. The first start on a machine compiles them.")
        compiling = asyncio.ensure_future(thread.run(warm_up, self._settings))
        await _until(self._stop, compiling)
        if self._history and self._settings.input.fleet:
            self._problem = "sorting the history files by fleet"
            await _until(self._stop, asyncio.ensure_future(thread.run(self._history.sort_by_fleet)))
        thread.close()
        gc.collect()
        gc.freeze()  # The modules and kernels are here to stay, so no later sweep need visit them.
        self._problem = "joining the group"

    async def _be_member(self, cluster: Cluster) -> None:
        await self._guard.check(cluster)
        self._assignor.owned = None
        session_ms = int(self._kafka.session_timeout_s * 1000)
        consumer = AIOKafkaConsumer(
            **client_options(self._kafka),
            client_id=self._guard.client_id,
            group_id=self._settings.name,
            partition_assignment_strategy=[self._assignor],
            enable_auto_commit=False,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, 1000),
            request_timeout_ms=session_ms + 30_000,
            # The units do the reading. This consumer only holds the membership.
            max_poll_interval_ms=1 << 60,
            consumer_timeout_ms=5000,
            metadata_max_age_ms=5000,
        )
        try:
            async with with_deadline("connect"):
                await consumer.start()
            consumer.subscribe([self._layout.checkpoints])
            await self._follow_group(consumer, cluster)
        finally:
            self._problem = self._problem or "leaving the group"
            await self._stop_units(list(self._units))
            await close_clients(consumer.stop())

    async def _follow_group(self, consumer: Any, cluster: Cluster) -> None:
        polling = asyncio.create_task(_poll_group(consumer))
        try:
            while not self._stop.is_set():
                self._wake_up.clear()
                if (assigned := self._assignor.owned) is not None:
                    consumer.pause(*consumer.assignment() - consumer.paused())
                    await self._run_assigned(assigned, cluster)
                    self._problem = None
                await _until(self._wake_up, polling, *(task for _, task in self._units.values()))
        finally:
            polling.cancel()

    async def _run_assigned(self, assigned: Collection[int], cluster: Cluster) -> None:
        if set(assigned) == set(self._units) and not self._problem:
            return
        lost = self._units.keys() - assigned
        for partition in set(assigned) - self._units.keys():
            unit = self._layout.unit(partition)
            context = UnitContext(
                unit, self._layout, cluster, self.metrics, self._recover, self._history
            )
            self.metrics.units.labels(unit.kind).inc()
            self._units[partition] = context, asyncio.create_task(self._keep_running(context))
        await self._stop_units(lost)
        units = sorted(context.unit for context, _ in self._units.values())
        log.info("Units: %s.", ", ".join(map(str, units)) or "none, standing by")

    async def _stop_units(self, partitions: Collection[int]) -> None:
        if not (units := [self._units.pop(partition) for partition in partitions]):
            return
        for context, _ in units:
            context.stopping = True
        tasks = [task for _, task in units]
        for task in (await asyncio.wait(tasks, timeout=STOP_TIMEOUT_S))[1]:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for context, _ in units:
            context.close()
            self.metrics.units.labels(context.unit.kind).dec()

    async def _keep_running(self, context: UnitContext) -> None:
        last_trouble = None
        while not context.stopping:
            try:
                if await self._guard.may_run_units(context.cluster):
                    await self._run_unit(context)
                else:
                    context.problem = "waiting for the group"
                    await asyncio.sleep(_MEMBERSHIP_RETRY_S)
            except BrokerTroubleError as error:
                if not context.stopping and (context.problem is None or str(error) != last_trouble):
                    log.warning("Unit %s will restore and retry: %s", context.unit, error)
                context.problem = last_trouble = str(error)
                await asyncio.sleep(RETRY_S)

    async def _run_unit(self, context: UnitContext) -> None:
        async with open_store(context) as store:
            context.problem = "restoring"
            gc.collect()  # The traceback of a failed attempt holds that attempt's state.
            await store.load()
            if store.cursor:
                self.metrics.restores.labels(context.unit.kind).inc()
            sink = await EventSink.find(context.layout, context.cluster, context.unit.lane)
            await _UNITS[context.unit.kind](context, store, sink).run()


async def _until(event: asyncio.Event, *tasks: "asyncio.Future[Any]") -> None:
    """Wait for the event, or for a task to end. A task's error is raised."""
    waiting = asyncio.ensure_future(event.wait())
    done, _ = await asyncio.wait([waiting, *tasks], return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    for task in done:
        task.result()


async def _poll_group(consumer: Any) -> None:
    """aiokafka reports the group's errors only to a poll."""
    while True:
        async with with_deadline("keep the group membership"):
            await consumer.getmany(timeout_ms=5000)
