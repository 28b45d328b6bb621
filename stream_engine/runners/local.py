"""On this machine: in this process, and for a long replay also in `second_predictor.py`."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing

import numba

from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.core.analyzer import Selection
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.engine.declarations import running
from stream_engine.engine.fleet_ticks import FleetTicker, survey_fleets
from stream_engine.engine.fleets import FleetEngine
from stream_engine.engine.learning import RoutineLearner
from stream_engine.engine.pipeline import Step
from stream_engine.feeds.files import FileFeed
from stream_engine.feeds.span import FeedSpan
from stream_engine.runners.runner import Runner, Use
from stream_engine.runners.second_predictor import can_predict_apart, predicted_ahead

SECOND_PROCESS_PINGS = 100_000
"""A shorter replay is over about as soon as that process has started."""


class LocalRunner(Runner):
    pings: FeedSpan

    def __init__(self, settings: Settings, feed: FileFeed, span_us: tuple[float, float]) -> None:
        self._settings, self._feed, self.pings = settings, feed, FeedSpan(feed, span_us)
        self.fleets, self._surplus = survey_fleets(self.pings.batches(), settings)

    def reading_rejects(self) -> Iterator[Rejects]:
        return iter((self._feed.rejects, self._surplus))

    def steps(
        self, selection: Selection, use: Use, *, for_map: bool = False
    ) -> Generator[Step, None, None]:
        engine = FleetEngine(self._settings, selection)
        ticks = engine.ticks(self.pings.batches(), self.fleets)
        with ExitStack() as ending:  # A notebook keeps its last error, and so this frame.
            if self._gains_from_second_process(selection) and can_predict_apart(self._settings):
                answered = predicted_ahead(
                    ticks,
                    self._settings,
                    lambda fleet: engine.analysis(fleet).shard.find(PathPrediction),
                )
                ticks = ending.enter_context(closing(answered))
            for step in engine.steps(ticks):
                self.accepted, self.duplicates = engine.accepted, engine.duplicates
                yield step

    def _gains_from_second_process(self, selection: Selection) -> bool:
        predicts = any(each.name == "prediction" for each in running(self._settings, selection))
        has_cores = numba.config.NUMBA_NUM_THREADS > 1
        return predicts and has_cores and self.pings.total >= SECOND_PROCESS_PINGS

    def learn(self, learner: RoutineLearner) -> Iterator[int]:
        ticker = FleetTicker(self._settings, self.fleets)
        for built in ticker.ticks_of(self.pings.batches()):
            learner.take(built)
            self.accepted, self.duplicates = ticker.accepted, ticker.duplicates
            yield len(built.rejects)
