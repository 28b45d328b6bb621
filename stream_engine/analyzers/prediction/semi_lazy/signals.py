"""What makes a past situation like a present one.

A situation is one row of numbers: where an object is, how it came there, when, and what it is. The
dissimilarity of two is

    (floor + sum of weight * squared difference, over the position along and across the heading,
     and over each stretch of the way there)
    * (1 + sum of weight * difference, over the course, the trip's origin and duration, the time
       of day, age, object and each attribute)

The logarithms of the weights are the parameters that self-correction learns.
"""

import math

import numpy as np

from stream_engine.analyzers.prediction.plane import lengths
from stream_engine.analyzers.prediction.semi_lazy.trip_origins import TripOrigins
from stream_engine.analyzers.prediction.settings import MAX_ATTRIBUTES
from stream_engine.analyzers.prediction.tracks import Motions
from stream_engine.core.arrays import Floats32, Ints, Keys
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, east_north
from stream_engine.core.identity import keys_of
from stream_engine.core.kernel import kernel
from stream_engine.core.times import US_PER_S

STRETCHES = 4
"""The velocity, the last tick, the two ticks before it, and the five before those."""

# The columns of a situation. The first three are the position, in metres from the Earth's centre.
WAY = 3
ORIGIN = WAY + 2 * STRETCHES
LOG_MINUTES = ORIGIN + 2
HOURS = LOG_MINUTES + 1
LABELS = HOURS + 1
COLUMNS = LABELS + 1 + MAX_ATTRIBUTES

# The signals. Those before COURSE are in square metres.
FLOOR, SPEED, ALONG, ACROSS, FIRST_STRETCH = range(5)
COURSE = FIRST_STRETCH + STRETCHES
TRIP_ORIGIN, TRIP_DURATION, TIME_OF_DAY, AGE, OBJECT = range(COURSE + 1, COURSE + 6)
FIRST_ATTRIBUTE = OBJECT + 1
SIGNALS = FIRST_ATTRIBUTE + MAX_ATTRIBUTES

PRIOR_WEIGHTS = (
    *(1000, 0.02, 0.2, 0.6),
    *(0.07, 0.15, 0.02, 0.002),
    *(1, 0.5, 0.2, 0.3, 2, 0.3),
    *[1] * MAX_ATTRIBUTES,
)

_STRETCH_TICKS = np.array([1, 1, 2, 5], np.float32)
_MIN_PACE_M = 10
_SHORT_M2 = np.float32(100**2)
"""The direction of an offset shorter than this says little."""
_DAYS_PER_HOUR = np.float32(1 / 24)
_HALF_AGE_H = 1.0
"""The difference in age grows from 0 towards 1, and is a half at this age."""
_ONE = np.float32(1)


def attribute_names(motions: Motions, known: list[str]) -> list[str]:
    """The first few attributes that any object has had."""
    filled = [name for name, column in motions.attributes.items() if (column != b"").any()]
    return (known + sorted({*filled} - {*known}))[:MAX_ATTRIBUTES]


def attribute_labels(motions: Motions, attributes: list[str]) -> Floats32:
    labels = np.zeros((len(motions), MAX_ATTRIBUTES), np.float32)
    for column, name in enumerate(attributes):
        if name in motions.attributes:
            labels[:, column] = _label(keys_of(motions.attributes[name]))
    return labels


def situations(motions: Motions, origins: TripOrigins, epoch_s: int) -> Floats32:
    """`epoch_s` is any fixed time near the data, which keeps the hours precise."""
    rows, past_m = np.empty((len(motions), COLUMNS), np.float32), motions.past_m
    rows[:, :WAY] = motions.xyz * EARTH_RADIUS_M
    stretches = (
        motions.velocity_m,
        -past_m[:, 0],
        past_m[:, 0] - past_m[:, 2],
        past_m[:, 2] - past_m[:, 7],
    )
    rows[:, WAY:ORIGIN] = np.concatenate(stretches, axis=1)
    rows[:, ORIGIN:LOG_MINUTES], duration_s, rows[:, LABELS + 1 :] = origins.so_far(motions)
    rows[:, LOG_MINUTES] = np.log1p(duration_s / 60)
    rows[:, HOURS] = (motions.time_us // US_PER_S - epoch_s) / 3600
    rows[:, LABELS] = _label(motions.key)
    return rows


def pace_m(rows: Floats32) -> Floats32:
    """A typical distance per tick, of which the states' radius is a multiple."""
    stretches = lengths(rows[:, WAY:ORIGIN].reshape(-1, STRETCHES, 2))
    return np.asarray(_MIN_PACE_M + (stretches / _STRETCH_TICKS).max(axis=1))


def _label(keys: Keys) -> Keys:
    """As many bits of a hash as a float holds exactly. Empty text gives 0."""
    return keys & np.uint64((1 << 24) - 1)


@kernel
def clock_difference(now_h: np.float32, then_h: np.float32) -> np.float32:
    """From 0 at the same time of day to 1 at twelve hours apart, rising fastest at first."""
    days = (now_h - then_h) * _DAYS_PER_HOUR
    share: np.float32 = days - np.floor(days)
    return np.float32(4) * share * (_ONE - share)


@kernel
def relative_difference(
    east: np.float32, north: np.float32, other_east: np.float32, other_north: np.float32
) -> np.float32:
    """Of two offsets: 0 if they are equal, 1 at right angles, and 2 if they are opposite."""
    squares = east * east + north * north + other_east * other_east + other_north * other_north
    apart_east, apart_north = east - other_east, north - other_north
    return (apart_east * apart_east + apart_north * apart_north) / (squares + _SHORT_M2)


@kernel
def age_difference(now_h: np.float32, then_h: np.float32) -> np.float32:
    age_h = abs(now_h - then_h)
    return age_h / (age_h + np.float32(_HALF_AGE_H))


@kernel
def differences(queries: Floats32, others: Floats32) -> Floats32:
    """`[query, other, signal]`, for `others[query, other]`."""
    found = np.empty((others.shape[0], others.shape[1], SIGNALS), np.float32)
    for row in range(others.shape[0]):
        query = queries[row]
        ahead_x, ahead_y, ahead_z = heading_of(query)
        for index in range(others.shape[1]):
            other, signals = others[row, index], found[row, index]
            signals[FLOOR], signals[SPEED] = 1, squared_speed(query)
            x, y, z = query[0] - other[0], query[1] - other[1], query[2] - other[2]
            along = x * ahead_x + y * ahead_y + z * ahead_z
            signals[ALONG] = along * along
            signals[ACROSS] = x * x + y * y + z * z - along * along
            for stretch in range(STRETCHES):
                at = WAY + 2 * stretch
                east, north = query[at] - other[at], query[at + 1] - other[at + 1]
                signals[FIRST_STRETCH + stretch] = east * east + north * north
            for signal, at in ((COURSE, WAY + 2), (TRIP_ORIGIN, ORIGIN)):
                signals[signal] = relative_difference(
                    query[at], query[at + 1], other[at], other[at + 1]
                )
            signals[TRIP_DURATION] = abs(query[LOG_MINUTES] - other[LOG_MINUTES])
            signals[TIME_OF_DAY] = clock_difference(query[HOURS], other[HOURS])
            signals[AGE] = age_difference(query[HOURS], other[HOURS])
            for label in range(1 + MAX_ATTRIBUTES):
                signals[OBJECT + label] = query[LABELS + label] != other[LABELS + label]
    return found


@kernel
def frame_of(query: Floats32) -> tuple[float, float, float, float, float, float]:
    x, y, z = float(query[0]), float(query[1]), float(query[2])
    length = math.sqrt(x * x + y * y + z * z)
    return east_north(x / length, y / length, z / length)


@kernel
def heading_of(query: Floats32) -> tuple[np.float32, np.float32, np.float32]:
    """The direction of the last tick's step. Its length falls from 1 to 0 as the step does."""
    east_x, east_y, _, north_x, north_y, north_z = frame_of(query)
    east, north = query[WAY + 2], query[WAY + 3]
    length = 1.001 * math.sqrt(east * east + north * north + _MIN_PACE_M**2)
    return (
        np.float32((east * east_x + north * north_x) / length),
        np.float32((east * east_y + north * north_y) / length),
        np.float32(north * north_z / length),
    )


@kernel
def squared_speed(query: Floats32) -> np.float32:
    squared: np.float32 = query[WAY] * query[WAY] + query[WAY + 1] * query[WAY + 1]
    return squared


@kernel
def dissimilarities(
    query: Floats32, weights: Floats32, leaves: Floats32, chosen: Ints, bounds: Ints, out: Floats32
) -> None:
    """The weighted `differences` from the situations `leaves[chosen[i], :, slot]`, for as many
    slots as fill `out[bounds[i]:bounds[i + 1]]`. `weights` may end with the last attribute in use.

    These loops compile to vector instructions, and three short ones are faster than one."""
    floor = weights[FLOOR] + weights[SPEED] * squared_speed(query)
    ahead_x, ahead_y, ahead_z = heading_of(query)
    for index in range(len(chosen)):
        leaf, found = leaves[chosen[index]], out[bounds[index] : bounds[index + 1]]
        for slot in range(len(found)):
            unlike = _ONE + weights[COURSE] * relative_difference(
                query[WAY + 2], query[WAY + 3], leaf[WAY + 2, slot], leaf[WAY + 3, slot]
            )
            unlike += weights[TRIP_ORIGIN] * relative_difference(
                query[ORIGIN], query[ORIGIN + 1], leaf[ORIGIN, slot], leaf[ORIGIN + 1, slot]
            )
            unlike += weights[TRIP_DURATION] * abs(query[LOG_MINUTES] - leaf[LOG_MINUTES, slot])
            unlike += weights[TIME_OF_DAY] * clock_difference(query[HOURS], leaf[HOURS, slot])
            found[slot] = unlike + weights[AGE] * age_difference(query[HOURS], leaf[HOURS, slot])
        for label in range(len(weights) - OBJECT):
            own, weight = query[LABELS + label], weights[OBJECT + label]
            for slot in range(len(found)):
                found[slot] += weight * np.float32(own != leaf[np.uint64(LABELS + label), slot])
        for slot in range(len(found)):
            x, y, z = query[0] - leaf[0, slot], query[1] - leaf[1, slot], query[2] - leaf[2, slot]
            along = x * ahead_x + y * ahead_y + z * ahead_z
            across = x * x + y * y + z * z - along * along
            apart = floor + weights[ALONG] * along * along + weights[ACROSS] * across
            for stretch in range(STRETCHES):
                at = WAY + 2 * stretch
                east, north = query[at] - leaf[at, slot], query[at + 1] - leaf[at + 1, slot]
                apart += weights[FIRST_STRETCH + stretch] * (east * east + north * north)
            found[slot] *= apart
