"""A Faust application whose group picks the one worker that is in charge. That worker has a
session, and its agent hands the session the committed records."""

import asyncio
import contextlib
import logging
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from prometheus_client import CollectorRegistry

from stream_engine.core.errors import EngineError
from stream_engine.core.settings import Settings
from stream_engine.kafka.client.cluster import Cluster, Topic, open_cluster
from stream_engine.kafka.client.connection import BrokerTroubleError, ignore_abandoned_sends
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.subscriber.faust_app import new_app, stop_app
from stream_engine.kafka.subscriber.intake import Intake
from stream_engine.web.server import listen, monitoring_routes
from stream_engine.web.settings import HttpSettings

log = logging.getLogger(__name__)

RETRY_S = 0.5
JOIN_TIMEOUT_S = 60
"""Beyond the session timeout. Faust waits in silence when the group refuses it."""


class _Fetched(NamedTuple):
    topic: str
    partition: int
    records: list[Any]
    taken: "asyncio.Future[None]"


class Session(Protocol):
    @property
    def problem(self) -> str | None: ...

    async def take(self, topic: str, partition: int, records: list[Any]) -> None: ...


OwnSession = TypeVar("OwnSession", bound=Session)


class SubscriberWorker(ABC, Generic[OwnSession]):
    role: ClassVar[str]
    """The name of its command and of its settings, and the end of its group's name."""

    def __init__(
        self,
        settings: Settings,
        topics: Sequence[Topic],
        registry: CollectorRegistry,
        port: int,
        group_ending: str = "",
    ) -> None:
        """It creates the topics that are missing. The group shares out the first one."""
        self._settings, self._kafka = settings, settings[KafkaSettings]
        self._topics, self._registry, self._port = topics, registry, port
        self._group = f"{settings.name}.{self.role}{group_ending}"
        self._client_prefix = f"{self._group}.faust-"
        self._client_id = self._client_prefix + uuid.uuid4().hex[:12]
        self._problem: str | None = "joining the group"
        self._leading: asyncio.Task[None] | None = None
        self._session: OwnSession | None = None
        self._failure: BaseException | None = None
        self._stop = asyncio.Event()

    @abstractmethod
    async def _lead(self, cluster: Cluster, intake: Intake) -> None:
        """Sets `_session`, and runs the intake until it is cancelled."""

    async def _check_start(self) -> None:
        """Raises what should stop even a worker that would only stand by."""

    def stop(self) -> None:
        self._stop.set()

    def problems(self) -> list[str]:
        """Why the worker is not ready. One that stands by is ready."""
        problem = self._session.problem if self._session else self._problem
        return [problem] if problem else []

    async def run(self) -> None:
        """Until `stop`, or a fault that no retry can mend."""
        asyncio.get_running_loop().set_exception_handler(ignore_abandoned_sends)
        routes = monitoring_routes(self._settings, self._registry, self.problems)
        async with (
            listen(routes, self._settings[HttpSettings].host, self._port, f"{self.role}.port"),
            open_cluster(self._kafka) as cluster,
        ):
            await cluster.create_missing(self._topics)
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
        await self._check_start()
        await self._wait_for_other_protocols(cluster)
        refusal = EngineError(
            f"Kafka did not let this worker join the group {self._group}. Check that the "
            f"brokers allow kafka.session_timeout_s, and that only {self.role} workers use it."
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
                _, members = await cluster.members(self._group)
                if all(member.startswith(self._client_prefix) for member in members):
                    self._problem = "joining the group"
                    return
                if self._problem:
                    self._stand_by()
            await asyncio.sleep(RETRY_S)

    def _build_app(self, cluster: Cluster, folder: str) -> Any:
        app = new_app(self._kafka, self._group, self._client_id, folder)
        self._channel, election = app.channel(), self._topics[0].name

        async def take_records(stream: Any) -> None:
            async for fetched in stream:
                with self._guarded():
                    await self._take(fetched)

        async def hold_election(stream: Any) -> None:
            """Whoever is given partition 0 leads. Faust's own election would need a new topic."""
            async for _ in stream:
                pass

        async def on_assigned(_: Any, assigned: Collection[Any], **__: Any) -> None:
            self._join_deadline.cancel()
            await self._end_session()
            if (election, 0) not in assigned:
                self._stand_by()
            elif not self._stop.is_set():
                intake = Intake(self._kafka, cluster, self._forward)
                self._leading = asyncio.create_task(self._lead(cluster, intake))
                self._leading.add_done_callback(self._stop_if_failed)

        async def on_revoked(*_: Any, **__: Any) -> None:
            await self._end_session()

        app.agent(self._channel)(take_records)
        app.agent(app.topic(election, acks=False))(hold_election)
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

    async def _take(self, fetched: _Fetched) -> None:
        if self._session is None or fetched.taken.done():
            return
        await self._session.take(fetched.topic, fetched.partition, fetched.records)
        if not fetched.taken.done():
            fetched.taken.set_result(None)

    def _stand_by(self) -> None:
        self._problem = None
        log.info("Standing by: another %s worker is in charge.", self.role)

    async def _end_session(self) -> None:
        self._session, self._problem = None, "joining the group"
        if leading := self._leading:
            if not leading.cancelling():
                leading.cancel()
            await asyncio.wait([leading])

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Faust would restart the agent and go on without the records."""
        try:
            yield
        except Exception as error:
            self._session = None
            self._fail(error)

    def _stop_if_failed(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self._stop.set()
