"""All stages of any number of fleets in one process, for input that comes in time order."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from stream_engine.core.analyzer import Selection
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.fleets import settings_for
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.engine.fleet_ticks import FleetTick, FleetTicker
from stream_engine.engine.pipeline import Analysis, Step

_MIN_OBJECTS_AHEAD = 200
"""Fewer are clustered in less time than it takes to hand them to another thread."""

_Begun = tuple[FleetTick, Future[ClusteredTick | None] | None]


class FleetEngine:
    """A fleet's stages are made at its first tick, and let go of at its end."""

    def __init__(self, settings: Settings, selection: Selection) -> None:
        """Raises `InputError` for settings that cannot run."""
        self._settings, self._selection = settings, selection
        checked = Analysis(settings, selection)
        self._analyses = {} if settings.input.fleet else {"": checked}
        self.ticker = FleetTicker(settings, {})

    def run(self, batches: Iterable[Pings], last_us: Mapping[str, int]) -> Iterator[Step]:
        """`last_us` is from `survey_fleets`, for the same batches."""
        self.ticker = FleetTicker(self._settings, last_us)
        for built, clustering in self._clustered_ahead(self.ticker.ticks_of(batches)):
            yield self.step(built, clustering.result() if clustering else None)

    def step(self, built: FleetTick, clustered: ClusteredTick | None = None) -> Step:
        analysis = self._analysis(built.fleet)
        if built.tick:
            return analysis.advance(built.tick, built.rejects, clustered)
        assert built.ended, "With no tick, it is the fleet's end."
        del self._analyses[built.fleet]
        return analysis.finish(built.ended, built.rejects)._replace(time_s=built.time_s)

    def _analysis(self, fleet: str) -> Analysis:
        if fleet not in self._analyses:
            self._analyses[fleet] = Analysis(settings_for(self._settings, fleet), self._selection)
        return self._analyses[fleet]

    def _clustered_ahead(self, ticks: Iterable[FleetTick]) -> Iterator[_Begun]:
        """A second core clusters the next tick while the caller analyses this one."""
        begun: deque[_Begun] = deque()
        with ThreadPoolExecutor(1) as second_core:
            for built in ticks:
                clustering = None
                if built.tick and len(built.tick.snapshot) >= _MIN_OBJECTS_AHEAD:
                    detector = self._analysis(built.fleet).detector
                    clustering = second_core.submit(detector.cluster, built.tick)
                begun.append((built, clustering))
                if len(begun) > 1:
                    yield begun.popleft()
        yield from begun
