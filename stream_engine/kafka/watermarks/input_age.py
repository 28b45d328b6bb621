"""How long the input has been running, by its Kafka timestamps. It tells when a fleet has gone.

Only the newest timestamp counts, and one leap of it for an hour at most. So neither an outage of
the whole input or of the workers, nor a wrong timestamp, makes every fleet look long gone.
"""

from stream_engine.core.settings import Settings
from stream_engine.kafka.settings import KafkaSettings

MAX_LEAP_S = 3600


class InputAge:
    def __init__(self, settings: Settings, seconds: float = 0, newest_s: float = 0) -> None:
        self.seconds, self.newest_s = seconds, newest_s
        self._forget_s = settings[KafkaSettings].forget_fleet_days * 86_400

    def note(self, stamp_s: float, now_s: float) -> None:
        """A timestamp from the future would stop the count, so it is taken as now."""
        newest_s = max(self.newest_s, min(stamp_s, now_s))
        if self.newest_s:
            self.seconds += min(newest_s - self.newest_s, MAX_LEAP_S)
        self.newest_s = newest_s

    def is_long_after(self, age_s: float) -> bool:
        return self.seconds - age_s > self._forget_s

    def save(self) -> list[float]:
        return [self.seconds, self.newest_s]
