"""The pipeline's topics, and its units: one for each partition of the checkpoint topic.

Fleets are hashed to lanes. A lane has a ticks unit, a detector and `kafka.shards` shards.
"""

import hashlib
import logging
from dataclasses import dataclass
from typing import Literal, NamedTuple

from stream_engine.core.errors import EngineError, IncompatibleStateError, InputError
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
    lane: int = 0
    """A decoder serves all lanes, and writes its rejects as this one."""
    is_lane_named: bool = False

    def __str__(self) -> str:
        name = f"{self.kind}-{self.number}" if self.kind in ("shard", "decode") else self.kind
        return f"lane-{self.lane}.{name}" if self.is_lane_named else name


@dataclass(frozen=True)
class Layout:
    settings: Settings

    @property
    def lanes(self) -> int:
        return self.settings[KafkaSettings].lanes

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

    def lane_of(self, fleet: str) -> int:
        """Stored state depends on it, so it must never change."""
        return int.from_bytes(hashlib.sha256(fleet.encode()).digest()[:8]) % self.lanes

    def blocks_of(self, input_partition: int, lane: int) -> int:
        return input_partition * self.lanes + lane

    def summaries_of(self, lane: int) -> range:
        shards = self.settings[KafkaSettings].shards
        return range(lane * shards, (lane + 1) * shards)

    def outputs(self) -> dict[str, int]:
        """The events' topics, with their partitions: one for each lane, or for each of their
        shards if only shards write."""
        shards, counts = self.settings[KafkaSettings].shards, {PING_REJECTED.topic: 1}
        for declared in load_declarations(self.settings.analyzers):
            for event in declared.events:
                counts[event.topic] = counts.get(event.topic, shards) if declared.per_object else 1
        return {topic: count * self.lanes for topic, count in counts.items()}

    def unit(self, partition: int) -> UnitId:
        """Decoders come last, because their number can grow."""
        lane, place = divmod(partition, self._units_per_lane)
        if lane >= self.lanes:
            number = partition - self.lanes * self._units_per_lane
            return UnitId("decode", number, partition, number % self.lanes)
        kind: Kind = "shard" if place >= 2 else "detector" if place else "ticks"
        return UnitId(kind, max(place - 2, 0), partition, lane, self.lanes > 1)

    @property
    def _units_per_lane(self) -> int:
        return 2 + self.settings[KafkaSettings].shards

    async def create(self, cluster: Cluster) -> None:
        shards, lanes = self.settings[KafkaSettings].shards, self.lanes
        if lanes > 1 and not self.settings.input.fleet:
            raise InputError("kafka.lanes divides fleets, so it needs input.fleet.")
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
                Topic(self.summaries, lanes * shards, _LOG_CONFIG),
                Topic(self.ticks, lanes, _LOG_CONFIG),
                Topic(self.progress, 1, _COMPACTED_CONFIG),
                Topic(self.map, lanes, _MAP_CONFIG),
                self.actions_topic(),
                self.members_topic(),
                *(Topic(self.topic(name), count) for name, count in self.outputs().items()),
            ]
        )
        summaries = await cluster.partition_count(self.summaries)
        tick_logs = await cluster.partition_count(self.ticks)
        if summaries != lanes * shards or tick_logs < lanes:
            has = f"kafka.shards = {summaries // lanes}, not {shards}"
            if tick_logs != lanes:
                has = f"kafka.lanes = {tick_logs}, not {lanes}"
            raise IncompatibleStateError(
                f"This pipeline has {has}. Set it back, or start afresh under another `name`."
            )

    async def grow(self, cluster: Cluster, inputs: int) -> None:
        """Make room for that many input partitions. The group then hands out the new units."""
        for topic in self._topics_that_grow(inputs):
            await cluster.grow(topic)

    def _topics_that_grow(self, inputs: int) -> list[Topic]:
        units = self.lanes * self._units_per_lane + inputs
        return [
            Topic(self.blocks, inputs * self.lanes, _LOG_CONFIG),
            Topic(self.checkpoints, units, _COMPACTED_CONFIG),
        ]


async def create_input_topic(cluster: Cluster, settings: Settings) -> int:
    """If it is missing. Returns its number of partitions."""
    topic = Topic(settings[KafkaSettings].input_topic, settings[KafkaSettings].input_partitions)
    if await cluster.create_missing([topic]):
        log.info("Created the input topic %s with %d partitions.", topic.name, topic.partitions)
    return await cluster.partition_count(topic.name)
