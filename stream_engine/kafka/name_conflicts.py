"""Refuses a worker that has a pipeline's `name` but not the settings that are fixed for it.

It is refused before it runs any unit, since one commit of its would spoil the pipeline for both.
A pipeline that has begun has those settings in its cursors. Until then, each member of the
consumer group shows its own in its client id.
"""

import asyncio
import time
import uuid
from collections.abc import Iterable

from stream_engine.core.errors import IncompatibleStateError
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.checkpoints import check_cursor

_EXPIRY_SLACK_S = 3
_RETRY_S = 0.5


class NameConflictGuard:
    def __init__(self, layout: Layout) -> None:
        settings = layout.settings
        self._layout, self._name = layout, settings.name
        lanes = f"x{layout.lanes}" if settings.input.fleet else ""
        self._shown = f"{settings.snapshot.interval_s}{lanes}.{settings[KafkaSettings].input_topic}"
        self.client_id = f"{settings.name}-{uuid.uuid4().hex[:12]}.{self._shown}"
        self._has_run = False

    async def check(self, cluster: Cluster) -> None:
        layout = self._layout
        if layout.checkpoints not in await cluster.topic_names():
            return
        # A worker that was killed stays in the group until its session ends.
        patience_s = layout.settings[KafkaSettings].session_timeout_s + _EXPIRY_SLACK_S
        deadline_s = time.monotonic() + patience_s
        while rivals := self._rivals((await cluster.members(self._name))[1]):
            if time.monotonic() > deadline_s:
                raise self._refusal(rivals[0])
            await asyncio.sleep(_RETRY_S)
        for partition in range(await cluster.partition_count(layout.checkpoints)):
            if await check_cursor(layout, cluster, partition):
                return

    async def may_run_units(self, cluster: Cluster) -> bool:
        """Of two rivals that joined at once, the one with the greater client id gives way, unless
        it has already begun. The other then waits in vain, and gives way itself."""
        is_settled, members = await cluster.members(self._name)
        if (rivals := self._rivals(members)) and not self._has_run:
            if rivals[0] < self.client_id:
                raise self._refusal(rivals[0])
            await self.check(cluster)
        # A worker that was paused must not take its units back from their new owners.
        may_run = is_settled and self.client_id in members and not rivals
        self._has_run |= may_run
        return may_run

    def _rivals(self, client_ids: Iterable[str]) -> list[str]:
        """In order. A client id that shows no settings is no rival."""
        return sorted(each for each in client_ids if self._shown_by(each) not in ("", self._shown))

    def _shown_by(self, client_id: str) -> str:
        return client_id.removeprefix(f"{self._name}-").partition(".")[2]

    def _refusal(self, rival: str) -> IncompatibleStateError:
        shape, _, topic = self._shown_by(rival).partition(".")
        interval_s, _, lanes = shape.partition("x")
        fleets = f"input.fleet and kafka.lanes = {lanes}" if lanes else "no input.fleet"
        return IncompatibleStateError(
            f"Another worker runs under the name {self._name} with kafka.input_topic = {topic}, "
            f"snapshot.interval_s = {interval_s}, {fleets}. Give this one the same, or another "
            "`name`."
        )
