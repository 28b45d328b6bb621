from types import SimpleNamespace

import orjson
import pytest
from typer.testing import CliRunner

from stream_engine.cli.main import build_app
from stream_engine.core.events import Event
from stream_engine.core.times import iso_time
from stream_engine.evaluation.arrivals import ArrivalScorer
from tests.support.arrivals import buses, line_settings, stop
from tests.support.places import zone_file


def expected(subject, told_s, time_s, width_s=60):
    times_s = {"expected_time": time_s, "earliest": time_s - width_s, "latest": time_s + width_s}
    data = {"zone": "Central"} | {name: iso_time(each) for name, each in times_s.items()}
    return Event("arrival.expected", subject, told_s, data)


def cancelled(subject, told_s):
    return Event("arrival.cancelled", subject, told_s, {"zone": "Central"})


def visit(subject, start_s, zone="Central"):
    told_s = (start_s + 29) // 60 * 60
    return Event("visit.started", subject, told_s, {"zone": zone, "start": iso_time(start_s)})


def scores_of(*events, from_s=0, silent_s=6000):
    scorer = ArrivalScorer(line_settings())
    for time_s in range(0, 6000, 60):
        tick = SimpleNamespace(time_s=time_s, snapshot=range(100 if time_s < silent_s else 1))
        scorer.observe(tick, [e for e in events if e.time_s == time_s], scored=time_s >= from_s)
    return scorer.scores()


@pytest.mark.parametrize(
    ("late_s", "rows"),
    [
        (-91, [0, 0, 0, 0]),
        (-90, [0, 0, 0, 1]),
        (-60, [0, 1, 1, 1]),
        (-30, [1, 1, 1, 1]),
        (90, [1, 1, 1, 1]),
        (150, [0, 1, 1, 1]),
        (210, [0, 0, 1, 1]),
        (270, [0, 0, 0, 1]),
        (271, [0, 0, 0, 0]),
    ],
)
def test_each_row_has_its_bounds(late_s, rows):
    scores = scores_of(expected("a", 0, 2410 - late_s), visit("a", 2410))
    assert [lead["cases"] for lead in scores["leads"]] == [3, 3, 4, 5]
    assert [lead["accuracy"] for lead in scores["leads"]] == rows
    assert scores["benchmark"] == sum(rows) / 4
    assert (scores["came"], scores["coverage"]) == (1, abs(late_s) <= 60)


def test_no_answer_is_wrong_and_a_visit_uses_its_answer_up():
    scores = scores_of(
        *(expected("a", 0, 1000), cancelled("a", 660), visit("a", 1000)),
        *(expected("b", 0, 1000), visit("b", 1000), visit("b", 1180), visit("c", 1000, "Other")),
    )
    assert scores["arrivals"] == 3
    assert [lead["answered"] for lead in scores["leads"]] == [3 / 9, 6 / 9, 1, 1]
    assert [lead["accuracy"] for lead in scores["leads"]] == [3 / 9, 3 / 9, 1, 1]


def test_an_announcement_is_judged_by_its_first_time_once_the_data_can_tell():
    scores = scores_of(
        *(expected("late", 60, 900), expected("late", 900, 1500), visit("late", 1510)),
        *(expected("never", 60, 900), expected("good", 60, 900), visit("good", 1000)),
        *(expected("warm-up", 0, 900), expected("last", 5400, 5500), visit("last", 5500)),
        from_s=60,
    )
    assert (scores["announced"], scores["came"], scores["coverage"]) == (3, 1 / 3, 1 / 2)


def test_what_was_still_to_come_when_the_feed_broke_off_is_not_judged():
    events = expected("never", 0, 300), expected("cut off", 600, 1400)
    assert scores_of(*events)["announced"] == 2
    assert scores_of(*events, silent_s=1200)["announced"] == 1


def test_evaluate_scores_the_zones_that_ask(tmp_path):
    lines = [",".join(map(str, (name, 1.7e9 + at, *rest))) for name, at, *rest in buses(12)]
    (tmp_path / "buses.csv").write_text("\n".join(["id,time,lon,lat", *lines]))
    (tmp_path / "stops.geojson").write_bytes(zone_file(stop()).content)

    def evaluate(*options):
        files = [f"{tmp_path}/buses.csv", "--set", f"incidents.zones={tmp_path}/stops.geojson"]
        options = ("--method", "semi_lazy", "--warm-up", "0.5", *options)
        return CliRunner().invoke(build_app(), ["evaluate", *files, *options])

    assert orjson.loads(evaluate("--json").stdout)["arrivals"]["benchmark"] > 0.95
    assert "ETA Accuracy Benchmark" in evaluate().stdout
    assert "Left out arrivals" in evaluate("--set", "prediction.enabled=false").output
