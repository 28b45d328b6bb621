"""The analyzer that reports crowds and gatherings."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from stream_engine.analyzers.gatherings.chain import Chain, Span, path_of
from stream_engine.analyzers.gatherings.closing import Candidate, ClosingGatherings
from stream_engine.analyzers.gatherings.crowds import ChainHead, Crowds, CrowdTracker, Endings
from stream_engine.analyzers.gatherings.events import CrowdData, GatheringData
from stream_engine.analyzers.gatherings.graph import Node
from stream_engine.analyzers.gatherings.settings import CrowdSettings
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.arrays import Keys
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.events import Event
from stream_engine.core.geo.outline import outline
from stream_engine.core.identity import strings
from stream_engine.core.object_table import ObjectRegister
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.times import iso_time


@dataclass
class BestSeen:
    """How near the data came to each threshold, to explain a run that found nothing."""

    objects: int = 0
    cluster_size: int = 0
    chain_ticks: int = 0
    participators: int = 0
    has_gathering: bool = False


class GatheringDetector(Analyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        self._selection = selection
        self._interval_s = settings.snapshot.interval_s
        self._min_size = settings[CrowdSettings].min_size
        self._crowds = CrowdTracker(settings)
        self._closing = ClosingGatherings()
        self._names = ObjectRegister({"id": np.array(b"", "S1"), "last_tick": np.array(0)})
        self._time_s = 0
        self.limits_hit: Counter[str] = self._crowds.limits_hit
        self.best_seen = BestSeen()

    def provide(self) -> Crowds:
        return Crowds(self._crowds.heads)

    def advance(self, clustered: ClusteredTick) -> list[Event]:
        self._time_s = clustered.tick.time_s
        tick = self._time_s // self._interval_s
        self._note(clustered, tick)
        events = self._close(self._crowds.advance(clustered))
        if self._selection.keeps("gathering.active"):
            crowds = (head for head in self._crowds.heads if head.chains[0].attendance)
            events += filter(None, map(self._active, crowds))
        first_tick = tick - self._crowds.horizon_ticks
        self._closing.forget_before(first_tick)
        self._names.tidy(self._names["last_tick"] >= first_tick)
        return events

    def finish(self) -> list[Event]:
        return self._close(self._crowds.finish())

    def _note(self, clustered: ClusteredTick, tick: int) -> None:
        snapshot, clusters = clustered.tick.snapshot, clustered.clusters
        members = clusters.rows_of_large(self._min_size)
        rows = self._names.admit(snapshot.key.take(members))
        self._names.put_texts("id", rows, snapshot.id.take(members))
        self._names["last_tick"][rows] = tick
        best = self.best_seen
        best.objects = max(best.objects, len(snapshot))
        best.cluster_size = max(best.cluster_size, int(clusters.sizes.max(initial=0)))

    def _close(self, endings: Endings) -> list[Event]:
        events, best, thresholds = [], self.best_seen, self._crowds.thresholds
        found = list(endings.given_up)
        for chain in endings.chains:
            length = chain.length
            best.chain_ticks = max(best.chain_ticks, length)
            if length >= thresholds.min_ticks:
                stayers = chain.participators(chain.start, chain.end, thresholds)
                best.participators = max(best.participators, len(stayers))
                found += [(chain, span) for span in chain.spans]
                if self._selection.keeps("crowd.closed"):
                    events.append(self._closed_crowd(chain))
        best.has_gathering |= bool(found)
        if not self._selection.keeps("gathering.closed"):
            return events
        # Branches share their past, and so most of their gatherings.
        distinct = {(span, c.nodes_between(span.start, span.end)): c for c, span in found}
        for (span, nodes), chain in distinct.items():
            data = self._gathering(chain, span, _largest(nodes))
            self._closing.add(Candidate(span.start, span.end, path_of(nodes), _name(span), data))
        for nodes_gone, pass_back in ((endings.dead, True), (endings.forgotten, False)):
            for node in nodes_gone:
                for each in self._closing.settle(node, pass_back=pass_back):
                    events.append(Event("gathering.closed", each.subject, self._time_s, each.data))
        return events

    def _closed_crowd(self, chain: Chain) -> Event:
        data = self._crowd(chain, chain.start, chain.nodes, _largest(chain.nodes))
        subject = _digest(f"{chain.start} {path_of(chain.nodes).tolist()}")
        return Event("crowd.closed", f"crowd-{subject}", self._time_s, data)

    def _active(self, head: ChainHead) -> Event | None:
        """The longest, then the one with most participators, then the least ids."""
        active = [(chain, span) for chain in head.chains if (span := chain.active)]
        if not active:
            return None
        start = min(span.start for _, span in active)
        rivals = [
            (self._participators(chain, span), chain, span)
            for chain, span in active
            if span.start == start
        ]
        most = max(len(keys) for keys, _, _ in rivals)
        distinct = {rival[0].tobytes(): rival for rival in rivals if len(rival[0]) == most}
        ids, chain, span = min(
            ((self._ids(keys), chain, span) for keys, chain, span in distinct.values()),
            key=lambda rival: rival[0],
        )
        crowd = self._crowd(chain, span.start, chain.nodes_between(span.start, span.end), head.node)
        data: GatheringData = {**crowd, "participators": ids}
        return Event("gathering.active", _name(span), self._time_s, data)

    def _gathering(self, chain: Chain, span: Span, shown: Node) -> GatheringData:
        crowd = self._crowd(chain, span.start, chain.nodes_between(span.start, span.end), shown)
        return {**crowd, "participators": self._ids(self._participators(chain, span))}

    def _crowd(self, chain: Chain, start: int, nodes: tuple[Node, ...], shown: Node) -> CrowdData:
        return {
            "start": iso_time(start * self._interval_s),
            "end": iso_time(nodes[-1].tick * self._interval_s),
            "peak_size": _largest(nodes).size,
            "center": shown.center,
            "outline": outline(shown.hull),
            "exact": chain.node_at(chain.end).exact,
        }

    def _participators(self, chain: Chain, span: Span) -> Keys:
        return chain.participators(span.start, span.end, self._crowds.thresholds)

    def _ids(self, keys: Keys) -> list[str]:
        return sorted(strings(self._names["id"].take(self._names.find(keys))))

    def save(self) -> State:
        return {
            "times_s": np.array((self._interval_s, self._time_s)),
            **nest("crowds", self._crowds.save()),
            **nest("closing", self._closing.save()),
            **nest("names", self._names.save()),
        }

    def restore(self, state: State) -> None:
        _, self._time_s = state["times_s"].tolist()
        self._crowds.restore(section(state, "crowds"))
        self._closing.restore(section(state, "closing"))
        self._names.restore(section(state, "names"))


def _largest(nodes: tuple[Node, ...]) -> Node:
    return max(nodes, key=attrgetter("size"))


def _name(span: Span) -> str:
    """The same from tick to tick, for as long as the gathering keeps its first cluster."""
    return f"gathering-{_digest(f'{span.start} {span.anchor}')}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
