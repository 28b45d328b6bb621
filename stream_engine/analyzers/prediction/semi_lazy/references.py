"""What the references foretell: a weight for each, and its future as the object would have it.

The last member of each set is the motion model, which takes over as the others grow unlike the
object, or run out.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.prediction.history import METRES_PER_SQUARE, UNKNOWN
from stream_engine.analyzers.prediction.ring import Ring
from stream_engine.analyzers.prediction.semi_lazy.index import REFERENCES
from stream_engine.analyzers.prediction.semi_lazy.parameters import (
    MOTION_MODEL,
    SHARPNESS,
    TERMS,
    Parameters,
)
from stream_engine.analyzers.prediction.semi_lazy.signals import ORIGIN, WAY, frame_of
from stream_engine.core.arrays import Array, Floats32, Ints32
from stream_engine.core.kernel import kernel
from stream_engine.core.prefetch import layout, prefetch

MEMBERS = REFERENCES + 1
BLOCK_OBJECTS = 192
"""Queries at a time: enough for long vector loops, few enough for the processor's cache."""
_DOUBT_OF_ONE = 0.3
_EDGE = 1.05
_SLOWEST_M2 = 400
_LEAST_WEIGHT = 1e-12
_UNKNOWN_PAIR = (UNKNOWN << 16) | (UNKNOWN & 0xFFFF)
_SCALE = np.float32(METRES_PER_SQUARE)


class Weighing(NamedTuple):
    """weight = likeness - edge, which reaches 0 just past the least like reference, so that
    nothing jumps when one takes another's place."""

    weight: Floats32
    """`[query, member]`, summing to 1."""
    log_ratio: Floats32
    """Of each member's dissimilarity to the edge's."""


def weigh(
    queries: Floats32, rows: Ints32, dissimilarity: Floats32, parameters: Parameters
) -> Weighing:
    scalars = np.exp(parameters.log_scalars)
    of_motion = scalars[MOTION_MODEL] * (
        queries[:, WAY] ** 2 + queries[:, WAY + 1] ** 2 + _SLOWEST_M2
    )
    edge = _EDGE * np.maximum(np.where(rows >= 0, dissimilarity, 0).max(axis=1), 1e-6)[:, None]
    ratio = np.column_stack([np.where(rows >= 0, dissimilarity, edge), of_motion]) / edge
    log_ratio = np.log(np.clip(ratio, 1e-7, 1e7))
    weight = np.exp(-scalars[SHARPNESS] * log_ratio)
    weight[:, :-1] -= 1
    weight /= weight.sum(axis=1, keepdims=True)
    weight[:, -1] += _LEAST_WEIGHT
    return Weighing(weight, log_ratio)


def terms_of(history: Ring, queries: Floats32, rows: Ints32) -> Floats32:
    """`[member, term, axis, query]`: how the query differs from each reference, and from rest."""
    return _terms(history["situation"], queries, rows)


@kernel
def _terms(situations: Floats32, queries: Floats32, rows: Ints32) -> Floats32:
    terms = np.empty((MEMBERS, TERMS, 2, len(queries)), np.float32)
    frames = np.empty((len(queries), 5), np.float32)
    for query in range(len(queries)):
        east_x, east_y, _, north_x, north_y, north_z = frame_of(queries[query])
        frames[query, 0], frames[query, 1] = east_x, east_y
        frames[query, 2], frames[query, 3], frames[query, 4] = north_x, north_y, north_z
    address, row_bytes = layout(situations)
    for member in range(REFERENCES):
        for query in range(len(queries)):
            upcoming = address + row_bytes * max(rows[query, min(member + 1, REFERENCES - 1)], 0)
            prefetch(upcoming)
            prefetch(upcoming + (ORIGIN - 1) * situations.itemsize)
            row, found = max(rows[query, member], 0), np.float32(rows[query, member] >= 0)
            x = found * (queries[query, 0] - situations[row, 0])
            y = found * (queries[query, 1] - situations[row, 1])
            z = found * (queries[query, 2] - situations[row, 2])
            terms[member, 0, 0, query] = x * frames[query, 0] + y * frames[query, 1]
            north = x * frames[query, 2] + y * frames[query, 3] + z * frames[query, 4]
            terms[member, 0, 1, query] = north
            for at in range(2 * (TERMS - 1)):
                difference = queries[query, WAY + at] - situations[row, WAY + at]
                terms[member, 1 + at // 2, at % 2, query] = found * difference
    for query in range(len(queries)):
        terms[REFERENCES, 0, 0, query] = terms[REFERENCES, 0, 1, query] = 0
        for at in range(2 * (TERMS - 1)):
            terms[REFERENCES, 1 + at // 2, at % 2, query] = queries[query, WAY + at]
    return terms


def futures_of(
    history: Ring,
    rows: Ints32,
    weight: Floats32,
    terms: Floats32,
    ahead: Floats32,
    parameters: Parameters,
) -> Floats32:
    """`[step, (east, north, weight), member, query]`, `ahead[query, step]` ticks after the ping.

    A reference has no weight where its future is unknown. Past the last slot, all go straight on.
    Queries come last so that the kernels' inner loops run over them, in vector instructions.
    """
    stored = history["future"].view(np.int32)[..., 0]
    ahead = np.ascontiguousarray(ahead.T)
    slot = np.clip(np.ceil(ahead) - 1, 0, stored.shape[1] - 2)
    factors = np.stack([parameters.shift, parameters.motion])
    held, weight = np.maximum(rows.T, 0).astype(np.uint32, "C"), np.ascontiguousarray(weight.T)
    return _futures(stored, held, weight, terms, slot.astype(np.uint32), ahead - slot, factors)


@kernel
def _futures(
    stored: Ints32,
    rows: Array,
    weight: Floats32,
    terms: Floats32,
    slot: Array,
    share: Floats32,
    factors: Floats32,
) -> Floats32:
    """Each item of `stored` is a packed east, then a packed north."""
    steps, count = slot.shape
    address, row_bytes = layout(stored)
    futures = np.empty((steps, 3, MEMBERS, count), np.float32)
    before, after = np.empty((steps, count), np.int32), np.empty((steps, count), np.int32)
    factor = _between(factors[0], slot, share)
    for member in range(MEMBERS):
        if member == REFERENCES:
            before[:], after[:], factor = 0, 0, _between(factors[1], slot, share)
        else:
            for query in range(count):
                prefetch(address + row_bytes * rows[min(member + 1, REFERENCES - 1), query])
                row = rows[member, query]
                for step in range(steps):
                    at = slot[step, query]
                    before[step, query] = stored[row, at]
                    after[step, query] = stored[row, at + np.uint32(1)]
        for step in range(steps):
            for axis in range(2):
                for query in range(count):
                    start = _metres(before[step, query], axis)
                    offset = start + share[step, query] * (
                        _metres(after[step, query], axis) - start
                    )
                    for term in range(TERMS):
                        offset += factor[step, term, query] * terms[member, term, axis, query]
                    futures[step, axis, member, query] = offset
            for query in range(count):
                known = (before[step, query] != _UNKNOWN_PAIR) & (
                    after[step, query] != _UNKNOWN_PAIR
                )
                futures[step, 2, member, query] = np.float32(known) * weight[member, query]
    return futures


@kernel
def _metres(pair: int, axis: int) -> np.float32:
    root = np.float32(np.int16(pair >> (16 * axis)))
    return root * abs(root) * _SCALE


@kernel
def _between(by_slot: Floats32, slot: Array, share: Floats32) -> Floats32:
    """`[step, term, query]`, from `[slot, term]`."""
    values = np.empty((len(slot), TERMS, slot.shape[1]), np.float32)
    for step in range(len(slot)):
        for query in range(slot.shape[1]):
            at = slot[step, query]
            for term in range(TERMS):
                rise = by_slot[at + np.uint32(1), term] - by_slot[at, term]
                values[step, term, query] = by_slot[at, term] + share[step, query] * rise
    return values


@kernel
def doubt_of(futures: Floats32) -> Floats32:
    """`[query, step]`: near 0 when many references share the weight, and 1 for the motion model
    alone. A member always agrees with itself, so the spread of a few says too little."""
    doubt = np.empty((futures.shape[3], len(futures)), np.float32)
    sums = np.empty((2, len(doubt)), np.float32)
    for step in range(len(futures)):
        sums[:] = 0
        for member in range(REFERENCES):
            for query in range(len(doubt)):
                weight = futures[step, 2, member, query]
                sums[0, query] += weight
                sums[1, query] += weight * weight
        for query in range(len(doubt)):
            of_motion = futures[step, 2, REFERENCES, query]
            total = sums[0, query] + of_motion
            doubt[query, step] = (
                _DOUBT_OF_ONE * sums[1, query] / (total * total) + of_motion / total
            )
    return doubt
