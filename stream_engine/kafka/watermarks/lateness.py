"""How far a partition's watermark stays behind its clock. A ping before the watermark is late.

Unless the user fixes it, the wait follows the feed's steady delays:

- A ping *lags* if it is further behind the clock than `MIN_WAIT_S`, but not than `MAX_WAIT_S`.
  A repeat of the object's last such ping does not count.
- An object's delay is *steady* if it lags again after the clock has moved on by `_STEP_S`. So one
  straggler or one uploaded buffer changes nothing.
- The wait covers the steady delays of all but 1% of the voters, rounded up, with a step to spare.
- A delay is forgotten one to two `_GENERATION_S` after it was last seen.
- Until the clock starts, any lag behind the newest ping counts, for one short generation. A feed
  that is slow from its beginning therefore loses nothing.

The watermark never goes back. It depends on the order of the records, and on nothing else.
"""

import numpy as np

from stream_engine.core.arrays import Array, Ints, Keys
from stream_engine.core.kernel import kernel, signed
from stream_engine.core.state import State
from stream_engine.core.times import NO_TIME, US_PER_S, microseconds

MIN_WAIT_S = 30
MAX_WAIT_S = 360
"""With a tick and its lookahead, this leaves an incident young enough to page."""

_STEP_S = 15
_GENERATION_S = 600
_FIRST_GENERATION_S = 150
_SLOTS, _PROBES = 1024, 4
"""Lagging objects that find no slot are left out. Those that do are a sample of them."""

_DELAY = np.dtype(
    [
        ("key", np.uint64),
        ("ping_us", np.int64),
        ("since_us", np.int64),  # The clock when the object first lagged.
        ("generations_left", np.int64),  # 0 in a free slot.
        ("wait_us", np.int64),
        ("earlier_wait_us", np.int64),  # Of the generation before this one.
    ]
)
_STATUS = np.dtype(
    [(name, np.int64) for name in ("watermark_us", "wait_us", "newest_us", "generation_end_us")]
)


class Lateness:
    def __init__(self, fixed_s: float | None) -> None:
        self._fixed_us = None if fixed_s is None else microseconds(fixed_s)
        self._delays = np.zeros(0, _DELAY)
        """Empty until a ping lags, since most fleets never need it."""
        self._status = np.array([(NO_TIME, MIN_WAIT_S * US_PER_S, NO_TIME, NO_TIME)], _STATUS)

    @property
    def watermark_us(self) -> int:
        return int(self._status["watermark_us"][0])

    @property
    def wait_us(self) -> int:
        return int(self._status["wait_us"][0]) if self._fixed_us is None else self._fixed_us

    def watermarks_us(self, keys: Keys, time_us: Ints, clock_us: Ints, voters: Ints) -> Ints:
        """The watermark that each ping meets. The clock and the number of its voters are given
        before each ping, and after the last."""
        if self._fixed_us is None:
            self._delays, met_us = _follow(
                self._delays, self._status, keys, time_us, clock_us, voters
            )
            return met_us
        watermark_us = np.maximum(clock_us - self._fixed_us, self.watermark_us)
        self._status["watermark_us"] = watermark_us[-1]
        return watermark_us[:-1]

    def save(self) -> State:
        return {
            "delays": self._delays.view(np.int64).copy(),
            "status": self._status.view(np.int64).copy(),
        }

    def restore(self, state: State) -> None:
        self._delays = state["delays"].view(_DELAY).copy()
        self._status = state["status"].view(_STATUS).copy()


@kernel
def _follow(
    delays: Array, statuses: Array, keys: Keys, time_us: Ints, clock_us: Ints, voters: Ints
) -> tuple[Array, Ints]:
    status, watermark_us = statuses[0], np.empty(len(keys), np.int64)
    for row, now_us in enumerate(clock_us):
        has_started = now_us != NO_TIME
        if has_started and status["generation_end_us"] == NO_TIME:
            status["generation_end_us"] = now_us + _FIRST_GENERATION_S * US_PER_S
        if has_started and now_us >= status["generation_end_us"]:
            status["generation_end_us"] = now_us + _GENERATION_S * US_PER_S
            _age(delays)
            status["wait_us"] = _needed_wait_us(delays, voters[row])
        status["watermark_us"] = max(status["watermark_us"], now_us - status["wait_us"])
        if row == len(keys):
            break
        watermark_us[row] = status["watermark_us"]
        status["newest_us"] = max(status["newest_us"], time_us[row])
        lag_us = (now_us if has_started else status["newest_us"]) - time_us[row]
        lags = MIN_WAIT_S * US_PER_S < lag_us <= MAX_WAIT_S * US_PER_S
        if lags and not len(delays):
            delays = np.zeros(_SLOTS, _DELAY)
        if lags and _note_lag(delays, keys[row], time_us[row], now_us, lag_us):
            status["wait_us"] = _needed_wait_us(delays, voters[row + 1])
    return delays, watermark_us


@kernel
def _note_lag(delays: Array, key: np.uint64, ping_us: int, clock_us: int, lag_us: int) -> bool:
    """True if the object needs a longer wait than it did."""
    slot = _slot_of(delays, key)
    if slot < 0:
        return False
    delay = delays[slot]
    if not delay["generations_left"]:
        delay["key"], delay["since_us"] = key, clock_us
    elif delay["ping_us"] == ping_us:
        return False
    delay["ping_us"], delay["generations_left"] = ping_us, 2
    before_us, step_us = max(delay["wait_us"], delay["earlier_wait_us"]), _STEP_S * US_PER_S
    wait_us = min((-(-lag_us // step_us) + 1) * step_us, MAX_WAIT_S * US_PER_S)
    if clock_us == NO_TIME:
        delay["earlier_wait_us"] = max(delay["earlier_wait_us"], wait_us)
    elif clock_us - delay["since_us"] >= step_us:
        delay["wait_us"] = max(delay["wait_us"], wait_us)
    return bool(max(delay["wait_us"], delay["earlier_wait_us"]) > before_us)


@kernel
def _slot_of(delays: Array, key: np.uint64) -> int:
    """The object's slot, or else a free one, or else -1."""
    free = -1
    for probe in range(_PROBES):
        slot = (signed(key % np.uint64(_SLOTS)) + probe) % _SLOTS
        if not delays[slot]["generations_left"]:
            free = slot
        elif delays[slot]["key"] == key:
            return slot
    return free


@kernel
def _age(delays: Array) -> None:
    for delay in delays:
        delay["earlier_wait_us"], delay["wait_us"] = delay["wait_us"], 0
        delay["generations_left"] = max(delay["generations_left"] - 1, 0)


@kernel
def _needed_wait_us(delays: Array, voters: int) -> int:
    step_us = _STEP_S * US_PER_S
    objects_by_steps = np.zeros(MAX_WAIT_S // _STEP_S + 1, np.int64)
    for delay in delays:
        objects_by_steps[max(delay["wait_us"], delay["earlier_wait_us"]) // step_us] += 1
    steps, left_out = len(objects_by_steps) - 1, 0
    while steps * _STEP_S > MIN_WAIT_S and left_out + objects_by_steps[steps] <= voters // 100:
        left_out += objects_by_steps[steps]
        steps -= 1
    return steps * step_us
