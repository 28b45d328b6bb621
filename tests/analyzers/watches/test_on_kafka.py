import json

from stream_engine.core.pings import Pings
from stream_engine.simulation.city import City
from tests.support.pipeline import Pipeline


def test_shards_and_a_restart_give_the_matches_of_a_replay(bootstrap, tmp_path):
    city = City(200, duration_s=1800, ping_interval_s=50)
    pings, routes = Pings.concat(list(city.batches())), tmp_path / "routes.geojson"
    stretches = [[start, start + 0.4 * (end - start)] for start, end in city.roads]
    lines = [{"type": "LineString", "coordinates": [a.tolist(), b.tolist()]} for a, b in stretches]
    features = [{"type": "Feature", "geometry": line} for line in lines]
    routes.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    settings = {"watch.routes": routes, "kafka.shards": 3, "kafka.input_partitions": 1}
    settings |= {"prediction.enabled": "false", "kafka.max_replay_s": 0}
    with Pipeline(bootstrap, settings) as pipeline:
        pipeline.publish_across_a_restart(pings, len(pings) // 2)
        last_tick_s = pipeline.wait_until_done(after_s=pings.time_us[-1] / 1e6 - 120)
        expected = pipeline.replayed([pings], last_tick_s)
        assert sum(b"match.found" in event for event in expected) > 20
        assert pipeline.differences(expected) == (0, 0)
