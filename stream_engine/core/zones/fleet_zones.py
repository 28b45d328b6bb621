"""Divides a file of zones among fleets: a zone with the property `fleet` is only that one's."""

from collections import defaultdict

import orjson
from pydantic import TypeAdapter, ValidationError

from stream_engine.core.errors import InputError
from stream_engine.core.geo.geojson import read_features
from stream_engine.core.settings.base import FileContent
from stream_engine.core.settings.input import MAX_FLEET_BYTES, FleetName
from stream_engine.core.zones.zone_file import read_zones

_NAME: TypeAdapter[str] = TypeAdapter(FleetName)


class FleetZones:
    def __init__(self, file: FileContent) -> None:
        read_zones(file, has_timezone=True)  # So that an error counts the zones of the whole file.
        self._file = file
        self._features: defaultdict[str, list[tuple[int, bytes]]] = defaultdict(list)
        """By fleet, with their places in the file. Those of all fleets are under ""."""
        for number, feature in enumerate(read_features(file), 1):
            fleet = self._fleet(feature["properties"].get("fleet"), number)
            self._features[fleet].append((number, orjson.dumps(feature)))
        self._shared = self._joined(self._features[""])

    def file_of(self, fleet: str) -> FileContent | None:
        """None if it has no zones."""
        if fleet not in self._features:
            return self._shared
        return self._joined(sorted([*self._features[""], *self._features[fleet]]))

    def _joined(self, features: list[tuple[int, bytes]]) -> FileContent | None:
        if len(features) == sum(map(len, self._features.values())):
            return self._file
        content = b",".join(text for _, text in features)
        collection = b'{"type":"FeatureCollection","features":[%b]}' % content
        return FileContent(self._file.path, collection) if features else None

    def _fleet(self, given: object, number: int) -> str:
        if isinstance(given, float) and given.is_integer():  # As in a column with empty cells.
            given = int(given)
        try:
            return "" if given is None else _NAME.validate_python(given)
        except ValidationError:
            raise InputError(
                f"Zone {number} of {self._file.path}: fleet should be one fleet's name, of up to "
                f"{MAX_FLEET_BYTES} bytes."
            ) from None
