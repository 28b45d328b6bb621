"""The fleets of a unit that have work, in the order in which they get to do some of it."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator


class Turns:
    def __init__(self) -> None:
        self._line: OrderedDict[str, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._line)

    def add(self, fleets: Iterable[str]) -> None:
        """At the back, unless they are in line already."""
        self._line.update(dict.fromkeys(fleets))

    def drop(self, fleet: str) -> bool:
        """Whether it was in line."""
        return self._line.pop(fleet, False) is None

    def until(self, deadline_s: float) -> Iterator[str]:
        """Each leaves the line as it is given. The first is given however late it is."""
        while self._line:
            yield self._line.popitem(last=False)[0]
            if time.monotonic() >= deadline_s:
                return
