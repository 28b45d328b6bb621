"""State goes only when a setting that shapes it changes, and never without a warning."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from stream_engine.analyzers.incidents.routine import Routine
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.prediction.methods import METHODS
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import IncompatibleStateError, InputError, NewerFormatError
from stream_engine.core.settings.base import FileContent
from stream_engine.core.state import section
from stream_engine.engine.declarations import load_declarations
from stream_engine.engine.stages import Detector, Shard
from stream_engine.testing import as_json, through_storage
from tests.support.classification import settings_with, trained
from tests.support.prediction import city_ticks
from tests.upgrades.releases import RELEASES

WITH_ALL = "constant_velocity"
MINING = ("markov", "known_destination", "subsyn", "mobility_rules", "t_patterns", "hybrid")


def geojson(kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    feature = {"type": "Feature", "geometry": geometry, "properties": properties}
    return FileContent("file.geojson", json.dumps(feature).encode())


def released(name, padding=b""):
    """A zip file may have any bytes before it, and is then another file."""
    return FileContent(name, padding + (RELEASES / "d29603e" / name).read_bytes())


@cache
def base(method):
    """One cheap method goes with all the other analyzers."""
    prediction = {
        "prediction.method": method,
        "prediction.horizon_ticks": 2,
        "prediction.history_rows": 600,
        "prediction.explain": True,
        "prediction.min_support": 1,
        "prediction.period_s": 120,
        "prediction.points_file": geojson("Point", [11, 48]),
        "prediction.model_file": released("predictor.npz"),
    }
    if method != WITH_ALL:
        return prediction | {"incidents.enabled": False}
    return prediction | {
        "classification.model": settings_with(trained()).classification.model,
        "watch.routes": geojson("LineString", [[10.99, 48], [11.01, 48]]),
        "cluster.radius_m": 500,
        "cluster.min_points": 2,
        "crowd.min_size": 3,
        "crowd.min_ticks": 4,
        "gathering.min_presence": 3,
        "gathering.min_participators": 2,
        **{f"{kind}.enabled": True for kind in ("convoy", "flock", "swarm")},
        **{f"{kind}.min_objects": 2 for kind in ("convoy", "flock", "swarm")},
    }


def make_settings(method, changes=None):
    sections = {}
    for name, value in (base(method) | (changes or {})).items():
        part, key = name.split(".")
        sections.setdefault(part, {})[key] = value
    return validate_settings(sections)


@cache
def ticks():
    def labelled(columns):
        line, side = (columns.key % 3).astype("S"), (columns.key % 2).astype("S")
        return replace(columns, attributes={"line": line, "side": side})

    return [
        replace(tick, snapshot=labelled(tick.snapshot), pings=labelled(tick.pings))
        for tick in city_ticks(26, 60)
    ]


class Stages:
    def __init__(self, method, changes=None):
        settings = make_settings(method, changes)
        self.shard = Shard(settings, Selection())
        self.detector = Detector(settings, Selection(values=(MapHistory,)))

    def advance(self, some_ticks):
        events = []
        for tick in some_ticks:
            events += self.shard.advance(tick)
            events += self.detector.advance(tick, self.shard.values)
        return events

    def save(self):
        return through_storage(self.shard.save() | self.detector.save())

    def restore(self, state):
        warnings = []
        for stage in (self.shard, self.detector):
            names = {
                each.name for each in load_declarations() if each.per_object == stage.per_object
            }
            own = {name: array for name, array in state.items() if name.split("/")[0] in names}
            warnings += stage.restore(through_storage(own))
        return warnings


@cache
def saved(method):
    stages = Stages(method)
    stages.advance(ticks()[:20])
    return stages.save()


def restored(method, changes):
    stages = Stages(method, changes)
    return stages, stages.restore(saved(method))


def other_values(name, value):
    """A number goes both up and down."""
    listed = {
        "prediction.method": tuple(METHODS),
        "prediction.attributes": [("side",), ("side", "new", "line"), ()],
        "prediction.places": ["hierarchy", "regions", "points"],
        "prediction.points_file": [geojson("Point", [11.01, 48])],
        "prediction.scope": ["personal"],
        "prediction.model_file": [released("predictor.npz", b" ")],
        "incidents.timezone": ["Asia/Tokyo"],
        "incidents.zones": [geojson("Point", [11, 48], radius_m=900, name="centre", mute=True)],
        "flock.away_from": [geojson("Point", [11, 48], radius_m=900, name="port")],
        "incidents.routine": [released("routine.npz")],
        "incidents.unusual_ratio": [3],
        "incidents.forecast_probability": [0.9],
        "classification.model": [
            None,
            settings_with(trained(features="motion")).classification.model,
        ],
        "classification.min_probability": [0.9],
        "classification.features": ["motion"],
        "classification.partition": ["voronoi"],
        "classification.distance": ["route"],
        "watch.routes": [None, geojson("LineString", [[11, 47.99], [11, 48.01]])],
        "watch.measure": ["frechet"],
        "incidents.fleet_timezones": [{"acme": "Asia/Tokyo"}],
    }
    if name in listed:
        return [other for other in listed[name] if other != value]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [2 * value, max(value // 2, 1)]
    return [100] if name.endswith(("_s", "_m")) else ["line"]


def changes_in(settings, parts):
    for part in parts:
        for key, value in getattr(settings, part):
            for other in other_values(f"{part}.{key}", value):
                yield f"{part}.{key}", other


def has_lost(array, after, name):
    """Arrays may be rearranged, and `explain` adds one, so these are checked by their rows."""
    if name.endswith(("/settings", "/capacity", "/routine_digest")):
        return False
    if name.endswith(("/future", "/index/row", "/references")):
        return name not in after or len(after[name]) != len(array)
    if "/optimiser/" in name and name in after and after[name].shape != array.shape:
        return False
    has_floats = array.dtype.kind == "f"
    return name not in after or not np.array_equal(after[name], array, equal_nan=has_floats)


@pytest.mark.parametrize("method", tuple(METHODS))
def test_any_setting_keeps_the_state_or_is_named_in_a_warning(method):
    parts = ["snapshot", "prediction"]
    if method == WITH_ALL:  # Only the ticks tell an analyzer of the sections left out.
        parts = sorted(
            set(dict(make_settings(method)))
            - {"name", "analyzers", "input", "kafka", "http", "alerts", "source", "export"}
        )
    for name, value in changes_in(make_settings(method), parts):
        changes = {name: value}
        is_neural = changes.get("prediction.method", method) == "neural"
        if name == "snapshot.interval_s" or (is_neural and name == "prediction.horizon_ticks"):
            continue  # The one stops the worker, and the other needs a new model file.
        if name == "prediction.routes" and method != "semi_lazy":
            with pytest.raises(InputError, match="semi_lazy"):
                restored(method, changes)
            continue
        stages, warnings = restored(method, changes)
        after = stages.save()
        losers = {n.split("/")[0] for n, a in saved(method).items() if has_lost(a, after, n)}
        for loser in losers:
            assert any(name in w and f"`{loser}`" in w for w in warnings), (name, value, loser)
        assert all(name in warning for warning in warnings)
        stages.advance(ticks()[20:21])
        assert all(
            a.dtype.kind == "S" or np.isfinite(a).all() for a in stages.shard.summary().values()
        )
        assert Stages(method, changes).restore(stages.save()) == []


def predictions(stages):
    return [event for event in stages.advance(ticks()[20:]) if event.name == "prediction"]


@pytest.mark.parametrize(
    "changes",
    [
        {"prediction.markov_order": 5, "prediction.period_s": 60, "prediction.trip_attribute": "x"},
        {"prediction.places": "regions", "prediction.model_file": None},
        {"prediction.history_s": 10**7},
    ],
)
def test_settings_that_the_default_predictor_does_not_use_change_nothing(changes):
    stages, warnings = restored("semi_lazy", changes)
    assert warnings == []
    assert as_json(predictions(stages)) == as_json(predictions(restored("semi_lazy", {})[0]))


@pytest.mark.parametrize("method", ["semi_lazy", "neighbours", "markov"])
@pytest.mark.parametrize(
    "changes",
    [
        {"prediction.history_rows": 5000},
        {"prediction.horizon_ticks": 1},
        {"prediction.explain": False},
        {"prediction.attributes": ("side", "new")},
        {"snapshot.max_gap_s": 0},
    ],
)
def test_the_history_outlasts(method, changes):
    keys = [name for name in saved(method) if name.startswith("prediction/pre") and "key" in name]
    after = restored(method, changes)[0].save()
    assert keys
    for name in keys:
        np.testing.assert_array_equal(after[name], saved(method)[name])


@pytest.mark.parametrize("rows", [300, 5000])
def test_a_resized_history_keeps_its_newest_rows_and_what_points_to_them(rows):
    def pointed_at(state, pointers):
        """The time of each row that is pointed at, plus its key; 0 for none."""
        own = section(state, "prediction/predictor")
        first, end = own["history/span"]
        marks = np.zeros(own["capacity"] + 1, np.uint64)
        places = np.arange(first, end) % own["capacity"]
        marks[places] = own["history/key"] + own["history/time_us"].astype(np.uint64)
        return marks[own[pointers]], marks[places]

    before = saved("semi_lazy")
    assert before["prediction/predictor/history/span"][0] > 0  # The ring has wrapped.
    after = restored("semi_lazy", {"prediction.history_rows": rows})[0].save()
    for pointers in ("index/row", "correction/lessons/references"):
        (old, old_rows), (new, new_rows) = pointed_at(before, pointers), pointed_at(after, pointers)
        np.testing.assert_array_equal(new_rows, old_rows[-rows:])
        np.testing.assert_array_equal(new, old * np.isin(old, new_rows))
        assert new.any()


def test_a_round_trip_through_other_settings_gives_the_same_predictions():
    for changes in ({"prediction.attributes": ("side", "line")}, {"prediction.history_rows": 999}):
        stages = Stages("semi_lazy", {"prediction.attributes": ("line", "side")})
        stages.restore(restored("semi_lazy", changes)[0].save())
        assert as_json(predictions(stages)) == as_json(predictions(restored("semi_lazy", {})[0]))


def test_what_was_learned_of_each_step_outlasts_more_and_fewer_stale_steps():
    def parameters(stages):
        return stages.shard._analyzers["prediction"]._predictor.optimiser.parameters

    whole, short = (restored("semi_lazy", c)[0] for c in ({}, {"snapshot.max_gap_s": 0}))
    longer = Stages("semi_lazy")
    longer.restore(short.save())
    assert parameters(whole).shift.any()
    for stages, slots in ((short, 3), (longer, 4)):
        assert len(parameters(stages).motion) == slots
        np.testing.assert_array_equal(parameters(stages).log_weights, parameters(whole).log_weights)
        np.testing.assert_array_equal(parameters(stages).shift[:3], parameters(whole).shift[:3])
        np.testing.assert_array_equal(parameters(stages).motion[:3], parameters(whole).motion[:3])
    assert predictions(longer)


def test_rows_from_before_explain_are_never_named():
    stages = Stages("semi_lazy")
    assert stages.restore(restored("semi_lazy", {"prediction.explain": False})[0].save()) == []
    named = [each["id"] for event in predictions(stages) for each in event.data["references"]]
    assert named
    assert all(named)


@pytest.mark.parametrize("method", MINING)
def test_a_mined_model_is_mined_again_from_the_kept_history(method):
    other = "hybrid" if method == "markov" else "markov"
    for changes in ({"prediction.place_size_m": 900}, {"prediction.method": other}):
        stages, _ = restored(method, changes)
        after, name = stages.save(), "prediction/predictor/samples/xyz"
        np.testing.assert_array_equal(after[name], saved(method)[name])
        assert not section(after, "prediction/predictor/model")
        stages.advance(ticks()[20:21])
        assert section(stages.save(), "prediction/predictor/model")


@pytest.mark.parametrize(
    ("method", "changes", "warnings"),
    [
        (
            "semi_lazy",
            {"prediction.horizon_ticks": 3},
            [
                "prediction.horizon_ticks changed from 2 to 3, so `prediction` loses its history, "
                "which does not look that far ahead."
            ],
        ),
        (
            WITH_ALL,
            {"incidents.enabled": False},
            [
                f"incidents.enabled changed from true to false, so `{name}` loses all its state."
                for name in ("traffic", "incidents")
            ],
        ),
    ],
)
def test_a_warning_has_the_setting_both_values_and_the_loss(method, changes, warnings):
    assert restored(method, changes)[1][: len(warnings)] == warnings


def test_a_routine_file_of_other_cells_is_not_left_out_in_silence():
    file = FileContent("routine.npz", Routine(70, 28, None).to_file())
    (warning,) = restored(WITH_ALL, {"incidents.routine": file})[1]
    assert "incidents.routine was learned with cluster.radius_m = 140" in warning


def test_only_the_shaping_settings_are_stored_and_a_new_one_costs_nothing():
    values = json.loads(saved("semi_lazy")["prediction/settings"].item())
    own = ("method", "horizon_ticks", "history_rows", "history_s", "attributes", "explain")
    assert set(values) == {"snapshot.interval_s", *(f"prediction.{name}" for name in own)}
    stages = Stages("semi_lazy")
    assert stages.restore(saved("semi_lazy") | {"prediction/settings": np.array(b"{}")}) == []
    np.testing.assert_equal(stages.save(), saved("semi_lazy"))


@pytest.mark.parametrize("name", [each.name for each in load_declarations()])
def test_newer_state_is_refused_even_if_it_is_switched_off(name):
    zones = geojson("Point", [11, 48], radius_m=900, name="centre", arrivals=True)
    state = Stages(WITH_ALL, {"prediction.method": "semi_lazy", "incidents.zones": zones}).save()
    newer = state | {f"{name}/version": state[f"{name}/version"] + 1}
    for changes in ({}, {"prediction.enabled": False, "incidents.enabled": False}):
        with pytest.raises(NewerFormatError, match=f"`{name}`.*Upgrade"):
            Stages(WITH_ALL, changes).restore(newer)


def test_the_state_of_an_unknown_analyzer_is_refused():
    with pytest.raises(IncompatibleStateError, match="`herds`"):
        Stages(WITH_ALL).shard.restore({"herds/version": np.array(1)})
