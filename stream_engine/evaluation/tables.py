"""The scores as tables for people."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo

from rich import box
from rich.table import Column, Table

from stream_engine.core.times import local_time
from stream_engine.evaluation.arrivals import ArrivalScores
from stream_engine.evaluation.comparison import MethodScore
from stream_engine.evaluation.destinations import DestinationScore
from stream_engine.evaluation.forecasts import ForecastScore
from stream_engine.evaluation.pages import EventScore, PageScores
from stream_engine.evaluation.routes import RouteScores
from stream_engine.evaluation.run import EvaluationScores


def tables_of(scores: EvaluationScores) -> Iterator[Table]:
    if scores["methods"]:
        yield from _method_tables(scores["methods"], scores["interval_s"])
    if "routes" in scores:
        yield from _route_tables(scores["routes"], scores["interval_s"])
    if scores["destinations"]:
        yield _destination_table(scores["destinations"])
    if scores["forecasts"]:
        yield forecast_table(scores["forecasts"])
    if "arrivals" in scores:
        yield from _arrival_tables(scores["arrivals"])


def _method_tables(methods: Sequence[MethodScore], interval_s: int) -> Iterator[Table]:
    """One for each of the first, the middle and the last horizon, with the best method first."""
    horizons = methods[0]["horizons"]
    for index in _first_middle_last(horizons):
        ahead, cases = _ahead(horizons[index]["ticks"] * interval_s), horizons[index]["cases"]
        headers = ("Error m", "Time s", "Rate", "Precision", "Recall", "Radius", "Cost µs")
        table = _table(f"{ahead} ahead, {cases:,} cases", "Method", *headers)
        for method in sorted(methods, key=lambda each: each["horizons"][index]["distance_error_m"]):
            score = method["horizons"][index]
            shares = (score["prediction_rate"], score["precision"], score["recall"])
            table.add_row(
                method["method"],
                *map(_whole, (score["distance_error_m"], score["time_error_s"])),
                *map(_percent, (*shares, score["coverage"])),
                _whole(method["cost_us"]),
            )
        yield table


def _route_tables(scores: RouteScores, interval_s: int) -> Iterator[Table]:
    headers = ("Cases", "Routes", "Path", "Likeliest", "Nearest", "Best", "Best / path")
    table = _table("Error of the routes in metres", "Ahead", *headers)
    for index in _first_middle_last(scores["horizons"]):
        score = scores["horizons"][index]
        path_m, best_m = score["path_error_m"], score["best_error_m"]
        table.add_row(
            _ahead(score["ticks"] * interval_s),
            _whole(score["cases"]),
            f"{score['routes']:.1f}",
            *map(_whole, (path_m, score["likeliest_error_m"], score["nearest_error_m"], best_m)),
            f"{best_m / path_m:.2f}" if path_m else "-",
        )
    yield table
    if scores["probabilities"]:
        table = _table("Probabilities of the routes", "Stated", "Were the nearest", "Routes")
        for band in scores["probabilities"]:
            table.add_row(
                *map(_percent, (band["stated"], band["observed"])), _whole(band["routes"])
            )
        yield table


def _first_middle_last(horizons: Sequence[object]) -> list[int]:
    return sorted({0, (len(horizons) - 1) // 2, len(horizons) - 1})


def _ahead(seconds: int) -> str:
    return f"{seconds} s" if seconds % 60 else f"{seconds // 60} min"


def _destination_table(scores: Sequence[DestinationScore]) -> Table:
    title = f"Destination error in metres, {scores[0]['trips']:,} trips"
    table = _table(title, "Share of trip", "Rate", "Most probable", "Expected", "It ends here")
    for score in scores:
        errors = (score["most_probable_error_m"], score["expected_error_m"])
        table.add_row(
            *map(_percent, (score["share_of_trip"], score["prediction_rate"])),
            *map(_whole, (*errors, score["ends_here_error_m"])),
        )
    return table


def forecast_table(scores: Sequence[ForecastScore]) -> Table:
    figures = ("Made", "To find", "Precision", "Recall", "Lead min")
    columns = (Column(header, justify="right") for header in figures)
    title = "Forecasts of gatherings"
    table = Table("Method", "Places", *columns, title=title, title_justify="left", box=box.SIMPLE)
    for score in scores:
        shares, lead_s = (score["precision"], score["recall"]), score["median_lead_s"]
        table.add_row(
            score["method"],
            score["places"],
            f"{score['forecasts']:,}",
            f"{score['gatherings']:,}",
            *map(_percent, shares),
            "-" if lead_s is None else f"{lead_s / 60:.1f}",
        )
    return table


def _arrival_tables(scores: ArrivalScores) -> Iterator[Table]:
    title = f"Arrivals at {scores['zones']:,} zone{'s' * (scores['zones'] != 1)}"
    table = _table(title, "Minutes ahead", "Cases", "Answered", "Right", "Median error s")
    for lead in scores["leads"]:
        table.add_row(
            f"{lead['from_s'] // 60} to {lead['to_s'] // 60}",
            _whole(lead["cases"]),
            *map(_percent, (lead["answered"], lead["accuracy"])),
            _whole(lead["median_error_s"]),
        )
    yield table
    table = _table("", "ETA Accuracy Benchmark", "Arrivals", "Announced", "Came", "Interval")
    table.add_row(
        "-" if scores["benchmark"] is None else f"{scores['benchmark']:.2f}",
        *map(_whole, (scores["arrivals"], scores["announced"])),
        *map(_percent, (scores["came"], scores["coverage"])),
    )
    yield table


def page_tables(scores: PageScores, zone: tzinfo | None) -> Iterator[Table | str]:
    events, others = scores["events"], scores["other_pages"]
    paged = sum(event["paged"] for event in events)
    in_data = sum(event["in_data"] != "no" for event in events)
    yield f"Known events: {paged:,} paged, of {in_data:,} in the data"
    if events:
        yield _list(("Event", "Paged", "Delay min", "Pages", "Kinds"), map(_event_row, events))
    rate, hours = scores["other_pages_per_day"] or 0, 24 * scores["days"]
    span = f"{hours:.1f} hours" if hours < 48 else f"{scores['days']:.1f} days"
    yield f"Other pages: {len(others):,} in {span}, or {rate:.1f} a day"
    if others:
        rows = (
            (
                local_time(page["time"], zone),
                "{:.4f}, {:.4f}".format(*page["center"]),
                page["kind"],
                page["summary"],
            )
            for page in others
        )
        yield _list(("Time", "Lon, lat", "Kind", "Summary"), rows)


def _event_row(event: EventScore) -> tuple[str, ...]:
    if event["in_data"] == "no":
        return event["name"], "outside the data", "-", "-", ""
    verdict = "yes" if event["paged"] else "no"
    if event["in_data"] == "partly":
        verdict += " (partly outside the data)"
    delay_min = None if event["delay_s"] is None else event["delay_s"] / 60
    counts = Counter(page["kind"] for page in event["pages"])
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.items())
    return event["name"], verdict, _whole(delay_min), str(len(event["pages"])), kinds


def _list(headers: Sequence[str], rows: Iterable[Sequence[str | None]]) -> Table:
    columns = (
        Column(name, no_wrap=name in ("Time", "Lon, lat"), overflow="fold") for name in headers
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True)
    for row in rows:
        table.add_row(*row)
    return table


def _table(title: str, first: str, *numbers: str) -> Table:
    columns = (Column(header, justify="right") for header in numbers)
    return Table(
        Column(first, no_wrap=True),
        *columns,
        title=title,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )


def _whole(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"
