"""Decodes runs of JSON payloads, quickly where they are flat and alike.

A flat record's names decide its mapping, so a parser is compiled for exactly those names. It takes
nothing that the general way would read differently, and leaves all the rest to it.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, repeat
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec

from stream_engine.feeds.fields.mapping import FieldMapping, Mapper
from stream_engine.feeds.fields.paths import ROLES, Field
from stream_engine.feeds.formats.documents import RowCollector
from stream_engine.feeds.limits import MAX_FIELDS, MAX_MESSAGE_BYTES, MAX_PATH_CHARS

_SCALAR = str | int | float | bool | None
_TYPES = {"id": str | int} | dict.fromkeys(("time", "lon", "lat"), str | int | float | None)
_REMEMBERED_PARSERS = 64


class _Parser(NamedTuple):
    decode: Callable[[Any], Any]
    mapping: FieldMapping
    slots: dict[str, str]


class PayloadReader:
    def __init__(self, mapper: Mapper) -> None:
        self.mapper = mapper
        self._compile = lru_cache(_REMEMBERED_PARSERS)(self._compile_parser)
        self._parser: _Parser | None = None
        self._last_names: tuple[str, ...] = ()

    def read(
        self,
        payloads: Sequence[bytes | str | None],
        offsets: Sequence[int],
        rows: RowCollector,
        read_one: Callable[[int], object],
    ) -> None:
        """`read_one(index)` adds a payload the general way, and returns its document, if any."""
        if max(map(len, filter(None, payloads)), default=0) > MAX_MESSAGE_BYTES:
            payloads = [
                each if each and len(each) <= MAX_MESSAGE_BYTES else None for each in payloads
            ]
        remaining = iter(payloads)
        index = 0
        while index < len(payloads):
            run: list[Any] = []
            if self._parser is None:
                next(remaining)
            else:
                # On an error the run so far stands, and the payload after it is read below.
                with suppress(msgspec.MsgspecError, ValueError, TypeError):
                    run.extend(map(self._parser.decode, remaining))
                _add_run(self._parser, run, offsets[index : index + len(run)], rows)
            index += len(run)
            if index < len(payloads):
                self._learn(read_one(index))
                index += 1

    def _learn(self, document: object) -> None:
        """Change the parser only for a shape seen twice in a row, since compiling is slow."""
        record = document[0] if isinstance(document, list) and document else document
        if isinstance(record, dict) and {dict, list}.isdisjoint(map(type, record.values())):
            names = tuple(record)
            is_repeated = names == self._last_names or self._parser is None
            if len(names) <= MAX_FIELDS and max(map(len, names), default=0) <= MAX_PATH_CHARS:
                self._last_names = names
                if is_repeated:
                    self._parser = self._compile(names) or self._parser

    def _compile_parser(self, names: tuple[str, ...]) -> _Parser | None:
        mapping = self.mapper.choose(names)
        fields = [
            *mapping.fields.values(),
            *mapping.attributes.values(),
            *mapping.qualifiers.values(),
        ]
        if (
            mapping.problem
            or mapping.preset.name
            or mapping.records
            or len({mapping.fields.get(role) for role in ROLES} - {None, ()}) < len(ROLES)
            or any(len(field) != 1 or len(field[0]) != 1 for field in fields)
            or not set(mapping.names) <= set(names)
            or not all(name.isprintable() and not {'"', "\\"} & set(name) for name in names)
        ):
            return None
        slots = {name: f"field_{index}" for index, name in enumerate(names)}
        slots |= {mapping.fields[role][0][0]: role for role in ROLES}
        record: Any = msgspec.defstruct(
            "Record",
            [(slot, _TYPES.get(slot, _SCALAR)) for slot in slots.values()],
            rename={slot: name for name, slot in slots.items()},
            forbid_unknown_fields=True,
            gc=False,
        )
        message = record | Annotated[list[record], msgspec.Meta(min_length=1)]
        return _Parser(msgspec.json.Decoder(message).decode, mapping, slots)


def _add_run(parser: _Parser, run: list[Any], offsets: Sequence[int], rows: RowCollector) -> None:
    if not run:
        return
    if list in set(map(type, run)):
        lists = [each if type(each) is list else (each,) for each in run]
        offsets = list(chain.from_iterable(map(repeat, offsets, map(len, lists))))
        run = list(chain.from_iterable(lists))
    columns = {
        "id": [record.id for record in run],
        "time": [record.time for record in run],
        "lon": [record.lon for record in run],
        "lat": [record.lat for record in run],
    }

    def values_of(field: Field) -> list[Any]:
        return list(map(attrgetter(parser.slots[field[0][0]]), run))

    rows.add_columns(parser.mapping, columns, values_of, offsets)
