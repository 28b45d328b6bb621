"""Carries one hook's notices to it, a request at a time. A hook waits for another only if they
share a rate limit. A notice that fails holds back only the later ones of its own incident."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import aiohttp

from stream_engine.alerts.attempt import Answer, attempt, open_session
from stream_engine.alerts.hooks import RETRY_FOR_S, Alertmanager, Hook
from stream_engine.alerts.metrics import AlertMetrics
from stream_engine.alerts.state import AlertState, Notice
from stream_engine.alerts.throttle import throttle_for

log = logging.getLogger(__name__)

FIRST_BACKOFF_S = 1
MAX_BACKOFF_S = 60
POLL_S = 0.1

_GONE = 410


class _Retry(NamedTuple):
    due_s: float = 0
    backoff_s: float = 0


class HookSender:
    def __init__(
        self,
        hook: Hook,
        state: AlertState,
        save: Callable[[], Awaitable[None]],
        metrics: AlertMetrics,
    ) -> None:
        """`save` returns once the state is durable, which also proves that it is still ours."""
        self._hook, self._state, self._save, self._metrics = hook, state, save, metrics
        self._retries: dict[int, _Retry] = {}
        self._resolved: dict[str, tuple[Notice, float]] = {}
        """Alertmanager's lately resolved alerts, by incident, and when each was delivered."""
        self._throttle = throttle_for(hook.rate_key)
        self._throttle.rest_until(state.cursor.paused_until_s.get(hook.name, 0))
        self._problem: str | None = None
        self._turn = asyncio.Lock()
        self._is_stopping = self._is_gone = False

    async def run(self) -> None:
        async with open_session() as session, asyncio.TaskGroup() as tasks:
            if isinstance(self._hook, Alertmanager):
                tasks.create_task(self._keep_repeating(session, self._hook))
            while not self._is_stopping:
                if self._due(time.time()) and not self._is_gone:
                    async with self._throttle.queue:
                        await self._deliver_when_rested(session)
                else:
                    await asyncio.sleep(POLL_S)

    def stop(self) -> None:
        """`run` returns when the request in hand is answered."""
        self._is_stopping = True

    async def _deliver_when_rested(self, session: aiohttp.ClientSession) -> None:
        while (rest_s := self._throttle.resting_until_s - time.time()) > 0:
            if self._is_stopping:
                return
            await asyncio.sleep(min(rest_s, POLL_S))
        if batch := self._due(time.time()):
            await self._save()
            async with self._turn:
                if not self._is_resting():
                    self._settle(batch, await self._send(session, list(batch.values())))

    def _is_resting(self) -> bool:
        return self._is_stopping or self._is_gone or time.time() < self._throttle.resting_until_s

    def _due(self, now_s: float) -> dict[int, Notice]:
        due = []
        for number, notice in list(self._state.oldest_notices(self._hook.name)):
            if self._has_expired(number, notice, now_s):
                self._finish(number, notice, "expired")
            elif notice.state == "firing" and self._state.is_muted(notice.event.key):
                self._finish(number, notice, "muted")
            elif (due_s := self._retries.get(number, _Retry()).due_s) <= now_s:
                due.append((due_s, number, notice))
        return {number: notice for _, number, notice in sorted(due)[: self._hook.max_batch]}

    def _has_expired(self, number: int, notice: Notice, now_s: float) -> bool:
        """An acknowledgement that the hook has not taken must not hold back the page's end."""
        limit_s = self._hook.stale_after_s if notice.state == "firing" else RETRY_FOR_S
        is_old = now_s - notice.made_s > limit_s
        is_old |= notice.is_acknowledgement and number in self._retries
        return is_old and not self._state.is_open(self._hook.name, notice.page)

    async def _send(self, session: aiohttp.ClientSession, notices: list[Notice]) -> Answer:
        hook, answer = self._hook, await attempt(session, self._hook, notices)
        name, is_retried = hook.name, answer.problem and answer.status not in hook.refusals
        asked_s = max(answer.retry_after_s, hook.retry_spacing_s if is_retried else 0)
        rest_s = max(asked_s, hook.spacing_s, FIRST_BACKOFF_S if answer.problem else 0)
        self._throttle.rest_until(time.time() + rest_s)
        if answer.status == _GONE:
            log.error("Hook %s says that it is gone. It gets nothing more until a restart.", name)
            self._is_gone = True
        elif asked_s:
            self._state.pause(name, self._throttle.resting_until_s)
        if answer.problem != self._problem:
            news = f"failed: {answer.problem}" if answer.problem else "works again"
            log.warning("Hook %s %s.", name, news)
        self._problem = answer.problem
        self._metrics.failing.labels(name).set(answer.problem is not None)
        return answer

    def _settle(self, batch: dict[int, Notice], answer: Answer) -> None:
        jitter = random.uniform(0.75, 1.25)  # One for all, so that a batch stays together.
        for number, notice in batch.items():
            if answer.problem is None:
                self._finish(number, notice, "delivered")
            elif answer.status in self._hook.refusals:
                self._finish(number, notice, "refused")
            else:
                last_s = self._retries.get(number, _Retry()).backoff_s
                backoff_s = min(2 * last_s or FIRST_BACKOFF_S, MAX_BACKOFF_S)
                self._retries[number] = _Retry(time.time() + jitter * backoff_s, backoff_s)
                self._metrics.notices.labels(self._hook.name, "failed").inc()

    def _finish(self, number: int, notice: Notice, outcome: str) -> None:
        name, incident = self._hook.name, notice.event.key
        self._state.settle(name, number)
        self._retries.pop(number, None)
        self._metrics.notices.labels(name, outcome).inc()
        level = logging.INFO if outcome in ("delivered", "muted") else logging.ERROR
        log.log(
            level, "Hook %s, %s %s: %s.", name, incident, notice.change or notice.state, outcome
        )
        self._resolved.pop(incident, None)
        if notice.state == "resolved" and isinstance(self._hook, Alertmanager):
            self._resolved[incident] = notice, time.time()

    async def _keep_repeating(self, session: aiohttp.ClientSession, hook: Alertmanager) -> None:
        """It does not wait for Kafka: an outage there must not resolve the open alerts."""
        due_s = 0.0
        while not self._is_stopping:
            await asyncio.sleep(POLL_S)
            async with self._turn:
                if time.time() < due_s or self._is_resting():
                    continue
                notices, due_s = self._to_repeat(hook), time.time() + hook.REPEAT_S
                for start in range(0, len(notices), hook.max_batch):
                    if (await self._send(session, notices[start : start + hook.max_batch])).problem:
                        due_s = time.time() + hook.REPEAT_S / 6
                        break

    def _to_repeat(self, hook: Alertmanager) -> list[Notice]:
        state, now_s = self._state, time.time()
        self._resolved = {
            incident: (notice, sent_s)
            for incident, (notice, sent_s) in self._resolved.items()
            if now_s - sent_s < hook.REPEAT_RESOLVED_FOR_S
        }
        waiting = {notice.event.key for notice in state.outbox[hook.name].values()}
        firing = [
            state.notice("firing", state.incidents[incident], page, now_s)
            for incident, page in state.pages[hook.name].items()
        ]
        resolved = [notice for notice, _ in self._resolved.values()]
        return [notice for notice in firing + resolved if notice.event.key not in waiting]
