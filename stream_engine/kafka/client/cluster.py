"""Topics and offsets: what is asked of the cluster rather than of one partition's records."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic

from stream_engine.core.errors import EngineError
from stream_engine.kafka.client.connection import (
    check_connection,
    client_options,
    close_clients,
    with_deadline,
)
from stream_engine.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

MAX_REPLICAS = 3
STALE_LEADER_S = 3
"""How long a leader that was replaced is given to find that out."""
METADATA_ATTEMPTS = 5

_OMISSIONS = ((), ("segment.ms",), ("segment.bytes",), ("segment.ms", "segment.bytes"))
"""What to leave out of a topic's config, in turn. These only make compaction come sooner."""
_CONFIG_REFUSALS = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    config: Mapping[str, str] = field(default_factory=dict)


class Cluster:
    """Every call raises `BrokerTroubleError` rather than wait for long."""

    def __init__(self, admin: Any, consumer: Any, uncommitted_consumer: Any) -> None:
        self._admin = admin
        self._consumer = consumer
        self._uncommitted_consumer = uncommitted_consumer

    async def topic_names(self) -> set[str]:
        async with with_deadline("list the topics"):
            return {described["topic"] for described in await self._describe(None)}

    async def partition_count(self, topic: str) -> int:
        """The topic must exist: asking about another can make the broker create it."""
        async with with_deadline(f"describe {topic}"):
            (described,) = await self._describe([topic])
            if described["error_code"]:
                raise errors.for_code(described["error_code"])(topic)
            return len(described["partitions"])

    async def create_missing(self, topics: Sequence[Topic]) -> list[Topic]:
        """Returns those that were missing. Topics that exist are left as they are."""
        existing = await self.topic_names()
        missing = [topic for topic in topics if topic.name not in existing]
        if not missing:
            return []
        min_replicas = min(await self._known_broker_count(), MAX_REPLICAS)
        for topic in missing:
            async with with_deadline(f"create the topic {topic.name}"):
                await self._create(topic, min_replicas)
        async with with_deadline("create topics"):
            while {topic.name for topic in missing} - await self.topic_names():  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        return missing

    async def _create(self, topic: Topic, min_replicas: int) -> None:
        """It asks for `MAX_REPLICAS` first, since only the controller knows of every broker, and
        can place a replica on one that is down."""
        replicas, omissions = MAX_REPLICAS, [o for o in _OMISSIONS if set(o) <= set(topic.config)]
        while True:
            config = {key: text for key, text in topic.config.items() if key not in omissions[0]}
            request = NewTopic(topic.name, topic.partitions, replicas, None, config)
            ((_, code, message),) = (await self._admin.create_topics([request])).topic_errors
            error = errors.for_code(code)
            if not code or error is errors.TopicAlreadyExistsError:
                break
            if error is errors.InvalidReplicationFactorError and replicas > min_replicas:
                replicas -= 1
            elif error in _CONFIG_REFUSALS and len(omissions) > 1:
                del omissions[0]
            else:
                raise _refusal(topic.name, error, message)
        if omissions[0]:
            log.info(
                "Created %s without %s, which Kafka refused.",
                topic.name,
                " and ".join(omissions[0]),
            )

    async def _known_broker_count(self) -> int:
        """Those that are up, and those that hold a replica. Some clusters refuse to place a new
        replica on a broker that is down, and that must not pass for a smaller cluster."""
        async with with_deadline("describe the cluster"):
            topics = await self._describe(None)
            brokers = {b["node_id"] for b in (await self._admin.describe_cluster())["brokers"]}
        partitions = (partition for topic in topics for partition in topic["partitions"])
        return len(brokers.union(*(partition["replicas"] for partition in partitions)))

    async def _describe(self, topics: list[str] | None) -> Any:
        """Each attempt asks a random broker. One may be down, or hang up on an expired login."""
        for _ in range(METADATA_ATTEMPTS - 1):
            with contextlib.suppress(errors.KafkaConnectionError, errors.NodeNotReadyError):
                return await self._admin.describe_topics(topics)
        return await self._admin.describe_topics(topics)

    async def grow(self, topic: Topic) -> None:
        """Give the topic at least its number of partitions."""
        if await self.partition_count(topic.name) >= topic.partitions:
            return
        async with with_deadline(f"add partitions to {topic.name}"):
            # The error means that another worker was quicker.
            with contextlib.suppress(errors.InvalidPartitionsError):
                await self._admin.create_partitions({topic.name: NewPartitions(topic.partitions)})
            while await self.partition_count(topic.name) < topic.partitions:  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    async def offset_range(self, topic: str, partition: int, reached: int = 0) -> range:
        """From the oldest record kept to the end of the committed ones.

        `reached` is an offset that the partition is known to have come to. An earlier end is
        doubted for a while, since a leader that was replaced during a pause gives an old one.
        """
        place = TopicPartition(topic, partition)
        async with with_deadline(f"find the offsets of {topic}"):
            start = (await self._consumer.beginning_offsets([place]))[place]
        end = (await self.end_offsets(topic, [partition]))[partition]
        deadline_s = time.monotonic() + STALE_LEADER_S
        while end < reached and time.monotonic() < deadline_s:
            await asyncio.sleep(0.1)
            end = (await self.end_offsets(topic, [partition]))[partition]
        return range(start, end)

    async def offset_at(self, topic: str, partition: int, written_ms: int) -> int | None:
        """Of the first record that was written at or after that time, by the wall clock."""
        place = TopicPartition(topic, partition)
        async with with_deadline(f"find the offsets of {topic}"):
            found = (await self._consumer.offsets_for_times({place: written_ms}))[place]
        return None if found is None else int(found.offset)

    async def end_offsets(
        self, topic: str, partitions: Iterable[int], *, committed: bool = True
    ) -> dict[int, int]:
        """The committed records end where the oldest open transaction begins."""
        places = [TopicPartition(topic, partition) for partition in partitions]
        consumer = self._consumer if committed else self._uncommitted_consumer
        async with with_deadline(f"find the end of {topic}"):
            ends = await consumer.end_offsets(places)
        return {place.partition: offset for place, offset in ends.items()}

    async def is_member(self, group: str, client_id: str) -> bool:
        """Whether the group is settled, with that client in it."""
        is_settled, members = await self.members(group)
        return is_settled and client_id in members

    async def members(self, group: str) -> tuple[bool, set[str]]:
        """Whether the group is settled, and its members' client ids."""
        async with with_deadline(f"describe the group {group}"):
            (response,) = await self._admin.describe_consumer_groups([group])
            (described,) = response.to_object()["groups"]
            if described["error_code"]:
                raise errors.for_code(described["error_code"])(group)
        members = {member["client_id"] for member in described["members"]}
        return described["state"] == "Stable", members


@contextlib.asynccontextmanager
async def open_cluster(kafka: KafkaSettings) -> AsyncIterator[Cluster]:
    await check_connection(kafka)
    options = client_options(kafka)
    admin = AIOKafkaAdminClient(**options)
    consumer = AIOKafkaConsumer(**options, isolation_level="read_committed")
    uncommitted_consumer = AIOKafkaConsumer(**options)
    try:
        async with with_deadline("connect"):
            await admin.start()
            await consumer.start()
            await uncommitted_consumer.start()
        yield Cluster(admin, consumer, uncommitted_consumer)
    finally:
        await close_clients(admin.close(), consumer.stop(), uncommitted_consumer.stop())


def _refusal(topic: str, error: Any, message: str | None) -> Any:
    if error.retriable:
        return error(topic)
    remedy = "Allow it"
    if error is errors.InvalidReplicationFactorError:
        remedy = "Try again when its brokers are up"
    return EngineError(
        f"Kafka would not create the topic {topic}: {(message or error.__name__).rstrip('.')}. "
        f"{remedy}, or create the topics that docs/guides/operations.md lists."
    )
