"""Counts what a live feed gives, and tells the log. No reject topic shows what `publish` drops."""

import logging
from collections import Counter

from stream_engine.core.rejects import Reason
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.values.validation import Decoded

log = logging.getLogger(__name__)


class Tally:
    """Of the time since the last report."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._rejected: Counter[Reason] = Counter()
        self._valid = 0
        self._is_diagnosed = self._has_told_zone = False

    def count(self, what: str, pings: int) -> None:
        self._counts[what] += pings

    def note(self, decoded: Decoded, findings: Findings) -> None:
        self._valid += len(decoded.pings)
        self._rejected += decoded.rejects.counts()
        self.count("skipped as not being positions", decoded.skipped)
        if not self._is_diagnosed and (cause := findings.diagnose(self._valid, self._rejected)):
            log.warning("%s", cause)
            self._is_diagnosed = True
        if findings.zoneless_times and not self._has_told_zone:
            log.warning("The feed's times have no zone. They are read in input.timezone, or UTC.")
            self._has_told_zone = True

    def report(self, span: str) -> None:
        counts = {"pings sent": self._counts.pop("sent", 0), **+self._counts}
        counts |= {f"rejected as {each.label}": n for each, n in self._rejected.most_common()}
        log.info("%s: %s.", span, ", ".join(f"{n:,} {what}" for what, n in counts.items()))
        self._counts, self._rejected = Counter(), Counter()
        self._valid, self._is_diagnosed = 0, False
