import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import UUID

import fastavro
import pytest

from stream_engine.feeds.formats.registry import RegistryUnavailableError
from stream_engine.feeds.messages import MessageDecoder
from tests.support.feeds import (
    EPOCH_S,
    PING,
    ROW,
    Message,
    decode,
    diagnose,
    input_settings,
    outcome,
    records,
)

PLACE = {
    "type": "record",
    "name": "Place",
    "fields": [{"name": "lon", "type": "double"}, {"name": "lat", "type": ["null", "double"]}],
}
FIELDS = [
    {"name": "id", "type": "string"},
    {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
]
GUID = UUID(int=7)


def schema(place):
    return {"type": "record", "name": "Ping", "fields": [*FIELDS, {"name": "at", "type": place}]}


ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(schema(PLACE))},
    f"/schemas/guids/{GUID}": {"schema": json.dumps(schema(PLACE))},
    "/schemas/ids/2": {
        "schema": json.dumps(schema("Place")),
        "references": [{"name": "Place", "subject": "place", "version": 1}],
    },
    "/subjects/place/versions/1": {"schema": json.dumps(PLACE)},
    "/schemas/ids/3": {"schema": "message Ping {}", "schemaType": "PROTOBUF"},
}


def avro():
    stream = io.BytesIO()
    ping = {"id": "a", "time": EPOCH_S * 1000, "at": {"lon": -122.5, "lat": 37.75}}
    fastavro.schemaless_writer(stream, schema(PLACE), ping)
    return stream.getvalue()


def frame(schema_id):
    return b"\0" + schema_id.to_bytes(4)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers["Authorization"])
        known = (200, ANSWERS[self.path]) if self.path in ANSWERS else (404, {"error_code": 40403})
        status, answer = self.server.trouble or known
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.trouble = [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_every_framing_is_read_and_each_schema_fetched_once(registry):
    messages = [
        frame(1) + avro(),
        frame(2) + avro(),
        b"\1" + GUID.bytes + avro(),
        Message(avro(), headers=(("__value_schema_id", b"\1" + GUID.bytes),)),
    ]
    assert decode(*messages * 2, registry_url=registry.url).rows == [ROW] * 8
    assert len(registry.requests) == 4


def test_framed_json_needs_no_registry_and_avro_says_that_it_does():
    assert decode(frame(9) + json.dumps(PING).encode()).rows == [ROW]
    assert "Set input.registry_url" in diagnose(frame(1) + avro())


def test_bad_records_are_rejected_alone(registry):
    messages = [frame(9) + avro(), frame(3) + avro(), frame(1) + avro()[:-3], b"\0\0"]
    result = decode(*messages, frame(1) + avro(), registry_url=registry.url)
    assert [reason for reason, _ in result.rejects] == ["unknown_schema"] * 2 + ["malformed"] * 2
    assert result.rows == [ROW]


@pytest.mark.parametrize("trouble", [(503, {}), (401, {}), (404, "no route"), (200, "sign in")])
def test_an_outage_rejects_nothing(registry, trouble):
    credentials = {"registry_user": "me", "registry_password": "hush"}
    decoder = MessageDecoder(input_settings(registry_url=registry.url, **credentials))
    batch = records(PING, frame(1) + avro())
    registry.trouble = trouble
    with pytest.raises(RegistryUnavailableError) as error:
        decoder.decode(batch, 0)
    assert "hush" not in str(error.value)
    registry.trouble = None
    assert outcome(*decoder.decode(batch, 0))[:2] == ([ROW, ROW], [])
    assert registry.requests[-1] == "Basic " + base64.b64encode(b"me:hush").decode()


def test_a_registry_that_is_down_is_an_outage(registry):
    registry.shutdown()
    registry.server_close()
    with pytest.raises(RegistryUnavailableError, match="refused"):
        decode(frame(1) + avro(), registry_url=registry.url)
