"""Times that only the rest of a file shows to be wrong."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from stream_engine.core.errors import InputError
from tests.support.feeds import PING, read, write_table

NOW_S, YEAR_S, ROLLOVER_S = 1_718_020_800, 365 * 86_400, 1024 * 7 * 86_400


def pings(start_s, count):
    return [PING | {"time": start_s + 60 * step} for step in range(count)]


@pytest.mark.parametrize(
    ("start_s", "count", "reason"),
    [
        (NOW_S - ROLLOVER_S, 10, "gps_rollover"),
        (0, 20, "bad_time"),
        (315_964_800, 20, "bad_time"),
        (NOW_S + 40 * YEAR_S, 1, "bad_time"),
        (NOW_S - 5 * YEAR_S, 6, "bad_time"),
    ],
)
def test_times_years_away_are_rejected_and_named(tmp_path, start_s, count, reason):
    result = read(write_table(tmp_path / "a.csv", pings(NOW_S, 20) + pings(start_s, count)))
    assert [row[1] for row in result.rows] == [NOW_S + 60 * step for step in range(20)]
    assert result.rejects == [(reason, 22 + step) for step in range(count)]
    assert f"years away from the rest: {count}," in result.notes[0]


def test_a_device_that_has_rolled_over_may_have_a_file_of_its_own(tmp_path):
    write_table(tmp_path / "a.csv", pings(NOW_S, 20))
    write_table(tmp_path / "b.csv", pings(NOW_S - ROLLOVER_S, 5))
    assert {reason for reason, _ in read(tmp_path).rejects} == {"gps_rollover"}


def test_recordings_from_different_years_are_all_kept(tmp_path):
    halves = pings(NOW_S, 20) + pings(NOW_S - 5 * YEAR_S, 12)
    yearly = pings(NOW_S, 50) + [pings(NOW_S - years * YEAR_S, 1)[0] for years in range(1, 6)]
    for rows in (halves, yearly, pings(NOW_S - ROLLOVER_S, 5)):
        assert not read(write_table(tmp_path / "a.csv", rows)).rejects
    assert not read(
        tmp_path / "a.csv", write_table(tmp_path / "b.csv", pings(NOW_S + YEAR_S, 50))
    ).rejects


@pytest.mark.parametrize("step_s", [60, 47])
def test_the_repeated_hour_sorted_by_local_time_is_ambiguous(tmp_path, step_s):
    times_s = range(1_729_987_200, 1_729_994_400, step_s)
    rows = [
        PING
        | {"time": f"{datetime.fromtimestamp(time_s, ZoneInfo('Europe/Berlin')):%F %T}"}
        | {"lon": 10 + step / 200}
        for step, time_s in enumerate(times_s)
    ]
    path = write_table(tmp_path / "pings.csv", rows)
    assert [row[1] for row in read(path, timezone="Europe/Berlin").rows] == list(times_s)
    write_table(path, sorted(rows, key=lambda row: row["time"]))
    with pytest.raises(InputError, match="ambiguous: the clocks showed that hour twice"):
        read(path, timezone="Europe/Berlin")
