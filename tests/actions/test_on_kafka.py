"""Actions with a real broker, two workers and the alerts worker."""

import json
import time
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np
from confluent_kafka.admin import AdminClient, ConfigResource

from stream_engine.core.analyzer import Selection
from stream_engine.core.fleets import FLEET
from stream_engine.core.times import iso_time
from stream_engine.engine.stages import Detector, Shard
from stream_engine.engine.tick_builder import TickBuilder
from tests.actions.desk import ask
from tests.alerts.stage import AlertsProcess, Receiver
from tests.support import places
from tests.support.kafka import client_options, produce, wait_until
from tests.support.maps import rally
from tests.support.pipeline import Pipeline

SETTINGS = {
    **{"kafka.shards": 2, "kafka.input_partitions": 1, "prediction.enabled": "false"},
    **{"crowd.min_size": 5, "crowd.min_ticks": 3, "alerts.max_delay_s": 0, "input.idle_s": 1},
}


def at(worker, path, *arguments):
    return ask(f"http://127.0.0.1:{worker.port}/{path}", *arguments)


def replayed(pipeline, pings, last_tick_s, zones, from_s):
    settings, events = pipeline.settings, []
    shard, detector = (stage(settings, Selection()) for stage in (Shard, Detector))
    for tick in TickBuilder(settings).ticks_of([pings]):
        if tick.time_s <= last_tick_s:
            tick = replace(tick, drawn_zones=json.dumps(zones).encode() * (tick.time_s > from_s))
            events += [*shard.advance(tick), *detector.advance(tick, shard.values)]
    return [event.to_json(pipeline.name) for event in events]


def test_actions_reach_all_on_a_silent_feed_and_outlast_a_restart(bootstrap, tmp_path):
    pings, zone = rally(minutes=40), places.circle("Rank", 300, capacity=5)
    minute = (pings.time_us - pings.time_us.min()) // 60_000_000
    with Receiver() as hook, Pipeline(bootstrap, SETTINGS | hook.webhook("ops")) as pipeline:
        topic = f"{pipeline.name}.actions"

        def told():
            return [each.json.get("action", each.json["alert"]) for each in hook.taken("/ops")]

        def run_minutes(start, stop):
            part = pings[(start <= minute) & (minute < stop)]
            pipeline.publish([part])
            return pipeline.wait_until_done(after_s=part.time_us.max() / 1e6 - 150)

        first, second = pipeline.start_thread(), pipeline.start_thread()
        pipeline.wait_until_shared()
        alerts = AlertsProcess(pipeline, tmp_path)
        drawn_after_s = run_minutes(0, 20)
        alerts.wait_for(told, "the page")
        incident = f"incidents/{hook.taken('/ops')[0].json['subject']}"

        produce(bootstrap, topic, [{"key": '["zone","","Bad"]', "value": "{"}, {"key": "?"}])
        for worker in (first, second):
            assert at(worker, f"{incident}/acknowledgement", "PUT", {"by": "Desk 2"}).status == 200
        alerts.wait_for(lambda: told() == ["firing", "acknowledged"], "the acknowledgement")
        assert at(second, f"{incident}/mute", "PUT", {"duration_s": 3600}).status == 200
        assert at(first, "zones", "PUT", zone).status == 200
        alerts.wait_for(lambda: told()[2:] == ["muted"], "the mute")
        wait_until(lambda: len(at(second, "actions.json").json["actions"]) == 3, "the other worker")
        listed = at(second, "actions.json").json

        run_minutes(20, 30)
        assert pipeline.metrics()["zone_occupancy"] == 12
        alerts.kill()
        for worker in (first, second):
            worker.stop()
        worker, alerts = pipeline.start_thread(), AlertsProcess(pipeline, tmp_path)
        last_tick_s = run_minutes(30, 40)
        assert at(worker, "actions.json").json == listed
        expected = replayed(pipeline, pings, last_tick_s, [zone], drawn_after_s)
        assert any(b'"kind":"occupancy"' in each for each in expected)
        assert pipeline.differences(expected) == (0, 0)

        alerts.wait_until_idle()
        assert len(told()) == 3
        ends_s = time.time() + 2
        assert at(worker, f"{incident}/mute", "PUT", {"duration_s": 3}).status == 200
        alerts.wait_for(lambda: told()[3:] == ["firing", "acknowledged"], "the mute's end")
        assert hook.taken("/ops")[3].time_s > ends_s

    admin, resource = AdminClient(client_options(bootstrap)), ConfigResource("topic", topic)
    config = admin.describe_configs([resource])[resource].result()
    assert config["cleanup.policy"].value == "compact"


def test_a_zone_and_an_acknowledgement_stay_in_their_fleet(bootstrap):
    pings, fleets = rally(minutes=30), ("north", "south & east")
    is_early = pings.time_us < pings.time_us.min() + 20 * 60_000_000
    with Pipeline(bootstrap, SETTINGS | {"input.fleet": "fleet", "kafka.lanes": 2}) as pipeline:

        def run(part):
            names = (np.full(len(part), fleet.encode()) for fleet in fleets)
            pipeline.publish([replace(part, attributes={FLEET: each}) for each in names])
            paths = [f"status.json?{urlencode({'fleet': fleet})}" for fleet in fleets]
            last = {iso_time(part.time_us.max() / 1e6)}
            wait_until(lambda: {at(worker, path).json["time"] for path in paths} == last, "the end")

        worker, query = pipeline.start_thread(), urlencode({"fleet": fleets[1]})
        worker.wait_until_ready()
        run(pings[is_early])
        (incident,) = {each["subject"] for each in pipeline.events("incidents")}
        assert at(worker, f"incidents/{incident}/acknowledgement?{query}", "PUT").status == 200
        assert at(worker, f"zones?{query}", "PUT", places.circle("Rank", 300)).status == 200
        assert at(worker, "actions.json?fleet=north").json["actions"] == []
        run(pings[~is_early])
        visits = (each for each in pipeline.events("places") if "visit" in each["type"])
        assert [each["data"]["fleet"] for each in visits] == [fleets[1]] * 12
        assert pipeline.metrics()["zone_occupancy"] == 12
        assert at(worker, "zones?name=Rank&fleet=north", "DELETE").status == 204
        assert len(at(worker, f"zones.geojson?{query}").json["features"]) == 1
