import base64
import io
import json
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
from tests.support.registry import Registry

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


def encode(writer_schema, value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, writer_schema, value)
    return stream.getvalue()


def avro():
    ping = {"id": "a", "time": EPOCH_S * 1000, "at": {"lon": -122.5, "lat": 37.75}}
    return encode(schema(PLACE), ping)


def frame(schema_id):
    return b"\0" + schema_id.to_bytes(4)


PLACE_REFERENCE = {"name": "Place", "subject": "place", "version": 1}


@pytest.fixture
def registry():
    with Registry() as registry:
        registry.add("pings-value", 1, schema(PLACE), guid=GUID)
        registry.add("pings-value", 2, schema("Place"), references=[PLACE_REFERENCE])
        registry.add("pings-value", 3, "message Ping {}", schemaType="PROTOBUF")
        registry.add("place", 4, PLACE)
        yield registry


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


@pytest.mark.parametrize(
    "trouble",
    [
        *((503, {}), (401, {}), (404, "no route"), (200, "sign in"), (200, [])),
        *((code // 100, {"error_code": code}) for code in (50001, 40101, 40301, 42901)),
        (404, {"error_code": 404}),
    ],
)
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
    registry.close()
    with pytest.raises(RegistryUnavailableError, match="refused"):
        decode(frame(1) + avro(), registry_url=registry.url)


def test_a_soft_deleted_reference_is_read(registry):
    registry.deleted.add("place")
    assert decode(frame(2) + avro(), registry_url=registry.url).rows == [ROW]


@pytest.mark.parametrize(
    "reference", [{"subject": "gone"}, {"version": 9}, {"version": 0}, {"version": None}]
)
def test_a_reference_that_the_registry_denies_is_no_outage(registry, reference):
    registry.add("pings-value", 5, schema("Place"), references=[PLACE_REFERENCE | reference])
    result = decode(frame(5) + avro(), frame(1) + avro(), registry_url=registry.url)
    assert (result.rejects, result.rows) == ([("unknown_schema", 0)], [ROW])


@pytest.mark.parametrize("code", [404, 0], ids=["Confluent", "Apicurio"])
def test_a_registry_without_guids_is_no_outage(registry, code):
    registry.trouble = 404, {"error_code": code}
    result = decode(b"\1" + GUID.bytes + avro(), registry_url=registry.url)
    assert result.rejects == [("unknown_schema", 0)]


SWAPPED_PLACE = PLACE | {
    "fields": [{"name": "lat", "type": "double"}, {"name": "lon", "type": ["null", "double"]}]
}


def add_two_contexts(registry, topic):
    """The default context has the same ids and reference, with longitude and latitude swapped."""
    for context, subject, place in (("", "other", SWAPPED_PLACE), (":.fleet:", topic, PLACE)):
        registry.add(f"{context}{subject}-value", 1, schema(place))
        registry.add(f"{context}{subject}-value", 2, schema("Place"), references=[PLACE_REFERENCE])
        registry.add(f"{context}place", 3, place)


@pytest.mark.parametrize("names_subjects", [True, False])
def test_ids_and_references_are_those_of_the_topics_context(names_subjects):
    with Registry() as registry:
        add_two_contexts(registry, "pings")
        registry.names_subjects = names_subjects
        result = decode(frame(1) + avro(), frame(2) + avro(), registry_url=registry.url)
    assert result.rows == [ROW, ROW]


@pytest.mark.parametrize("is_strict", [True, False])
def test_a_subject_need_not_be_named_after_the_topic(registry, is_strict):
    registry.add("fleet.Ping", 5, schema("Place"), references=[PLACE_REFERENCE])
    registry.is_strict = is_strict
    assert decode(frame(5) + avro(), registry_url=registry.url).rows == [ROW]


def test_a_schema_may_be_a_union_of_references(registry):
    reference = {"name": "Ping", "subject": "pings-value", "version": 2}
    registry.add("pings-value", 5, ["null", "Ping"], references=[reference])
    assert decode(frame(5) + b"\2" + avro(), registry_url=registry.url).rows == [ROW]


def logical(kind, name, **more):
    return {"type": {"type": kind, "logicalType": name, **more}}


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (logical("long", "timestamp-millis"), encode("long", 2**63 - 1)),
        (logical("long", "local-timestamp-micros"), encode("long", -(2**63))),
        (logical("int", "date"), encode("int", 2**31 - 1)),
        (logical("int", "time-millis"), encode("int", 86_400_000)),
        (logical("string", "uuid"), encode("string", "")),
        (logical("bytes", "decimal", precision=2, scale=5), encode("bytes", b"\1")),
        (logical("bytes", "decimal", scale="2"), encode("bytes", b"")),
        ({"type": {"type": "array", "items": logical("string", "uuid")["type"]}}, b"\2\2x\0"),
        ({"type": "string"}, encode("bytes", b"\xff")),
        ({"type": "string", "default": None}, b"\0"),
        ({"type": ["null", "int"], "default": "none", "aliases": "old"}, b"\0"),
        ({"type": {"type": "enum", "name": "E", "symbols": ["A"], "default": "B"}}, b"\0"),
    ],
    ids=range(12),
)
def test_a_field_that_is_not_used_rejects_nothing(registry, field, value):
    whole = schema(PLACE)
    whole["fields"].append({"name": "extra", **field})
    registry.add("pings-value", 5, whole)
    assert decode(frame(5) + avro() + value, registry_url=registry.url).rows == [ROW]


def test_a_field_that_is_used_keeps_its_logical_type(registry):
    degrees = logical("bytes", "decimal", precision=9, scale=2)
    kinds = {"id": logical("string", "uuid"), "time": logical("long", "timestamp-millis")}
    kinds |= {"lon": degrees, "lat": degrees}
    fields = [{"name": name, **kind} for name, kind in kinds.items()]
    registry.add("pings-value", 5, {"type": "record", "name": "Ping", "fields": fields})
    position = b"".join(encode("bytes", n.to_bytes(2, signed=True)) for n in (-12250, 3775))
    messages = [
        frame(5) + encode("string", "a") + encode("long", time_ms) + position
        for time_ms in (EPOCH_S * 1000, EPOCH_S * 10**9)
    ]
    result = decode(*messages, registry_url=registry.url)
    assert (result.rows, result.rejects) == ([ROW], [("bad_time", 1)])


def ids_of(*keys, **settings):
    messages = [each if isinstance(each, Message) else Message(PING, each) for each in keys]
    return [row[0] for row in decode(*messages, id="@key", **settings).rows]


FRAME_LIKE = frame(21) + encode("string", "ab")
BINARY_KEYS = {
    **{n.to_bytes(8, signed=True): str(n) for n in (0, 42, -2, 356938035643809, 2**56 + 5)},
    FRAME_LIKE: str(int.from_bytes(FRAME_LIKE)),
    (300).to_bytes(4): "300",
    GUID.bytes: str(GUID),
    b"cab-1234": "cab-1234",
    "Łódź1".encode(): "Łódź1",
}


def test_binary_keys_are_ids_and_are_not_taken_for_frames(registry):
    registry.add("other-key", 21, "string")
    assert ids_of(*BINARY_KEYS) == list(BINARY_KEYS.values())
    assert ids_of(*BINARY_KEYS, registry_url=registry.url) == list(BINARY_KEYS.values())
    assert len(registry.requests) == 2


@pytest.mark.parametrize("topic", ["pings", ":.fleet:pings", "mirrored"])
def test_a_framed_key_of_a_longs_size_is_still_a_frame(topic):
    with Registry() as registry:
        registry.add(f"{topic}-value", 1, schema(PLACE))
        registry.add(f"{topic}-key", 21, "string")
        in_header = Message(PING, encode("string", "abc"), (("__key_schema_id", frame(21)),))
        keys = FRAME_LIKE, frame(21) + encode("string", "abcd"), in_header
        assert ids_of(*keys, registry_url=registry.url) == ["ab", "abcd", "abc"]
