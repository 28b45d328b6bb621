"""The guide to taxis is the example notebook, and its cells run."""

import json
import re
import warnings
from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from stream_engine import HintWarning
from stream_engine.core.pings import Pings
from stream_engine.simulation.city import City
from tests.support.scenes import pings_of, place

ROOT = Path(__file__).parents[2]
NOTEBOOK = json.loads((ROOT / "examples/taxis.ipynb").read_text())
CELLS = ["".join(cell["source"]) for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]


def test_the_guide_shows_the_cells_of_the_notebook():
    guide = (ROOT / "docs/guides/taxi-notebook.md").read_text()
    assert re.findall(r"^```python\n(.*?)\n```", guide, re.DOTALL | re.MULTILINE) == CELLS


def test_the_notebook_runs_on_a_simulated_city(tmp_path, monkeypatch):
    rank = pings_of([{f"waiting-{n}": place(n, 0, (11, 48)) for n in range(24)}] * 20)
    traffic = City(40, start_s=int(rank.time_us.min()) // 10**6, duration_s=1200).batches()
    city = Pings.concat([rank, *(replace(pings, attributes={}) for pings in traffic)])
    columns = {"id": city.id.astype(str), "lon": city.lon, "lat": city.lat}
    times = pd.to_datetime(city.time_us, unit="us", utc=True)
    pings = pd.DataFrame(columns).assign(time=times, occupied=times.minute // 5 % 2)
    pings.to_csv(tmp_path / "taxis.csv.gz", index=False)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    made = {}
    with warnings.catch_warnings(action="ignore", category=HintWarning):
        for cell in CELLS:
            exec(cell, made)
    assert len(plt.get_fignums()) == 3
    plt.close("all")
    tables = "gatherings", "stops", "places", "steps", "verdicts"
    assert [name for name in tables if made[name].empty] == []
    nearest = made["matches"][0]
    assert (int(nearest.trip), nearest.distance) == (made["query"]["trip"].iloc[0], 0)
