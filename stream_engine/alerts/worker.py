"""The Faust application. Its group picks the one worker that is in charge, its agent takes that
worker's records into the state, and its timer pages. None of them waits for a hook."""

import asyncio
import contextlib
import logging
import tempfile
import time
import uuid
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from stream_engine.alerts.faust_app import new_app, stop_app
from stream_engine.alerts.intake import Intake
from stream_engine.alerts.journal import Journal, KafkaNames
from stream_engine.alerts.leader import LeaderSession
from stream_engine.alerts.metrics import AlertMetrics
from stream_engine.alerts.settings import AlertSettings
from stream_engine.core.errors import EngineError
from stream_engine.core.settings import Settings
from stream_engine.kafka.client.cluster import Cluster, open_cluster
from stream_engine.kafka.client.connection import BrokerTroubleError, ignore_abandoned_sends
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.progress import upgrade_progress
from stream_engine.web.server import listen, monitoring_routes
from stream_engine.web.settings import HttpSettings

log = logging.getLogger(__name__)

REVIEW_S = 0.25
RETRY_S = 0.5
JOIN_TIMEOUT_S = 60
"""Beyond the session timeout. Faust waits in silence when the group refuses it."""


class _Fetched(NamedTuple):
    topic: str
    partition: int
    records: list[Any]
    taken: "asyncio.Future[None]"


class AlertWorker:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._kafka = settings, settings[KafkaSettings]
        self._names = KafkaNames(settings)
        self._metrics = AlertMetrics(settings[AlertSettings].hooks)
        self._metrics.ready.set_function(lambda: not self.problems())
        self._client_prefix = f"{self._names.group}.faust-"
        self._client_id = self._client_prefix + uuid.uuid4().hex[:12]
        self._problem: str | None = "joining the group"
        self._leading: asyncio.Task[None] | None = None
        self._session: LeaderSession | None = None
        self._failure: BaseException | None = None
        self._stop = asyncio.Event()

    def stop(self) -> None:
        self._stop.set()

    def problems(self) -> list[str]:
        """Why the worker is not ready. One that stands by is ready."""
        problem = self._session.problem if self._session else self._problem
        return [problem] if problem else []

    async def run(self) -> None:
        """Until `stop`, or a fault that no retry can mend."""
        asyncio.get_running_loop().set_exception_handler(ignore_abandoned_sends)
        routes = monitoring_routes(self._metrics.registry, self.problems)
        host, port = self._settings[HttpSettings].host, self._settings[AlertSettings].port
        async with listen(routes, host, port, "alerts.port"), open_cluster(self._kafka) as cluster:
            await cluster.create_missing(self._names.topics())
            with tempfile.TemporaryDirectory() as folder:
                app = self._build_app(cluster, folder)
                running = asyncio.create_task(self._run_app(app, cluster))
                running.add_done_callback(self._stop_if_failed)
                await self._stop.wait()
                running.cancel()
                await self._end_session()
                await stop_app(app, exit_status=1 if self._failure else 0)
        if self._failure:
            raise self._failure
        log.info("Stopped.")

    async def _run_app(self, app: Any, cluster: Cluster) -> None:
        await self._wait_for_other_protocols(cluster)
        refusal = EngineError(
            f"Kafka did not let this worker join the group {self._names.group}. Check that the "
            "brokers allow kafka.session_timeout_s, and that only alerts workers use the group."
        )
        self._join_deadline = asyncio.get_running_loop().call_later(
            self._kafka.session_timeout_s + JOIN_TIMEOUT_S, self._fail, refusal
        )
        await app.start()
        await app.wait_until_stopped()
        raise EngineError(f"The Kafka consumer failed: {app.crash_reason!r}.")

    async def _wait_for_other_protocols(self, cluster: Cluster) -> None:
        """Kafka lets nobody join a group whose members assign partitions in another way, as the
        workers of another release may. One of them is in charge until the last has left."""
        while True:
            with contextlib.suppress(BrokerTroubleError):
                _, members = await cluster.members(self._names.group)
                if all(member.startswith(self._client_prefix) for member in members):
                    self._problem = "joining the group"
                    return
                if self._problem:
                    self._stand_by()
            await asyncio.sleep(RETRY_S)

    def _build_app(self, cluster: Cluster, folder: str) -> Any:
        app = new_app(self._kafka, self._names.group, self._client_id, folder)
        self._channel = app.channel()

        async def take_records(stream: Any) -> None:
            async for fetched in stream:
                self._guard(self._take, fetched)

        async def hold_election(stream: Any) -> None:
            """Whoever is given partition 0 leads. Faust's own election would need a new topic."""
            async for _ in stream:
                pass

        async def review() -> None:
            self._guard(self._review)

        async def on_assigned(_: Any, assigned: Collection[Any], **__: Any) -> None:
            self._join_deadline.cancel()
            await self._end_session()
            if (self._names.progress, 0) not in assigned:
                self._stand_by()
            elif not self._stop.is_set():
                self._leading = asyncio.create_task(self._lead(cluster))
                self._leading.add_done_callback(self._stop_if_failed)

        async def on_revoked(*_: Any, **__: Any) -> None:
            await self._end_session()

        app.agent(self._channel)(take_records)
        app.agent(app.topic(self._names.progress, acks=False))(hold_election)
        app.timer(REVIEW_S)(review)
        app.on_partitions_assigned.connect(on_assigned)
        app.on_partitions_revoked.connect(on_revoked)
        return app

    async def _forward(self, topic: str, partition: int, records: list[Any]) -> None:
        """Faust empties its channels around a rebalance, so it repeats until they are taken."""
        fetched = _Fetched(topic, partition, records, asyncio.Future())
        try:
            while not fetched.taken.done():
                await self._channel.put(fetched)
                await asyncio.wait([fetched.taken], timeout=RETRY_S)
        finally:
            fetched.taken.cancel()  # No later session may take them.

    def _take(self, fetched: _Fetched) -> None:
        if self._session is None or fetched.taken.done():
            return
        policy = self._session.policy
        for record in fetched.records:
            message = record.value or b""
            if fetched.topic == self._names.progress:
                policy.take_progress(upgrade_progress(message), time.time())
            elif fetched.topic == self._names.incidents:
                policy.take_incident(fetched.partition, record.offset, message, time.time())
            else:
                topic = self._names.inputs[fetched.topic]
                policy.take_other(topic, fetched.partition, record.offset, message, time.time())
        fetched.taken.set_result(None)

    def _review(self) -> None:
        if session := self._session:
            session.policy.review(time.time(), is_at_end=session.intake.is_at_end)
        self._metrics.show(session.state if session else None)

    def _stand_by(self) -> None:
        self._problem = None
        log.info("Standing by: another alerts worker is in charge.")

    async def _lead(self, cluster: Cluster) -> None:
        self._problem = "restoring"
        intake = Intake(self._kafka, self._names, cluster, self._forward)
        journal = Journal(self._settings, cluster, self._client_id)
        async with contextlib.aclosing(journal):
            stored = await journal.load()
            self._session = LeaderSession(self._settings, stored, journal, intake, self._metrics)
            await self._session.run()

    async def _end_session(self) -> None:
        self._session, self._problem = None, "joining the group"
        if leading := self._leading:
            if not leading.cancelling():
                leading.cancel()
            await asyncio.wait([leading])

    def _guard(self, step: Callable[..., None], *arguments: Any) -> None:
        """Faust would restart the agent and go on without the records."""
        try:
            step(*arguments)
        except Exception as error:
            self._session = None
            self._fail(error)

    def _stop_if_failed(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._stop.set()
