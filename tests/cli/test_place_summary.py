from rich.console import Console

from stream_engine.cli.place_summary import PlaceSummary
from tests.support.places import circle, settings_for
from tests.support.scenes import as_pings, events_of, place


def test_it_lists_zones_by_their_visits_and_flocks_by_their_line():
    rows = [
        (f"bus-{bus}", minute * 60, *place(0 if minute <= stay else 300 * (minute - 4), bus))
        for bus, stay in enumerate((6, 6, 20))
        for minute in range(30)
    ]
    flock = {"enabled": True, "group_by": "line", "min_objects": 2}
    settings = settings_for(circle("Gate", 50, place(900, 0)), circle("Hub", 100), flock=flock)
    summary, console = PlaceSummary(settings), Console(width=100)
    pings = as_pings(rows, line=["E-1"] * 60 + ["7"] * 30)
    summary.observe(events_of([pings], settings, "visit", "flock"))
    with console.capture() as printed:
        console.print(*summary.tables())
    assert [" ".join(line.split()) for line in printed.get().splitlines() if line.strip()] == [
        "Busiest zones (of 2 visited)",
        "Zone Visits Most at once Median wait 9 in 10 within Longest",
        "Hub 3 3 6 min 17 min 20 min",
        "Gate 2 2 0 s 0 s 0 s",
        "Flocks by line (of 1)",
        "Line Flocks Median Longest",
        "E-1 1 29 min 29 min",
    ]
