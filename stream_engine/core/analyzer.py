"""What an analyzer is, and what it declares about itself. `docs/guides/own-analyzer.md` has an
example, and `testing.py` checks the promises made here."""

import operator
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from stream_engine.core.errors import InputError
from stream_engine.core.events import Events, EventType
from stream_engine.core.identity import Share
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import Section
from stream_engine.core.state import State
from stream_engine.core.tick import Tick

Value = TypeVar("Value")

EVERYTHING = ("",)
LOWERED = operator.gt
RAISED = operator.lt


@dataclass(frozen=True)
class Selection:
    """What is asked of the analyzers. Work that none of it needs is skipped."""

    prefixes: tuple[str, ...] = ()
    """The events whose names begin with one of these. With none, all events."""
    share: Share = field(default_factory=Share)
    """The objects that a per-object analyzer answers for. It still sees all of them."""
    values: tuple[type, ...] = ()
    """The values that the caller, or another analyzer, will read."""

    def keeps(self, name: str) -> bool:
        return not self.prefixes or name.startswith(self.prefixes)

    def keeps_any(self, *names: str) -> bool:
        return any(map(self.keeps, names))


class Analyzer(ABC):
    """A deterministic function of its inputs, with bounded state. It has no I/O and no clock."""

    def __init__(self, settings: Settings, selection: Selection) -> None:
        self.limits_hit: Counter[str] = Counter()
        """How often each named limit has cut work short in this process. It feeds a metric."""

    @abstractmethod
    def advance(self, *needs: Any, **_: Any) -> Events:
        """Take the next tick's values, which it must not change: one for each type that it
        `needs`, in that order. A value is None if its provider is switched off."""

    def provide(self) -> Any:
        """The value that it `provides`, as of the last tick."""
        return None

    def lend(self) -> Any:
        """The value that it `lends`, as of the last tick."""
        return None

    def take_last_pings(self, pings: Pings) -> Events:
        """Just before `finish`: a file's last accepted pings, which came too late for any tick."""
        return []

    def finish(self) -> Events:
        """Close whatever is open, because the input has ended.

        Later ticks may follow, as after a warm start: what was learned stays, and what was open
        is never mentioned again.
        """
        return []

    @abstractmethod
    def save(self) -> State:
        """Arrays that later ticks do not change. None may be named `version` or `settings`."""

    @abstractmethod
    def restore(self, state: State, /) -> Sequence[str] | None:
        """Make a new analyzer go on exactly as the saved one would have.

        The state may have been saved under other settings. The arrays that a `Shaping` ties to
        one of those are then a new analyzer's. Keep all the rest, or raise
        `IncompatibleStateError`. Returns a warning for any loss that only the state could show.
        """


@dataclass(frozen=True)
class Shaping:
    """Settings whose change costs some of an analyzer's state."""

    settings: tuple[str, ...]
    """Dotted names. Their values are stored, so none may be a secret."""
    loss: str
    """Completes "It loses ..."."""
    arrays: tuple[str, ...] = ()
    """Those whose names begin so start anew. With none, the analyzer makes the cut itself."""
    when: Callable[[Any, Any], bool] = operator.ne
    """Takes the old value and the new, as JSON has them."""
    only_if: Callable[[Settings], bool] = lambda _: True


@dataclass(frozen=True, kw_only=True, eq=False)
class Declaration:
    name: str
    """Its state is stored under this name."""
    analyzer: Callable[[Settings, Selection], Analyzer]
    per_object: bool = False
    """True if no object's events depend on who answers for the others. It then runs in every
    shard. Otherwise it runs once, in the detector."""
    settings: tuple[type[Section], ...] = ()
    switch: str | None = None
    """The setting that turns it off by being false or unset."""
    only_if: Callable[[Settings], bool] = lambda _: True
    """Turns it off too, where no one setting tells."""
    events: tuple[EventType, ...] = ()
    needs: tuple[type, ...] = (Tick,)
    """`Tick`, `ClusteredTick`, or what another analyzer provides."""
    provides: type | None = None
    """For a per-object analyzer, a `NamedTuple` of arrays whose rows are in key order, so that the
    shards' values can be joined end to end."""
    provides_if: str | None = None
    """The setting without which it provides nothing."""
    lends: type | None = None
    """A value for the other analyzers of its own shard. It is never sent or joined, so it may be
    large, and may tell of any object. It is made only if it is in `Selection.values`."""
    migrations: tuple[Callable[[State], State], ...] = ()
    """Of its state. The first turns version 1 into version 2, and so on."""
    shaping: tuple[Shaping, ...] = ()

    def __post_init__(self) -> None:
        for field_name in ("settings", "events", "needs", "migrations", "shaping"):
            if not isinstance(getattr(self, field_name), tuple | list):
                raise InputError(f"The analyzer {self.name} needs a tuple as its {field_name}.")
        for name in (self.name, *(event.topic for event in self.events)):
            if not re.fullmatch(r"[\w-]+", name, re.ASCII):
                raise InputError(f"{name!r} names an analyzer or a topic: use letters, _ and -.")
        if not all(hasattr(kind, "section") for kind in self.settings):
            raise InputError(f"Each settings class of the analyzer {self.name} needs a `section`.")


class Values(dict[type, Any]):
    """One tick's values, by their type."""

    def of(self, kind: type[Value]) -> Value | None:
        return self.get(kind)
