"""A partition's clock: how far event time has come, judged from that partition's records alone.

Every object heard lately has one vote: the time of its last ping, but no later than that ping's
Kafka timestamp. The clock is the latest time that enough voters have reached: a quarter of them,
and at least eight or a majority. A lone voter must reach a time with two pings in a row. The
watermark stays behind the clock by the wait that `lateness.py` chooses.

Invariants:
- The clock never goes back, and depends on the order of the records but not on their batching.
- It does not start until the voters are known, so the first record is as powerless as any other.
- An object loses its vote after `WINDOW_PINGS` pings from others, or `idle_s` of listening.
  Listening is the passing of Kafka timestamps, in which one leap counts for half of `idle_s` at
  most: neither an outage nor a wrong timestamp unseats everyone.
"""

import heapq
from functools import cache
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Array, Bools, Bytes, Ints
from stream_engine.core.kernel import kernel
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.times import NO_TIME, US_PER_S, microseconds
from stream_engine.kafka.watermarks.lateness import MAX_WAIT_S, MIN_WAIT_S, Lateness

WINDOW_PINGS = 4096
MAX_AHEAD_US = 300 * US_PER_S
"""Further ahead of its Kafka timestamp, a ping is rejected. Further ahead of the clock, early."""

_QUORUM = 8
_MIN_STARTING_PINGS = 32
_REPORTED_VOTES = 9
_DAY_US = 86_400 * US_PER_S
_ROLLOVER_US = 1024 * 7 * _DAY_US
_FUTURE, _GPS_ROLLOVER = int(Reason.FUTURE), int(Reason.GPS_ROLLOVER)


def _record_of(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names])


_BALLOT = _record_of("ping_us", "vote_us", "lone_vote_us", "number", "listened_us")
"""One ping's vote. The last two fields are the clock's `ballots` and `listened_us` at the time."""
_STATUS = _record_of(
    "clock_us", "first_clock_us", "has_started", "ballots", "listened_us", "arrival_us", "fresh"
)


class PingVerdicts(NamedTuple):
    reason: Bytes
    """For each ping, why it is rejected, or 0."""
    early: Bools
    """Whether it is far ahead of the clock."""


class Votes(NamedTuple):
    """What the other partitions are told of a clock's voters."""

    voters: int = 0
    times_s: tuple[int, ...] = ()
    """In order: all the votes, or an even sample of them."""
    delays_s: tuple[int, ...] = ()
    """How long after its time each of those arrived."""


class PartitionClock:
    def __init__(self, settings: Settings) -> None:
        fixed_s, max_gap_s = settings.input.lateness_s, settings.snapshot.max_gap_s
        self.lateness = Lateness(fixed_s)
        self._idle_us = microseconds(settings.input.idle_s)
        self._stale_us = microseconds(
            max(MIN_WAIT_S + max_gap_s, MAX_WAIT_S) if fixed_s is None else fixed_s + max_gap_s
        )
        self._keys = np.empty(0, np.uint64)
        self._ballots = np.empty(0, _BALLOT)
        self._status = np.array([(NO_TIME, NO_TIME, 0, 0, 0, NO_TIME, 0)], _STATUS)

    @property
    def time_us(self) -> int:
        """`NO_TIME` until the clock has started."""
        return int(self._status["clock_us"][0])

    @property
    def first_time_us(self) -> int:
        return int(self._status["first_clock_us"][0])

    @property
    def fresh_pings(self) -> int:
        """How many pings were neither stale nor repeats. While it stands still, all is quiet."""
        return int(self._status["fresh"][0])

    def votes(self) -> Votes:
        voters, status = len(self._ballots), self._status[0]
        vote_us, listened_us = self._ballots["vote_us"], self._ballots["listened_us"]
        picks = vote_us.argsort()[_even_sample(voters)]
        arrival_us = status["arrival_us"] - status["listened_us"] + listened_us[picks]
        times_s, delays_s = vote_us[picks] // US_PER_S, (arrival_us - vote_us[picks]) // US_PER_S
        return Votes(voters, tuple(times_s.tolist()), tuple(delays_s.tolist()))

    def judge(self, pings: Pings, arrival_us: Ints) -> PingVerdicts:
        """Take pings in record order, each with its record's Kafka timestamp (negative if none)."""
        keys = np.concatenate((self._keys, pings.key))
        ballots = np.zeros(len(keys), _BALLOT)
        ballots[: len(self._keys)] = self._ballots
        ballots["ping_us"][len(self._keys) :] = pings.time_us
        voter = np.unique(keys, return_inverse=True)[1]
        reason, clock_us, voters, is_current = _count_votes(
            ballots, voter, np.array(arrival_us), self._status, self._idle_us, self._stale_us
        )
        self._keys, self._ballots = keys[is_current], ballots[is_current]
        time_us = np.array(pings.time_us)
        watermark_us = self.lateness.watermarks_us(np.array(pings.key), time_us, clock_us, voters)
        reason[(reason == 0) & (time_us < watermark_us)] = Reason.LATE
        return PingVerdicts(reason, time_us > clock_us[:-1] + MAX_AHEAD_US)

    def settle(self) -> None:
        """The partition is idle, so there are no more voters to wait for."""
        self._status["has_started"] = 1
        self.judge(Pings.concat([]), np.empty(0, np.int64))

    def save(self) -> State:
        return {
            "key": self._keys,
            "ballots": self._ballots.view(np.int64),
            "registers": self._status.view(np.int64).copy(),
            **nest("lateness", self.lateness.save()),
        }

    def restore(self, state: State) -> None:
        self._keys, self._ballots = state["key"], state["ballots"].ravel().view(_BALLOT)
        self._status = state["registers"].view(_STATUS).copy()
        self.lateness.restore(section(state, "lateness"))


@cache
def _even_sample(voters: int) -> Ints:
    return np.linspace(0, voters - 1, min(voters, _REPORTED_VOTES)).round().astype(np.int64)


_TALLY = _record_of("voters", "ahead", "oldest")
"""How many ballots count, how many of those are past the clock, and the row of the first."""


class _Election(NamedTuple):
    """One batch's working state. Each array but `tally` has a row for each ballot or voter."""

    ballots: Array
    row_of_voter: Ints
    is_current: Bools
    is_ahead: Bools
    heap: list[tuple[int, int]]
    """The votes past the clock, with their rows. Some no longer count."""
    tally: Array


@kernel
def _count_votes(
    ballots: Array, voter: Ints, arrival_us: Ints, statuses: Array, idle_us: int, stale_us: int
) -> tuple[Bytes, Ints, Ints, Bools]:
    """The old ballots come first, then one for each ping. Gives each ping's fault, the clock and
    the number of voters before each ping and after the last, and which ballots still count."""
    status, rows, pings = statuses[0], len(ballots), len(arrival_us)
    heap = [(0, 0) for _ in range(0)]
    flags = np.zeros((2, rows), np.bool_)
    election = _Election(ballots, np.full(rows, -1), flags[0], flags[1], heap, np.zeros(1, _TALLY))
    tally = election.tally[0]
    for row in range(rows - pings):
        _cast(election, row, voter[row], status["clock_us"])
    if rows > pings:
        _move_clock(election, rows - pings - 1, status, idle_us)
    reason = np.zeros(pings, np.uint8)
    clock_us, voters = np.full(pings + 1, status["clock_us"]), np.full(pings + 1, tally["voters"])
    for ping, row in enumerate(range(rows - pings, rows)):
        ping_us = ballots[row]["ping_us"]
        reason[ping] = _fault(ping_us, arrival_us[ping], status["clock_us"])
        if not reason[ping] and ping_us >= status["clock_us"] - stale_us:
            _fill(election, row, voter[row], arrival_us[ping], status, idle_us)
            _cast(election, row, voter[row], status["clock_us"])
            _expire(election, status, idle_us)
            _move_clock(election, row, status, idle_us)
        clock_us[ping + 1], voters[ping + 1] = status["clock_us"], tally["voters"]
    return reason, clock_us, voters, election.is_current


@kernel
def _fault(time_us: int, arrival_us: int, clock_us: int) -> int:
    if arrival_us >= 0 and time_us > arrival_us + MAX_AHEAD_US:
        return _FUTURE
    # An archive that is 1,024 weeks old has brought the clock with it, and so is never taken for
    # a rollover.
    if clock_us == NO_TIME or time_us < clock_us - _DAY_US:
        for weeks_us in (_ROLLOVER_US, 2 * _ROLLOVER_US):
            meant_us = time_us + weeks_us
            if abs(meant_us - arrival_us) <= MAX_AHEAD_US or abs(meant_us - clock_us) <= _DAY_US:
                return _GPS_ROLLOVER
    return 0


@kernel
def _fill(
    election: _Election, row: int, voter: int, arrival_us: int, status: Array, idle_us: int
) -> None:
    """Complete a new ballot."""
    ballot, last = election.ballots[row], election.row_of_voter[voter]
    replaces, previous = last >= 0 and election.is_current[last], election.ballots[last]
    if status["ballots"]:
        status["listened_us"] += min(max(arrival_us - status["arrival_us"], 0), idle_us // 2)
    status["arrival_us"] = arrival_us
    status["ballots"] += 1
    status["fresh"] += not replaces or previous["ping_us"] != ballot["ping_us"]
    ballot["vote_us"] = min(ballot["ping_us"], arrival_us) if arrival_us >= 0 else ballot["ping_us"]
    ballot["lone_vote_us"] = min(ballot["vote_us"], previous["vote_us"]) if replaces else NO_TIME
    ballot["number"], ballot["listened_us"] = status["ballots"], status["listened_us"]


@kernel
def _cast(election: _Election, row: int, voter: int, clock_us: int) -> None:
    """Count a ballot in place of its voter's last."""
    tally, vote_us = election.tally[0], election.ballots[row]["vote_us"]
    if election.row_of_voter[voter] >= 0:
        _withdraw(election, election.row_of_voter[voter])
    election.row_of_voter[voter], election.is_current[row] = row, True
    tally["voters"] += 1
    if vote_us > clock_us:
        heapq.heappush(election.heap, (vote_us, row))
        election.is_ahead[row] = True
        tally["ahead"] += 1


@kernel
def _withdraw(election: _Election, row: int) -> None:
    tally = election.tally[0]
    tally["voters"] -= election.is_current[row]
    tally["ahead"] -= election.is_ahead[row]
    election.is_current[row] = election.is_ahead[row] = False


@kernel
def _expire(election: _Election, status: Array, idle_us: int) -> None:
    """Withdraw the ballots that are too old. The newest never is."""
    tally = election.tally[0]
    while True:
        oldest = election.ballots[tally["oldest"]]
        if (
            election.is_current[tally["oldest"]]
            and status["ballots"] - oldest["number"] < WINDOW_PINGS
            and status["listened_us"] - oldest["listened_us"] <= idle_us
        ):
            return
        _withdraw(election, tally["oldest"])
        tally["oldest"] += 1


@kernel
def _move_clock(election: _Election, newest: int, status: Array, idle_us: int) -> None:
    tally = election.tally[0]
    voters, ballots = tally["voters"], status["ballots"]
    # The voters are known once several have spoken twice over, or after a long enough wait.
    heard_twice = voters >= 3 and ballots >= max(_MIN_STARTING_PINGS, 2 * voters)
    if heard_twice or ballots >= WINDOW_PINGS or status["listened_us"] >= idle_us:
        status["has_started"] = 1
    if not status["has_started"]:
        return
    if voters == 1:
        status["clock_us"] = max(status["clock_us"], election.ballots[newest]["lone_vote_us"])
    needed = max(min(voters // 2 + 1, _QUORUM), -(-voters // 4))
    while voters > 1 and tally["ahead"] >= needed:
        vote_us, row = heapq.heappop(election.heap)
        if election.is_ahead[row]:
            election.is_ahead[row] = False
            tally["ahead"] -= 1
            status["clock_us"] = max(status["clock_us"], vote_us)
    if status["first_clock_us"] == NO_TIME:
        status["first_clock_us"] = status["clock_us"]
