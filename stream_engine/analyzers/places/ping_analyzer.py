"""What stops and visits share: they follow every accepted ping, and ticks only batch those."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

from stream_engine.core.analyzer import Analyzer
from stream_engine.core.doubts import NO_DOUBTS, Doubts
from stream_engine.core.events import Event, Events
from stream_engine.core.pings import Pings
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S


class LazyEvents:
    """They are made when they are first read, which a replay of old ticks never does."""

    def __init__(self, count: int, make: Callable[[], Iterator[Event]]) -> None:
        self._count, self._make = count, make

    @cached_property
    def _made(self) -> list[Event]:
        return list(self._make()) if self._count else []

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Event]:
        return iter(self._made)


class PingAnalyzer(Analyzer):
    _time_s: int | None = None
    """The last tick."""

    @abstractmethod
    def _follow(self, pings: Pings, doubts: Doubts, time_s: int, now_us: int) -> Events:
        """Takes the pings of all objects, by key and time. No later call has one before `now_us`,
        so silence is measured up to then. The events have the time `time_s`."""

    def advance(self, tick: Tick) -> Events:
        self._time_s = tick.time_s
        now_us = int(tick.pings.time_us.max(initial=tick.time_s * US_PER_S))
        return self._follow(tick.pings, tick.doubts, tick.time_s, now_us)

    def take_last_pings(self, pings: Pings) -> Events:
        now_us = int(pings.time_us.max())
        if self._time_s is None:  # The whole file lies between two ticks.
            self._time_s = now_us // US_PER_S
        return self._follow(pings, NO_DOUBTS, self._time_s, now_us)
