"""What tables of pings and objects share: arrays of one length, and attributes beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from stream_engine.model.arrays import Array, Keys, Texts, rows_of
from stream_engine.model.state import State, nest, section


@dataclass(frozen=True)
class Columns:
    """The columns are the positional fields, which a dataclass lists in `__match_args__`."""

    key: Keys
    id: Texts
    attributes: Mapping[str, Texts] = field(default_factory=dict, kw_only=True)
    """Extra fields, such as a route. Empty text where a row has none."""

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, rows: slice | Array) -> Self:
        if not isinstance(rows, slice) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)  # Once, and not for each column.
        return type(self)(
            *[rows_of(getattr(self, name), rows) for name in self.__match_args__],
            attributes={name: rows_of(column, rows) for name, column in self.attributes.items()},
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Of at least one part. Empty parts leave no trace, not even in the width of the ids."""
        filled = [part for part in parts if len(part)] or parts[:1]
        if len(filled) == 1:
            return filled[0]
        names = sorted({name for part in filled for name in part.attributes})
        return cls(
            *[
                np.concatenate([getattr(part, name) for part in filled])
                for name in cls.__match_args__
            ],
            attributes={
                name: np.concatenate([part.attribute(name) for part in filled]) for name in names
            },
        )

    def attribute(self, name: str) -> Texts:
        return self.attributes[name] if name in self.attributes else np.zeros(len(self), "S1")

    def save(self) -> State:
        columns = {name: getattr(self, name) for name in self.__match_args__}
        return columns | nest("attribute", self.attributes)

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(
            *[state[name] for name in cls.__match_args__], attributes=section(state, "attribute")
        )
