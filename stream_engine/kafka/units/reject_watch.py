"""Tells the operator of rejected pings: when some are late, and why most of them are rejected."""

import logging
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream_engine.core.arrays import Bytes, Keys
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.feeds.messages import MessageDecoder
from stream_engine.kafka.watermarks.strays import MIN_MAJORITY_VOTERS

log = logging.getLogger(__name__)

MIN_PINGS = 10
MEMORY_PINGS = 2000
MEMORY_S = 60
REMINDER_S = 300

_MAX_NAMED = 8
_FEW_OBJECTS = "They come from only one or two objects."
_VERDICT = np.dtype([("key", np.uint64), ("reason", np.uint8), ("heard_s", np.float64)])


class RejectWatch:
    """Looks at one partition's latest pings, by object, so that one device cannot outshout it."""

    def __init__(self, decoder: MessageDecoder, place: str, settings: Settings) -> None:
        self.diagnosis: str | None = None
        self._decoder, self._place = decoder, place
        self._patience_s = max(MEMORY_S, 2 * settings.snapshot.interval_s)
        self._has_fleets = bool(settings.input.fleet)
        self._latest = np.empty(0, _VERDICT)
        self._is_widespread = False
        self._fleets: list[bytes] = []
        self._tick_log_end, self._last_tick_s = -1, 0.0
        self._logged_s = {True: -float("inf"), False: -float("inf")}

    def observe(self, verdicts: Rejects, keys: Keys) -> None:
        """A verdict's reason is 0 if its ping was accepted. Each has its object's key."""
        newest, now_s = np.argsort(verdicts.offset, kind="stable")[-MEMORY_PINGS:], time.monotonic()
        added = np.empty(len(newest), _VERDICT)
        added["key"], added["reason"], added["heard_s"] = (
            keys[newest],
            verdicts.reason[newest],
            now_s,
        )
        latest = np.concatenate((self._latest, added))
        recent = int(np.count_nonzero(latest["heard_s"] >= now_s - MEMORY_S))
        self._latest = latest[-min(max(recent, MIN_PINGS), MEMORY_PINGS) :]
        self.diagnosis = self._diagnose(self._latest["key"], self._latest["reason"])
        if not self.diagnosis:
            self._tick_log_end = -1
        elif len(named := verdicts.fleets[verdicts.reason != 0]):
            self._fleets = np.unique(named).tolist()

    def problem(self, tick_log_end: int) -> str | None:
        """The diagnosis, unless it is of a device or two, or may be of one fleet among several,
        while the pipeline goes on."""
        if tick_log_end != self._tick_log_end:
            self._tick_log_end, self._last_tick_s = tick_log_end, time.monotonic()
        without_ticks_s = self._latest["heard_s"][-1] - self._last_tick_s
        if without_ticks_s < -MEMORY_S:  # The rejects have ended, and the ticks have not.
            self.diagnosis, self._latest = None, self._latest[:0]
            return None
        is_lasting = bool(without_ticks_s > self._patience_s)
        is_fault = (self._is_widespread and not self._has_fleets) or is_lasting or not tick_log_end
        if time.monotonic() - self._logged_s[is_fault] > REMINDER_S:
            self._logged_s[is_fault] = time.monotonic()
            advice = "To read them again after a fix, use another `name`."
            rest = advice if is_fault or self._is_widespread else _FEW_OBJECTS
            if fleets := [name.decode() for name in self._fleets if name]:
                rest = f"Their fleets: {some_of(fleets)}. {rest}"
            log.log(
                logging.ERROR if is_fault else logging.WARNING,
                "%s: %s %s",
                self._place,
                self.diagnosis,
                rest,
            )
        return self.diagnosis if is_fault else None

    def _diagnose(self, keys: Keys, reasons: Bytes) -> str | None:
        is_good = reasons == 0
        if len(reasons) < MIN_PINGS or 2 * is_good.sum() >= len(reasons):
            return None
        good_objects = np.unique(keys[is_good])
        bad_objects = np.setdiff1d(keys[~is_good], good_objects)
        if len(bad_objects) <= len(good_objects):
            return None
        self._is_widespread = len(bad_objects) >= MIN_MAJORITY_VOTERS
        rejected = Counter(map(Reason, reasons[~is_good].tolist()))
        return self._decoder.diagnose(int(is_good.sum()), rejected)


class LateLog:
    """Logs the first late pings at once, and then a count every few minutes."""

    def __init__(self, topic: str, cause: str) -> None:
        self._topic, self._cause = topic, cause
        self._by_partition, self._fleets = Counter[int](), set[bytes]()
        self._logged_s = -float("inf")

    def observe(self, rejects: Rejects) -> None:
        late = rejects[rejects.reason == Reason.LATE]
        self._by_partition.update(late.source.tolist())
        self._fleets.update(filter(None, late.fleets.tolist()))
        if self._by_partition and time.monotonic() - self._logged_s > REMINDER_S:
            counts = (f"{n:,} on {self._topic}[{p}]" for p, n in sorted(self._by_partition.items()))
            fleets = some_of(sorted(name.decode() for name in self._fleets))
            whose = f" Their fleets: {fleets}." if fleets else ""
            log.warning("Pings rejected as late: %s.%s %s", ", ".join(counts), whose, self._cause)
            self._by_partition, self._fleets, self._logged_s = Counter(), set(), time.monotonic()


def some_of(fleets: Sequence[str]) -> str:
    """For a line of the log."""
    unnamed = len(fleets[_MAX_NAMED:])
    return ", ".join(fleets[:_MAX_NAMED]) + f" and {unnamed:,} more" * bool(unnamed)
