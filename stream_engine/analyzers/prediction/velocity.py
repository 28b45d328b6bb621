"""An object's velocity, which GPS jitter must not disturb however often it pings.

Between two pings a tenth of a second apart, a metre of jitter looks like 14 m/s. So the velocity is
the slope of a least-squares line through the newest pings. They span a least window, and more, up
to a minute, while they keep to the line or their move along it could be jitter (adaptive windowing:
Janabi-Sharifi et al., IEEE TCST 2000). A straight road is averaged, and a turn soon forgotten.

An object that has moved little compared with its pings' scatter about the line stands still.
"""

import math

from stream_engine.core.arrays import Floats32
from stream_engine.core.kernel import kernel

SHORT_WINDOW_S, LONG_WINDOW_S = 10.0, 60.0
_JITTER_M = 30.0
"""Usual jitter does not look like a longer move than this."""
_ON_LINE_M, _ON_LINE_SCATTERS = 15.0, 1.5
"""Pings keep to the line if their scatter is within this, or so many times the least window's."""
_MOVED_SCATTERS = 3
_SCATTER_KNOWN_S = 4
"""A new object's first seconds are too few to show its scatter."""


@kernel
def fit_velocity(earlier: Floats32, least_window_s: float) -> tuple[float, float]:
    """In m/s. Each row is a ping before the last one, newest first: by how many seconds, and its
    metres east and north of it. A row that is no older than the one before it is skipped."""
    velocity, count, span_s, moved_m, on_line_m = (0.0, 0.0), 1, 0.0, 0.0, _ON_LINE_M
    sum_t = sum_x = sum_y = sum_tt = sum_tx = sum_ty = sum_squares = 0.0
    for ping in range(len(earlier)):
        t, x, y = earlier[ping, 0] + 0.0, earlier[ping, 1] + 0.0, earlier[ping, 2] + 0.0
        if t <= span_s:
            continue
        # A ping belongs to a window if it brings the span nearer to that length, as a ratio.
        if t * span_s > max(least_window_s, LONG_WINDOW_S) ** 2:
            break
        is_in_least = t * span_s <= least_window_s**2
        is_needed = is_in_least or moved_m <= _JITTER_M
        count, span_s = count + 1, t
        sum_t, sum_x, sum_y = sum_t + t, sum_x + x, sum_y + y
        sum_tt, sum_tx, sum_ty = sum_tt + t * t, sum_tx + t * x, sum_ty + t * y
        sum_squares += x * x + y * y
        spread = sum_tt - sum_t * sum_t / count
        east = (sum_t * sum_x / count - sum_tx) / spread
        north = (sum_t * sum_y / count - sum_ty) / spread
        speed = math.sqrt(east * east + north * north)
        explained = (sum_x * sum_x + sum_y * sum_y) / count + speed * speed * spread
        moved_m, scatter_m = speed * span_s, math.sqrt(max(sum_squares - explained, 0.0) / count)
        if is_in_least:
            on_line_m = max(_ON_LINE_M, _ON_LINE_SCATTERS * scatter_m)
        if is_needed or scatter_m <= on_line_m:
            is_clear = span_s >= _SCATTER_KNOWN_S and moved_m > _MOVED_SCATTERS * scatter_m
            velocity = (east, north) if is_clear or moved_m > _JITTER_M else (0.0, 0.0)
    return velocity
