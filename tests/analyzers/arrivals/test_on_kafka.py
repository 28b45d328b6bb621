import json

from tests.support.arrivals import buses, stop
from tests.support.kafka import wait_until
from tests.support.pipeline import Pipeline
from tests.support.places import zone_file
from tests.support.scenes import as_pings

START_S = 1_700_000_040


def test_shards_and_a_restart_give_the_arrivals_of_a_replay_and_serve_them(bootstrap, tmp_path):
    rows = [(name, START_S + at, *rest) for name, at, *rest in buses(9, ping_s=20) if at < 2700]
    pings, zones = as_pings(rows).in_time_order(), tmp_path / "zones.geojson"
    zones.write_bytes(zone_file(stop(radius_m=200)).content)
    settings = {"incidents.zones": zones, "kafka.shards": 3, "kafka.input_partitions": 1}
    settings |= {"kafka.max_replay_s": 0, "incidents.enabled": "false"}
    with Pipeline(bootstrap, settings) as pipeline:
        worker = pipeline.publish_across_a_restart(pings, len(pings) * 2 // 3)
        last_tick_s = pipeline.wait_until_done(after_s=pings.time_us[-1] / 1e6 - 420)
        expected = pipeline.replayed([pings], last_tick_s)
        assert sum(b"arrival.expected" in event for event in expected) > 5
        assert pipeline.differences(expected) == (0, 0)

        events = (e for e in map(json.loads, expected) if "zone" in e["data"])
        last = {event["subject"]: event["type"] for event in events}
        coming = sorted(name for name, kind in last.items() if kind.endswith("arrival.expected"))
        assert len(coming) > 1

        def listed():
            return [row["id"] for row in json.loads(worker.get("/arrivals.json?zone=Central")[1])]

        wait_until(lambda: listed() == coming, "the list of arrivals")
