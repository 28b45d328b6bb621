"""How readers tell each ping's fleet."""

import pytest

from stream_engine.core.errors import InputError
from stream_engine.core.fleets import FLEET, split_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.feeds.live.repeats import RepeatFilter
from stream_engine.feeds.messages import OWN_PING_HEADER, MessageDecoder
from stream_engine.kafka.publisher import ping_messages
from tests.support.feeds import PING, Message, decode, input_settings, read, records, write_table


def of(*fleets):
    return [PING | {"operator": fleet} for fleet in fleets]


def test_any_line_of_text_or_a_number_is_a_name():
    names = ["Łódź", "../a/b", "o'brien\"; --", "<b>=1+1", "NA", "x" * 128]
    found = decode(*of(*names, 7, 7.0, " 7 "), fleet="operator")
    assert found.attributes[FLEET] == [*names, "7", "7", "7"]


@pytest.mark.parametrize("name", [None, "", "  ", "N/A", "null", "a\nb", "a\0", "x" * 129, [1]])
def test_a_ping_without_a_fleet_is_rejected_alone(name):
    found = decode(*of("a", name), PING, *of("b"), fleet="operator")
    assert found.attributes[FLEET] == ["a", "b"]
    assert found.rejects == [("bad_fleet", 1), ("bad_fleet", 2)]


def test_a_reject_has_its_fleet():
    messages = records(PING | {"operator": "a", "lat": 99}, b"?", *of("b"))
    rejects = MessageDecoder(input_settings(fleet="operator")).decode(messages, 0).rejects
    assert rejects.fleets.tolist() == [b"a", b""]


def test_the_fleet_is_any_path():
    message = Message(PING | {"org": {"unit": "n"}}, headers=(("tenant", b"acme"),))
    assert decode(message, fleet="@header.tenant+org.unit").attributes[FLEET] == ["acme/n"]


def test_the_fleet_is_no_rival_of_the_id():
    ping = {"device": "van", "device_id": "acme", "time": PING["time"], "lon": 1, "lat": 2}
    assert decode(ping, fleet="device_id").rows[0][0] == "van"


def test_one_fleet_is_kept_or_named(tmp_path):
    path = write_table(tmp_path / "all.csv", [*of("a", "b", "b"), *of("b")])
    found = read(path, fleet="operator", only_fleet="a")
    assert found.attributes[FLEET] == ["a"]
    assert "Pings of other fleets left out: 3." in found.notes
    assert read(path, only_fleet=12).attributes[FLEET] == ["12"] * 4


def test_a_file_without_the_field_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"No field matches input\.fleet = 'owner'"):
        read(write_table(tmp_path / "all.csv", of("a")), fleet="owner")


def test_published_pings_keep_their_fleet():
    settings = input_settings(fleet="operator")
    pings = MessageDecoder(settings).decode(records(*of("a", "b", "a")), 0).pings
    new = RepeatFilter().new_pings(pings)
    sent = [Message(value, key, (OWN_PING_HEADER,)) for key, value in ping_messages(new)]
    again = MessageDecoder(settings).decode(records(*sent), 0).pings
    assert again.attributes[FLEET].tolist() == [b"a", b"b"]


def test_a_split_keeps_the_order_and_drops_the_name():
    fleets = Pings.of(["b", "a", "b"], 0, 0, 0).id
    pings = Pings.of(["1", "x" * 200, "2"], [3, 2, 1], 1, 1, attributes={FLEET: fleets})
    (first, _), (second, own) = split_by_fleet(pings)
    assert (first, second) == ("a", "b")
    assert (own.id.tolist(), own.id.itemsize, own.attributes) == ([b"1", b"2"], 1, {})
