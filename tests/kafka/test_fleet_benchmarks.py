"""The benchmarks of fleets, in small. What they time is not checked here."""

from types import SimpleNamespace

from benchmarks.fleet_soak import FleetSoak, real_fleets
from benchmarks.lanes import measure
from benchmarks.many_fleets import DEFAULTS, keep_up, small_fleets
from stream_engine.simulation.city import DEFAULT_START_S
from tests.support.kafka import wait_until
from tests.support.lanes import last_ticks_s
from tests.support.pipeline import Pipeline


def test_three_real_fleets_give_their_own_events_across_a_kill(bootstrap, tmp_path):
    soak = FleetSoak([SimpleNamespace(bootstrap=bootstrap)], 1, 2, seed=1, log_folder=tmp_path)
    outcome = soak.run_fleets(real_fleets(minutes=30, objects=100), kills=1)
    assert outcome.events > 1000
    assert (outcome.lost, outcome.repeated_or_changed) == (0, 0)


def test_every_small_fleet_has_ticks_while_the_feed_is_live(bootstrap):
    quick = {"snapshot.interval_s": 2, "kafka.input_partitions": 1, "prediction.enabled": False}
    with Pipeline(bootstrap, DEFAULTS | quick) as pipeline:
        pipeline.start_thread().wait_until_ready()
        outcome = keep_up(pipeline, fleets=3, settling_s=0, measured_s=4)
        wait_until(lambda: len(last_ticks_s(pipeline)) == 3, "each fleet's tick")
        assert not pipeline.metrics()["pings_rejected_total"]
    assert outcome.peak_bytes > 0


def test_each_lane_does_a_share_of_the_work(bootstrap):
    pings = small_fleets(12, DEFAULT_START_S, 150)
    cost = measure(bootstrap, pings, 12, 2, Pipeline.start_thread)
    assert (len(cost.lanes_s), cost.ticks) == (2, 12 * 3)
    assert min(cost.lanes_s) > 0
