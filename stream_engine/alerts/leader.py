"""A worker's time in charge: from restoring the state until the next rebalance, or its stop."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping
from typing import Any

from stream_engine.alerts.hooks import make_hook
from stream_engine.alerts.journal import Journal, KafkaNames
from stream_engine.alerts.metrics import AlertMetrics
from stream_engine.alerts.policy import PagingPolicy
from stream_engine.alerts.presentation import Presentation
from stream_engine.alerts.sender import HookSender
from stream_engine.alerts.settings import AlertSettings
from stream_engine.alerts.state import AlertState
from stream_engine.core.settings import Settings
from stream_engine.kafka.storage.progress import fleet_of_progress, upgrade_progress
from stream_engine.kafka.subscriber.intake import Intake

log = logging.getLogger(__name__)

GRACE_S = 3
"""At the end of a session: for the requests in hand, and then again for the last save."""
_SAVE_POLL_S = 0.05


class LeaderSession:
    def __init__(
        self,
        settings: Settings,
        stored: Mapping[str, bytes],
        journal: Journal,
        intake: Intake,
        metrics: AlertMetrics,
    ) -> None:
        hooks = settings[AlertSettings].hooks
        self.state, self.intake, self._journal = AlertState(hooks, stored), intake, journal
        self._names, self._progress_offsets = KafkaNames(settings), {0: 0}
        self._action_offsets, self._member_offsets = {0: 0}, {0: 0}
        """They are not saved: each session reads all of these topics, which are compacted."""
        self.policy = PagingPolicy(settings, self.state, metrics)
        self._senders = [
            HookSender(
                make_hook(name, hook, settings.name, Presentation.of(settings)),
                self.state,
                self._save,
                metrics,
            )
            for name, hook in hooks.items()
        ]

    @property
    def problem(self) -> str | None:
        trouble = self.intake.problem or self._journal.problem
        return trouble or (None if self.policy.has_caught_up else "catching up")

    async def take(self, topic: str, partition: int, records: list[Any]) -> None:
        for record in records:
            place, message = (partition, record.offset), record.value or b""
            if topic == self._names.progress:
                progress = None if record.value is None else upgrade_progress(message)
                self.policy.take_progress(progress, time.time(), fleet_of_progress(record.key))
                self._progress_offsets[partition] = record.offset + 1
            elif topic == self._names.actions:
                self.policy.take_action(record.offset, record.key, record.value)
                self._action_offsets[partition] = record.offset + 1
            elif topic == self._names.members:
                self.policy.take_members(record.key or b"", record.value)
                self._member_offsets[partition] = record.offset + 1
            elif topic == self._names.incidents:
                self.policy.take_incident(*place, message, time.time())
            else:
                self.policy.take_other(self._names.inputs[topic], *place, message, time.time())

    async def run(self) -> None:
        """Until it is cancelled. What is undelivered then is in the journal for the next leader."""
        self._log_start()
        offsets = {name: self.state.offsets_of(each) for name, each in self._names.inputs.items()}
        offsets[self._names.progress] = self._progress_offsets
        offsets[self._names.actions] = self._action_offsets
        if self._names.members:
            offsets[self._names.members] = self._member_offsets
        reading = asyncio.create_task(self.intake.run(offsets, self._wait_for_members))
        sending = [asyncio.create_task(sender.run()) for sender in self._senders]
        tasks = [reading, *sending, asyncio.create_task(self._keep_saving())]
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            reading.cancel()
            for sender in self._senders:
                sender.stop()
            await asyncio.wait(sending, timeout=GRACE_S)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._save(), GRACE_S)
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _wait_for_members(self, topic: str, records: list[Any]) -> None:
        if topic == self._names.incidents and (members := self._names.members):
            messages = (record.value or b"" for record in records)
            await self.policy.members.wait_for(messages, lambda: self.intake.is_at_end([members]))

    def _log_start(self) -> None:
        for hook, count in self.state.dropped.items():
            log.warning(
                "alerts.hooks.%s is removed, so its %d open pages and notices are dropped.",
                hook,
                count,
            )
        incidents, waiting = len(self.state.incidents), sum(map(len, self.state.outbox.values()))
        log.info("In charge, with %d open incidents and %d notices.", incidents, waiting)

    async def _save(self) -> None:
        await self._journal.save(self.state.take_changes())

    async def _keep_saving(self) -> None:
        while True:
            await (self._save() if self.state.has_changes else asyncio.sleep(_SAVE_POLL_S))
