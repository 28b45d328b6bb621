"""The analyzer that turns clusters and gatherings into incidents and forecasts."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.classes.values import Classes
from stream_engine.analyzers.comovement.convoys_flocks import Convoys, Flocks
from stream_engine.analyzers.gatherings.crowds import Crowds
from stream_engine.analyzers.incidents.assessment import Assessor, Observer
from stream_engine.analyzers.incidents.census import NO_IDS, Attributes, Census
from stream_engine.analyzers.incidents.disruptions import DisruptionIncidents
from stream_engine.analyzers.incidents.events import ForecastData, IncidentData
from stream_engine.analyzers.incidents.forecaster import Forecaster, ScoredCrowds
from stream_engine.analyzers.incidents.groups import Grouper
from stream_engine.analyzers.incidents.incident import Incident, Status
from stream_engine.analyzers.incidents.lifecycle import Lifecycle
from stream_engine.analyzers.incidents.occupancy import OccupancyIncidents
from stream_engine.analyzers.incidents.presence import PresenceTracker
from stream_engine.analyzers.incidents.routine import Routine
from stream_engine.analyzers.incidents.settings import IncidentSettings
from stream_engine.analyzers.incidents.travelling import TravellingIncidents
from stream_engine.analyzers.incidents.warm_up import WarmUp
from stream_engine.analyzers.places.values import Visits
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.routine import ROUTINE_FILE, local_timezone
from stream_engine.analyzers.traffic.disruption import Disruptions
from stream_engine.analyzers.zones import zones_of
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.arrays import Texts
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.events import Event
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.zones.lookup import Zones


class OpenIncident(NamedTuple):
    id: str
    status: Status
    data: IncidentData | ForecastData
    """As of the last tick at which it was seen, which may be later than its last event."""
    members: Texts = NO_IDS
    """The ids of its objects at that tick. They are in no event."""


class IncidentNews(NamedTuple):
    """What incidents provide of one tick."""

    events: list[Event]
    open_incidents: Callable[[], list[OpenIncident]]
    """Valid until the next tick. It is a call because their outlines cost time."""
    since_s: int
    """The first tick. An incident last heard of before that was in state that is lost."""
    members: Callable[[], dict[str, Texts]]
    """Of each open incident, by its id. Valid until the next tick."""
    closings: Callable[[], list[Event]]
    """Once the input has ended, the events that ended what was open, whichever are selected."""


class IncidentAnalyzer(Analyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        own = settings[IncidentSettings]
        self._timezone = local_timezone(settings)
        zones = Zones(zones_of(settings))
        self.routine = Routine(settings.cluster.radius_m / 2, own.routine_days, self._timezone)
        self._routine_digest = own.routine_digest
        if file := own.own_routine:
            ROUTINE_FILE.read(file, self.routine.restore)
        self._presence = PresenceTracker(settings)
        self._warm_up = WarmUp(settings)
        self._grouper = Grouper(settings)
        self._assessor = Assessor(settings, zones)
        self._lifecycle = Lifecycle(settings, self._grouper, self._presence.squared_reach)
        self._travelling = TravellingIncidents(settings, zones)
        self._occupancy = OccupancyIncidents(settings)
        self._disruptions = DisruptionIncidents(settings, zones)
        self._forecaster = Forecaster(settings)
        self._attributes = Attributes.of(settings)
        self._time_s = 0
        self._since_s = 0
        self._events: list[Event] = []
        self._closings: list[Event] = []
        self.scored_crowds: ScoredCrowds | None = None
        """The last tick's young crowds, whether or not a forecast was published for them."""
        self.limits_hit: Counter[str] = self.routine.limits_hit

    def open_incidents(self) -> list[OpenIncident]:
        """The incidents and forecasts that have not ended."""
        return [
            OpenIncident(each.id, each.status(self._time_s), each.data(), each.members)
            for each in self._open()
        ]

    def _members(self) -> dict[str, Texts]:
        return {each.id: each.members for each in self._open()}

    def _open(self) -> list[Incident]:
        hosted, crowded = self._disruptions.host_of, self._occupancy.told_of(self._lifecycle.open)
        gatherings = (each for each in crowded.values() if each.id not in hosted)
        others = (*self._travelling.open.values(), *self._disruptions.open.values())
        return [*gatherings, *others]

    def advance(
        self,
        clustered: ClusteredTick,
        crowds: Crowds,
        paths: PredictedPaths | None,
        classes: Classes | None,
        convoys: Convoys | None,
        flocks: Flocks | None,
        disruptions: Disruptions,
        visits: Visits | None = None,
    ) -> list[Event]:
        heads, travellers = crowds.heads, [*(convoys or ()), *(flocks or ())]
        tick, lifecycle, cell_m = clustered.tick, self._lifecycle, self.routine.cell_m
        time_s, snapshot = tick.time_s, tick.snapshot
        is_warm = self._warm_up.advance(time_s - self._time_s, len(snapshot))
        times_s, self._time_s = (self._time_s, time_s), time_s
        self._since_s = self._since_s or time_s
        local = datetime.fromtimestamp(time_s, self._timezone or UTC)
        census = Census(tick, classes, self._attributes)
        expired, events = lifecycle.expire(time_s), self._travelling.expire(time_s)
        presence = self._presence.advance(clustered)
        if travellers:  # They have incidents of their own, and are not a moving jam as well.
            rows = np.concatenate([group.rows for group in travellers])
            presence.companions[np.isin(presence.row, rows)] = 0
        lifecycle.members.observe(tick)
        last_in, is_counted = lifecycle.members.look_up(presence)
        groups = self._grouper.find(time_s, snapshot, presence, is_counted, heads, cell_m)
        self.routine.learn(time_s, groups.sets, len(snapshot), is_warm=is_warm)
        self.scored_crowds = self._forecaster.advance(clustered, heads, presence, is_counted, paths)
        candidates, their_sets = self._forecaster.candidates(time_s, self.scored_crowds, cell_m)
        of_groups, of_candidates = (
            Observer(sets, self.routine.usual(time_s, sets), self._assessor, local, census)
            for sets in (groups.sets, their_sets)
        )
        news, incident_of = lifecycle.advance(
            time_s, groups, last_in[groups.stayers], of_groups, candidates, of_candidates
        )
        lifecycle.members.enrol(time_s, presence, groups, incident_of)
        lifecycle.forget_members()
        news = self._occupancy.advance(
            times_s[0], tick, visits, lifecycle.open, expired + news, local, census
        )
        gatherings = self._occupancy.told_of(lifecycle.open)
        events += self._disruptions.advance(times_s, disruptions, gatherings, news, local, census)
        events += self._travelling.advance(tick, travellers, local, census)
        self._events = sorted(events, key=lambda event: event.time_s)
        return self._events

    def provide(self) -> IncidentNews:
        return IncidentNews(
            self._events, self.open_incidents, self._since_s, self._members, lambda: self._closings
        )

    def finish(self) -> list[Event]:
        self._presence.clear()
        self._grouper.confirmations.clear()
        self._warm_up.clear()
        closings = self._occupancy.finish(self._time_s, self._lifecycle.finish(self._time_s))
        closings = self._disruptions.finish(self._time_s, closings)
        self._closings = closings + self._travelling.finish(self._time_s)
        return self._closings

    def save(self) -> State:
        return {
            "time_s": np.array(self._time_s),
            "since_s": np.array(self._since_s),
            "routine_digest": np.array(self._routine_digest),
            **nest("presence", self._presence.save()),
            **nest("confirmed", self._grouper.confirmations.save()),
            **nest("warm_up", self._warm_up.save()),
            **nest("lifecycle", self._lifecycle.save()),
            **nest("travelling", self._travelling.save()),
            **nest("occupancy", self._occupancy.save()),
            **nest("disruptions", self._disruptions.save()),
            **nest("record", self._forecaster.record.save()),
            **nest("routine", self.routine.save()),
        }

    def restore(self, state: State) -> list[str]:
        self._time_s, self._since_s = int(state["time_s"]), int(state["since_s"])
        self._presence.restore(section(state, "presence"))
        self._grouper.confirmations.restore(section(state, "confirmed"))
        self._warm_up.restore(section(state, "warm_up"))
        self._lifecycle.restore(section(state, "lifecycle"))
        self._travelling.restore(section(state, "travelling"))
        self._occupancy.restore(section(state, "occupancy"))
        self._disruptions.restore(section(state, "disruptions"))
        local = datetime.fromtimestamp(self._time_s, self._timezone or UTC)
        for incident in (*self._lifecycle.open.values(), *self._travelling.open.values()):
            if not incident.peak_ruling:  # Version 1 did not store it.
                incident.peak_ruling = self._assessor.zones.ruling(incident.peak_xyz, local)
        self._forecaster.record.restore(section(state, "record"))
        # A routine file that the saved state had not read adds its history.
        is_new_file = state["routine_digest"] != self._routine_digest
        file_cell_m = self.routine.cell_m
        self.routine.restore(section(state, "routine"), adding=bool(is_new_file))
        if is_new_file and self._routine_digest and file_cell_m != self.routine.cell_m:
            return [
                f"incidents.routine was learned with cluster.radius_m = {2 * file_cell_m:g}, and "
                f"this pipeline's routine with {2 * self.routine.cell_m:g}, so `incidents` keeps "
                "its own routine and leaves the file's out."
            ]
        return []
