"""What one run of a sweep found: its row of the table."""

from collections import Counter
from collections.abc import Sequence

from stream_engine.analyzers.incidents.events import ENDED
from stream_engine.analyzers.prediction.scores import read_scores
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Analyzer, Values
from stream_engine.core.events import Event, Events, parts_of

Row = dict[str, int | float | None]


class Outcome:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._counts = Counter[str]()
        self._unusual = 0

    def observe(self, events: Events) -> None:
        for part in parts_of(events):
            self._counts[part.name] += 1 if isinstance(part, Event) else len(part)
            if isinstance(part, Event) and part.name == ENDED:
                self._unusual += part.data["was_unusual"]

    def row(self, pings: int, values: Values, analyzers: Sequence[Analyzer]) -> Row:
        row: Row = {"pings": pings, **{name: self._counts[name] for name in self._names}}
        if ENDED in self._names:
            row["unusual_incidents"] = self._unusual
        if "prediction" in self._names:
            scores = read_scores(values.of(PredictedPaths))
            row["prediction_error_m"] = round(scores[-1].error_m, 1) if scores else None
        return row | {"limits_hit": sum(each.limits_hit.total() for each in analyzers)}
