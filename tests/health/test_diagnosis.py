"""Each front end tells of a fault in the same words, and the step that it advises works."""

import logging
import re
import tomllib

import polars as pl
import pytest
from typer.testing import CliRunner

import stream_engine
from stream_engine.cli.main import build_app
from stream_engine.configuration import load_settings
from tests.support import faulty_feeds as feeds
from tests.support.faulty_feeds import MEMBERS, in_degrees, is_among, pings_in, town, write_csv
from tests.support.pipeline import Pipeline


def command(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result


def replayed(path, *overrides):
    """The sizes of the gatherings, and the problems."""
    replay = stream_engine.replay(path, load_settings(None, overrides), only="gathering.closed")
    return [len(event["data"]["participators"]) for event in replay], replay.health


def advised(problem):
    return re.findall(r"--set (\S+)\.(?: |$)", problem.step)


def shared_ids(path, delay_s):
    rows = in_degrees(town())
    others = [
        (n, s - delay_s, lon - 0.8, lat + s % 7 / 1e4) for n, s, lon, lat in rows if "fan" in n
    ]
    others = [(n, s, lon - int(n[3:]) / 20, lat) for n, s, lon, lat in others]
    return write_csv(path, rows + others, operator=lambda row: "AB"[row[2] < 10.5])


def swapped(path):
    rows = in_degrees(town())
    return write_csv(path, rows + [(*r[:2], r[3], r[2]) for r in in_degrees(feeds.parked("v", 12))])


def defaults(path):
    return write_csv(path, in_degrees(feeds.moved(town(), lambda *_: (4e6, 0))))


def silent(path):
    rows = [row for row in town() if not (is_among(row[0], "fan", MEMBERS) and 640 < row[1] < 2360)]
    return write_csv(path, in_degrees(rows))


@pytest.mark.parametrize(
    ("write", "fault", "objects"),
    [
        (lambda path: shared_ids(path, 0), "shared_ids", MEMBERS),
        (lambda path: shared_ids(path, 7), "shared_ids", MEMBERS),
        (swapped, "swapped", 12),
        (defaults, "false_place", 14),
        (silent, "silent_when_parked", MEMBERS),
    ],
)
def test_the_advised_setting_mends_the_feed(tmp_path, write, fault, objects):
    path = write(tmp_path / "pings.csv")
    gatherings, (problem,) = replayed(path)
    assert gatherings != [MEMBERS]
    assert (problem.fault, problem.objects) == (fault, objects)
    assert replayed(path, *advised(problem)) == ([MEMBERS], [])
    assert str(problem) in command("replay", path, "--only", "gathering").stderr
    assert str(problem) in re.sub(r"\n# +", " ", command("inspect", path).stdout)


def test_ids_are_mended_by_the_part_that_lasts(tmp_path):
    path = write_csv(tmp_path / "pings.csv", in_degrees(feeds.renamed(town(), 300)))
    assert "input.id_pattern" in replayed(path)[1][0].step
    assert replayed(path, "input.id_pattern=(.+)-") == ([MEMBERS], [])


def test_a_freeze_is_mended_by_the_time_of_the_fix(tmp_path):
    rows, first_s = in_degrees(feeds.frozen(town(), lambda name: "car" in name)), {}
    path = write_csv(
        tmp_path / "pings.csv", rows, taken=lambda r: first_s.setdefault((r[0], *r[2:]), r[1])
    )
    assert "input.time" in replayed(path)[1][0].step
    assert replayed(path, "input.time=taken") == ([MEMBERS], [])


def test_lost_signs_are_not_taken_for_shared_ids(tmp_path):
    rows = [(n, s, -lon if s % 60 < 20 else lon, lat) for n, s, lon, lat in in_degrees(town())]
    rows = [row for row in rows if row[1] >= feeds.START_S + 20]
    gatherings, problems = replayed(write_csv(tmp_path / "pings.csv", rows))
    assert (gatherings, [problem.fault for problem in problems]) == ([MEMBERS], ["lost_sign"])


def test_inspect_bridges_the_silence_of_parked_objects(tmp_path):
    path, settings = silent(tmp_path / "pings.csv"), tmp_path / "settings.toml"
    assert "crowd.min_ticks" not in command("replay", path, "--only", "gathering").stderr
    settings.write_text(command("inspect", path).stdout)
    (started,) = stream_engine.replay(path, settings, only="incident.started")
    assert started["data"]["size"] == MEMBERS


def test_inspect_keeps_all_that_it_was_given_but_secrets(tmp_path):
    path = write_csv(tmp_path / "pings.csv", in_degrees(town()), line=lambda _: "9")
    zones, given, output = (tmp_path / name for name in ("zones.json", "given.toml", "out.toml"))
    zones.write_text('{"type": "FeatureCollection", "features": []}')
    given.write_text(
        'name = "buses"\n[flock]\nenabled = true\ngroup_by = "line"\n'
        f'[incidents]\nzones = "{zones}"\n'
        '[alerts.hooks.night-shift]\ntype = "slack"\nurl = "http://127.0.0.1/hush"\nzones = ["a"]'
    )
    pairs = ("--set", "convoy.enabled=true", "--set", "convoy.min_objects=2")
    text = command("inspect", path, "--config", given, *pairs).stdout
    assert "hush" not in text
    assert "STREAM_ENGINE_ALERTS__HOOKS__NIGHT-SHIFT__URL" in text
    expected = tomllib.loads(given.read_text()) | {"convoy": {"enabled": True, "min_objects": 2}}
    del expected["alerts"]["hooks"]["night-shift"]["url"]
    assert expected.items() <= tomllib.loads(text).items()
    output.write_text(text)
    settings = load_settings(output, ["alerts.hooks.night-shift.url=http://127.0.0.1/hush"])
    assert settings.convoy.min_points(settings.cluster) == 2


def pair(path):
    rows = [(n, s, 8 * s + 30 * n, 0) for n in (0, 1) for s in range(0, 900, 30)]
    return write_csv(path, in_degrees(rows), line=lambda row: row[0])


@pytest.mark.parametrize("kind", ["convoy", "flock", "swarm"])
def test_pairs_are_found(tmp_path, kind):
    settings = {kind: {"enabled": True, "min_objects": 2}}
    (event,) = stream_engine.replay(pair(tmp_path / "pair.csv"), settings, only=f"{kind}.closed")
    assert event["data"]["members"] == ["0", "1"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("cluster.min_points=4", "Use --set cluster.min_points=2"),
        ("cluster.radius_m=10", "never within cluster.radius_m = 10"),
        ("convoy.group_by=line", "with one value of 'line' were never within"),
        ("convoy.min_ticks=40", "at most 15 ticks, under convoy.min_ticks = 40"),
        ("convoy.min_travel_m=9000", "none travelled convoy.min_travel_m = 9000"),
    ],
)
def test_no_convoy_blames_the_true_cause(tmp_path, setting, cause):
    options = [f"--set={each}" for each in ("convoy.enabled=true", "convoy.min_objects=2", setting)]
    assert cause in command("replay", pair(tmp_path / "pair.csv"), "--only=convoy", *options).stderr


def test_a_worker_tells_of_a_freeze_and_publishes_what_replay_gives(bootstrap, caplog):
    rows = feeds.frozen(town() + feeds.passing_buses(), lambda _: True, until_s=feeds.END_S)
    batches = [pings_in(in_degrees(rows))]
    with (
        caplog.at_level(logging.WARNING),
        Pipeline(bootstrap, {"prediction.enabled": "false"}) as pipeline,
    ):
        pipeline.publish(batches)
        pipeline.start_thread()
        last_tick_s = pipeline.wait_until_done()
        metrics = pipeline.metrics()
        assert pipeline.differences(pipeline.replayed(batches, last_tick_s)) == (0, 0)
    assert metrics["feed_fault_objects"] == 61
    assert "The feed has the fault frozen. The feed was frozen for 61 objects" in caplog.text


@pytest.mark.filterwarnings("ignore::stream_engine.api.HintWarning")
def test_a_fleet_that_is_mostly_rejected_is_in_the_health():
    rows = [
        (fleet, name or f"van-{n}", time or str(1_716_206_400 + 60 * minute), 11 + n / 10, 48.0)
        for fleet, name, time in (("sound", "", ""), ("one id", "van", ""), ("no time", "", "soon"))
        for minute in range(5)
        for n in range(4)
    ]
    frame = pl.DataFrame(rows, ["fleet", "id", "time", "lon", "lat"], orient="row")
    replay = stream_engine.replay(frame, {"input": {"fleet": "fleet"}}, only="gathering")
    assert not list(replay)
    assert {p.fleet: p.description for p in replay.health if p.fault == "mostly_rejected"} == {
        "no time": "Most input is rejected: 20 of 20 pings, mainly as bad_time.",
        "one id": "Most input is rejected: 15 of 20 pings, mainly as conflict.",
    }
