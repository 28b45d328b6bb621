"""No bytes crash the decoder or change another ping."""

import json
import random

import pytest
from google.protobuf.json_format import ParseDict
from google.transit.gtfs_realtime_pb2 import FeedMessage

from stream_engine.feeds.formats.payloads import PayloadReader
from stream_engine.feeds.messages import MessageDecoder
from tests.support.feeds import EPOCH_S, ISO, PING, input_settings, outcome, records

POSITION = {"latitude": 37.75, "longitude": -122.5}
GTFS = {
    "header": {"gtfs_realtime_version": "2.0", "timestamp": EPOCH_S},
    "entity": [{"id": "a", "vehicle": {"position": POSITION, "trip": {"route_id": "N"}}}],
}
LINE = {"type": "LineString", "coordinates": [[1, 2], [3, 4]]}
DOCUMENTS = [
    PING,
    [PING, PING],
    {**PING, "time": EPOCH_S, "line": 7},
    {"mmsi": 5, "date": "20.05.2008", "time": "6:00 PM", "x": "1,5", "y": 2},
    {"id": "a", "points": [{"time": "2008-05-20 18:00:07", "lon": 1, "lat": 2}]},
    {"position": {"fixTime": ISO, "valid": True, **POSITION}, "device": {"uniqueId": "a"}},
    {"type": "Feature", "geometry": LINE, "properties": {"id": "a", "times": [ISO, 5]}},
    {"TAXI_ID": 1, "TIMESTAMP": EPOCH_S, "POLYLINE": "[[1, 2], [3, 4]]"},
    {"op": "c", "after": PING},
    {"time": 1, "states": [["a", "", "", EPOCH_S, 0, 1, 2]]},
    GTFS,
]
ODD_VALUES = [None, True, "", " ", "\0", "\ud800", "é" * 200, -1, 0, 2**64, 1e308, float("nan")]
ODD_VALUES += ["9999-99-99 99:99", "2008-05-20 23:59:60", "٣", "1e5", [], {}, [[]], [{}], [1, 2]]
ODD_NAMES = ["", ".", "*", "@key", "../id", "id", "lat[]", "a|b", "a+b", '"', "\ud800", "entity"]


def mutate(value, rng):
    if rng.random() < 0.06:
        return rng.choice([*ODD_VALUES, *DOCUMENTS])
    if isinstance(value, list):
        return [mutate(item, rng) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        (rng.choice(ODD_NAMES) if rng.random() < 0.04 else key): mutate(item, rng)
        for key, item in value.items()
    }


def random_payload(rng):
    kind = rng.random()
    if kind < 0.75:
        return json.dumps(mutate(rng.choice(DOCUMENTS[:3] * 4 + DOCUMENTS), rng)).encode()
    if kind < 0.8:
        return rng.choice([b"", b"\0", b"\1", b"\n"]) + rng.randbytes(rng.randrange(30))
    protobuf = ParseDict(GTFS, FeedMessage()).SerializeToString()
    payload = bytearray(rng.choice([protobuf, json.dumps(rng.choice(DOCUMENTS)).encode()]))
    for _ in range(rng.randrange(3)):
        payload[rng.randrange(len(payload))] = rng.randrange(256)
    return bytes(payload)


def facts(decoded):
    result = outcome(*decoded)
    attributes = [
        {name: column[row] for name, column in result.attributes.items() if column[row]}
        for row in range(len(result.rows))
    ]
    return list(zip(decoded.pings.offset, result.rows, attributes, strict=True)), result.rejects


@pytest.mark.parametrize("seed", range(3))
def test_a_record_decodes_in_a_batch_as_it_does_alone(seed, monkeypatch):
    rng = random.Random(seed)
    batch = records(*(random_payload(rng) for _ in range(400)))
    settings = input_settings(timezone=rng.choice([None, "Europe/Warsaw"]))
    pings, rejects = facts(MessageDecoder(settings).decode(batch, 0))
    assert len(pings) > 100 < len(rejects)

    monkeypatch.setattr(PayloadReader, "_learn", lambda *_: None)  # No compiled parser.
    decoder = MessageDecoder(settings)
    alone = [facts(decoder.decode([record], 0)) for record in batch]
    assert pings == [ping for some, _ in alone for ping in some]
    assert rejects == [reject for _, some in alone for reject in some]
