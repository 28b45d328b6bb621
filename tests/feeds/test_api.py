import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import stream_engine
from tests.support.command import run_command

START_S = 1_211_306_400
FRAME = pl.DataFrame(
    [
        {"Vehicle ID": cab, "time": START_S + 60 * minute, "lng": 21 + cab / 1e4, "lat": 52.0}
        for cab in range(12)
        for minute in range(15)
    ]
    + [{"Vehicle ID": None, "time": START_S, "lng": 21.0, "lat": 52.0}]
)


def as_pandas():
    frame = pd.DataFrame(FRAME.to_dict(as_series=False))  # The missing id makes the others floats.
    frame["time"] = pd.to_datetime(frame["time"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    return frame.assign(notes=[{"any": object()}] * len(frame)).set_index("time")


def test_frames_give_the_events_of_the_command(tmp_path):
    FRAME.write_csv(tmp_path / "pings.csv")
    result = run_command("replay", tmp_path / "pings.csv", "--only", "gathering", "--out", "-")
    expected = list(map(json.loads, result.stdout.splitlines()))
    assert expected[-1]["data"]["participators"] == sorted(map(str, range(12)))
    for pings in (FRAME, FRAME.reverse().lazy(), as_pandas(), str(tmp_path / "pings.csv")):
        events = stream_engine.replay(pings, only="gathering")
        assert list(events) == expected
        assert (events.accepted, events.rejected) == (180, {"bad_id": 1})


def test_an_unnamed_index_of_times_is_the_time():
    events = stream_engine.replay(as_pandas().rename_axis(None), only="gathering.closed")
    assert next(events)["data"]["start"] == "2008-05-20T18:00:00Z"
    events.close()


def test_settings_apply():
    with pytest.warns(stream_engine.HintWarning, match="crowd.min_size = 13"):
        assert not list(stream_engine.replay(FRAME, {"crowd": {"min_size": 13}}, only="gathering"))


def test_mistakes_raise_at_the_call():
    with pytest.raises(stream_engine.InputError, match=r"cluster\.radius_m"):
        stream_engine.replay(FRAME, {"cluster": {"radius": 5}})
    with pytest.raises(stream_engine.InputError, match=r"input\.lat"):
        stream_engine.replay(as_pandas().drop(columns="lat"))
    with pytest.raises(TypeError, match="pandas or polars"):
        stream_engine.replay([{"id": "a"}])


def test_importing_the_package_does_not_import_the_engine():
    check = "import sys, stream_engine; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("objects", [3, "3", [3.0], np.int64(3), np.array([3, 3]), pl.Series([3])])
def test_an_archive_takes_ids_as_a_frame_holds_them(objects):
    archive = stream_engine.Archive(as_pandas(), objects=objects)
    assert [match.id for match in archive.search([[21, 52]])] == ["3"]
    with pytest.raises(stream_engine.InputError, match="rows of"):
        archive.search([[21, 52], [21]])
