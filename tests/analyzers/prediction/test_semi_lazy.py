import numpy as np
import pytest

from stream_engine.analyzers.prediction.analyzer import PathPrediction
from stream_engine.analyzers.prediction.semi_lazy import parameters
from stream_engine.analyzers.prediction.semi_lazy.index import REFERENCES, Index
from stream_engine.analyzers.prediction.semi_lazy.references import MEMBERS
from stream_engine.analyzers.prediction.semi_lazy.route import (
    geometric_medians,
    most_probable_route,
)
from stream_engine.analyzers.prediction.semi_lazy.signals import (
    AGE,
    COLUMNS,
    COURSE,
    LABELS,
    LOG_MINUTES,
    PRIOR_WEIGHTS,
    SIGNALS,
    differences,
)
from stream_engine.core.analyzer import Selection
from stream_engine.simulation.city import City
from tests.support.prediction import START_S, metres, pings_of, settings_with, ticks_of

WEIGHTS = np.array(PRIOR_WEIGHTS, np.float32)


def random_situations(count, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(0, 300, (count, COLUMNS))
    rows[:, :3] = rows[:, :3] * 10 * (0, 1, 1) + (6_371_000, 0, 0)
    rows[:, LOG_MINUTES:LABELS] = random.random((count, 2)) * (3, 72)
    rows[:, LABELS:] = random.integers(0, 3, (count, COLUMNS - LABELS))
    return rows.astype(np.float32)


def nearest_by_sorting(situations, rows, queries):
    parts = differences(queries, np.tile(situations[rows], (len(queries), 1, 1))) * WEIGHTS
    unlike = parts[..., :COURSE].sum(axis=2) * (1 + parts[..., COURSE:].sum(axis=2))
    return rows[np.argsort(unlike)[:, :REFERENCES]]


@pytest.mark.parametrize("count", [0, 5, 31, 300])
def test_a_small_index_is_exact_through_additions_and_removals(count):
    situations, queries = random_situations(count + 40, count), random_situations(20, 1)
    index = Index(situations)
    index.build(np.arange(count + 20))
    index.remove(np.arange(40)[: count + 20])
    index.add(np.arange(max(40, count + 20), count + 40))
    found, _ = index.nearest(queries, WEIGHTS)
    expected = nearest_by_sorting(situations, np.arange(40, count + 40), queries)
    assert [sorted(rows[rows >= 0]) for rows in found] == np.sort(expected).tolist()


def test_a_large_index_finds_the_best_match_nearly_always():
    situations, queries = random_situations(8000, 0), random_situations(50, 1)
    index = Index(situations)
    for start in range(0, len(situations), 100):
        index.add(np.arange(start, start + 100))
        if index.is_worn:
            index.build(np.arange(start + 100))
    found, _ = index.nearest(queries, WEIGHTS)
    best = nearest_by_sorting(situations, np.arange(len(situations)), queries)[:, :1]
    assert (found == best).any(axis=1).mean() >= 0.9


@pytest.mark.parametrize("copied_from", [0, 1500])
def test_an_index_finds_the_same_whenever_it_begins_to_keep_copies(copied_from):
    situations, queries = random_situations(3000, 0), random_situations(20, 1)
    without, with_copies = Index(situations), Index(situations)
    for start in range(0, len(situations), 100):
        with_copies.expect(10_000 * (start >= copied_from))
        for index in (without, with_copies):
            index.remove(np.arange(max(start - 1100, 0), start - 1000))
            index.add(np.arange(start, start + 100))
            if index.is_worn:
                index.build(np.arange(max(start - 1000, 0), start + 100))
        np.testing.assert_equal(
            *(each.nearest(queries, WEIGHTS) for each in (without, with_copies))
        )


def test_identical_situations_overflow_a_leaf_and_still_answer():
    situations = random_situations(1, 0).repeat(1000, axis=0)
    index = Index(situations)
    index.build(np.arange(1000))
    assert len(set(index.nearest(situations[:1], WEIGHTS)[0][0]) - {-1}) == REFERENCES


def futures_with(east_by_step):
    """Members of equal weight, on one line."""
    east = np.array(east_by_step, np.float32)
    futures = np.zeros((len(east), 3, MEMBERS, 1), np.float32)
    futures[:, 0, : east.shape[1], 0], futures[:, 2, : east.shape[1]] = east, 1
    return futures


def route_through(east_by_step):
    radius_m = np.full((1, len(east_by_step)), 50, np.float32)
    return most_probable_route(futures_with(east_by_step), radius_m)


def test_a_route_has_the_probability_of_its_references():
    splits = [[0] * 10, [100] * 10, [200] * 7 + [900] * 3, [300] * 4 + [600] * 3 + [990] * 3]
    route = route_through(splits)
    np.testing.assert_allclose(route.probability[0], [1, 1, 0.7, 0.4], rtol=1e-6)
    assert route.leader_m[0, 1:, 0].tolist() == [100, 200, 300]


def test_the_most_probable_route_need_not_begin_with_the_most_probable_step():
    route = route_through([[0] * 10, [100] * 6 + [900] * 4, [200, 400, 600] * 2 + [1500] * 4])
    np.testing.assert_allclose(route.probability[0], [1, 0.4, 0.4], rtol=1e-6)
    assert route.leader_m[0, 1:, 0].tolist() == [900, 1500]


def test_the_median_is_not_drawn_to_an_outlier():
    offset_m, _ = geometric_medians(futures_with([[90, 100, 110] * 3 + [9000]]))
    assert offset_m[0, 0, 0] == pytest.approx(100, abs=10)


def fork(turn_of, count=60):
    """One bus a minute drives east for five minutes, then turns north (1) or south (-1)."""
    return [
        (
            f"bus-{bus}",
            60 * (bus + minute),
            500 * min(minute, 5) + bus % 7,
            500 * max(minute - 5, 0) * turn_of(bus),
            f"line {turn_of(bus)}",
        )
        for bus in range(count)
        for minute in range(22)
        if bus + minute < count
    ]


def last_data(rows, **settings):
    analyzer = PathPrediction(settings_with(**settings), Selection())
    events = [analyzer.advance(tick) for tick in ticks_of([pings_of(rows)])]
    return {event.subject: event.data for event in events[-1]}


def test_the_line_tells_which_way_a_bus_turns():
    data = last_data(fork(lambda bus: 1 if bus % 2 else -1))
    for bus, turn in ((56, -1), (57, 1)):
        end = metres(data[f"bus-{bus}"]["path"]["coordinates"])[-1]
        np.testing.assert_allclose(end, (2500, 500 * (64 - bus) * turn), atol=500)


def test_where_a_fare_began_tells_which_way_a_cab_turns():
    """All drive the same road for longer than their way is remembered."""

    def pings(cab):
        pick_up = 1 if cab % 2 else 9
        for minute in range(min(30, 150 - cab)):
            north_m = 500 * max(minute - 13, 0) * (1 if cab % 2 else -1)
            occupied = str(int(minute >= pick_up))
            yield f"cab-{cab}", 60 * (cab + minute), 500 * min(minute, 13), north_m, occupied

    data = last_data([ping for cab in range(150) for ping in pings(cab)])
    for cab, turn in ((137, 1), (138, -1)):
        end = metres(data[f"cab-{cab}"]["path"]["coordinates"])[-1]
        np.testing.assert_allclose(end, (6500, 500 * (146 - cab) * turn), atol=500)


def test_a_prediction_names_the_trajectories_that_it_rests_on():
    rows = fork(lambda bus: 1)
    references = last_data(rows, explain=True)["bus-56"]["references"]
    assert len(references) == 5
    assert [each["weight"] for each in references] == sorted(
        (each["weight"] for each in references), reverse=True
    )
    for reference in references:
        bus = int(reference["id"].removeprefix("bus-"))
        time_s = np.datetime64(reference["time"].removesuffix("Z"), "s").astype(int)
        assert time_s == START_S + 60 * (bus + 3)
    assert "references" not in last_data(rows)["bus-56"]


def test_the_history_forgets_what_is_older_than_history_s():
    rows = fork(lambda bus: 1, 30) + [
        ("late", 7200 + 60 * step, 500 * step, 0, "") for step in range(4)
    ]
    remembered = metres(last_data(rows)["late"]["path"]["coordinates"])[-1]
    assert remembered[1] > 3000
    assert last_data(rows, history_s=3600, explain=True)["late"]["references"] == []


@pytest.mark.parametrize(("has_recency", "fewest", "most"), [(True, 6, 16), (False, 20, 47)])
def test_recency_lets_a_diversion_outvote_the_many_buses_before_it(
    monkeypatch, has_recency, fewest, most
):
    if not has_recency:
        monkeypatch.setattr(
            parameters, "PRIOR_WEIGHTS", np.where(np.arange(SIGNALS) == AGE, 1e-12, WEIGHTS)
        )
    rows = [row[:4] for row in fork(lambda bus: 1 if bus < 80 else -1, 130)]
    analyzer, misled = PathPrediction(settings_with(), Selection()), 0
    for minute, tick in enumerate(ticks_of([pings_of(rows)])):
        paths = {event.subject: event.data["path"] for event in analyzer.advance(tick)}
        if minute >= 83:
            misled += metres(paths[f"bus-{minute - 3}"]["coordinates"])[5, 1] > -1000
    assert fewest <= misled <= most


def test_after_a_road_closure_the_error_is_back_down_sooner_with_self_correction():
    city = City(150, duration_s=100 * 60, events=False, closure_after_s=60 * 60)
    ticks = ticks_of(city.batches())

    def errors_m(self_correction):
        """At 5 minutes, in each ten minutes after the closure."""
        analyzer, totals = (
            PathPrediction(settings_with(self_correction=self_correction), Selection()),
            [],
        )
        for tick in ticks:
            analyzer.advance(tick)
            totals.append(analyzer.provide().totals[0, 5])
        counts, sums_m, *_ = np.diff(totals[60::10], axis=0).T
        return sums_m / counts

    corrected_m, uncorrected_m = errors_m(True), errors_m(False)
    assert (corrected_m < 0.8 * uncorrected_m).all()
    assert corrected_m[-1] < corrected_m[0]


def test_rows_that_a_smaller_tree_left_out_can_still_be_removed():
    index = Index(random_situations(2000, 0))
    index.build(np.arange(2000))
    index.build(np.arange(10))
    index.remove(np.arange(5, 2000))
    assert sorted(set(index.save()["row"].ravel())) == [-1, 0, 1, 2, 3, 4]
