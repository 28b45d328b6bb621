"""Turns the references' votes into times and a probability, by how such votes have turned out.

A sample of the estimates waits for its outcomes. For the times, histograms of the error, in units
of the estimate's own uncertainty, give three percentiles. For the probability, it counts how often
each share of the votes came true. Both forget old outcomes as new ones come. Objects that wait and
objects under way have their own, since their errors differ in kind.
"""

import numpy as np

from stream_engine.analyzers.arrivals.entries import EntryLog, next_entries_s
from stream_engine.analyzers.arrivals.estimates import Estimates, Objects
from stream_engine.core.arrays import Array, Bools, Floats, Floats32, Ints
from stream_engine.core.kernel import kernel
from stream_engine.core.state import State, nest, section

PERCENTILES = (0.07, 0.18, 0.87)
"""Of the earliest, the expected and the latest time. The expected one is early on purpose: who
comes too late for a bus loses more than who waits a little."""
CAME_WITHIN_S = 600
"""An arrival that is further from its time counts as another one."""
LESSONS_PER_TICK = 256

_LEADS, _LEAD_STEP_S = 4, 300
_SHARES = 11
_TIMED_SHARE = 0.7
"""The times learn from estimates like those that are announced."""
_LEAST_ERROR_S, _ERROR_PER_S = 20.0, 0.06
"""The uncertainty that remains when all references agree."""
_EDGES = np.sinh(np.linspace(-3, 3, 121))
_PRIOR_ERRORS = 40 * np.diff(1 / (1 + np.exp(-_EDGES / 0.5)))
_PRIOR_OUTCOMES = 20
_MEMORY = 600
"""Outcomes of one kind, over which an old one's weight falls by a factor of e."""
_LESSON = {
    **dict.fromkeys(("zone", "known_s", "time_s"), np.int64),
    **dict.fromkeys(("spread_s", "share"), np.float32),
    **{"key": np.uint64, "is_waiting": np.bool_},
}


def has_lapsed(objects_before: int, objects: int) -> bool:
    """Whether the feed has ended or broken off at this tick. What was still to come is then
    unknown, rather than wrong."""
    return 2 * objects < objects_before


class Calibration:
    _lessons: State

    def __init__(self) -> None:
        self._errors = np.tile(_PRIOR_ERRORS, (2, _LEADS, 1))
        """`[is_waiting, lead, bin]`."""
        shares = np.linspace(0, 1, _SHARES)
        self._outcomes = np.tile(_PRIOR_OUTCOMES * np.stack((1 - shares, shares), 1), (2, 1, 1))
        """`[is_waiting, share, came]`."""
        self._derive()
        self.drop_lessons()

    def _derive(self) -> None:
        running = self._errors.cumsum(axis=2) / self._errors.sum(axis=2, keepdims=True)
        self._factors = np.array(
            [[np.interp(PERCENTILES, row, _EDGES[1:]) for row in rows] for rows in running]
        )
        chances = self._outcomes[:, :, 1] / self._outcomes.sum(axis=2)
        self._chances = np.maximum.accumulate(chances, axis=1)

    def apply(self, estimates: Estimates, is_waiting: Bools) -> tuple[Floats32, Floats32]:
        """`[estimate, percentile]` of the lead, and the probability. `is_waiting` is by object."""
        return _apply(estimates, is_waiting, self._factors, self._chances)

    def expect(self, objects: Objects, estimates: Estimates, is_fit: Bools, known_s: int) -> None:
        """Keep a sample of the estimates that are fit to learn from."""
        fit = np.flatnonzero(is_fit)
        chosen = fit[:: len(fit) // LESSONS_PER_TICK + 1]
        rows = estimates.row[chosen]
        added = {
            "key": objects.key[rows],
            "is_waiting": objects.is_waiting[rows],
            "known_s": np.full(len(rows), known_s),
            "time_s": known_s + estimates.lead_s[chosen].astype(np.int64),
            **{name: getattr(estimates, name)[chosen] for name in ("zone", "spread_s", "share")},
        }
        self._lessons = {n: np.concatenate((old, added[n])) for n, old in self._lessons.items()}

    def settle(self, log: EntryLog, known_s: int) -> None:
        """Each lesson waits as long whatever comes, or the early arrivals would count for more."""
        is_due = self._lessons["time_s"] + CAME_WITHIN_S <= known_s
        if not is_due.any():
            return
        due, self._lessons = (
            {name: column.take(rows) for name, column in self._lessons.items()}
            for rows in (np.flatnonzero(is_due), np.flatnonzero(~is_due))
        )
        error_s = next_entries_s(log.runs(due["key"]), due["zone"], due["known_s"]) - due["time_s"]
        came, lead_s = np.abs(error_s) <= CAME_WITHIN_S, due["time_s"] - due["known_s"]
        share = np.rint(due["share"] * (_SHARES - 1))
        self._outcomes = _counted(self._outcomes, due["is_waiting"], share, came)

        timed = came & (due["share"] >= _TIMED_SHARE)
        ratio = error_s / (due["spread_s"] + _LEAST_ERROR_S + _ERROR_PER_S * lead_s)
        lead = np.minimum(np.rint(lead_s / _LEAD_STEP_S), _LEADS - 1)
        cells = due["is_waiting"], lead, np.searchsorted(_EDGES[1:-1], ratio)
        self._errors = _counted(self._errors, *(each[timed] for each in cells))
        self._derive()

    def drop_lessons(self) -> None:
        self._lessons = {name: np.empty(0, kind) for name, kind in _LESSON.items()}

    def save(self) -> State:
        lessons = nest("lessons", self._lessons)
        return {"errors": self._errors, "outcomes": self._outcomes, **lessons}

    def restore(self, state: State, numbers: Ints) -> None:
        """`numbers` is as for the log."""
        self._errors, self._outcomes = state["errors"], state["outcomes"]
        self._derive()
        lessons = section(state, "lessons")
        lessons["zone"] = numbers[lessons["zone"]]
        self._lessons = {name: column[lessons["zone"] >= 0] for name, column in lessons.items()}


def _counted(counts: Floats, *cells: Array) -> Floats:
    flat = np.ravel_multi_index([each.astype(np.int64) for each in cells], counts.shape)
    added = np.bincount(flat, minlength=counts.size).reshape(counts.shape)
    return np.asarray(counts * np.exp(-added.sum(axis=2, keepdims=True) / _MEMORY) + added)


@kernel
def _apply(
    estimates: Estimates, is_waiting: Bools, factors: Floats, chances: Floats
) -> tuple[Floats32, Floats32]:
    """Interpolates between the leads and between the shares, so that nothing jumps."""
    leads_s = np.empty((len(estimates.row), len(PERCENTILES)), np.float32)
    probability = np.empty(len(leads_s), np.float32)
    for index in range(len(leads_s)):
        kind, lead_s = np.uint32(is_waiting[estimates.row[index]]), estimates.lead_s[index]
        unit_s = estimates.spread_s[index] + _LEAST_ERROR_S + _ERROR_PER_S * lead_s
        low, high, part = _around(lead_s / _LEAD_STEP_S, _LEADS)
        for which in range(len(PERCENTILES)):
            factor = (1 - part) * factors[kind, low, which] + part * factors[kind, high, which]
            leads_s[index, which] = max(lead_s + factor * unit_s, 0)
        low, high, part = _around(estimates.share[index] * (_SHARES - 1), _SHARES)
        probability[index] = (1 - part) * chances[kind, low] + part * chances[kind, high]
    return leads_s, probability


@kernel
def _around(place: float, count: int) -> tuple[np.uint32, np.uint32, float]:
    low = min(int(place), count - 2)
    return np.uint32(low), np.uint32(low + 1), min(place - low, 1.0)
