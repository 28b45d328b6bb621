"""Learns each fleet's routine from its ticks, for `learn`."""

from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer
from stream_engine.analyzers.routine import RoutineSettings
from stream_engine.analyzers.traffic.analyzer import TrafficAnalyzer
from stream_engine.core.analyzer import Selection, Values
from stream_engine.core.clusters import ClusteredTick, Clusters
from stream_engine.core.errors import InputError
from stream_engine.core.fleets import settings_for
from stream_engine.core.settings import Settings
from stream_engine.engine.fleet_ticks import FleetTick
from stream_engine.engine.stages import Detector

_INCIDENTS = Selection(("incident",))


class RoutineLearner:
    def __init__(self, settings: Settings) -> None:
        if not settings[RoutineSettings].enabled:
            raise InputError("There is no routine to learn while incidents.enabled is false.")
        Detector(settings, _INCIDENTS)  # Wrong settings are told before the input is read.
        self._settings = settings
        self.detectors: dict[str, Detector] = {}
        self.files: dict[str, bytes] = {}
        """The routine of each fleet that has ended."""
        self.watched_s: dict[str, int] = {}

    def detector_of(self, fleet: str) -> Detector:
        if fleet not in self.detectors:
            self.detectors[fleet] = Detector(settings_for(self._settings, fleet), _INCIDENTS)
        return self.detectors[fleet]

    def take(self, built: FleetTick, clusters: Clusters | None = None) -> None:
        fleet, detector = built.fleet, self.detector_of(built.fleet)
        if built.tick:
            clustered = None if clusters is None else ClusteredTick(built.tick, clusters)
            detector.advance(built.tick, Values(), clustered)
            return
        del self.detectors[fleet]
        incidents, traffic = detector.find(IncidentAnalyzer), detector.find(TrafficAnalyzer)
        assert incidents, "It is switched on and asked for."
        assert traffic, "Incidents need it."
        self.files[fleet] = incidents.routine.to_file(traffic.learned())
        self.watched_s[fleet] = incidents.routine.watched_s
