"""Real feeds through the detector: which known events are paged, and a list of all other pages.

Gatherings' pages count too. San Francisco is replayed in order, then each day alone with the
routine and the traffic of the 13 others, and then from a Monday, to meet a first weekend.
"""

import argparse
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import groupby

import numpy as np

from benchmarks.measure import DATA
from benchmarks.traffic.recordings import (
    BEIJING,
    INCIDENTS,
    NEW_YORK,
    SAN_FRANCISCO,
    SUEZ,
    WARSAW,
    Feed,
    Frame,
    paths_of,
)
from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer
from stream_engine.analyzers.incidents.routine import SLOT_S
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.traffic.analyzer import TrafficAnalyzer
from stream_engine.analyzers.traffic.scale import DAY_S, HOUR_S
from stream_engine.core.analyzer import Values
from stream_engine.core.events import Event
from stream_engine.core.settings.base import FileContent
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.engine.stages import Detector
from stream_engine.evaluation.known_events import read_known_events
from stream_engine.evaluation.pages import PageScorer

PACIFIC = timezone(timedelta(hours=-7))
KNOWN_EVENTS = DATA.parent / "cases/real-events.geojson"


def replay(detector: Detector, frames: Iterable[Frame]) -> list[Event]:
    events: list[Event] = []
    for tick, paths in frames:
        events += detector.advance(tick, Values({PredictedPaths: paths_of(paths)}))
    return [*events, *detector.finish()]


def report(title: str, events: list[Event], ticks: list[Tick], zone: tzinfo) -> None:
    known = read_known_events(FileContent(KNOWN_EVENTS.name, KNOWN_EVENTS.read_bytes()))
    scorer = PageScorer(known)
    for tick in ticks:
        if len(tick.snapshot):
            scorer.cover(tick.time_s, tick.time_s)
    scorer.observe(events)
    scores = scorer.scores()
    lists = {each["name"]: each["pages"] for each in scores["events"] if each["in_data"] != "no"}
    print(f"\n## {title}, {scores['days']:.1f} days")
    for name, pages in (lists | {"Other pages": scores["other_pages"]}).items():
        print(f"\n{name}: {len(pages)}", flush=True)
        for page in pages:
            time, (lon, lat) = datetime.fromisoformat(page["time"]).astimezone(zone), page["center"]
            place = f"{time:%a %d %H:%M} | {lon:.4f}, {lat:.4f}"
            print(f"| {place} | {page['kind']} | {page['summary']} |", flush=True)


def _without(learned: State, period: str, period_s: int, day: list[Tick]) -> State:
    """What was learned by `period`, less the periods of this day."""
    first, last = day[0].time_s // period_s, day[-1].time_s // period_s
    is_kept, rest = (learned[period] < first) | (learned[period] > last), {}
    for name, array in learned.items():
        if name.endswith(".values"):
            rest[name] = array[np.repeat(is_kept, learned[name.replace(".values", ".lengths")])]
        else:
            rest[name] = array[is_kept] if array.ndim else array
    return rest


def _learners(detector: Detector) -> tuple[IncidentAnalyzer, TrafficAnalyzer]:
    incidents, traffic = detector.find(IncidentAnalyzer), detector.find(TrafficAnalyzer)
    assert incidents
    assert traffic
    return incidents, traffic


def measure(feed: Feed, with_paths: bool) -> None:
    frames = feed.frames(with_paths)
    ticks, zone = [tick for tick, _ in frames], PACIFIC if feed is SAN_FRANCISCO else UTC
    detector = Detector(feed.settings, INCIDENTS)
    report(f"{feed.name}, in order", replay(detector, frames), ticks, zone)
    print(f"Limits hit: {dict(detector.limits_hit)}")
    if feed is not SAN_FRANCISCO:
        return
    incidents, traffic = _learners(detector)
    routine, learned, events = incidents.routine.save(), traffic.learned(), []
    for _, group in groupby(frames, lambda f: datetime.fromtimestamp(f[0].time_s, zone).date()):
        own, alone = list(group), Detector(feed.settings, INCIDENTS)
        day, (incidents, traffic) = [tick for tick, _ in own], _learners(alone)
        incidents.routine.restore(_without(routine, "slot", SLOT_S, day))
        traffic.add_learned(_without(learned, "hour", HOUR_S, day))
        events += replay(alone, own)
    report(f"{feed.name}, each day against the others", events, ticks, zone)
    monday = datetime(2008, 5, 19, tzinfo=zone)
    week = [each for each in frames if 0 <= each[0].time_s - monday.timestamp() < 7 * DAY_S]
    events = replay(Detector(feed.settings, INCIDENTS), week)
    report(f"{feed.name}, a week from Monday", events, [tick for tick, _ in week], zone)


def main() -> None:
    feeds = {feed.name: feed for feed in (SAN_FRANCISCO, SUEZ, BEIJING, NEW_YORK, WARSAW)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("feeds", nargs="+", choices=feeds)
    parser.add_argument("--without-paths", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.feeds:
        measure(feeds[name], not arguments.without_paths)


if __name__ == "__main__":
    main()
