"""Separate events keep their own pages, and an event's effects get none."""

from collections import Counter

import numpy as np
import pytest

from stream_engine.analyzers.traffic.cells import cells_of
from stream_engine.analyzers.traffic.joining import Joiner
from stream_engine.analyzers.traffic.scale import Scale
from stream_engine.analyzers.traffic.signals import Facts, Signal
from stream_engine.core.geo.sphere import distances_m
from tests.analyzers.incidents.test_disruptions import SQUARE, disruption, quiet, told
from tests.support.scenes import settings_with
from tests.support.traffic import MONDAY_S, SPOT, crawl, opened, thursday, xyz_of


def signal(kind, *easts_m, score=1.5):
    cells = cells_of(xyz_of([(east_m, 0) for east_m in easts_m]), 100.0)
    return Signal(kind, score, cells, Facts(0, 0.2, 0, 600))


def joined(*ticks):
    joiner = Joiner(Scale.of(settings_with()), Counter())
    return [joiner.advance(MONDAY_S + 60 * minute, each) for minute, each in enumerate(ticks)][-1]


def test_two_causes_stay_apart_when_a_surge_runs_from_one_to_the_other():
    causes = [signal("closure", 0), signal("slowdown", 2500)]
    closure, slowdown = joined(causes, [signal("surge", *range(0, 2500, 100))], causes)
    assert (closure.kind, slowdown.kind) == ("closure", "slowdown")
    assert distances_m(closure.center_xyz, xyz_of((0, 0))) < 100
    assert closure.summary.startswith("No object passed in 10 minutes, against none usually")


@pytest.mark.parametrize(
    ("width_m", "gap_m", "pages"), [(500, 1500, 2), (3000, 1500, 1), (9000, 4500, 2)]
)
def test_a_disruption_reaches_further_as_it_spreads(width_m, gap_m, pages):
    found = joined([signal("surge", *range(0, -width_m, -100))], [signal("closure", gap_m)])
    assert (len(found), found[-1].kind) == (pages, "closure")
    assert distances_m(found[-1].center_xyz, xyz_of((gap_m, 0))) < 100


def test_weak_signals_do_not_carry_a_disruption_away():
    trail = [[signal("closure", east_m, score=0.9)] for east_m in (800, 1600, 2400)]
    assert len(joined([signal("closure", 0)], *trail, [signal("closure", 3000)])) == 2


def test_a_convoy_on_an_unused_street_is_no_surge():
    analyzer, town = thursday(objects=330)
    easts_m = iter(range(0, 3000, 300))

    def convoy(at):
        return np.vstack((at[:300], np.tile((next(easts_m), SPOT[1] + 250), (30, 1))))

    assert not opened(analyzer, town.ticks(10, report=convoy))


def test_a_slowdown_is_last_seen_with_its_last_slow_pass():
    analyzer, town = thursday()
    opened(analyzer, town.ticks(20, speed=crawl))
    opened(analyzer, town.ticks(5, speed=lambda at: 0))
    (slowdown,) = analyzer.observe(next(town.ticks(1, speed=lambda at: 0)))
    assert town.time_s - slowdown.last_seen_s >= 5 * 60


@pytest.mark.parametrize("kind", ["surge", "slowdown"])
@pytest.mark.parametrize(("until", "pages"), [(55, 1), (110, 2)])
def test_a_gathering_explains_an_effect_that_does_not_outlast_it(kind, until, pages):
    script = quiet(120).visit("crowd", 20, range(30))
    stories = told(script, disruption(range(20, until), kind=kind), **SQUARE)
    kinds = [{event.data["kind"] for event in story} for story in stories]
    assert kinds == [{"gathering"}, {kind}][:pages]
