import io

import numpy as np
import orjson
import pytest
from typer.testing import CliRunner

from stream_engine.cli.main import build_app
from stream_engine.configuration import validate_settings
from stream_engine.core.errors import InputError
from stream_engine.core.identity import strings
from stream_engine.core.pings import Pings
from stream_engine.evaluation.comparison import Comparison
from stream_engine.evaluation.run import choose
from stream_engine.simulation.city import City
from tests.support.prediction import pings_of, ticks_of


def scores_of(rows, *methods):
    comparison = Comparison(validate_settings({}), choose(validate_settings({}), methods)[0])
    for tick in ticks_of([pings_of(rows)]):
        comparison.advance(tick)
    return {score["method"]: score["horizons"] for score in comparison.method_scores()}


def test_truth_is_interpolated_between_real_pings_and_never_held():
    rows = [("van", second, 10 * second, 0) for second in range(0, 3600, 170)]
    scores = scores_of(rows, "constant_velocity")["constant_velocity"]
    assert [score["ticks"] for score in scores] == list(range(1, 11))
    assert all(score["distance_error_m"] < 2 and score["recall"] == 1 for score in scores)


def test_each_measure_on_a_van_that_halves_its_speed():
    """Its one case is at 60 s: after that it is too slow to count as moving."""
    rows = [("van", 0, -80, 0)] + [("van", 60 + 60 * step, 40 * step, 0) for step in range(20)]
    scores = scores_of(rows, "constant_velocity", "markov")
    third, sixth = scores["constant_velocity"][2], scores["constant_velocity"][5]
    assert (third["cases"], third["precision"], third["recall"]) == (1, 1, 1)
    assert third["distance_error_m"] == pytest.approx(120, abs=0.1)
    assert third["time_error_s"] == pytest.approx(180, abs=1)
    assert (sixth["prediction_rate"], sixth["precision"], sixth["recall"]) == (1, 0, 0)
    unanswered = scores["markov"][2]
    assert (unanswered["prediction_rate"], unanswered["precision"]) == (0, None)
    assert (unanswered["recall"], unanswered["time_error_s"]) == (0, None)


def test_nothing_is_scored_across_a_long_gap():
    rows = [("van", second, 10 * second, 0) for second in (0, 60, 1000)]
    assert scores_of(rows, "stay_put") == {}


@pytest.fixture(scope="module")
def city_file(tmp_path_factory):
    pings = Pings.concat(list(City(60, duration_s=3600, events=False).batches()))
    seconds = (pings.time_us // 1_000_000).tolist()
    columns = zip(strings(pings.id), seconds, pings.lon.tolist(), pings.lat.tolist(), strict=True)
    lines = [f"{name},{time},{lon},{lat},t{time // 420}" for name, time, lon, lat in columns]
    path = tmp_path_factory.mktemp("city") / "city.csv"
    path.write_text("\n".join(["id,time,lon,lat,trip", *lines]))
    return path


def run(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def model_file(city_file):
    path = city_file.with_name("model.npz")
    run("train", city_file, "--model", path, "--share", 0.7, "--epochs", 8)
    return path


def test_the_default_wins_and_the_model_is_scored_only_on_what_it_has_not_seen(
    city_file, model_file
):
    plot = city_file.with_name("plot.svg")
    options = ("--json", "--plot", plot, "--set", f"prediction.model_file={model_file}")
    report = orjson.loads(run("evaluate", city_file, *options))
    fifth = {score["method"]: score["horizons"][4] for score in report["methods"]}
    error_m = {method: score["distance_error_m"] for method, score in fifth.items()}
    assert len(error_m) == 11
    assert min(error_m, key=error_m.get) == "semi_lazy"
    assert error_m["neural"] < error_m["constant_velocity"]
    (cases,) = {score["cases"] for score in fifth.values()}
    assert 300 < cases < 60 * 0.3 * 60
    assert all(score["cost_us"] > 0 for score in report["methods"])
    assert [score["share_of_trip"] for score in report["destinations"]] == [0.3, 0.5, 0.7]
    assert "semi_lazy" in plot.read_text()


def test_routes_are_scored_on_the_same_cases_as_the_path(city_file):
    options = ("evaluate", city_file, "--method", "semi_lazy", "--set", "prediction.routes=true")
    report = orjson.loads(run(*options, "--json"))
    path, routes = report["methods"][0]["horizons"][4], report["routes"]["horizons"][4]
    assert routes["cases"] == path["cases"]
    assert routes["path_error_m"] == pytest.approx(path["distance_error_m"], rel=1e-4)
    assert routes["best_error_m"] < routes["nearest_error_m"] < routes["likeliest_error_m"]
    bands = report["routes"]["probabilities"]
    stated, observed = (sum(b["routes"] * b[n] for b in bands) for n in ("stated", "observed"))
    assert stated == pytest.approx(observed)
    assert bands[0]["observed"] < 0.25 < 0.75 < bands[-1]["observed"]
    assert "Best / path" in run(*options)


def test_the_table_has_the_first_middle_and_last_horizon(city_file):
    text = run("evaluate", city_file, "--method", "stay_put,rmf")
    assert [line.split(",")[0] for line in text.splitlines() if "ahead" in line] == [
        f"{minutes} min ahead" for minutes in (1, 5, 10)
    ]
    assert text.count("stay_put") == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--method", "lstm"), "Unknown method 'lstm'. There are: semi_lazy"),
        (("--method", "neural"), "needs prediction.model_file"),
        (("--plot", "plot.txt"), "should end in .png"),
        (("--method", "stay_put", "--sample", 0), "nothing to score"),
    ],
)
def test_a_wrong_request_is_explained(city_file, options, message):
    with pytest.raises(InputError, match=message):
        run("evaluate", city_file, *options)


def test_too_little_data_is_not_trained_on(city_file, tmp_path):
    with pytest.raises(InputError, match="Training needs 100"):
        run("train", city_file, "--model", tmp_path / "model.npz", "--share", 0.1)
    assert not (tmp_path / "model.npz").exists()


def saved(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda arrays: saved(**arrays)[:-100], "not a file that"),
        (lambda arrays: saved(**arrays | {"mean": np.array([{}])}), "not a file that"),
        (lambda arrays: saved(**arrays | {"biases_1": np.zeros(3)}), "not a file that"),
        (lambda arrays: saved(**arrays | {"network_version": 2}), "version 2"),
        (lambda arrays: saved(**arrays | {"trained_for": [30, 10, 0]}), "interval_s = 30"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(city_file, model_file, tmp_path, spoil, message):
    path = tmp_path / "spoilt.npz"
    path.write_bytes(spoil(dict(np.load(model_file))))
    with pytest.raises(InputError, match=message):
        run("evaluate", city_file, "--set", f"prediction.model_file={path}")
