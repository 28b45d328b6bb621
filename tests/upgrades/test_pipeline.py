"""A pipeline that a release left in mid-feed goes on as if it had never stopped."""

from datetime import datetime
from functools import cache
from operator import itemgetter

import pytest

from scripts.kafka_broker import Broker
from tests.support.kafka import require_own_broker
from tests.support.pipeline import Pipeline
from tests.upgrades.releases import FOLDERS, json_lines, manifest_of, settings_in
from tests.upgrades.topics import load_topics, read_topics

FROM_SAVED_STATE = {
    *("prediction", "match.found", "gathering.active", "swarm.closed"),
    *("convoy.closed", "flock.closed", "incident.started"),
}


def time_s(event):
    return datetime.fromisoformat(event["time"]).timestamp()


def without_stops(events):
    return sorted((e for e in events if ".stop." not in e["type"]), key=itemgetter("id"))


@cache
def uninterrupted(folder):
    settings = settings_in(folder, manifest_of(folder)["settings"])
    options = [f"--set={name}={value}" for name, value in settings.items()]
    return json_lines(folder, ["replay", "{folder}/pings.csv.gz", "--out=-", *options])


@pytest.mark.parametrize("stop", ["sigterm", "kill"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_it_goes_on_with_what_it_had_learned(folder, stop, tmp_path):
    require_own_broker()  # The records hold the topics' names, so each run needs its own.
    manifest, topics = manifest_of(folder), read_topics(folder / "pipeline.msgpack.xz")
    stopped = manifest["stops"][stop]
    for name, counts in stopped["records"].items():
        for records, count in zip(topics[name].partitions, counts, strict=True):
            del records[count:]
    settings = settings_in(folder, manifest["settings"])
    with Broker(tmp_path) as broker, Pipeline(broker.bootstrap, settings) as pipeline:
        pipeline.name = settings["name"]
        load_topics(broker.bootstrap, topics)
        worker = pipeline.start_process()
        # A replay closes all that is open at its last tick, which a pipeline does not.
        end_s = time_s(uninterrupted(folder)[-1])
        pipeline.wait_until_done(end_s - 1)
        published = [event for event in pipeline.events() if time_s(event) < end_s]
        assert worker.stop() == 0
        assert " loses " not in worker.log

    expected = [e for e in uninterrupted(folder) if stopped["last_tick_s"] < time_s(e) < end_s]
    assert {event["type"].split(".", 1)[1] for event in expected} >= FROM_SAVED_STATE
    assert without_stops(published) == without_stops(expected)
    # The release has no stops. They are found from its checkpoint on.
    assert "stream_engine.stop.started" in {event["type"] for event in published}
