"""Spans, local time and tables, through the command but in this process."""

import polars as pl
import pytest
from rich.console import Console
from typer.testing import CliRunner

from stream_engine.cli.main import build_app
from stream_engine.cli.terminal import plain_table
from stream_engine.core.errors import InputError
from tests.support.scenes import place

NOON_S = 1_716_206_400  # 2024-05-20T12:00Z


@pytest.fixture
def replay(tmp_path):
    """Twenty stand together for an hour. A third of the rows are rejected."""
    rows = [
        (f"van-{n}", NOON_S + 60 * minute, *(place(9 * n, n % 3) if n < 20 else (0, 0)))
        for minute in range(60)
        for n in range(30)
    ]
    pl.DataFrame(rows, ["id", "time", "lon", "lat"], orient="row").write_csv(tmp_path / "vans.csv")

    def run(*options):
        arguments = ["replay", str(tmp_path / "vans.csv"), *map(str, options)]
        return CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stderr

    return run


def test_a_span_in_local_time_goes_to_a_table(replay, tmp_path):
    span = "--since=2024-05-20T14:10", "--until=2024-05-20T12:35Z"
    out = tmp_path / "out.CSV"
    said = replay(
        "--only=gathering.closed", "--set=input.timezone=Europe/Rome", "--out", out, *span
    )
    assert "The span keeps 500 of 1,200 pings." in said
    assert said.endswith(f"Table: {out}\n")
    assert pl.read_csv(out).select("start", "end").rows() == [
        ("2024-05-20T12:10:00Z", "2024-05-20T12:34:00Z")
    ]


def test_the_summary_is_in_local_time(replay):
    said = replay("--only=gathering", "--only=incident", "--set=incidents.timezone=Asia/Kolkata")
    assert "from 2024-05-20T17:30+05:30 to 2024-05-20T18:29+05:30" in said
    assert said.count("\n2024-05-20T17:30+05:30  ") == 2
    assert ":00Z" not in said


def test_with_no_time_zone_the_summary_takes_that_of_the_place_as_the_map_does(replay):
    said = replay("--only=gathering")
    assert "from 2024-05-20T14:00+02:00 to 2024-05-20T14:59+02:00" in said
    assert ":00Z" not in said


def test_a_narrow_terminal_cuts_no_time_short():
    table, console = plain_table("Start", "Where"), Console(width=40)
    table.add_row("2026-03-02T10:08:12+01:00", "6 km W of Dießen am Ammersee")
    with console.capture() as printed:
        console.print(table)
    assert "…" not in printed.get()


def test_a_view_picks_its_own_events(replay, tmp_path):
    said = replay("--view=members", "--out", tmp_path / "members.parquet")
    assert "Events: 1 gathering.closed\n" in said
    assert pl.read_parquet(tmp_path / "members.parquet")["member"].n_unique() == 20


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--since=2025-01-01", "The input is from 2024-05-20T12:00:00Z to 2024-05-20T12:59:00Z"),
        ("--until=noon", "should be a time like"),
        ("--view=steps", "--view needs --out"),
    ],
)
def test_what_cannot_be_done_is_said(replay, option, message):
    with pytest.raises(InputError, match=message):
        replay(option)


def test_a_failed_replay_leaves_the_earlier_events_and_report(replay, tmp_path):
    out, report = tmp_path / "events.jsonl", tmp_path / "map.html"
    for path in (out, report):
        path.write_text("earlier")

    with pytest.raises(InputError, match="Most input is rejected"):
        replay("--only=gathering", "--out", out, "--report", report, "--set=input.id=@file")
    assert out.read_text() == report.read_text() == "earlier"
    replay("--only=gathering.closed", "--out", out)
    assert "gathering.closed" in out.read_text()


@pytest.mark.usefixtures("replay")
def test_inspect_takes_the_time_zone_of_the_place_too(tmp_path):
    said = CliRunner().invoke(build_app(), ["inspect", str(tmp_path / "vans.csv")]).stdout
    assert "From 2024-05-20T14:00+02:00 to 2024-05-20T14:59+02:00" in said
    assert ":00Z" not in said


def test_the_summary_explains_an_incident_that_ends_without_a_start(replay):
    said = replay("--only=incident", "--until=2024-05-20T12:08Z")
    assert "Events: 1 incident.ended, 1 incident.forecast\n" in said
    assert "incident.ended counts forecasts that never started: 1\n" in said
