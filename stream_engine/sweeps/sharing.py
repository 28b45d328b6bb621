"""Lets runs share an analyzer that their differences do not reach.

An analyzer is a deterministic function of the settings that it reads and the values that it needs.
Two runs that agree on those can use one instance. Any analyzer may read any setting, so reads are
watched and not declared: the first read of a setting that differs between the runs proves the
sharing wrong, and the runs start again with that knowledge. Nearly all come before the second tick.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from stream_engine.core.analyzer import Analyzer, Declaration, Selection
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import Section
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.engine.declarations import is_on

Watched = TypeVar("Watched")
Known = Mapping[Hashable, frozenset[tuple[str, str]]]

_DOUBTS = ("tick", "doubts")
_EVERY_FIELD = "__dict__"
"""Read by whatever compares, hashes, copies or dumps a whole section."""


class Reads:
    """Which of the settings that differ between the runs each analyzer has read."""

    def __init__(self, runs: Sequence[Settings], known: Known | None = None) -> None:
        self.differing: dict[str, set[str]] = defaultdict(set)
        for name, section in runs[0]:
            for key, value in section if isinstance(section, Section) else ():
                if any(getattr(getattr(each, name), key) != value for each in runs):
                    self.differing[name].add(key)
        self._read: dict[Hashable, set[tuple[str, str]]] = defaultdict(set)
        self._classes: dict[tuple[Hashable, str], type] = {}
        self.learn(known or {})

    @property
    def known(self) -> Known:
        return {reader: frozenset(read) for reader, read in self._read.items()}

    def learn(self, known: Known) -> None:
        """What was read in another process."""
        for reader, read in known.items():
            self._read[reader] |= read

    def __len__(self) -> int:
        return sum(map(len, self._read.values()))

    def watched_settings(self, settings: Settings, analyzer: str) -> Settings:
        sections = {
            name: self._watched(getattr(settings, name), analyzer, name, keys)
            for name, keys in self.differing.items()
        }
        return settings.model_copy(update=sections)

    def values_read(self, settings: Settings, analyzer: str) -> list[object]:
        return [getattr(getattr(settings, name), key) for name, key in sorted(self._read[analyzer])]

    def watched_tick(self, tick: Tick, analyzer: str | None) -> Tick:
        """A tick's doubts depend on `cluster.radius_m`, and cost more than most analyzers do.

        The detector's analyzers, which also get the tick with its clusters, read as one: None.
        """
        return self._watched(tick, (_DOUBTS, analyzer), _DOUBTS[0], {_DOUBTS[1]})

    def has_read_doubts(self, analyzer: str | None) -> bool:
        return _DOUBTS in self._read[_DOUBTS, analyzer]

    def are_doubts_read(self) -> bool:
        return any(_DOUBTS in read for read in self._read.values())

    def _watched(self, value: Watched, reader: Hashable, name: str, keys: set[str]) -> Watched:
        """A copy, of a subclass that notes each read of those attributes."""
        read = self._read[reader]

        def get(instance: object, key: str) -> Any:
            if key in keys or key == _EVERY_FIELD:
                read.update((name, each) for each in (keys if key == _EVERY_FIELD else [key]))
            return object.__getattribute__(instance, key)

        if (reader, name) not in self._classes:
            members = {"__getattribute__": get, "__module__": __name__}
            self._classes[reader, name] = type(type(value).__name__, (type(value),), members)
        watched = copy.copy(value)
        object.__setattr__(watched, "__class__", self._classes[reader, name])
        return watched


class SharedAnalyzer(Analyzer):
    """The first run calls the analyzer. The others, which must come after it, get its results."""

    def __init__(
        self,
        analyzer: Analyzer,
        first: "SharedAnalyzer | None" = None,
        watch: Callable[[Tick], Tick] = lambda tick: tick,
    ) -> None:
        self.analyzer, self._is_first, self._watch = analyzer, first is None, watch
        self._results: dict[str, Any] = first._results if first else {}

    def advance(self, *needs: Any, **_: Any) -> Any:
        return self._call("advance", *(self._watch(e) if type(e) is Tick else e for e in needs))

    def provide(self) -> Any:
        return self._call("provide")

    def lend(self) -> Any:
        return self._call("lend")

    def take_last_pings(self, pings: Pings) -> Any:
        return self._call("take_last_pings", pings)

    def finish(self) -> Any:
        return self._call("finish")

    def save(self) -> State:
        return self.analyzer.save()

    def restore(self, state: State, /) -> Sequence[str] | None:
        return self.analyzer.restore(state)

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._is_first:
            self._results[method] = getattr(self.analyzer, method)(*arguments)
        return self._results[method]


class Pool:
    """The analyzers of runs that see the same pings."""

    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        self._made: list[tuple[object, SharedAnalyzer]] = []

    def maker(self, own: list[Analyzer]) -> Callable[[Declaration, Settings, Selection], Analyzer]:
        """For both stages of one run, whose analyzers it lists in `own`."""
        return partial(self._make, own, {})

    def _make(
        self,
        own: list[Analyzer],
        providers: dict[type | None, int],
        declared: Declaration,
        settings: Settings,
        selection: Selection,
    ) -> Analyzer:
        reads, reader = self._reads, declared.name if declared.per_object else None
        causes = (
            declared.name,
            selection,
            reads.values_read(settings, declared.name),
            [providers.get(kind) for kind in declared.needs],
            is_on(declared.provides_if, settings),
            ClusteredTick in declared.needs and settings.cluster,
            reads.has_read_doubts(reader) and settings.cluster.radius_m,
        )
        if first := next((made for known, made in self._made if known == causes), None):
            shared = SharedAnalyzer(first.analyzer, first)
        else:
            watched = reads.watched_settings(settings, declared.name)
            watch = partial(reads.watched_tick, analyzer=reader)
            shared = SharedAnalyzer(declared.analyzer(watched, selection), watch=watch)
            self._made.append((causes, shared))
        providers[declared.provides] = providers[declared.lends] = id(shared.analyzer)
        own.append(shared.analyzer)
        return shared
