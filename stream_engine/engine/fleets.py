"""All stages of any number of fleets in one process, for input that comes in time order."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from stream_engine.core.analyzer import Selection
from stream_engine.core.fleets import settings_for
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.engine.ahead import Clustered, clustered_ahead
from stream_engine.engine.fleet_ticks import FleetTick, FleetTicker
from stream_engine.engine.pipeline import Analysis, Step


class FleetEngine:
    """A fleet's stages are made at its first tick, and let go of at its end."""

    def __init__(self, settings: Settings, selection: Selection) -> None:
        """Raises `InputError` for settings that cannot run."""
        self._settings, self._selection = settings, selection
        checked = Analysis(settings, selection)
        self._analyses = {} if settings.input.fleet else {"": checked}
        self._counts: deque[tuple[int, int]] = deque()
        self.accepted = self.duplicates = 0
        """As of the latest step, though ticks are built ahead of it."""

    def ticks(self, batches: Iterable[Pings], last_us: Mapping[str, int]) -> Iterator[Clustered]:
        """`last_us` is from `survey_fleets`, for the same batches."""
        ticker = FleetTicker(self._settings, last_us)

        def counted() -> Iterator[FleetTick]:
            for built in ticker.ticks_of(batches):
                self._counts.append((ticker.accepted, ticker.duplicates))
                yield built

        return clustered_ahead(counted(), lambda fleet: self.analysis(fleet).detector)

    def steps(self, ticks: Iterable[Clustered]) -> Iterator[Step]:
        for built, clustered in ticks:
            self.accepted, self.duplicates = self._counts.popleft()
            if built.tick:
                yield self.analysis(built.fleet).advance(built.tick, built.rejects, clustered)
            elif built.ended:
                last = self.analysis(built.fleet).finish(built.ended, built.rejects)
                del self._analyses[built.fleet]
                yield last._replace(time_s=built.time_s)

    def analysis(self, fleet: str) -> Analysis:
        if fleet not in self._analyses:
            self._analyses[fleet] = Analysis(settings_for(self._settings, fleet), self._selection)
        return self._analyses[fleet]
