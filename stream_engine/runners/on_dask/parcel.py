"""What tasks hand to each other."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

import numpy as np

from stream_engine.core.arrays import Bytes

Item = TypeVar("Item")


class Parcel(Generic[Item]):
    """A list whose items are packed as they are added.

    Dask then knows its size, moves and spills it without looking inside, and logs none of it. No
    task can change what another reads, and a reader unpacks only one item at a time.
    """

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._packed: list[Bytes] = []
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        # Dask sends an array as it is, where it would copy bytes.
        self._packed.append(np.frombuffer(pickle.dumps(item, pickle.HIGHEST_PROTOCOL), np.uint8))

    def __len__(self) -> int:
        return len(self._packed)

    def __getitem__(self, index: int) -> Item:
        item: Item = pickle.loads(self._packed[index].data)
        return item

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def __sizeof__(self) -> int:
        return sum(each.nbytes for each in self._packed)
