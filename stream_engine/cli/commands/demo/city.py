"""What the demo does with its city, besides running it."""

from itertools import islice

from rich.progress import Progress
from rich.table import Table

from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer
from stream_engine.analyzers.incidents.events import STARTED
from stream_engine.analyzers.routine import RoutineSettings
from stream_engine.analyzers.traffic.analyzer import TrafficAnalyzer
from stream_engine.cli.summary import Summary, place
from stream_engine.cli.terminal import plain_table
from stream_engine.core.analyzer import Selection, Values
from stream_engine.core.settings import Settings
from stream_engine.engine.stages import Detector
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.simulation.city import DEFAULT_START_S, City

_DAY_S = 86_400
_WEEKS_AGO = (2, 1)
"""The fewest that make a routine."""


def learn_routine(
    pupil: Detector, settings: Settings, objects: int, seed: int, minutes: int, progress: Progress
) -> None:
    """Watches the same hours of earlier weeks, in which nothing is staged."""
    if not pupil.find(IncidentAnalyzer) or settings[RoutineSettings].routine:
        return
    duration_s = min(minutes * 60, _DAY_S)
    detector = Detector(settings, Selection((STARTED,)))
    task = progress.add_task("Learning", total=len(_WEEKS_AGO) * duration_s)
    for weeks in _WEEKS_AGO:
        start_s = DEFAULT_START_S - weeks * 7 * _DAY_S
        city = City(objects, seed=seed, start_s=start_s, duration_s=duration_s, events=False)
        for tick in TickBuilder(settings).ticks_of(city.batches()):
            detector.advance(tick, Values())
            progress.advance(task, settings.snapshot.interval_s)
        detector.finish()
    progress.remove_task(task)
    if (incidents := pupil.find(IncidentAnalyzer)) and (knowing := detector.find(IncidentAnalyzer)):
        incidents.routine.restore(knowing.routine.save())
    if (traffic := pupil.find(TrafficAnalyzer)) and (seen := detector.find(TrafficAnalyzer)):
        traffic.add_learned(seen.learned())


def staged_table(city: City, summary: Summary) -> Table:
    table = plain_table("Start", "End", "Size", "What", "Lon, lat", title="Staged by the simulator")
    for event in islice(city.true_events(), 8):
        times = map(summary.local, (event.start_s, event.end_s))
        table.add_row(*times, str(event.size or ""), event.kind, place(event.center))
    table.add_row("always", "", "", "depot", place(city.depots[0]))
    table.add_row("always", "", "", "junction", place(city.busy_junctions[0]))
    return table
