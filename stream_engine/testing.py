"""The checks that every analyzer passes, for pytest. See `docs/guides/own-analyzer.md`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, get_args, get_type_hints

import numpy as np
import orjson
from pydantic import TypeAdapter

from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Analyzer, Declaration, Selection
from stream_engine.core.events import Event
from stream_engine.core.identity import Share, strings
from stream_engine.core.state import State
from stream_engine.engine.checkpoint import CheckpointPart
from stream_engine.engine.declarations import load_declarations
from stream_engine.engine.pipeline import Engine, Step
from stream_engine.engine.stages import Shard
from stream_engine.simulation.city import City


def as_json(events: Iterable[Event]) -> list[bytes]:
    return [event.to_json("test") for event in events]


def through_storage(state: State) -> State:
    """A copy that keeps only what a checkpoint keeps."""
    assert all(array.dtype.kind in "biufS" for array in state.values())
    return {
        name: np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape).copy()
        for name, array in state.items()
    }


def state_bytes(analyzer: Analyzer) -> int:
    return sum(array.nbytes for array in analyzer.save().values())


class StateContract(ABC):
    """Its state is whole, and bounded."""

    @abstractmethod
    def make(self) -> Analyzer:
        """A new analyzer, with every history short enough to fill in half of `inputs`."""

    @abstractmethod
    def inputs(self) -> Iterable[Any]:
        """Each tick's value, or tuple of values. They are at a steady load, and give events."""

    def _arguments(self) -> Iterator[tuple[Any, ...]]:
        return (each if isinstance(each, tuple) else (each,) for each in self.inputs())

    def test_no_input_gives_no_events(self) -> None:
        restored = self.make()
        restored.restore(through_storage(self.make().save()))
        assert as_json(restored.finish()) == []

    def test_finishing_leaves_nothing_open(self) -> None:
        analyzer = self.make()
        for values in self._arguments():
            analyzer.advance(*values)
        analyzer.finish()
        restored = self.make()
        restored.restore(through_storage(analyzer.save()))
        assert as_json(analyzer.finish()) == as_json(restored.finish()) == []

    def test_restoring_at_every_tick_changes_nothing(self) -> None:
        steady, restored, total = self.make(), self.make(), 0
        for values in self._arguments():
            expected = as_json(steady.advance(*values))
            assert as_json(restored.advance(*values)) == expected
            total += len(expected)
            state = through_storage(restored.save())
            restored = self.make()
            restored.restore(state)
        assert as_json(restored.finish()) == as_json(steady.finish())
        assert total > 0

    def test_later_ticks_change_neither_events_nor_saved_state(self) -> None:
        analyzer, kept = self.make(), []
        for values in self._arguments():
            events, state = analyzer.advance(*values), analyzer.save()
            kept.append((events, as_json(events), state, through_storage(state)))
        for events, expected_events, state, expected_state in kept:
            assert len(events) == len(expected_events)
            assert as_json(events) == expected_events
            np.testing.assert_equal(state, expected_state)

    def test_state_is_bounded(self) -> None:
        analyzer, sizes = self.make(), []
        for values in self._arguments():
            analyzer.advance(*values)
            sizes.append(state_bytes(analyzer))
        assert max(sizes) <= 1.25 * max(sizes[: len(sizes) * 2 // 3])


class DeclarationContract:
    """It does what it declares, in a simulated city."""

    analyzer: ClassVar[str]
    """The declaration's name."""
    settings: ClassVar[Mapping[str, Any]] = {}
    """As nested dicts. Under them, the city must give some of the analyzer's events."""

    @property
    def declared(self) -> Declaration:
        modules = validate_settings(self.settings).analyzers
        return {each.name: each for each in load_declarations(modules)}[self.analyzer]

    def make(self) -> Analyzer:
        return self.declared.analyzer(validate_settings(self.settings), Selection())

    def inputs(self) -> Iterator[tuple[Any, ...]]:
        needs = self.declared.needs
        return (tuple(map(step.values.get, needs)) for step in self._steps() if step.tick)

    def _selection(self) -> Selection:
        return Selection(tuple(event.name for event in self.declared.events))

    def _steps(self) -> Iterator[Step]:
        engine = Engine(validate_settings(self.settings), self._selection())
        return engine.run(City(200, duration_s=80 * 60).batches())

    def test_it_takes_the_values_that_it_declares(self) -> None:
        hints = get_type_hints(self.make().advance)
        taken = [(hint, *get_args(hint)) for name, hint in hints.items() if name != "return"]
        assert all(kind in kinds for kind, kinds in zip(self.declared.needs, taken, strict=True))

    def test_its_state_fits_in_a_checkpoint(self) -> None:
        part = CheckpointPart(self.declared, validate_settings(self.settings))
        assert part.restore(self.make(), through_storage(part.save(self.make()))) == []

    def test_its_events_are_as_declared(self) -> None:
        types, ids, count = {each.name: each for each in self.declared.events}, set[str](), 0
        checks = {name: TypeAdapter[Any](each.data) for name, each in types.items()}
        for step in self._steps():
            ids.update(strings(step.tick.pings.id) if step.tick else ())
            for event in (each for each in step.events if each.name in types):
                text, count = event.to_json("test").decode(), count + 1
                checks[event.name].validate_python(orjson.loads(text)["data"], extra="forbid")
                assert types[event.name].holds_ids or not ids.intersection(text.split('"'))
        assert count or not types

    def test_shards_give_the_same_events_as_one(self) -> None:
        settings, selection = validate_settings(self.settings), self._selection()
        shards = [Shard(settings, replace(selection, share=Share(n, 2))) for n in range(2)]
        for step in self._steps():
            tick, last_pings = step.tick, step.last_pings
            parts = (each.advance(tick) if tick else each.finish(last_pings) for each in shards)
            shared = [text for events in parts for text in as_json(events)]
            assert sorted(shared) == sorted(as_json(step.per_object))


class AnalyzerContract(DeclarationContract, StateContract):
    """Subclass it as `Test...`, and set `analyzer` and `settings`."""
