"""A town with 36 moving objects and one true gathering, and ways to break its feed.

A ping is (id, seconds, metres east, metres north).
"""

import math
import random

from tests.support.scenes import HOME, as_pings, place

START_S = 1_700_000_400
END_S = 3000
MEMBERS = 13
ELSEWHERE = (2500, -3500)


def town(step_s=20, seed=0):
    """The members stand at 0, 0 from minute 10 to minute 40."""
    rng, rows = random.Random(seed), []
    for number in range(36):
        radius_m, angle = rng.uniform(1500, 7000), rng.uniform(0, math.tau)
        turn = rng.choice((-1, 1)) * rng.uniform(6, 12) / radius_m
        for s in range(rng.randrange(step_s), END_S, step_s):
            at = radius_m * math.cos(angle + turn * s), radius_m * math.sin(angle + turn * s)
            rows.append((f"car{number}", s, *at))
    for number in range(MEMBERS):
        for s in range(rng.randrange(step_s), END_S, step_s):
            away_m = 40 + 7 * max(600 - s, s - 2400, 0)
            east, north = away_m * math.cos(number / 2), away_m * math.sin(number / 2)
            rows.append((f"fan{number}", s, east + rng.gauss(0, 3), north + rng.gauss(0, 3)))
    return rows


def parked(name, count, step_s=20, noise_m=3, spread_m=40):
    rng, rows = random.Random(1), []
    for number in range(count):
        spot = [middle + rng.uniform(-spread_m, spread_m) for middle in ELSEWHERE]
        for s in range(rng.randrange(step_s), END_S, step_s):
            rows.append((f"{name}{number}", s, *(rng.gauss(axis, noise_m) for axis in spot)))
    return rows


def passing_buses():
    """They pass `ELSEWHERE` together at minute 20."""
    east, north = ELSEWHERE
    return [
        (f"bus{number}", s, east + 9 * (s - 1200) + 12 * number, north)
        for number in range(12)
        for s in range(number, END_S, 20)
    ]


def is_among(name, kind, count):
    return name.startswith(kind) and int(name.removeprefix(kind)) < count


def moved(rows, position, cars=14, since_s=900, until_s=2400):
    """Some cars report `position(id, seconds)` for a while."""
    return [
        (name, s, *position(name, s))
        if is_among(name, "car", cars) and since_s <= s < until_s
        else (name, s, east, north)
        for name, s, east, north in rows
    ]


def frozen(rows, is_supplied, since_s=1200, until_s=2400):
    last, out = {}, []
    for name, s, *at in sorted(rows, key=lambda row: row[1]):
        if not (is_supplied(name) and since_s <= s < until_s):
            last[name] = at
        out.append((name, s, *last[name]))
    return out


def renamed(rows, every_s, is_staggered=False):
    def turn(name, s):
        return (s + is_staggered * 37 * sum(name.encode())) // every_s

    return [(f"{name}-{turn(name, s)}", s, *at) for name, s, *at in rows]


def in_degrees(rows):
    return [(name, START_S + s, *place(east, north, HOME)) for name, s, east, north in rows]


def on_grid(rows, step_degrees):
    """Of rows in degrees. Only the cars are cut to the grid."""
    return [
        (name, s, *(round(axis / step_degrees) * step_degrees for axis in at))
        if name.startswith("car")
        else (name, s, *at)
        for name, s, *at in rows
    ]


def pings_in(rows):
    return as_pings(rows).in_time_order()


def write_csv(path, rows, **extra_columns):
    """Each extra column is a function of the row."""
    lines = [",".join(map(str, (*row, *(f(row) for f in extra_columns.values())))) for row in rows]
    path.write_text("\n".join([",".join(("id", "time", "lon", "lat", *extra_columns)), *lines]))
    return path
