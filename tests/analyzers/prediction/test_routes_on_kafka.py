from tests.support.pipeline import Pipeline
from tests.support.prediction import fork_pings


def test_routes_outlast_a_restart_of_three_shards(bootstrap):
    pings = fork_pings(cars=40)
    settings = {"prediction.routes": "true", "kafka.shards": 3, "kafka.input_partitions": 1}
    with Pipeline(bootstrap, settings | {"kafka.max_replay_s": 0}) as pipeline:
        pipeline.publish_across_a_restart(pings, 2 * len(pings) // 3)
        last_tick_s = pipeline.wait_until_done(after_s=pings.time_us[-1] / 1e6 - 120)
        expected = pipeline.replayed([pings], last_tick_s)
        assert sum(event.count(b"LineString") > 2 for event in expected) > 100
        assert pipeline.differences(expected) == (0, 0)
