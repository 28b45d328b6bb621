"""Field paths, and how they are resolved against the names in a record.

A record is flat: a nested field's name is its keys joined by dots. In a path, `a|b` takes the first
that has a value, `a+b` joins two, `*` is any one key, and `?` is whichever field has a common name.
`../a` is in the record around this one, and `@a` is outside the record, such as the message's key.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from stream_engine.feeds.fields.names import (
    INDIRECT_IDS,
    LIST_MARK,
    best_named,
    candidates,
    is_usual,
    segments,
)

PARENT = "../"
ROLES = ("id", "time", "lon", "lat")
PAIR_ITEM = re.compile(r"[.\[]([01])\]?$")

Field = tuple[tuple[str, ...], ...]
"""Alternatives, each being the names to join. Empty when the record has no such field."""


class AmbiguousFieldError(Exception):
    """The arguments are the names that fit equally well."""


class Shape:
    """The names of one kind of record, including those that it inherits."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = set(names)
        self._by_segments: dict[tuple[bool, tuple[str, ...]], list[str]] = defaultdict(list)
        for name in names:
            self._by_segments[name.startswith(PARENT), segments(name)].append(name)

    def resolve(self, path: str, role: str = "", within: str = "") -> Field:
        if path and path in self._exact:
            return ((path,),)
        alternatives: list[tuple[str, ...]] = []
        for option in filter(None, path.split("|")):
            if option != "?":
                parts = [self._find(part.strip(), within) for part in option.split("+")]
                alternatives += [tuple(parts)] if all(parts) else []
            elif not alternatives and (guess := self._guess(role, within)):
                alternatives.append(guess)
        if role == "id" and not alternatives and "?" in path.split("|"):
            names = self.scalars(within)
            own = [name for name in names if not name.startswith(PARENT)]
            if found := best_named(own, INDIRECT_IDS) or best_named(names, INDIRECT_IDS):
                return ((_only(found),),)
        if role in ("lon", "lat") and not alternatives and (item := PAIR_ITEM.search(path)):
            return self.resolve(path[: item.start()], within=within)  # Both are in one text.
        return tuple(alternatives)

    def has(self, path: str) -> bool:
        return any(
            all(self._matches(part) for part in option.split("+"))
            for option in filter(None, path.split("|"))
        )

    def scalars(self, within: str) -> list[str]:
        names = [name for name in self.names if not name.endswith(LIST_MARK)]
        for prefix in filter(None, within.split("|")):
            if inner := [name for name in names if name.startswith(f"{prefix}.")]:
                return inner
        return names

    def _find(self, path: str, within: str) -> str:
        if path.startswith("@") and path not in self._exact:
            return path
        inner = [f"{prefix}.{path}" for prefix in filter(None, within.split("|"))]
        for option in (path, *inner, PARENT + path):
            if found := self._matches(option):
                return _only(found)
        return ""

    def _matches(self, path: str) -> list[str]:
        if path in self._exact:
            return [path]
        inherited, wanted = path.startswith(PARENT), segments(path)
        if "*" not in wanted:
            return self._by_segments.get((inherited, wanted), [])
        return [
            name
            for (is_inherited, keys), names in self._by_segments.items()
            if is_inherited == inherited and len(keys) == len(wanted)
            if all(want in ("*", key) for want, key in zip(wanted, keys, strict=True))
            for name in names
        ]

    def _guess(self, role: str, within: str) -> tuple[str, ...]:
        names = self.scalars(within)
        own = [name for name in names if not name.startswith(PARENT)]
        outer = [name for name in own if len(segments(name)) == 1]
        # A whole ping at the top is not made ambiguous by, say, its `destination.lat`.
        if all(any(is_usual(each, name) for name in outer) for each in ROLES):
            own = outer
        found = candidates(role, own) or self._point(role, own) or candidates(role, names)
        if not found:
            return ()
        name = _only(found)
        *around, last = segments(name)
        if role == "time" and "time" in last and not re.search("date|stamp", last):
            wanted = [(*around, last.replace("time", "date")), (*around, "date")]
            dates = [each for keys in wanted for each in own if segments(each) == keys]
            return (*dates[:1], name)
        return (name,)

    def _point(self, role: str, names: Sequence[str]) -> list[str]:
        """A GeoJSON point. The order of any other pair of numbers is unknown."""
        ending = {"lon": "coordinates.0", "lat": "coordinates.1"}.get(role)
        return [
            name
            for name in names
            if ending and name.endswith(ending) and f"{name[: -len(ending)]}type" in self._exact
        ]


def _only(names: Sequence[str]) -> str:
    if len(names) > 1:
        raise AmbiguousFieldError(*names)
    return names[0]


def path_of(field: Field) -> str:
    """The path that a user would set to get this field."""
    return "|".join("+".join(name.removesuffix(LIST_MARK) for name in parts) for parts in field)
