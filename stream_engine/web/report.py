"""Records a replay of any length as one page of bounded size.

Every incident is followed at every tick. Positions are kept for evenly spaced ticks, and for those
at which the most urgent incidents peaked, so that each can be seen with its objects. An outage has
one empty frame.

Spacing, and the slider, go by *progress*: the objects of all ticks so far, added up. Real files
have a few pings that are weeks old, which by time would take up nearly all of both.
"""

import heapq
import math
from array import array
from bisect import bisect_left
from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.incidents.analyzer import IncidentNews
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.map_history.incident_history import tone
from stream_engine.analyzers.map_history.series import Series
from stream_engine.core.analyzer import Values
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.engine.pipeline import Step
from stream_engine.web.document import MapDocument, MapFrame
from stream_engine.web.page import report_page
from stream_engine.web.period import Period, period_of
from stream_engine.web.settings import HttpSettings
from stream_engine.web.traffic import Detail

MAX_EVEN_FRAMES = 480
MAX_EVEN_BYTES = 10_000_000
"""Past either, the spacing doubles."""
MAX_PEAK_FRAMES = 200
MAX_PEAK_BYTES = 4_000_000
"""Past either, the frame of the least urgent peak goes."""
MAX_PATHS = 1000
MAX_TIMELINE_ROWS = 720
MAX_OUTAGES = 200
"""Past it, the longest are shown."""


class _Stop(NamedTuple):
    """A place on the slider."""

    progress: int
    frame: MapFrame

    @property
    def size_bytes(self) -> int:
        return len(self.frame.packed)


class ReplayPage:
    def __init__(self, settings: Settings, rejects: Rejects, *, ids: bool = False) -> None:
        """`rejects` are those that never reached the engine."""
        self._http = settings[HttpSettings]
        self._history = MapHistory(settings, memory_ticks=math.inf)
        self._document = MapDocument(settings, self._history)
        self._history.count_rejects(rejects.counts_by_label())
        self._detail = Detail(ids, MAX_PATHS)
        self._timeline = Series(1, MAX_TIMELINE_ROWS)
        self._progress, self._spacing = 0, 1
        self._even: list[_Stop] = []
        self._peaks: dict[int, _Stop] = {}
        self._empty: list[_Stop] = []
        self._times_s, self._pings = array("q"), array("q")
        self._dropped = (False, -1, 0.0, 0)
        """The importance of the last peak that found no room."""
        self._last: Values | None = None

    def observe(self, step: Step) -> None:
        if (tick := step.tick) is None:
            self._history.count_rejects(step.rejects.counts_by_label())
            self._close(step.values.of(IncidentNews))
            return
        self._document.observe(step.values)
        self._last, objects = step.values, len(tick.snapshot)
        self._times_s.append(tick.time_s)
        self._pings.append(len(tick.pings))
        self._progress += max(objects, 1)
        tones = Counter(map(tone, self._history.memory.incidents.shown))
        alarms = tones["unusual"], tones["learning"], tones["forecast"]
        self._timeline.add(self._progress, objects, *alarms)

        is_even = not self._even or self._progress // self._spacing > self._stretch(self._even[-1])
        is_peak = any(
            history.highlight_s == tick.time_s and history.importance > self._dropped
            for history in self._history.memory.incidents.histories.values()
        )
        if is_even or is_peak or not objects:
            stop = self._stop_at(step.values)
            if not objects:
                self._empty.append(stop)
            if is_even:
                self._keep_even(stop)
            if is_peak:
                self._keep_peak(stop)

    def html(self) -> str:
        self._history.roads.settle()
        if not self._last:
            return report_page(self._document.document([]), self._http)
        spans = self._history.memory.outages.spans
        period = period_of(self._times_s, self._pings, spans)
        outages = [span for span in spans if period.from_s <= span[0] and span[1] <= period.to_s]
        longest = sorted(heapq.nlargest(MAX_OUTAGES, outages, key=lambda span: span[1] - span[0]))
        stops = self._stops(period, longest, self._stop_at(self._last))
        document = self._document.document([stop.frame for stop in stops])
        if self._detail.ids:
            document |= self._document.ids(present=np.empty(0, np.uint64))
        timeline = {
            "rows": self._timeline.rows,
            "stops": [stop.progress for stop in stops],
            "ticks": sum(period.from_s <= time_s <= period.to_s for time_s in self._times_s),
            "total_outages": len(outages),
            **period._asdict(),
        }
        return report_page({**document, "outages": longest, "timeline": timeline}, self._http)

    def _close(self, news: IncidentNews | None) -> None:
        if news:
            self._history.memory.incidents.hear(news.closings())

    def _stops(self, period: Period, outages: list[tuple[int, int]], last: _Stop) -> list[_Stop]:
        even = [*self._even, last]
        stops = {stop for stop in even if period.from_s <= stop.frame.time_s <= period.to_s}
        for from_s, to_s in outages:
            row = bisect_left(self._empty, from_s, key=lambda stop: stop.frame.time_s)
            stops.update(stop for stop in self._empty[row : row + 1] if stop.frame.time_s < to_s)
        return sorted({*(stops or even), *self._peaks.values()})

    def _stop_at(self, values: Values) -> _Stop:
        return _Stop(self._progress, self._document.frame(values, self._detail))

    def _stretch(self, stop: _Stop) -> int:
        return stop.progress // self._spacing

    def _keep_even(self, stop: _Stop) -> None:
        self._even.append(stop)
        while len(self._even) > MAX_EVEN_FRAMES or (
            len(self._even) > 1 and sum(each.size_bytes for each in self._even) > MAX_EVEN_BYTES
        ):
            self._spacing *= 2
            self._even = [next(stops) for _, stops in groupby(self._even, self._stretch)]

    def _keep_peak(self, stop: _Stop) -> None:
        """Also lets go of the frames whose incidents have since peaked again."""
        stops, size_bytes = self._peaks | {stop.frame.time_s: stop}, 0
        histories = self._history.memory.incidents.histories.values()
        self._peaks = {}
        for urgency, time_s in sorted(
            ((each.importance, each.highlight_s) for each in histories), reverse=True
        ):
            if time_s in stops and time_s not in self._peaks:
                size_bytes += stops[time_s].size_bytes
                if len(self._peaks) == MAX_PEAK_FRAMES or size_bytes > MAX_PEAK_BYTES:
                    self._dropped = urgency
                    return
                self._peaks[time_s] = stops[time_s]
