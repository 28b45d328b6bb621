"""Everything in this process."""

from collections.abc import Iterator

from stream_engine.core.analyzer import Selection
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.engine.fleet_ticks import FleetTicker, survey_fleets
from stream_engine.engine.fleets import FleetEngine
from stream_engine.engine.learning import RoutineLearner
from stream_engine.engine.pipeline import Step
from stream_engine.feeds.files import FileFeed
from stream_engine.feeds.span import FeedSpan
from stream_engine.runners.runner import Runner, Use


class LocalRunner(Runner):
    pings: FeedSpan

    def __init__(self, settings: Settings, feed: FileFeed, span_us: tuple[float, float]) -> None:
        self._settings, self._feed, self.pings = settings, feed, FeedSpan(feed, span_us)
        self.fleets, self._surplus = survey_fleets(self.pings.batches(), settings)

    def reading_rejects(self) -> Iterator[Rejects]:
        return iter((self._feed.rejects, self._surplus))

    def steps(self, selection: Selection, use: Use, *, for_map: bool = False) -> Iterator[Step]:
        engine = FleetEngine(self._settings, selection)
        for step in engine.run(self.pings.batches(), self.fleets):
            self.accepted, self.duplicates = engine.ticker.accepted, engine.ticker.duplicates
            yield step

    def learn(self, learner: RoutineLearner) -> Iterator[int]:
        ticker = FleetTicker(self._settings, self.fleets)
        for built in ticker.ticks_of(self.pings.batches()):
            learner.take(built)
            self.accepted, self.duplicates = ticker.accepted, ticker.duplicates
            yield len(built.rejects)
