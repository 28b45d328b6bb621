"""Whether a view of the map is current, and if it is not, why.

The time at which a view was made cannot tell: a restart, a backlog and the last ticks of a silent
feed all make new views of old data. So the unit that closes ticks reports each fleet's *pulse*
every few seconds, and a view is live only while a recent pulse says so.
"""

from enum import StrEnum
from typing import NamedTuple

from stream_engine.web.live import View

PULSE_S = 3
MAX_PULSE_AGE_S = 20
MOVING_S = 30
"""A map that is behind, and has had no new view for this long, is not catching up."""


class Status(StrEnum):
    LIVE = "live"
    DELAYED = "delayed"
    """Pings arrive minutes after their own time."""
    REPLAYING = "replaying"
    CATCHING_UP = "catching_up"
    HELD_UP = "held_up"
    """Pings arrive, and the map does not move on."""
    SILENT = "silent"
    STOPPED = "stopped"
    """No worker reports a pulse."""
    WAITING = "waiting"
    """There is no view yet."""
    UNREACHABLE = "unreachable"

    @property
    def follows_feed(self) -> bool:
        """Whether the view holds the latest that the feed has to tell."""
        return self in (Status.LIVE, Status.DELAYED, Status.REPLAYING)


class Pulse(NamedTuple):
    feed: Status
    """What the status is if the map keeps up."""
    due_s: int
    """A map that keeps up has reached this time."""
    taken_s: float
    """By the wall clock."""


def status_of(view: View | None, pulse: Pulse | None, now_s: float) -> Status:
    if view is None:
        return Status.WAITING
    if pulse is None or now_s - pulse.taken_s > MAX_PULSE_AGE_S:
        return Status.STOPPED
    if view.time_s >= pulse.due_s:
        return pulse.feed
    if now_s - view.made_s <= MOVING_S:
        return Status.REPLAYING if pulse.feed is Status.REPLAYING else Status.CATCHING_UP
    return Status.SILENT if pulse.feed is Status.SILENT else Status.HELD_UP
