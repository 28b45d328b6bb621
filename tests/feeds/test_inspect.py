import json
import tomllib

import numpy as np
import pytest

import stream_engine
from tests.support.command import run_command
from tests.support.data import real_file
from tests.support.feeds import EPOCH_S, write
from tests.support.kafka import create_topic, produce, unique_name


def test_hourly_ships_get_settings_that_find_their_anchorage(tmp_path):
    rng = np.random.default_rng(1)
    rows = [
        f"{ship},{3600 * hour + rng.integers(60)},{3 + ship % 4 / 100},{51 + ship // 4 / 150}"
        for ship in range(16)
        for hour in range(24)
    ]
    path = write(tmp_path / "ships.csv", "\n".join(["Plate,time,lon,lat", *rows, "\x1b[2J,1,0,0"]))
    secret = "input.registry_password=hush"
    result = run_command("inspect", path, "--set", "input.id=Plate", "--set", secret)
    assert result.returncode == 0, result.stderr
    for fact in (
        "id = 'Plate'",
        "384 valid pings of 16 objects",
        "null_island: 1",
        "median 60 min",
    ):
        assert fact in result.stdout
    assert "hush" not in result.stdout
    assert tomllib.loads(result.stdout)["snapshot"]["interval_s"] == 3600

    settings = write(tmp_path / "ships.toml", result.stdout)
    assert not list(stream_engine.replay(path, {"input": {"id": "Plate"}}, only="gathering"))
    (gathering,) = stream_engine.replay(path, settings, only="gathering.closed")
    assert len(gathering["data"]["participators"]) == 16


def test_the_radius_does_not_join_terminals_to_make_crowds(tmp_path):
    # Three ships lie 50 m apart at each of ten terminals, which are 800 m apart.
    rows = [
        f"{terminal}-{ship},{EPOCH_S + 60 * minute},{3 + ship / 1400},{51 + terminal / 139}"
        for terminal in range(10)
        for ship in range(3)
        for minute in range(15)
    ]
    path = write(tmp_path / "harbour.csv", "\n".join(["id,time,lon,lat", *rows]))
    assert tomllib.loads(run_command("inspect", path).stdout)["cluster"]["radius_m"] == 200


def test_the_suggested_settings_find_the_anchorages_of_suez(tmp_path):
    path = real_file("data/raw/suez_ever_given_boat-positions.csv")
    settings = write(tmp_path / "suez.toml", run_command("inspect", path).stdout)
    events = stream_engine.replay(path, settings, only="gathering.closed")
    centers = np.array([event["data"]["center"] for event in events])
    for anchorage in ((32.56, 29.85), (32.33, 31.41), (32.39, 30.34)):  # Suez, Port Said, the lake.
        assert np.abs(centers - anchorage).max(axis=1).min() < 0.05


def test_mostly_rejected_input_is_shown_and_is_no_success():
    result = run_command("inspect", "-", input="id,time,lon,lat\na,1,37.7,-122.4\n")
    assert result.returncode == 2
    assert "out_of_range: 1" in result.stdout
    assert "look swapped" in result.stderr
    assert "# Health\n#   Most input is rejected" in result.stdout


@pytest.mark.parametrize(("delay_s", "lateness_s"), [(100, None), (360, 360)])
def test_a_topic_shows_its_lateness(bootstrap, delay_s, lateness_s):
    pings = [
        {
            "id": bus,
            "time": EPOCH_S + 10 * step - (delay_s if bus < 4 else 0),
            "lon": bus / 9,
            "lat": 52,
        }
        for step in range(60)
        for bus in range(40)
    ]
    topic = unique_name()
    create_topic(bootstrap, topic, 2)
    produce(
        bootstrap, topic, [{"value": v, "partition": 1} for v in (*map(json.dumps, pings), "?")]
    )
    kafka = [f"--set=kafka.bootstrap={bootstrap}", f"--set=kafka.input_topic={topic}"]
    result = run_command("inspect", "--topic", *kafka)
    assert result.returncode == 0, result.stderr
    assert "malformed: 1, such as partition 1, offset 2400" in result.stdout
    assert "Behind the partition's clock" in result.stdout
    assert "late: " not in result.stdout
    assert tomllib.loads(result.stdout)["input"].get("lateness_s") == lateness_s
