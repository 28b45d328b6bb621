"""Sends a live feed to the input topic. While Kafka is away, the pings wait in memory."""

import asyncio
import contextlib
import logging
from collections import deque

from stream_engine.core.errors import EngineError
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.feeds.live.repeats import RepeatFilter
from stream_engine.feeds.live.source import Backoff, LiveSource
from stream_engine.feeds.live.tally import Tally
from stream_engine.feeds.values.validation import Decoded
from stream_engine.kafka.client.connection import (
    BrokerTroubleError,
    NoConnectionError,
    check_connection,
    ignore_abandoned_sends,
)
from stream_engine.kafka.publisher import open_producer
from stream_engine.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 256 << 20
"""Past it, the oldest pings are dropped, and counted."""
MAX_SEND_PINGS = 20_000
LAST_SEND_S = 8
"""After a stop. Docker kills a container 10 s after its SIGTERM."""
REPORT_S = 60

_BATCH_OVERHEAD_BYTES = 2048
_POLL_S = 0.05


class Relay:
    def __init__(self, source: LiveSource, settings: Settings) -> None:
        self._source, self._settings = source, settings
        self._topic = settings[KafkaSettings].input_topic
        self._stopping = asyncio.Event()
        self._repeats, self._tally = RepeatFilter(), Tally()
        self._backlog: deque[Pings] = deque()
        self._backlog_bytes = 0
        self._in_hand = Pings.concat([])
        """Taken from the backlog, and kept until Kafka has confirmed it."""
        self._sent = self._dropped = 0
        self._is_dropping = False

    def stop(self) -> None:
        self._stopping.set()

    async def run(self) -> None:
        """Raises `EngineError` at the end if any valid ping was not sent."""
        asyncio.get_running_loop().set_exception_handler(ignore_abandoned_sends)
        await check_connection(self._settings[KafkaSettings])
        log.info("Publishing from %s to %s.", self._source.name, self._topic)
        sending = asyncio.create_task(self._keep_sending())
        sending.add_done_callback(lambda _: self.stop())
        reporting = asyncio.create_task(self._keep_reporting())
        try:
            await self._source.run(self._take, self._stopping)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LAST_SEND_S):
                    while self._waiting() and not sending.done():
                        await asyncio.wait([sending], timeout=_POLL_S)
        finally:
            self.stop()
            sending.cancel()
            reporting.cancel()
            await asyncio.wait([sending, reporting])
        self._tally.report("Since the last report")
        log.info("Published %s pings to %s.", f"{self._sent:,}", self._topic)
        if not sending.cancelled():
            sending.result()
        if lost := self._dropped + self._waiting():
            raise EngineError(f"Kafka did not take {lost:,} pings in time, so they are lost.")

    def _take(self, decoded: Decoded) -> None:
        self._tally.note(decoded, self._source.findings)
        pings = self._repeats.new_pings(decoded.pings)
        self._tally.count("repeats left out", len(decoded.pings) - len(pings))
        # A snapshot is in the order of its vehicles, which would make its older fixes late.
        for piece in pings.in_time_order().unpacked_pieces() if pings else ():
            self._backlog.append(piece)
            self._backlog_bytes += piece.nbytes + _BATCH_OVERHEAD_BYTES
        while self._backlog_bytes > MAX_BACKLOG_BYTES:
            if not self._is_dropping:
                log.error("Too many pings wait for Kafka. The oldest are being dropped.")
            self._is_dropping, count = True, len(self._oldest())
            self._dropped += count
            self._tally.count("dropped while waiting for Kafka", count)

    def _oldest(self) -> Pings:
        pings = self._backlog.popleft()
        self._backlog_bytes -= pings.nbytes + _BATCH_OVERHEAD_BYTES
        return pings

    def _waiting(self) -> int:
        return len(self._in_hand) + sum(map(len, self._backlog))

    async def _keep_sending(self) -> None:
        backoff = Backoff(f"Sending to {self._topic}", 1, max_s=5)
        while True:
            try:
                async with open_producer(self._settings) as send:
                    while True:
                        await self._fill_hand()
                        await send(self._in_hand)
                        self._note_sent()
                        backoff.succeed()
            except (BrokerTroubleError, NoConnectionError) as error:
                # Whatever did arrive is sent again, and the worker drops it as a repeat.
                await asyncio.sleep(backoff.fail(f"{error} The pings wait in memory."))

    async def _fill_hand(self) -> None:
        while not self._in_hand:
            parts, count = [], 0
            while self._backlog and count < MAX_SEND_PINGS:
                parts.append(self._oldest())
                count += len(parts[-1])
            if parts:
                self._in_hand = Pings.concat(parts)
            else:
                await asyncio.sleep(_POLL_S)

    def _note_sent(self) -> None:
        count, self._in_hand = len(self._in_hand), Pings.concat([])
        if not self._sent:
            log.info("Sent the first %s pings.", f"{count:,}")
        self._sent += count
        self._tally.count("sent", count)
        self._is_dropping = False

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(REPORT_S)
            self._tally.count("waiting for Kafka", self._waiting())
            self._tally.report("In the last minute")
