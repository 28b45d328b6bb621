"""Each day is played from noon until its warm-up is over. The rest of the day is an outage."""

import pytest

from stream_engine.analyzers.incidents import routine
from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer
from stream_engine.core.analyzer import Selection, Values
from stream_engine.core.errors import InputError
from stream_engine.core.settings.base import FileContent
from stream_engine.engine.stages import Detector
from stream_engine.engine.tick_builder import TickBuilder
from tests.support.command import run_command
from tests.support.incidents import DAY, MONDAY, NOON, Script, minute_of, quick_settings, zone_file
from tests.support.scenes import events_of


def days_with(sizes, noon_of=lambda day: NOON):
    script = Script()
    for day, size in sizes.items() if isinstance(sizes, dict) else enumerate(sizes):
        start = day * DAY + noon_of(day)
        script.watch(range(start, start + 17)).visit("a", size, range(start, start + 11))
    return script


def verdicts(script, **incidents):
    stories = script.incidents(incidents=incidents)
    return [(story[0].data["assessment"], story[0].data["expected_size"]) for story in stories]


def test_a_depot_is_learned_in_two_days_and_unusual_at_three_times_its_size():
    assert verdicts(days_with([20, 20, 22, 60, 20])) == [
        ("learning", None),
        ("learning", 20),
        ("routine", 20),
        ("unusual", 20),
        ("routine", 20),
    ]


def test_a_summary_calls_nothing_usual_while_it_is_learning():
    summaries = [story[0].data["summary"] for story in days_with([20] * 3).incidents()]
    assert ["not yet known" in summary for summary in summaries] == [True, True, False]


def test_a_new_place_is_unusual_from_the_second_day():
    assert verdicts(days_with([0, 10])) == [("unusual", 0)]


def test_one_odd_day_does_not_become_the_routine_but_two_do():
    found = verdicts(days_with([0, 0, 30, 30, 30]))
    assert [assessment for assessment, _ in found] == ["unusual", "unusual", "routine"]


def test_the_time_of_day_matters():
    script = days_with([20, 20, 20])
    for day in range(4):
        script.watch(range(day * DAY + 120, day * DAY + 132))
    assert verdicts(script.visit("b", 20, range(3 * DAY + 120, 3 * DAY + 131)))[-1] == (
        "unusual",
        0,
    )


@pytest.mark.parametrize("days", [1, 2])
@pytest.mark.parametrize(("size", "assessment"), [(20, "learning"), (60, "unusual")])
def test_a_day_or_two_do_not_tell_at_what_hours_a_place_fills(days, size, assessment):
    script, later = days_with([20] * days), NOON + 300
    for day in range(days + 1):
        script.watch(range(day * DAY + later, day * DAY + later + 17))
    script.visit("b", size, range(days * DAY + later, days * DAY + later + 11))
    assert verdicts(script)[-1] == (assessment, 0)


def test_a_working_day_depot_is_unusual_on_a_saturday():
    found = verdicts(days_with([20] * 5 + [0, 0] + [20] * 6))
    assert found[-2:] == [("routine", 20), ("unusual", 0)]


def test_a_weekly_market_becomes_routine_on_its_day_alone():
    sizes = [20 * (day % 7 == 2) for day in range(17)] + [20]
    assert verdicts(days_with(sizes)) == [
        ("unusual", 0),
        ("learning", 0),
        ("routine", 20),
        ("unusual", 0),
    ]


def test_the_routine_keeps_local_time_when_the_clocks_change():
    # Troll station moves its clocks by two hours, on day 27.
    script = days_with(dict.fromkeys((23, 24, 28), 20), lambda day: NOON - 120 * (day > 27))
    assert verdicts(script, timezone="Antarctica/Troll")[-1] == ("routine", 20)
    assert verdicts(script)[-1] == ("learning", None)


def test_days_with_only_stray_pings_were_not_watched():
    script = days_with([0, 0, 0, 20]).scatter(
        "fleet", 30, range(3 * DAY + NOON, 3 * DAY + NOON + 12)
    )
    assert verdicts(script) == [("learning", None)]


def test_a_swelling_depot_turns_unusual_and_back_under_one_id():
    script = Script()
    for day in range(4):
        minutes = range(day * DAY + NOON, day * DAY + NOON + 70)
        script.visit("a", 20, minutes)
    *_, story = script.visit("b", 40, minutes[15:40]).incidents()
    told = [event for event in story if "assessment" in event.data.get("changes", ["assessment"])]
    assert [(event.data["assessment"], minute_of(event.time_s) - minutes[0]) for event in told] == [
        ("routine", 9),
        ("unusual", 24),
        ("routine", 55),
        ("routine", 70),
    ]
    assert story[-1].data["was_unusual"]


def test_the_oldest_days_go_when_the_routine_is_full(monkeypatch):
    monkeypatch.setattr(routine, "MAX_ROWS", 0)
    assert verdicts(days_with([20] * 4))[-1] == ("learning", None)


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({}, "learning"),
        ({"mute": True}, "muted"),
        ({"capacity": 20}, "routine"),
        ({"capacity": 19}, "unusual"),
        ({"capacity": 19, "mute": True}, "unusual"),
        ({"mute": True, "schedule": "Mo 12:30-14:00"}, "muted"),
        ({"mute": True, "schedule": "Mo 11:30-12:30"}, "learning"),
    ],
)
def test_a_zone_names_and_rules(properties, expected):
    zones = zone_file(name="Yard", **properties)
    (story,) = days_with([20]).incidents(incidents={"zones": zones, "timezone": "Europe/Berlin"})
    assert [(e.data["zone"], e.data["assessment"]) for e in story] == [("Yard", expected)] * 2


def test_what_outlasts_a_muted_schedule_is_told():
    incidents = {"zones": zone_file(mute=True, schedule="00:00-00:20"), "timezone": "UTC"}
    (story,) = Script().stand("a", 20, range(30)).incidents(incidents=incidents)
    told = [(event.data["assessment"], minute_of(event.time_s)) for event in story]
    assert told == [("muted", 9), ("learning", 22), ("learning", 29)]


def test_learn_writes_a_routine_that_judges_a_first_day_however_much_later(tmp_path):
    pings = days_with([20, 20, 20]).pings()
    columns = pings.id.astype(str), pings.time_us // 10**6, pings.lon, pings.lat
    rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    (tmp_path / "past.csv").write_text("\n".join(["id,time,lon,lat", *rows]))
    done = run_command("learn", tmp_path / "past.csv", "--out", tmp_path / "routine.npz")
    assert done.returncode == 0, done.stderr
    settings = quick_settings(incidents={"routine": str(tmp_path / "routine.npz")})
    events = events_of([days_with({364: 20, 365: 60}).pings()], settings, "incident.started")
    assert [(e.data["assessment"], e.data["expected_size"]) for e in events] == [
        ("routine", 20),
        ("unusual", 20),
    ]
    assert events[0].time_s > (MONDAY + 364 * DAY) * 60


def test_a_routine_file_adds_to_a_pipeline_that_is_already_running():
    def detector_after(script, state=None, **incidents):
        settings = quick_settings(incidents=incidents)
        detector = Detector(settings, Selection(("incident",)))
        detector.restore(state or {})
        for tick in TickBuilder(settings).ticks_of([script.pings()]):
            detector.advance(tick, Values())
        return detector

    history = FileContent(
        "routine.npz", detector_after(days_with([20])).find(IncidentAnalyzer).routine.to_file()
    )
    running = detector_after(days_with({1: 20})).save()
    for incidents, expected in (({}, "learning"), ({"routine": history}, "routine")):
        (incident,) = (
            detector_after(days_with({2: 20}), running, **incidents)
            .find(IncidentAnalyzer)
            .open_incidents()
        )
        assert incident.data["assessment"] == expected


@pytest.mark.parametrize("content", [b"", b"id,time,lon,lat", b"PK\x05\x06" + bytes(18)])
def test_another_file_is_no_routine(content):
    with pytest.raises(InputError, match=r"past\.csv is not a file that `learn` wrote"):
        days_with([1]).events(incidents={"routine": FileContent("past.csv", content)})


@pytest.mark.parametrize("start", [5, 50, 700])
@pytest.mark.parametrize("before", ["nothing", "an outage", "stray pings"])
def test_a_warm_up_is_not_learned_as_an_empty_place(start, before):
    script = Script().stand("ship", 12, range(start, start + 300, 12))
    script.stand("ship", 12, range(start + DAY - 180, start + DAY + 300, 12))
    if before == "an outage":
        script.stand("ship", 12, range(start - 600, start - 300, 12))
    elif before == "stray pings":
        script.watch(range(start - 400, start, 12))
        script.scatter("fleet", 8, range(start + DAY - 180, start + DAY + 300, 12))
    snapshot = {"interval_s": 900, "max_gap_s": 3600, "lookahead_s": 450}
    *_, last = events = script.events(snapshot=snapshot)
    assert {event.data["assessment"] for event in events} == {"learning"}
    assert last.data["expected_size"] == 12
