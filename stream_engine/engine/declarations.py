"""Loads the analyzers' declarations, checks them, and works out which analyzers must run."""

import importlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from stream_engine import analyzers
from stream_engine.core.analyzer import Declaration, Selection
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.errors import InputError
from stream_engine.core.events import EventType
from stream_engine.core.rejects import PING_REJECTED
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick


@cache
def load_declarations(own_modules: tuple[str, ...] = ()) -> tuple[Declaration, ...]:
    """The built-in ones and the user's, each after those whose values it needs."""
    modules = [f"{analyzers.__name__}.{name}" for name in analyzers.BUILT_IN]
    declared = [each for name in (*modules, *own_modules) for each in _declared_in(name)]
    _refuse_repeats("the name", [each.name for each in declared])
    events = [PING_REJECTED, *(event for each in declared for event in each.events)]
    _refuse_repeats("the event", [event.name for event in events])
    values = [kind for each in declared for kind in (each.provides, each.lends) if kind]
    _refuse_repeats("the value", values)
    return tuple(dict.fromkeys(d for each in declared for d in _after_providers(each, declared)))


def event_types(settings: Settings) -> dict[str, EventType]:
    declared = load_declarations(settings.analyzers)
    return {event.name: event for each in declared for event in each.events}


def selected_types(settings: Settings, selection: Selection) -> list[EventType]:
    """A prefix that selects none is an error."""
    types = event_types(settings)
    for prefix in selection.prefixes:
        if not any(name.startswith(prefix) for name in types):
            raise InputError(f"No event's name begins with {prefix!r}: {', '.join(types)}.")
    return [each for each in types.values() if selection.keeps(each.name)]


def running(settings: Settings, selection: Selection) -> list[Declaration]:
    """Those that are switched on and asked for, or needed by one that is."""
    asked_for = selected_types(settings, selection)
    needed, chosen = set(selection.values), []
    for each in reversed(load_declarations(settings.analyzers)):
        is_asked_for = any(event in asked_for for event in each.events)
        is_needed = each.provides in needed and is_on(each.provides_if, settings)
        is_wanted = is_asked_for or is_needed or each.lends in needed
        if is_wanted and is_on(each.switch, settings) and each.only_if(settings):
            chosen.append(each)
            needed.update(each.needs)
    return chosen[::-1]


def is_on(switch: str | None, settings: Settings) -> bool:
    if switch is None:
        return True
    section, name = switch.split(".")
    return bool(getattr(getattr(settings, section), name))


def _declared_in(name: str) -> Sequence[Declaration]:
    try:
        declared: Sequence[Declaration] = list(importlib.import_module(name).DECLARATIONS)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"Setting analyzers: cannot load {name} ({error}). It should be a Python module with "
            "a list DECLARATIONS, installed or in a folder on PYTHONPATH."
        ) from error
    return declared


def _refuse_repeats(what: str, declared: Sequence[object]) -> None:
    for repeated, count in Counter(declared).most_common(1):
        if count > 1:
            raise InputError(f"Two analyzers declare {what} {repeated}.")


def _after_providers(
    wanted: Declaration, declared: Sequence[Declaration], waiting: tuple[str, ...] = ()
) -> Iterator[Declaration]:
    if wanted.name in waiting:
        raise InputError(f"The analyzers {', '.join(waiting)} need each other's values.")
    given = {Tick} if wanted.per_object else {Tick, ClusteredTick}
    providers = {d.provides: d for d in declared if d.per_object or not wanted.per_object}
    providers |= {d.lends: d for d in declared if d.per_object == wanted.per_object}
    for kind in wanted.needs:
        if kind in providers:
            yield from _after_providers(providers[kind], declared, (*waiting, wanted.name))
        elif kind not in given:
            raise InputError(
                f"The analyzer {wanted.name} needs {kind.__name__}, which no "
                f"{'per-object ' * wanted.per_object}analyzer provides."
            )
    yield wanted
