import numpy as np

from stream_engine.configuration import validate_settings
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason
from stream_engine.kafka.watermarks import fleet_clocks
from stream_engine.kafka.watermarks.fleet_clocks import FleetClocks
from stream_engine.kafka.watermarks.input_age import InputAge
from stream_engine.kafka.watermarks.input_ends import InputEnds
from tests.support.lanes import named

SETTINGS = validate_settings({"input": {"fleet": "fleet"}, "kafka": {"forget_fleet_days": 1}})


def hear(clocks, fleets, now_s, **partition):
    """Gives the verdicts, and whether each fleet with news is idle."""
    pings = Pings.concat([named(fleet, Pings.of(["van"], now_s * 10**6, 1, 1)) for fleet in fleets])
    reason = clocks.judge(pings, np.array(pings.time_us), now_s)
    clocks.reach(now_s, now_s, **{"is_at_end": True, "is_blocked": False} | partition)
    news = {each.fleet: each.block.progress.idle for each in clocks.take_news() if each.fleet}
    return reason.tolist(), news


def test_a_fleet_is_idle_when_its_own_pings_stop_and_the_partition_is_read():
    clocks = FleetClocks(SETTINGS, InputAge(SETTINGS), 1)
    assert hear(clocks, "ab", 1000)[1] == {"a": False, "b": False}
    assert hear(clocks, "a", 1200, is_at_end=False)[1] == {"a": False}
    assert hear(clocks, "", 1210, is_blocked=True)[1] == {"a": False}
    assert hear(clocks, "a", 1220)[1] == {"a": False, "b": True}
    assert hear(clocks, "", 1230, is_blocked=True)[1] == {}


def test_a_partition_takes_only_so_many_fleets(monkeypatch):
    monkeypatch.setattr(fleet_clocks, "MAX_FLEETS", 1)
    clocks = FleetClocks(SETTINGS, InputAge(SETTINGS), 1)
    assert hear(clocks, "abc", 1000)[0] == [0, 0, Reason.TOO_MANY_FLEETS]


def test_neither_an_outage_nor_a_wrong_timestamp_ages_the_input():
    age, day_s = InputAge(SETTINGS), 86_400
    for stamp_s in (day_s, 50 * day_s, 3, 10**12):
        age.note(stamp_s, now_s=50 * day_s)
    assert not age.is_long_after(0)
    for hour in range(25):
        age.note(50 * day_s + 3600 * hour, now_s=60 * day_s)
    assert age.is_long_after(0)


def test_a_partition_is_read_as_of_the_last_look_whose_end_it_has_reached():
    offsets = [0, 0]
    ends = InputEnds(offsets.__getitem__)
    ends.note({0: 5, 1: 0}, looked_s=1)
    ends.note({0: 9, 1: 0}, looked_s=2)
    assert (ends.is_read(0, 1), ends.is_read(1, 2), ends.is_read(1, 3)) == (False, True, False)
    offsets[0] = 6
    assert (ends.is_read(0, 1), ends.is_read(0, 2)) == (True, False)
