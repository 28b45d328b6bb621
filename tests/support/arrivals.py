"""A bus line that runs east from a terminus, for the tests of arrivals."""

import numpy as np

from tests.support.places import circle, settings_for
from tests.support.scenes import HOME, place

HEADWAY_S = 300
STOP_M = 10_000


def stop(name="Central", east_m=STOP_M, origin=HOME, radius_m=100, arrivals=True):
    return circle(name, radius_m, place(east_m, 0, origin), arrivals=arrivals)


def line_settings(*zones, **sections):
    return settings_for(*(zones or [stop()]), **sections)


def bus(number, *waypoints, origin=HOME, ping_s=10):
    """Its pings, through (seconds after it starts, east, north). By default it drives at 10 m/s."""
    times_s, east_m, north_m = np.array(waypoints or [(0, 0, 0), (1200, 12_000, 0)]).T
    return [
        (
            f"bus-{number}",
            number * HEADWAY_S + second,
            *place(np.interp(second, times_s, east_m), np.interp(second, times_s, north_m), origin),
        )
        for second in range(3, int(times_s[-1]), ping_s)
    ]


def buses(count, *waypoints, **options):
    return [row for number in range(count) for row in bus(number, *waypoints, **options)]
