"""Finds the situations in the history that are most like a present one, in bounded work.

A k-d tree over position and the last tick's step leads to leaves, which hold copies of their
situations column by column. A look-up scans the `SCANNED_LEAVES` nearest leaves (best bin first:
Beis and Lowe, CVPR 1997) with the full dissimilarity. It is exact while the tree has no more.

New rows go into free slots, or displace their leaf's oldest. The tree is built anew when too many
have been displaced, so upkeep is constant per row on average.

The copies take nearly as much memory as the history. So they are kept only once a tick has many
look-ups. Until then, each look-up copies just the leaves that it scans, and finds the same.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.prediction.processor import on_threads
from stream_engine.analyzers.prediction.semi_lazy.signals import COLUMNS, WAY, dissimilarities
from stream_engine.analyzers.prediction.semi_lazy.smallest import (
    NO_KEY,
    PLACES,
    cut_off,
    key_of,
    least,
    place_of,
    value_of,
)
from stream_engine.core.arrays import Floats32, Ints, Ints32
from stream_engine.core.kernel import kernel, signed
from stream_engine.core.prefetch import layout, prefetch
from stream_engine.core.state import State

REFERENCES = 31
"""With the motion model, they fill whole vector registers."""
SCANNED_LEAVES = 7
_LEAF_SLOTS, _LEAF_FILL = 128, 116
_VECTOR_SLOTS = 8
_AXES = (0, 1, 2, WAY + 2, WAY + 3)
_AXIS_WEIGHTS = (1.0, 1.0, 1.0, 0.25, 0.25)
_JOB_LEAVES = 1024
_MANY_LOOK_UPS = 128
_REBUILD_SHARE = 1 / 32
_FAR = np.float32(1e15)
"""The position of a free slot."""


class Tree(NamedTuple):
    child: Ints32
    """A node's lower child, which the upper one follows, or the complement of its leaf."""
    axis: Ints32
    split: Floats32
    row: Ints32
    """`[leaf, slot]`: a row of the history, or -1."""
    leaves: Floats32
    """`[leaf, column, slot]`. Empty while no copies are kept."""
    used: Ints32
    """The slots of each leaf from this one on are free."""


class Index:
    def __init__(self, situations: Floats32) -> None:
        """`situations` is the history's own column."""
        self._situations = situations
        self._slot_of = np.zeros(len(situations), np.int32)
        self._keeps_copies = False
        self._room = np.zeros((0, COLUMNS, _LEAF_SLOTS), np.float32)
        """For the copies. Each tree takes it over, since fresh memory is slow to touch."""
        self._displaced = 0
        # One empty leaf, made without kernels, which must not compile before the first tick.
        child, axis, used = np.array([[~0], [0], [0]], np.int32)
        row = np.full((1, _LEAF_SLOTS), -1, np.int32)
        self._tree = Tree(child, axis, np.zeros(1, np.float32), row, self._room, used)

    def expect(self, look_ups: int) -> None:
        """So many in this tick."""
        if look_ups >= _MANY_LOOK_UPS and not self._keeps_copies:
            self._keeps_copies = True
            self._plant(*self._tree[:4])

    def follow(self, situations: Floats32) -> None:
        """The history's column again, after it may have grown."""
        self._situations = situations
        if more := len(situations) - len(self._slot_of):
            self._slot_of = np.pad(self._slot_of, (0, more))

    @property
    def is_worn(self) -> bool:
        return self._displaced > _REBUILD_SHARE * self._tree.row.size

    def build(self, rows: Ints) -> None:
        points = _points(self._situations, rows)
        self._plant(*_split(points, rows.astype(np.int32)))
        self._displaced = 0

    def _plant(self, child: Ints32, axis: Ints32, split: Floats32, row: Ints32) -> None:
        if (count := len(row) * self._keeps_copies) > len(self._room):
            self._room = np.zeros((count + count // 8, COLUMNS, _LEAF_SLOTS), np.float32)
        leaves, used = self._room[:count], np.zeros(len(row), np.int32)
        self._tree = Tree(child.copy(), axis.copy(), split.copy(), row.copy(), leaves, used)
        self._slot_of[:] = 0  # Rows left out must not point past the end of a smaller tree.
        on_threads(
            lambda first: _fill(self._tree, self._situations, self._slot_of, first),
            range(0, len(row), _JOB_LEAVES),
        )

    def add(self, rows: Ints) -> None:
        leaves = _leaves_of(self._tree, self._situations.take(rows, axis=0))
        self._displaced += _insert(self._tree, self._situations, self._slot_of, rows, leaves)

    def remove(self, rows: Ints) -> None:
        leaf, slot = np.divmod(self._slot_of[rows], _LEAF_SLOTS)
        held = self._tree.row[leaf, slot] == rows
        self._tree.row[leaf[held], slot[held]] = -1
        if self._keeps_copies:
            self._tree.leaves[leaf[held], 0, slot[held]] = _FAR

    def visiting_order(self, queries: Floats32) -> Ints:
        """An order in which successive look-ups find their leaves in the processor's cache."""
        return np.argsort(_leaves_of(self._tree, queries))

    def nearest(self, queries: Floats32, weights: Floats32) -> tuple[Ints32, Floats32]:
        """Up to `REFERENCES` rows for each query, padded with -1, and their dissimilarities."""
        return _nearest(self._tree, self._situations, queries, weights)

    def save(self) -> State:
        tree = self._tree
        nodes = {"child": tree.child, "axis": tree.axis, "split": tree.split}
        return nodes | {"row": tree.row.copy(), "displaced": np.array(self._displaced)}

    def restore(self, state: State) -> None:
        self._plant(state["child"], state["axis"], state["split"], state["row"])
        self._displaced = int(state["displaced"])


@kernel
def _points(situations: Floats32, rows: Ints) -> Floats32:
    points = np.empty((len(rows), len(_AXES)), np.float32)
    for point in range(len(rows)):
        for axis in range(len(_AXES)):
            points[point, axis] = situations[rows[point], _AXES[axis]]
    return points


@kernel
def _split(points: Floats32, rows: Ints32) -> tuple[Ints32, Ints32, Floats32, Ints32]:
    """Cut at the mean of the widest axis until the parts fit leaves. Reorders its arguments."""
    limit = 2 * len(rows) + 1
    child, axis = np.empty(limit, np.int32), np.zeros(limit, np.int32)
    split, spans = np.zeros(limit, np.float32), np.empty((limit, 2), np.int32)
    spans[0, 0], spans[0, 1] = 0, len(rows)
    pending, waiting, nodes, leaves = np.zeros(limit, np.int32), 1, 1, 0
    while waiting:
        waiting -= 1
        node = pending[waiting]
        start, stop = spans[node, 0], spans[node, 1]
        middle = start
        if stop - start > _LEAF_FILL:
            axis[node], split[node] = _widest(points[start:stop])
            middle += _partition(points[start:stop], rows[start:stop], axis[node], split[node])
        if start < middle < stop:
            child[node] = nodes
            spans[nodes, 0], spans[nodes, 1] = start, middle
            spans[nodes + 1, 0], spans[nodes + 1, 1] = middle, stop
            pending[waiting], pending[waiting + 1] = nodes + 1, nodes
            waiting, nodes = waiting + 2, nodes + 2
        else:
            child[node], leaves = ~leaves, leaves + 1
    row = np.full((leaves, _LEAF_SLOTS), -1, np.int32)
    for node in range(nodes):
        if child[node] < 0:
            for slot in range(min(spans[node, 1] - spans[node, 0], _LEAF_SLOTS)):
                row[~child[node], slot] = rows[spans[node, 1] - 1 - slot]
    return child[:nodes], axis[:nodes], split[:nodes], row


@kernel
def _widest(points: Floats32) -> tuple[int, float]:
    """The axis with most variance, and its mean, judged from a sample."""
    best_axis, best_mean, best_variance = 0, 0.0, -1.0
    for axis in range(len(_AXES)):
        count, total, squares = 0, 0.0, 0.0
        for point in range(0, len(points), 1 + len(points) // 128):
            value = float(points[point, axis] - points[0, axis])
            count, total, squares = count + 1, total + value, squares + value * value
        variance = (squares - total * total / count) * _AXIS_WEIGHTS[axis]
        if variance > best_variance:
            best_axis, best_mean, best_variance = axis, points[0, axis] + total / count, variance
    return best_axis, best_mean


@kernel
def _partition(points: Floats32, rows: Ints32, axis: int, split: float) -> int:
    lower = 0
    for point in range(len(rows)):
        is_lower = points[point, axis] < split
        # Swapping always is faster than a branch that cannot be foreseen.
        for column in range(len(_AXES)):
            held = points[point, column]
            points[point, column], points[lower, column] = points[lower, column], held
        rows[point], rows[lower] = rows[lower], rows[point]
        lower += is_lower
    return lower


@kernel
def _fill(tree: Tree, situations: Floats32, slot_of: Ints32, first: int) -> None:
    for leaf in range(first, min(first + _JOB_LEAVES, len(tree.row))):
        for slot in range(_LEAF_SLOTS):
            if tree.row[leaf, slot] >= 0:
                slot_of[tree.row[leaf, slot]] = leaf * _LEAF_SLOTS + slot
                tree.used[leaf] = slot + 1
        if len(tree.leaves):
            _copy(situations, tree.row[leaf], tree.leaves[leaf])


@kernel
def _copy(situations: Floats32, rows: Ints32, leaf: Floats32) -> None:
    address, row_bytes = layout(situations)
    for row in rows:
        prefetch(address + max(row, 0) * row_bytes)
        prefetch(address + (max(row, 0) + 1) * row_bytes - 1)
    for slot in range(_LEAF_SLOTS):
        if rows[slot] < 0:
            leaf[0, slot] = _FAR
            continue
        row = np.uint64(rows[slot])
        for column in range(COLUMNS):
            leaf[column, slot] = situations[row, column]


@kernel
def _leaves_of(tree: Tree, queries: Floats32) -> Ints:
    leaves = np.empty(len(queries), np.int64)
    for row in range(len(queries)):
        node = 0
        while tree.child[node] >= 0:
            node = tree.child[node] + (queries[row, _AXES[tree.axis[node]]] >= tree.split[node])
        leaves[row] = ~tree.child[node]
    return leaves


@kernel
def _insert(tree: Tree, situations: Floats32, slot_of: Ints32, rows: Ints, leaves: Ints) -> int:
    """Returns how many rows were displaced."""
    displaced = 0
    for index in range(len(rows)):
        row, leaf = rows[index], leaves[index]
        slot, greatest_age = 0, -1
        for other in range(_LEAF_SLOTS):
            if tree.row[leaf, other] < 0:
                slot = other
                break
            age = row - tree.row[leaf, other]
            age += len(situations) * (age < 0)
            if age > greatest_age:
                slot, greatest_age = other, age
        displaced += tree.row[leaf, slot] >= 0
        tree.row[leaf, slot], slot_of[row] = row, leaf * _LEAF_SLOTS + slot
        tree.used[leaf] = max(tree.used[leaf], slot + 1)
        for column in range(COLUMNS if len(tree.leaves) else 0):
            tree.leaves[leaf, column, slot] = situations[row, column]
    return displaced


@kernel
def _nearest(
    tree: Tree, situations: Floats32, queries: Floats32, weights: Floats32
) -> tuple[Ints32, Floats32]:
    rows = np.full((len(queries), REFERENCES), -1, np.int32)
    found = np.zeros((len(queries), REFERENCES), np.float32)
    leaves, bounds = np.empty(SCANNED_LEAVES, np.int64), np.empty(SCANNED_LEAVES + 1, np.int64)
    scanned = np.empty(SCANNED_LEAVES * _LEAF_SLOTS, np.float32)
    best = np.empty(_LEAF_SLOTS + 1, np.int32)
    branches, keys = np.empty(PLACES, np.int32), np.empty(PLACES, np.int32)
    copies = np.zeros((SCANNED_LEAVES, COLUMNS, _LEAF_SLOTS), np.float32)
    in_order = np.arange(SCANNED_LEAVES)
    for index in range(len(queries)):
        query = queries[index]
        count = _nearest_leaves(tree, query, branches, keys, leaves)
        held, chosen = tree.leaves, leaves
        if not len(held):
            held, chosen = copies, in_order
            for near in range(count):
                _copy(situations, tree.row[leaves[near]], copies[near])
        bounds[0] = 0
        for near in range(count):
            bounds[near + 1] = bounds[near] - (-tree.used[leaves[near]] & -_VECTOR_SLOTS)
        dissimilarities(query, weights, held, chosen[:count], bounds, scanned)
        limit, member = cut_off(scanned[: bounds[count]], REFERENCES), 0
        for near in range(count):
            values, below = scanned[bounds[near] : bounds[near + 1]], np.uint64(0)
            for slot in range(len(values)):  # Noting every slot is faster than a branch.
                best[below] = slot
                below += np.uint64(values[slot] < limit)
            for slot in best[: min(signed(below), REFERENCES - member)]:
                rows[index, member] = tree.row[leaves[near], slot]
                found[index, member] = values[slot]
                member += 1
    return rows, found


@kernel
def _nearest_leaves(
    tree: Tree, query: Floats32, branches: Ints32, keys: Ints32, leaves: Ints
) -> int:
    """Descend, noting each branch not taken with its distance, then go on from the nearest."""
    node, distance, waiting = 0, np.float32(0), 0
    for count in range(SCANNED_LEAVES):
        while tree.child[node] >= 0:
            axis = tree.axis[node]
            beyond = query[_AXES[axis]] - tree.split[node]
            branches[waiting] = tree.child[node] + (beyond < 0)
            keys[waiting] = key_of(distance + _AXIS_WEIGHTS[axis] * beyond * beyond, waiting)
            waiting = min(waiting + 1, PLACES - 1)
            node = tree.child[node] + (beyond >= 0)
        leaves[count] = ~tree.child[node]
        nearest = least(keys, waiting)
        if nearest == NO_KEY:
            return count + 1
        node, distance = branches[place_of(nearest)], value_of(nearest)
        keys[place_of(nearest)] = NO_KEY
    return SCANNED_LEAVES
