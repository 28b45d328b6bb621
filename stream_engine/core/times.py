"""Event time. Pings are in microseconds since the epoch, and ticks in whole seconds."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

US_PER_S = 1_000_000
NO_TIME = -(1 << 62)
"""Before every time, and far enough from the least integer to subtract any duration."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(duration_s: float) -> int:
    return round(min(duration_s * US_PER_S, 1 << 59))


@lru_cache(maxsize=4096)
def iso_time(time_s: float) -> str:
    """RFC 3339 in UTC, ending in Z."""
    return (_EPOCH + timedelta(seconds=time_s)).isoformat().replace("+00:00", "Z")


def local_time(time: float | str, zone: tzinfo | None) -> str:
    """For people, from seconds or an event's time. With a zone it is like 2024-05-20T18:00+02:00,
    which `--since` reads back. Without one it is `iso_time`."""
    time_s = datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time
    if zone is None:
        return iso_time(time_s)
    local = (_EPOCH + timedelta(seconds=time_s)).astimezone(zone)
    return local.isoformat(timespec="auto" if time_s % 60 else "minutes")
