"""One chain of clusters, and its gatherings, by incremental test-and-divide (Zheng et al. 2013).

A participator of a range of clusters is in at least `min_presence` of them (the paper's kp). The
range is a gathering if it is at least `min_ticks` long (kc) and each of its clusters holds at least
`min_participators` participators (mp).

Counts only rise as a range grows, which gives two invariants:

- Gatherings that touch make one gathering, so the longest ones of a chain are disjoint.
- A cluster of a gathering passes in every range around it, and need not be tested again.

So a new cluster can only make one new gathering, which ends in it. Test the other clusters, cut at
the last that fails, and repeat on the part to its right.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.model.arrays import Keys
from stream_engine.patterns.gathering.attendance import Attendance, Thresholds
from stream_engine.patterns.gathering.graph import Node


class Span(NamedTuple):
    """A gathering's first and last tick. The first may lie before the horizon."""

    start: int
    end: int
    anchor: int
    """That of its first cluster."""


class Chain(NamedTuple):
    """Immutable, so that branches share their past."""

    start: int
    nodes: tuple[Node, ...]
    """Those within the horizon."""
    floor: int
    """No new gathering starts earlier. It is the first node's tick until the horizon is reached."""
    spans: tuple[Span, ...] = ()
    attendance: Attendance | None = None
    """Most chains end young, so it is only made for a crowd."""

    @property
    def end(self) -> int:
        return self.nodes[-1].tick

    @property
    def length(self) -> int:
        return self.end - self.start + 1

    @property
    def active(self) -> Span | None:
        return self.spans[-1] if self.spans and self.spans[-1].end == self.end else None

    def nodes_of(self, span: Span) -> tuple[Node, ...]:
        first = self.nodes[0].tick
        return self.nodes[max(span.start - first, 0) : span.end - first + 1]

    def participators(self, start: int, end: int, thresholds: Thresholds) -> Keys:
        assert self.attendance is not None
        first = max(start, self.nodes[0].tick)
        return self.attendance.participators(first, end, thresholds.min_presence)

    def extended(self, node: Node, thresholds: Thresholds) -> "Chain":
        nodes = (*self.nodes, node)
        if node.tick - self.start + 1 < thresholds.min_ticks:
            return Chain(self.start, nodes, self.floor)
        attendance = self.attendance or attendance_of(self.nodes, node.tick)
        attendance = attendance.with_cluster(node.tick, node.members, nodes[0].tick)
        spans = self.spans
        passed = spans[-1][:2] if spans else (node.tick + 1, node.tick)
        start = attendance.gathering_start(self.floor, node.tick, passed, thresholds)
        if start is not None:
            standing = len(spans)
            while standing and spans[standing - 1].end >= start:
                standing -= 1
            if standing < len(spans) and spans[standing].start <= start:
                span = Span(spans[standing].start, node.tick, spans[standing].anchor)
            else:
                span = Span(start, node.tick, nodes[start - nodes[0].tick].anchor)
            spans = (*spans[:standing], span)
        return Chain(self.start, nodes, self.floor, spans, attendance)

    def within_horizon(self, first_tick: int, grace_ticks: int) -> tuple["Chain", list[Span]]:
        """Forget earlier clusters, and give up the gatherings that begin among them.

        One that was active within the grace stays, as new arrivals may yet revive it.
        """
        leaving = [
            span
            for span in self.spans
            if span.start < first_tick and span.end < max(self.end - grace_ticks, first_tick)
        ]
        floor = max(self.floor, first_tick, *(span.end + 1 for span in leaving))
        nodes = self.nodes[first_tick - self.nodes[0].tick :]
        return Chain(self.start, nodes, floor, self.spans[len(leaving) :], self.attendance), leaving


def attendance_of(nodes: tuple[Node, ...], next_tick: int) -> Attendance:
    first = next_tick - len(nodes)
    attendance = Attendance.starting_at(first)
    for node in nodes:
        attendance = attendance.with_cluster(node.tick, node.members, first)
    return attendance


def path_of(nodes: tuple[Node, ...]) -> Keys:
    return np.array([node.anchor for node in nodes], np.uint64)
