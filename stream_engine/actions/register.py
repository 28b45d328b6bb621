"""The actions that are in force: the sum of the topic's records."""

import logging
from collections.abc import Iterator, Mapping

import orjson

from stream_engine.actions.record import Action, Key, Kind, decode_action, decode_key, feature_of

log = logging.getLogger(__name__)

MAX_ZONES = 100
"""In one fleet. If two workers each take the last at once, the later waits for room."""


class ActionRegister:
    def __init__(self) -> None:
        self._actions: dict[tuple[Kind, str], dict[str, Action]] = {}
        """By kind and fleet, and then by subject, oldest first."""
        self._features: dict[str, bytes] = {}

    def take(self, key: bytes | None, value: bytes | None, offset: int) -> Key | None:
        """Gives what the record is about. A damaged value undoes its key's action, as it would
        anyway once the topic is compacted."""
        about = None
        try:
            about = decode_key(key)
            self._forget(about)
            if value is not None:
                action = decode_action(about, value)
                self._actions.setdefault(about[:2], {})[about.subject] = action
        except (ValueError, RecursionError):
            log.warning("Skipped offset %d of the actions: it is damaged, or too new.", offset)
        return about

    def _forget(self, key: Key) -> None:
        if (own := self._actions.get(key[:2])) and own.pop(key.subject, None) and not own:
            del self._actions[key[:2]]
        if key.kind == "zone":
            self._features.pop(key.fleet, None)

    def get(self, key: Key) -> Action | None:
        return self.of(key.kind, key.fleet).get(key.subject)

    def of(self, kind: Kind, fleet: str) -> Mapping[str, Action]:
        """By subject, oldest first. Mutes that have run out are among them."""
        return self._actions.get((kind, fleet), {})

    def items(self, kind: Kind) -> Iterator[tuple[Key, Action]]:
        """Of all fleets."""
        for (its_kind, fleet), actions in self._actions.items():
            if its_kind == kind:
                yield from ((Key(kind, fleet, name), each) for name, each in actions.items())

    def drawn_zones(self, fleet: str) -> bytes:
        """For `Tick.drawn_zones`."""
        if not (actions := self.of("zone", fleet)):
            return b""
        if fleet not in self._features:
            zones = ((name, actions[name].zone) for name in sorted(list(actions)[:MAX_ZONES]))
            self._features[fleet] = orjson.dumps(
                [feature_of(Key("zone", fleet, name), zone) for name, zone in zones if zone]
            )
        return self._features[fleet]
