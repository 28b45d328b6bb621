"""How readers tell each ping's fleet."""

from itertools import zip_longest

import polars as pl
import pytest

from stream_engine.core.errors import InputError
from stream_engine.core.fleets import FLEET, MAX_FLEETS, split_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.feeds.files import open_pings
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


def test_a_folder_or_a_file_can_be_a_fleet(tmp_path):
    for name in ("acme/monday.csv", "zenith/tuesday.csv"):
        write_table(tmp_path / name, [PING])
    assert read(tmp_path, fleet="@folder").attributes[FLEET] == ["acme", "zenith"]
    assert read(tmp_path, fleet="@file").attributes[FLEET] == ["monday", "tuesday"]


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


def track(fleet, count=60, day="2024-05-20", lon=11.0, **more):
    """Two objects, which every fleet calls 1 and 2."""
    return [
        {
            "fleet": fleet,
            "id": 1 + step % 2,
            "time": f"{day} {step // 60:02}:{step % 60:02}:00",
            "lon": lon + step * 1e-4,
            "lat": 48 + step % 2,
            **more,
        }
        for step in range(count)
    ]


def assert_each_as_alone(folder, *fleets, **settings):
    """The fleets' rows are dealt into one file."""
    rows = [row for turn in zip_longest(*fleets) for row in turn if row]
    mixed = read(write_table(folder / "all.csv", rows), fleet="fleet", **settings)
    for own in fleets:
        alone = read(write_table(folder / "one.csv", own), **settings)
        named = zip(mixed.rows, mixed.attributes[FLEET], strict=True)
        assert [row for row, fleet in named if fleet == own[0]["fleet"]] == alone.rows
    return mixed


def test_each_fleet_has_its_own_eras(tmp_path):
    wrong_clock = track("a", 2, "2019-03-01")
    mixed = assert_each_as_alone(
        tmp_path, track("a", 600) + wrong_clock, track("b", 9, "2019-03-01")
    )
    assert [reason for reason, _ in mixed.rejects] == ["bad_time"] * 2


def test_each_fleet_counts_longitudes_its_own_way(tmp_path):
    mixed = assert_each_as_alone(tmp_path, track("buoys", lon=200), track("cabs", lon=-70))
    assert not mixed.rejects


def test_each_fleet_passes_the_repeated_hour_by_itself(tmp_path):
    hour = [
        row | {"time": row["time"].replace(" 00:", " 02:")} for row in track("a", 60, "2023-10-29")
    ]
    twice = hour + [row | {"lon": row["lon"] + 0.006} for row in hour]
    once = [row | {"fleet": "b", "lon": 20} for row in hour for _ in range(2)]
    assert not assert_each_as_alone(tmp_path, twice, once, timezone="Europe/Warsaw").rejects


def test_row_numbers_that_recur_only_between_fleets_are_no_ids(tmp_path):
    def numbered(rows):
        return [row | {"id": n, "vehicle": f"v{row['id']}"} for n, row in enumerate(rows)]

    mixed = assert_each_as_alone(tmp_path, numbered(track("a")), numbered(track("b", lon=50)))
    assert {row[0] for row in mixed.rows} == {"v1", "v2"}


def test_a_field_with_too_many_names_is_pointed_out():
    frame = pl.DataFrame([PING | {"fleet": number} for number in range(MAX_FLEETS + 1)])
    with open_pings(frame, input_settings(fleet="fleet")) as feed:
        assert feed.notes == ["There are more than 10,000 fleets. Check input.fleet."]


def test_a_fleet_of_rejects_stops_no_other(tmp_path):
    broken = [row | {"time": "soon"} for row in track("b", 500)]
    found = read(write_table(tmp_path / "all.csv", track("a") + broken), fleet="fleet")
    assert len(found.rows) == 60
    assert "Fleet 'b': Most input is rejected: 500 of 500 pings" in " ".join(found.notes)
    with pytest.raises(InputError, match="Most input is rejected"):
        read(write_table(tmp_path / "all.csv", broken), fleet="fleet")
