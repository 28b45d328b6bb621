"""Several fleets on one topic, and the events that each of them would give alone."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np

from stream_engine.configuration import load_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.fleets import FLEET, in_fleet
from stream_engine.core.pings import Pings
from stream_engine.engine.pipeline import Engine
from stream_engine.kafka.storage.progress import fleet_of_progress
from tests.support.kafka import PATIENCE_S, read_topic, wait_until

BY_FLEET = {"input.fleet": "fleet"}


def shifted(pings, seconds):
    return replace(pings, time_us=pings.time_us + seconds * 10**6)


def named(fleet, pings):
    names = np.full(len(pings), fleet.encode())
    return replace(pings, attributes={**pings.attributes, FLEET: names})


def mixed(fleets):
    """`fleets` has each one's pings by its name. However far apart their times, they are sent
    together, from the first ping of each."""
    since_us = np.concatenate([pings.time_us - pings.time_us[0] for pings in fleets.values()])
    together = Pings.concat([named(fleet, pings) for fleet, pings in fleets.items()])
    return together[np.argsort(since_us, kind="stable")]


def last_ticks_s(pipeline):
    """By fleet, as the detectors have published them. None for a fleet that has gone."""
    records = read_topic(pipeline.bootstrap, f"{pipeline.name}.internal.progress")
    last = {fleet_of_progress(record.key()): record.value() for record in records}
    return Counter({fleet: value and json.loads(value)["time_s"] for fleet, value in last.items()})


def by_fleet(pipeline, gauge):
    """The values of a gauge whose labels are a fleet and a unit."""
    series = pipeline.metrics().items()
    return {key.split(":")[1]: value for key, value in series if key.startswith(f"{gauge}:")}


def wait_until_through(pipeline, fleets, patience_s=PATIENCE_S, slack_s=120):
    """Until each is silent after its last pings, and published. Gives their last ticks."""

    def are_through():
        silent_s = by_fleet(pipeline, "fleet_silent_since_seconds")
        ends_s = {fleet: pings.time_us[-1] / 1e6 - slack_s for fleet, pings in fleets.items()}
        if all(silent_s.get(fleet, 0) > end_s for fleet, end_s in ends_s.items()):
            ticks_s = last_ticks_s(pipeline)
            return all(ticks_s[fleet] == silent_s[fleet] for fleet in fleets) and ticks_s
        return False

    return wait_until(are_through, f"the last ticks of {list(fleets)}", patience_s)


def replayed_alone(pipeline, fleets, ticks_s):
    """What a replay of each fleet's pings gives through its last tick, knowing of no fleets."""
    settings = load_settings(None, pipeline.overrides({"input.fleet": ""}))
    return [
        event.to_json(pipeline.name)
        for fleet, pings in fleets.items()
        for step in Engine(settings, Selection()).run([pings])
        if step.tick and step.tick.time_s <= ticks_s[fleet]
        for event in in_fleet(step.events, fleet)
    ]
