"""The survey's methods, on trajectories small enough to work out by hand."""

import itertools
from collections import Counter, defaultdict

import numpy as np
import orjson
import pytest

from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.analyzers.prediction.mined import routing, subsyn
from stream_engine.analyzers.prediction.mined.itinerary import Recent
from stream_engine.analyzers.prediction.mined.markov import Markov
from stream_engine.analyzers.prediction.mined.miner import Visits
from stream_engine.analyzers.prediction.mined.places import NOWHERE, Places
from stream_engine.analyzers.prediction.mined.points_file import read_points
from stream_engine.analyzers.prediction.mined.rules import MobilityRules
from stream_engine.analyzers.prediction.mined.t_patterns import TPatterns
from stream_engine.analyzers.prediction.trips import Trips
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.geo.sphere import distances_m, unit_vectors
from stream_engine.core.settings.base import FileContent
from tests.support.prediction import START_S, metres, pings_of, settings_with, ticks_of


def mined(kind, sequences, times=None, **settings):
    """Place n lies n degrees east on the equator."""
    miner = kind(settings_with(**settings))
    place = np.concatenate(sequences)
    trajectory = np.repeat(np.arange(1, len(sequences) + 1), list(map(len, sequences)))
    tick = np.concatenate(times) if times else np.arange(len(place))
    miner.model = {"centre": unit_vectors(np.arange(10.0), np.zeros(10))}
    miner.model |= miner.mine(Visits(trajectory, np.zeros(len(place), np.uint64), place, tick))
    return miner


def next_after(miner, places, ticks=None):
    padding = [NOWHERE] * miner.memory
    ticks = ticks or range(1 - len(places), 1)
    newest_first = [[*values[::-1], *padding][: miner.memory] for values in (places, ticks)]
    recent = Recent(
        np.zeros(1, np.uint64), np.array(newest_first[:1]), np.array(newest_first[1:], float)
    )
    return tuple(column.item() for column in miner.next_move(recent))


def backed_off(counts, context, place):
    seen = counts[context]
    if len(context) == 1:
        return seen[place] / seen.total()
    return (seen[place] + backed_off(counts, context[1:], place)) / (seen.total() + 1)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_markov_equals_the_formula(order):
    random = np.random.default_rng(order)
    sequences = [(random.integers(1, 4, 12).cumsum() % 5).tolist() for _ in range(8)]
    counts = defaultdict(Counter)
    for sequence in sequences:
        for end in range(1, len(sequence)):
            for start in range(max(0, end - order), end):
                counts[tuple(sequence[start:end])][sequence[end]] += 1
    miner = mined(Markov, sequences, markov_order=order)
    for context in itertools.product(range(5), repeat=order):
        place, _, probability = next_after(miner, context)
        assert probability == pytest.approx(backed_off(counts, context, place))
        assert probability == pytest.approx(max(backed_off(counts, context, x) for x in range(5)))


def test_a_mobility_rule_counts_a_detour_for_less_and_applies_despite_one():
    sequences = [[1, 2, 3]] * 3 + [[1, 7, 2, 3], [1, 2, 4]] + [[5, 2, 4]] * 6
    miner = mined(MobilityRules, sequences)
    assert next_after(miner, [8, 2]) == pytest.approx((4, 1, 7 / 11))
    assert next_after(miner, [5, 9, 2]) == pytest.approx((4, 1, 1))
    miner = mined(MobilityRules, sequences[:5] + [[5, 2, 4]] * 2)
    assert next_after(miner, [1, 2]) == pytest.approx((3, 1, 3.5 / 4.5))
    assert next_after(miner, [4])[0] == NOWHERE


def test_where_next_tells_routes_apart_by_their_transition_times():
    sequences, times = [[1, 2, 3]] * 4 + [[1, 2, 4]] * 3, [[0, 1, 3]] * 4 + [[0, 7, 8]] * 3
    miner = mined(TPatterns, sequences, times)
    assert next_after(miner, [1, 2], [-1, 0]) == (3, 2, 1)
    assert next_after(miner, [1, 2], [-7, 0]) == (4, 1, 1)
    assert next_after(miner, [1, 2], [-15, -8])[0] == NOWHERE
    assert next_after(mined(TPatterns, sequences, times, min_support=5), [1, 2])[0] == NOWHERE


def test_subsyn_reach_equals_sums_of_matrix_powers():
    random = np.random.default_rng(0)
    cells = random.integers(0, 6, (2, 60, 2)) @ (subsyn.SIDE, 1)
    matrix = subsyn.transitions(*cells)
    for source, target in np.argwhere(matrix):
        assert abs(source - target) in (1, subsyn.SIDE)
    used = (np.arange(6)[:, None] * subsyn.SIDE + np.arange(6)).ravel()
    found, small = subsyn.reach(matrix), matrix[np.ix_(used, used)].astype(float)
    for i, j in random.integers(0, 36, (50, 2)):
        shortest = abs(i // 6 - j // 6) + abs(i % 6 - j % 6)
        lengths = range(shortest, shortest + -(-shortest // 5) + 1)
        expected = sum(np.linalg.matrix_power(small, length)[i, j] for length in lengths)
        assert found[used[i], used[j]] == pytest.approx(expected)


def drives(turns, value=lambda number: "", name=lambda number: f"cab-{number}", last_minutes=3):
    """Every half hour: east for five minutes, then north (1) or south (-1) for five more."""
    return [
        (
            name(number),
            1800 * number + 60 * minute,
            600 * min(minute, 5),
            600 * max(minute - 5, 0) * turn,
            value(number),
        )
        for number, turn in enumerate(turns)
        for minute in range(11 if number < len(turns) - 1 else last_minutes + 1)
    ]


def last_data(rows, attribute="line", **settings):
    analyzer = PathPrediction(settings_with(**settings), Selection())
    ticks = ticks_of([pings_of(rows, attribute=attribute)])
    (event,) = [analyzer.advance(tick) for tick in ticks][-1]
    return event.data


def point(data, step):
    return metres(data["path"]["coordinates"])[step]


@pytest.mark.parametrize("method", ["markov", "mobility_rules", "t_patterns", "hybrid"])
@pytest.mark.parametrize(("scope", "turn"), [("general", 1), ("personal", -1)])
def test_the_scope_decides_whose_habit_counts(method, scope, turn):
    turns = [1, 1, -1] * 6
    rows = drives(turns, name=lambda number: "own" if turns[number] < 0 else f"cab-{number}")
    data = last_data(rows, method=method, scope=scope, period_s=1800)
    np.testing.assert_allclose(point(data, 5), (3000, 1800 * turn), atol=5)


def test_a_known_destination_leads_down_the_less_travelled_road():
    south = pings_of([("end", 0, 3000, -3000)])
    rows = drives([1, 1, -1] * 3, value=lambda _: f"{south.lon[0]},{south.lat[0]}")
    data = last_data(rows, "destination", method="known_destination")
    np.testing.assert_allclose(point(data, 5), (3000, -1800), atol=5)
    np.testing.assert_allclose(point(data, 10), (3000, -3000), atol=5)
    unreadable = drives([1, 1, -1] * 3, value=lambda _: "the airport")
    data = last_data(unreadable, "destination", method="known_destination")
    np.testing.assert_allclose(point(data, 5), (3000, 1800), atol=5)


def test_a_destination_may_come_from_a_field_of_another_name():
    settings = validate_settings({"input": {"attributes": ["destination=trip.goal"]}})
    assert routing.METHOD.pointless_without(settings) is None
    assert routing.METHOD.pointless_without(settings_with()) == "destination in input.attributes"


def test_subsyn_rules_out_the_destination_that_the_cab_has_turned_away_from():
    before, after = (
        last_data(drives([1, 1, -1] * 3, str, last_minutes=minutes)[10:], "trip", method="subsyn")
        for minutes in (3, 7)
    )
    ends = metres([each["center"] for each in before["destinations"]])
    np.testing.assert_allclose(ends, [(3000, 3000), (3000, -3000)], atol=5)
    (only,) = after["destinations"]
    np.testing.assert_allclose(metres(only["center"]), [(3000, -3000)], atol=5)
    assert only["probability"] == 1


def test_subsyn_does_not_favour_a_rare_far_end_for_a_cab_off_the_usual_way():
    """Most cabs drive east to one place. One went on far north from beside that road."""
    usual = [(600 * minute, 0) for minute in range(11)]
    far = [(3000, 700 * minute) for minute in range(1, 12)]
    ways = [*[usual] * 6, far, *[usual] * 6, [*usual[:5], (3000, 700)]]
    rows = [
        (f"cab-{number}", 1800 * number + 60 * minute, *place, str(number + 1))
        for number, way in enumerate(ways)
        for minute, place in enumerate(way)
    ]
    first, *_ = last_data(rows, "trip", method="subsyn")["destinations"]
    np.testing.assert_allclose(metres(first["center"]), [(6000, 0)], atol=5)


def finished_trips(rows, **settings):
    trips = Trips(settings_with(**settings))
    ticks = ticks_of([pings_of([*rows, ("other", 3000, 0, 0, "0")], attribute="occupied")])
    found = [trip for tick in ticks for trip in zip(*trips.advance(tick), strict=True)]
    return [(start / 1e6 - START_S, end / 1e6 - START_S) for _, start, end, *_ in found]


def test_trips_come_from_an_attribute_or_from_stops():
    east = [0, 0, 500, 1000, 1010, 1020, 1000, 1010, 1000, 1000, 1500, 2000]
    rows = [("cab", 60 * at, x, 0, "011100110001"[at]) for at, x in enumerate(east)]
    assert finished_trips(rows, trip_attribute="occupied") == [(60, 180), (360, 420), (660, 660)]
    assert finished_trips(rows) == [(60, 180), (540, 660)]


@pytest.mark.parametrize("origin", [(11, 48), (180, -20), (0, 89.99)])
def test_grid_cells_are_no_wider_than_their_size(origin):
    random = np.random.default_rng(0)
    pings = pings_of([("a", 0, *xy) for xy in random.normal(0, 500, (2000, 2))], origin)
    xyz, places = unit_vectors(pings.lon, pings.lat), Places(settings_with().prediction)
    model = places.fit(xyz)
    assert distances_m(xyz, model["centre"][places.locate(model, xyz)]).max() < 500
    assert len(model["centre"]) < 150


def test_the_hierarchy_is_fine_where_visits_are_dense_and_regions_are_only_there():
    random = np.random.default_rng(0)
    offsets = np.vstack([random.normal(0, 40, (500, 2)), random.uniform(5000, 20_000, (100, 2))])
    pings = pings_of([("a", 0, *xy) for xy in offsets])
    xyz = unit_vectors(pings.lon, pings.lat)
    hierarchy = Places(settings_with(places="hierarchy").prediction)
    model = hierarchy.fit(xyz)
    off_m = distances_m(xyz, model["centre"][hierarchy.locate(model, xyz)])
    assert np.median(off_m[:500]) < 100 < 500 < np.median(off_m[500:])
    regions = Places(settings_with(places="regions").prediction)
    assert regions.locate(regions.fit(xyz), xyz).tolist() == [0] * 500 + [NOWHERE] * 100


def geojson(*geometries):
    features = [{"type": "Feature", "geometry": geometry} for geometry in geometries]
    return FileContent("points.json", orjson.dumps({"features": features}))


def test_a_position_belongs_to_the_nearest_point_of_interest_within_reach():
    square = [
        [[11.003, 47.999], [11.005, 47.999], [11.005, 48.001], [11.003, 48.001], [11.003, 47.999]]
    ]
    file = geojson(
        {"type": "Point", "coordinates": [11, 48, 520]},
        None,
        {"type": "Polygon", "coordinates": square},
    )
    places = Places(settings_with(places="points", points_file=file).prediction)
    xyz = unit_vectors(np.array([11.0019, 11.0021, 11.0079, 11.0082]), np.full(4, 48.0))
    assert places.locate(places.fit(xyz), xyz).tolist() == [0, 1, 1, NOWHERE]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (FileContent("points.json", b"name,lon,lat"), "not JSON"),
        (FileContent("points.json", b"[]"), "not a GeoJSON"),
        (geojson({"type": "Point", "coordinates": [691_000, 5_334_000]}), "Feature 1 .* EPSG:4326"),
        (geojson({"type": "Point", "coordinates": []}), "Feature 1"),
    ],
)
def test_a_bad_points_file_is_named(file, message):
    with pytest.raises(InputError, match=message):
        read_points(file)


@pytest.mark.parametrize(
    "curve",
    [
        lambda t: (300 * t, -100 * t),
        lambda t: (2000 * np.cos(t / 3), 2000 * np.sin(t / 3)),
    ],
    ids=["line", "circle"],
)
def test_the_recursive_motion_function_continues_a_curve(curve):
    data = last_data([("a", 60 * t, *curve(t)) for t in range(12)], method="rmf")
    expected = [curve(t) for t in range(11, 22)]
    np.testing.assert_allclose(metres(data["path"]["coordinates"]), expected, atol=15)
