"""The spans in which the whole feed, or nearly all of it, had no ping."""

from statistics import median

import msgspec

from stream_engine.core.pings import Pings
from stream_engine.core.times import US_PER_S

_TRICKLE_SHARE = 0.05
"""Of the recent ticks' pings. A few objects that report by another way do not hide an outage."""
_RECENT_TICKS = 9
"""Few, so that a service that runs down is no outage. Their median ignores a burst."""


class Outages(msgspec.Struct):
    spans: list[tuple[int, int]] = []
    """From the last ping before each to the first after it."""
    last_ping_s: int | None = None
    flows: list[int] = []
    """The pings of the last ticks that were no trickle."""
    last_flow_s: int | None = None
    """The last ping of those."""

    def add(self, pings: Pings, longer_than_s: float) -> None:
        """A trickle is an outage only once the feed is back, as the fleet may just have shrunk."""
        if not len(pings):
            return
        first_s, last_s = int(pings.time_us.min()) // US_PER_S, int(pings.time_us.max()) // US_PER_S
        since_s, self.last_ping_s = self.last_ping_s, last_s
        if len(pings) >= _TRICKLE_SHARE * median(self.flows or [0]):
            since_s, self.last_flow_s = self.last_flow_s, last_s
            self.flows = [*self.flows, len(pings)][-_RECENT_TICKS:]
        if since_s is not None and first_s - since_s > longer_than_s:
            while self.spans and self.spans[-1][0] >= since_s:
                self.spans.pop()
            self.spans.append((since_s, first_s))

    def forget_before(self, time_s: float) -> None:
        self.spans = [span for span in self.spans if span[1] >= time_s]
