"""Past incidents from the topic, against a plain search of the same events."""

import asyncio
import json
import math
import random

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from stream_engine.core.errors import EngineError
from stream_engine.core.events import Event
from stream_engine.core.times import iso_time
from stream_engine.kafka.client.cluster import open_cluster
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage import incident_archive, incident_index
from stream_engine.kafka.storage.incident_archive import IncidentArchive
from stream_engine.web.history import Search
from stream_engine.web.live import View
from tests.support.kafka import client_options, create_topic, produce
from tests.support.pipeline import Pipeline

START_S, DAY_S = 1_200_000_000, 86_400
BEGINNINGS_S = {"north": START_S, "south": START_S - 400 * DAY_S}


def incident(fleet, name, start_s, end_s, peak, *, ends=True):
    data = {
        "fleet": fleet,
        "kind": "gathering",
        "assessment": "routine",
        "start": iso_time(start_s),
    }
    data |= {"outline": None, "size": 5, "peak_size": 5, "expected_size": None}
    grown = data | {"size": peak, "peak_size": peak}
    last = grown | {"end": iso_time(end_s), "reason": "dispersed", "was_unusual": False}
    events = [
        Event("incident.started", name, start_s + 300, data),
        Event("incident.updated", name, start_s + 360, grown),
        Event("incident.ended", name, end_s + 300, last),
    ]
    return events if ends else events[:2]


@pytest.fixture(scope="module")
def published(bootstrap):
    """Ninety days of two fleets, with the same ids and clocks a year apart, written just now."""
    rng, events = random.Random(0), []
    for fleet, begin_s in BEGINNINGS_S.items():
        for number in range(250):
            start_s = begin_s + rng.randrange(90 * DAY_S)
            end_s = start_s + rng.choice([600, 3600, 20 * DAY_S])
            events += incident(fleet, f"i{number}", start_s, end_s, rng.randrange(6, 99))
    events += incident("north", "open", START_S, 0, 7, ends=False)
    events += incident("north", "lost", START_S, 0, 8, ends=False)
    events.sort(key=lambda event: event.time_s - BEGINNINGS_S[event.data["fleet"]])
    pipeline = Pipeline(bootstrap)
    create_topic(bootstrap, topic := f"{pipeline.name}.incidents")
    messages = [each.to_json(pipeline.name) for each in events]
    produce(bootstrap, topic, [*messages[:99], b"no event", *messages[99:]])
    return pipeline, [each for each in events if each.name == "incident.ended"]


@pytest.fixture(autouse=True)
def small_stretches(monkeypatch):
    monkeypatch.setattr(incident_index, "STRETCH_OFFSETS", 128)
    monkeypatch.setattr(incident_archive, "MAX_KEPT_ROWS", 500)


def found(pipeline, *searches, view=None):
    async def find():
        archive = IncidentArchive(Layout(pipeline.settings))
        async with open_cluster(pipeline.settings[KafkaSettings]) as cluster:
            return [await patiently(archive, cluster, search) for search in searches]

    async def patiently(archive, cluster, search):
        while True:
            try:
                return await archive.find(cluster, search, view)
            except EngineError as error:
                assert "still being read" in str(error)  # noqa: PT017

    return asyncio.run(find())


def test_a_span_has_each_incident_that_went_on_in_it_with_its_events_figures(published):
    pipeline, ended = published
    searches = [
        Search(fleet, begin_s + day * DAY_S, begin_s + day * DAY_S + 7200)
        for fleet, begin_s in BEGINNINGS_S.items()
        for day in (-5, 30, 80)
    ]
    for search, answer in zip(searches, found(pipeline, *searches), strict=True):
        expected = {
            each.subject: (each.data["start"], each.data["end"], each.data["peak_size"], 5)
            for each in ended
            if each.data["fleet"] == search.fleet
            and each.data["start"] < iso_time(search.until_s)
            and each.data["end"] >= iso_time(search.since_s)
        }
        assert answer.total == len(expected)
        assert expected == {
            (t := h.told)["id"]: (t["start"], t["end"], t["peak_size"], h.sizes.rows[0][1])
            for h in answer.histories
        }
    assert answer.total > 5


def test_pages_hold_every_incident_once_also_when_a_search_outlasts_a_request(
    published, monkeypatch
):
    monkeypatch.setattr(incident_archive, "ANSWER_S", 0.01)
    pipeline, ended = published
    pages = found(pipeline, *(Search("south", skip=skip) for skip in (0, 100, 200)))
    own = sorted((e.data["start"], e.subject) for e in ended if e.data["fleet"] == "south")
    assert [each.told["id"] for page in pages for each in page.histories] == [n for _, n in own]
    assert iso_time(pages[0].oldest_s - 300) == own[0][0]
    assert pages[0].is_complete


def test_a_link_opens_its_own_fleets_incident_whatever_time_it_gives(published):
    pipeline, ended = published
    (last,) = (e.data for e in ended if (e.data["fleet"], e.subject) == ("south", "i7"))
    links = [Search("south", at_s, at_s + 1, incident="i7") for at_s in (0, START_S)]
    *answers, other = found(pipeline, *links, Search("south", incident="open"))
    assert [answer.histories[0].told["end"] for answer in answers] == [last["end"]] * 2
    assert (other.total, other.histories) == (0, [])


def test_an_open_incident_is_found_long_after_its_last_event_and_a_lost_one_is_not(published):
    rows = [{"id": "open", "status": "active", "start": iso_time(START_S)}]
    view = View(START_S + 200 * DAY_S, b"", json.dumps(rows).encode(), 0)
    late, link = Search("north", START_S + 150 * DAY_S, math.inf), Search("north", incident="lost")
    (still_open,), (lost,) = (each.histories for each in found(published[0], late, link, view=view))
    assert (still_open.told["id"], still_open.told["status"]) == ("open", "active")
    assert (lost.told["status"], lost.told["reason"]) == ("ended", "data_lost")


def test_it_says_how_far_back_it_sees_once_events_are_deleted(bootstrap):
    pipeline = Pipeline(bootstrap)
    create_topic(bootstrap, topic := f"{pipeline.name}.incidents")
    events = [*incident("", "old", START_S, START_S + 600, 6)]
    events += incident("", "new", START_S + DAY_S, START_S + DAY_S + 600, 9)
    produce(bootstrap, topic, [each.to_json(pipeline.name) for each in events])
    admin = AdminClient(client_options(bootstrap))
    for deletion in admin.delete_records([TopicPartition(topic, 0, 3)]).values():
        deletion.result()
    (answer,) = found(pipeline, Search(""))
    assert [each.told["id"] for each in answer.histories] == ["new"]
    assert (answer.oldest_s, answer.is_complete) == (START_S + DAY_S + 300, False)
