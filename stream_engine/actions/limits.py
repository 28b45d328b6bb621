"""How many actions a fleet may have and how fast, and which ones leave the topic."""

from collections import deque
from collections.abc import Container
from itertools import chain, islice

from stream_engine.actions.record import Key
from stream_engine.actions.register import MAX_ZONES, ActionRegister

MAX_CHANGES_A_MINUTE = 120
"""For one fleet at one worker."""
MAX_MUTES = MAX_ACKNOWLEDGEMENTS = 1000
ACKNOWLEDGEMENT_KEPT_S = 30 * 86_400
MUTE_KEPT_S = 86_400
"""After its end. Any sooner, its removal might undo a new mute made at another worker."""
_MAX_REMOVALS = 1000


class ChangeRate:
    def __init__(self) -> None:
        self._changes: deque[tuple[float, str]] = deque()

    def admit(self, fleet: str, now_s: float) -> float:
        """Counts a change and gives 0, or else gives the seconds until there is room for one."""
        while self._changes and self._changes[0][0] <= now_s - 60:
            self._changes.popleft()
        own = [time_s for time_s, its_fleet in self._changes if its_fleet == fleet]
        if len(own) >= MAX_CHANGES_A_MINUTE:
            return own[0] + 60 - now_s
        self._changes.append((now_s, fleet))
        return 0


def lack_of_room(register: ActionRegister, key: Key, now_s: float) -> str | None:
    others = register.of(key.kind, key.fleet).items()
    count = sum(each.holds_at(now_s) for subject, each in others if subject != key.subject)
    if key.kind == "zone" and count >= MAX_ZONES:
        return f"There are {MAX_ZONES} drawn zones. Delete one, or move them to incidents.zones."
    if key.kind == "mute" and count >= MAX_MUTES:
        return f"{MAX_MUTES:,} incidents are muted. Unmute one, or draw a muted zone."
    return None


def outdated(
    register: ActionRegister, new: Key, open_ids: Container[str], now_s: float
) -> list[Key]:
    """What to remove as that action is written. Every action that adds a key also clears up."""
    own = register.of("acknowledgement", new.fleet) if new.kind == "acknowledgement" else {}
    closed = (new._replace(subject=each) for each in own if each not in open_ids)
    surplus = islice(closed, max(len(own) + 1 - MAX_ACKNOWLEDGEMENTS, 0))
    aged = (
        key
        for key, each in register.items("acknowledgement")
        if each.time.timestamp() < now_s - ACKNOWLEDGEMENT_KEPT_S
    )
    ended = (key for key, each in register.items("mute") if not each.holds_at(now_s - MUTE_KEPT_S))
    return [key for key in islice(chain(surplus, aged, ended), _MAX_REMOVALS) if key != new]
