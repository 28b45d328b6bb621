"""Tells whether a lane has been given all that an input partition held at some moment.

One look at the input's ends serves every fleet that asked before it, and no fleet waits for a
partition on which it is not idle.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping

_MAX_LOOKS = 256


class InputEnds:
    def __init__(self, offset_of: Callable[[int], int]) -> None:
        """`offset_of` says how far a partition's blocks have come."""
        self.looked_s = -math.inf
        self._offset_of = offset_of
        self._unreached: dict[int, deque[tuple[float, int]]] = defaultdict(deque)
        self._read_s: dict[int, float] = {}

    def note(self, ends: Mapping[int, int], looked_s: float) -> None:
        self.looked_s = looked_s
        for partition, end in ends.items():
            looks = self._unreached[partition]
            if looks and (looks[-1][1] == end or len(looks) == _MAX_LOOKS):
                looks.pop()
            looks.append((looked_s, end))
            self._advance(partition)

    def is_read(self, partition: int, as_of_s: float) -> bool:
        self._advance(partition)
        return self._read_s.get(partition, -math.inf) >= as_of_s

    def unread(self, partition: int) -> int:
        """The offsets that were left at the last look, and still are."""
        self._advance(partition)
        looks = self._unreached[partition]
        return looks[-1][1] - self._offset_of(partition) if looks else 0

    def _advance(self, partition: int) -> None:
        looks = self._unreached[partition]
        while looks and looks[0][1] <= self._offset_of(partition):
            self._read_s[partition] = looks.popleft()[0]
