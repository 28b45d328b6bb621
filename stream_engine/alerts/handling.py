"""What controllers have done about an open incident, and how a notice tells of it."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

import msgspec

from stream_engine.actions.record import Action
from stream_engine.core.times import iso_time

Change = Literal["acknowledged", "unacknowledged", "muted"]


class Handling(msgspec.Struct, frozen=True):
    acknowledgement: Action | None = None
    mute: Action | None = None
    revision: int = 0
    """It counts the changes, and so tells apart the notices that are made of one event."""

    def fields(self, change: Change | None) -> dict[str, str]:
        """For programs. The names are valid as CloudEvents' attributes and as annotations."""
        fields: dict[str, str] = {"action": change} if change else {}
        for name, action in (("acknowledged", self.acknowledgement), ("muted", self.mute)):
            if action:
                fields[name] = iso_time(action.time.timestamp())
                fields |= {f"{name}by": action.by, f"{name}note": action.note}
        if self.mute and self.mute.until:
            fields["muteduntil"] = iso_time(self.mute.until.timestamp())
        return {name: text for name, text in fields.items() if text}

    def sentence(self, change: Change, clock: Callable[[datetime], str]) -> str:
        """For people. It comes before what the incident is."""
        action = self.mute if change == "muted" else self.acknowledgement
        if action is None:
            return "The acknowledgement is withdrawn."
        until = f" until {clock(action.until)}" if action.until else ""
        by = f" by {action.by}" if action.by else ""
        note = f" ({action.note})" if action.note else ""
        return " ".join(f"{change.capitalize()}{by}{until}{note}.".split())


UNHANDLED = Handling()
