"""Runs the blocks of docs/guides/port-congestion.md as they stand."""

import re
import shlex

import matplotlib
import polars as pl
from typer.testing import CliRunner

from stream_engine.cli.main import build_app
from tests.deploy.tools import ROOT
from tests.support.data import real_file
from tests.support.scenes import place

GUIDE = (ROOT / "docs/guides/port-congestion.md").read_text()
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


def follow_guide(folder, monkeypatch, capsys):
    """The variables of its Python, and all that it printed."""
    (folder / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(folder)
    matplotlib.use("agg")
    variables, printed = {}, ""
    for language, text in BLOCKS:
        if language == "sh":
            arguments = shlex.split(text.replace("\\\n", ""))[1:]
            printed += CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout
        elif language == "python":
            exec(text, variables)
    variables["plt"].close("all")
    assert all((folder / name).exists() for name in re.findall(r"images/(.*?png)", GUIDE))
    return variables, printed + capsys.readouterr().out


def test_it_counts_ships_that_come_to_anchor_one_by_one(tmp_path, monkeypatch, capsys):
    rows = [
        (ship, 1_616_457_600 + 900 * step, *place(1500 * ship + 250 * (step % 2), 0, (32.5, 29.8)))
        for ship in range(5)
        for step in range(4 * ship, 25)
    ]
    pl.DataFrame(rows, ["mmsi", "time", "lon", "lat"], orient="row").write_csv(tmp_path / "ais.csv")
    variables, _ = follow_guide(tmp_path, monkeypatch, capsys)
    assert sorted(variables["waits"]["hours"]) == [2, 3, 4, 5, 6]
    assert variables["queue"]["Suez"].tolist() == [1, 2, 3, 4, 5, 5, 5]


def test_it_shows_what_the_ships_at_suez_give(tmp_path, monkeypatch, capsys):
    (tmp_path / "ais.csv").symlink_to(real_file("data/raw/suez_ever_given_boat-positions.csv"))
    _, printed = follow_guide(tmp_path, monkeypatch, capsys)
    for shown in (text for language, text in BLOCKS if not language):
        assert " ".join(shown.split()) in " ".join(printed.split())
