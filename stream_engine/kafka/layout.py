"""The pipeline's topics, and its units: one for each partition of the checkpoint topic."""

import logging
from dataclasses import dataclass
from typing import Literal, NamedTuple

from stream_engine.core.errors import EngineError, IncompatibleStateError
from stream_engine.core.rejects import PING_REJECTED
from stream_engine.core.settings import Settings
from stream_engine.engine.declarations import load_declarations
from stream_engine.kafka.client.cluster import Cluster, Topic
from stream_engine.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

Kind = Literal["ticks", "detector", "shard", "decode"]
KINDS: tuple[Kind, ...] = ("shard", "detector", "ticks", "decode")
"""Heaviest first."""

_MINUTE_MS = 60_000
_LOG_CONFIG = {"cleanup.policy": "delete", "retention.ms": str(7 * 1440 * _MINUTE_MS)}
_COMPACTED_CONFIG = {
    "cleanup.policy": "compact",
    # The newest segment is never compacted, so keep it small.
    "segment.bytes": str(64 << 20),
    "segment.ms": str(60 * _MINUTE_MS),
}
_MAP_CONFIG = _LOG_CONFIG | _COMPACTED_CONFIG | {"cleanup.policy": "compact,delete"}


class UnitId(NamedTuple):
    kind: Kind
    number: int
    checkpoint_partition: int

    def __str__(self) -> str:
        return f"{self.kind}-{self.number}" if self.kind in ("shard", "decode") else self.kind


@dataclass(frozen=True)
class Layout:
    settings: Settings

    @property
    def blocks(self) -> str:
        return self.topic("internal.blocks")

    @property
    def ticks(self) -> str:
        return self.topic("internal.ticks")

    @property
    def summaries(self) -> str:
        return self.topic("internal.summaries")

    @property
    def checkpoints(self) -> str:
        return self.topic("internal.checkpoints")

    @property
    def progress(self) -> str:
        return self.topic("internal.progress")

    @property
    def map(self) -> str:
        return self.topic("internal.map")

    @property
    def actions(self) -> str:
        return self.topic("actions")

    def actions_topic(self) -> Topic:
        """Compacted only, so that retention takes no zone."""
        return Topic(self.actions, 1, _COMPACTED_CONFIG)

    @property
    def members(self) -> str:
        return self.topic("internal.members")

    def members_topic(self) -> Topic:
        return Topic(self.members, 1, _MAP_CONFIG)

    def topic(self, suffix: str) -> str:
        return f"{self.settings.name}.{suffix}"

    def outputs(self) -> dict[str, int]:
        """The events' topics, with their partitions: one for each shard, if only shards write."""
        shards, counts = self.settings[KafkaSettings].shards, {PING_REJECTED.topic: 1}
        for declared in load_declarations(self.settings.analyzers):
            for event in declared.events:
                counts[event.topic] = counts.get(event.topic, shards) if declared.per_object else 1
        return counts

    def unit(self, partition: int) -> UnitId:
        """Decoders come last, because their number can grow."""
        shards = self.settings[KafkaSettings].shards
        if partition < 2:
            return UnitId("detector" if partition else "ticks", 0, partition)
        if partition < 2 + shards:
            return UnitId("shard", partition - 2, partition)
        return UnitId("decode", partition - 2 - shards, partition)

    async def create(self, cluster: Cluster) -> None:
        shards = self.settings[KafkaSettings].shards
        existing = await cluster.topic_names()
        if self.ticks in existing and self.checkpoints not in existing:
            raise EngineError(
                f"The topic {self.checkpoints} is gone, and with it the record of what was "
                "published. Start afresh under another `name`, or delete all "
                f"{self.topic('internal.*')} topics to publish everything again."
            )
        inputs = await create_input_topic(cluster, self.settings)
        await cluster.create_missing(
            [
                *self._topics_that_grow(inputs),
                Topic(self.summaries, shards, _LOG_CONFIG),
                Topic(self.ticks, 1, _LOG_CONFIG),
                Topic(self.progress, 1, _COMPACTED_CONFIG),
                Topic(self.map, 1, _MAP_CONFIG),
                self.actions_topic(),
                self.members_topic(),
                *(Topic(self.topic(name), count) for name, count in self.outputs().items()),
            ]
        )
        if (created_with := await cluster.partition_count(self.summaries)) != shards:
            raise IncompatibleStateError(
                f"This pipeline has kafka.shards = {created_with}, not {shards}. Set it back, or "
                "start afresh under another `name`."
            )

    async def grow(self, cluster: Cluster, inputs: int) -> None:
        """Make room for that many input partitions. The group then hands out the new units."""
        for topic in self._topics_that_grow(inputs):
            await cluster.grow(topic)

    def _topics_that_grow(self, inputs: int) -> list[Topic]:
        units = 2 + self.settings[KafkaSettings].shards + inputs
        return [
            Topic(self.blocks, inputs, _LOG_CONFIG),
            Topic(self.checkpoints, units, _COMPACTED_CONFIG),
        ]


async def create_input_topic(cluster: Cluster, settings: Settings) -> int:
    """If it is missing. Returns its number of partitions."""
    topic = Topic(settings[KafkaSettings].input_topic, settings[KafkaSettings].input_partitions)
    if await cluster.create_missing([topic]):
        log.info("Created the input topic %s with %d partitions.", topic.name, topic.partitions)
    return await cluster.partition_count(topic.name)
