"""The spans in which the whole feed had no ping."""

import msgspec

from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S


class Outages(msgspec.Struct):
    spans: list[tuple[int, int]] = []
    """From the last ping before each to the first after it."""
    last_ping_s: int | None = None

    def add(self, pings: Pings, longer_than_s: float) -> None:
        if not len(pings):
            return
        first_s = int(pings.time_us.min()) // US_PER_S
        if self.last_ping_s is not None and first_s - self.last_ping_s > longer_than_s:
            self.spans.append((self.last_ping_s, first_s))
        self.last_ping_s = int(pings.time_us.max()) // US_PER_S

    def forget_before(self, time_s: float) -> None:
        self.spans = [span for span in self.spans if span[1] >= time_s]
