"""The most probable path to a known destination: the shortest one with edge cost -log P, where P is
the first-order Markov chain over places. An object with no destination follows the chain itself.

The search ends at the destination's place. If it cannot get there within its bound, it
takes the nearest place that it did reach. From there the object goes straight on.
"""

import heapq
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.prediction.mined.itinerary import Itinerary
from stream_engine.analyzers.prediction.mined.markov import Markov, MarkovSettings
from stream_engine.analyzers.prediction.mined.miner import Visits, mining_method
from stream_engine.analyzers.prediction.mined.tables import chain, groups, means
from stream_engine.analyzers.prediction.predictor import Paths
from stream_engine.analyzers.prediction.settings import PredictionSettings
from stream_engine.analyzers.prediction.tracks import Motions
from stream_engine.core.arrays import Bools, Floats, Ints
from stream_engine.core.attributes import attribute_paths
from stream_engine.core.geo.sphere import distances_m, squared_chord, unit_vectors
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.state import State

_MAX_SETTLED = 2000


class DestinationSettings(PredictionSettings):
    destination_attribute: str = "destination"


class Graph(NamedTuple):
    """Arrays of the model. Edges are in order of their source."""

    first_edge: Ints
    edge_target: Ints
    edge_cost: Floats
    node_xyz: Floats


class KnownDestination(Markov):
    def mine(self, visits: Visits) -> State:
        entries = visits.without_repeats()
        names = chain(entries.scope, entries.place)
        node, firsts = groups(names)
        rows = np.flatnonzero(entries.later(np.arange(len(node)), 1))
        edge, moves = groups(node[rows] * len(firsts) + node[rows + 1])
        source = node[rows[moves]]
        return super().mine(visits) | {
            "node": names[firsts],
            "node_xyz": self.model["centre"][entries.place[firsts]],
            "first_edge": np.searchsorted(source, np.arange(len(firsts) + 1)),
            "edge_target": node[rows[moves] + 1],
            "edge_cost": -np.log(np.bincount(edge) / np.bincount(node[rows])[source]),
            "edge_ticks": means(edge, entries.tick[rows + 1] - entries.tick[rows]),
        }

    def answer(self, motions: Motions) -> Paths:
        texts = motions.attributes.get(self.settings[DestinationSettings].destination_attribute)
        if texts is None:
            return super().answer(motions)
        values, rows = np.unique(texts, return_inverse=True)
        lon, lat = np.array([_position(text) for text in values.tolist()])[rows].T.copy()
        known = (np.abs(lon) <= 180) & (np.abs(lat) <= 90)
        return self.travel(motions, known, unit_vectors(lon[known], lat[known]))

    def travel(self, motions: Motions, bound: Bools, destinations: Floats) -> Paths:
        """`destinations` are those of the objects that are `bound` for one."""
        stops = self.roll_out(motions)
        for column, routed in zip(stops, self._route(motions[bound], destinations), strict=True):
            column[bound] = routed
        return self.follow(motions, stops)

    def _route(self, motions: Motions, destinations: Floats) -> Itinerary:
        model, rows = self.model, np.arange(len(motions))
        scope, locate = self.scope(motions.key), self.places.locate
        starts, found = find_keys(model["node"], chain(scope, locate(model, motions.xyz)))
        goals, has_goal = find_keys(model["node"], chain(scope, locate(model, destinations)))
        ends = np.stack([np.where(found, starts, -1), np.where(has_goal, goals, -1)], axis=1)
        graph = Graph._make(model[name] for name in Graph._fields)
        edges = _cheapest_paths(graph, ends, destinations, self.slots)
        taken = edges >= 0
        stops = Itinerary(np.zeros((*edges.shape, 3)), np.zeros(edges.shape), np.ones(edges.shape))
        stops.xyz[taken] = model["node_xyz"][model["edge_target"][edges[taken]]]
        stops.ticks[taken] = model["edge_ticks"][edges[taken]]
        stops.probability[taken] = np.exp(-model["edge_cost"][edges[taken]])

        last = np.minimum(taken.sum(axis=1), self.slots - 1)
        before = np.where(last[:, None] > 0, stops.xyz[rows, last - 1], motions.xyz)
        pace_m = np.diff(motions.travel_m(self.slots)[:, -2:])[:, 0] + 1
        stops.xyz[rows, last] = destinations
        stops.ticks[rows, last] = distances_m(before, destinations) / pace_m + 1e-3
        used = np.arange(self.slots) <= last[:, None]
        return stops._replace(ticks=np.where(used, stops.ticks.cumsum(axis=1), np.inf))


def _position(text: bytes) -> tuple[float, float]:
    """`lon,lat` or `lon lat`, in brackets or not."""
    try:
        lon, lat = text.strip(b"[]() ").replace(b",", b" ").split()
        return float(lon), float(lat)
    except ValueError:
        return np.inf, np.inf


@kernel
def _cheapest_paths(graph: Graph, ends: Ints, destinations: Floats, length: int) -> Ints:
    """Dijkstra. The first edges from `ends[row, 0]` towards `ends[row, 1]`, padded with -1."""
    first_edge, target, cost, node_xyz = graph
    paths = np.full((len(ends), length), -1)
    visitor, total = np.full(len(node_xyz), -1), np.empty(len(node_xyz))
    arrival = np.empty((len(node_xyz), 3), np.int64)  # The edge, its source, and the depth.
    for row in range(len(ends)):
        nearest = start = ends[row, 0]
        if start < 0:
            continue
        visitor[start], total[start], arrival[start, 2] = row, 0.0, 0
        queue, settled, least = [(0.0, start)], 0, np.inf
        while queue and settled < _MAX_SETTLED:
            so_far, node = heapq.heappop(queue)
            if so_far > total[node]:
                continue
            settled += 1
            if node == ends[row, 1]:
                nearest = node
                break
            apart = squared_chord(node_xyz, node, destinations, row)
            if apart < least:
                nearest, least = node, apart
            for edge in range(first_edge[node], first_edge[node + 1]):
                other, further = target[edge], so_far + cost[edge]
                if visitor[other] != row or further < total[other]:
                    visitor[other], total[other] = row, further
                    arrival[other, 0], arrival[other, 1] = edge, node
                    arrival[other, 2] = arrival[node, 2] + 1
                    heapq.heappush(queue, (further, other))
        while nearest != start:
            if arrival[nearest, 2] <= length:
                paths[row, arrival[nearest, 2] - 1] = arrival[nearest, 0]
            nearest = arrival[nearest, 1]
    return paths


def _unread_attribute(settings: Settings) -> str | None:
    attribute = settings[DestinationSettings].destination_attribute
    is_read = attribute in attribute_paths(settings.input)
    return None if is_read else f"{attribute} in input.attributes"


_SETTINGS = (MarkovSettings, DestinationSettings)
METHOD = replace(
    mining_method("known_destination", KnownDestination, _SETTINGS, ("markov_order",)),
    pointless_without=_unread_attribute,
)
