"""Writes the dashboards beside this file: python deploy/grafana/build_dashboards.py"""

from pathlib import Path
from textwrap import dedent
from typing import Any

from grafana_foundation_sdk.builders import common, geomap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders import dashboard as board
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.models import common as common_model
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.geomap import TooltipMode

FOLDER = Path(__file__).parent / "dashboards"

PROMETHEUS = model.DataSourceRef("prometheus", "stream-engine-prometheus")
POSTGIS = model.DataSourceRef("grafana-postgresql-datasource", "stream-engine-postgis")
MAP = model.DataSourceRef("yesoreyeram-infinity-datasource", "stream-engine-map")

# As on the live map.
COLOURS = {"unusual": "#ff5c6c", "learning": "#ffc14d", "routine": "#62c98d", "muted": "#8793a1"}
INCIDENT_COLUMNS = {
    "assessment": "string",
    "status": "string",
    "feed": "string",
    "kind": "string",
    "summary": "string",
    "score": "number",
    "zone": "string",
    "place": "string",
    "shared": "string",
    "size": "number",
    "expected_size": "number",
    "start": "timestamp",
    "latitude": "number",
    "longitude": "number",
    "id": "string",
}
DELAY = 'time() - max(stream_engine_tick_timestamp_seconds{unit=~".*detector"})'


class IncidentQuery(Builder[UnknownDataquery]):
    """The SDK has no builder for the Infinity data source."""

    def build(self) -> UnknownDataquery:
        columns = [{"selector": n, "text": n, "type": t} for n, t in INCIDENT_COLUMNS.items()]
        return UnknownDataquery(
            {
                "refId": "A",
                "type": "json",
                "source": "url",
                "parser": "backend",
                "format": "table",
                "url": "/incidents.json?fleet=${fleet:percentencode}",
                "url_options": {"method": "GET"},
                "root_selector": "",
                "columns": columns,
            }
        )


class SqlQuery(Builder[UnknownDataquery]):
    """Nor has it one for PostgreSQL."""

    def __init__(self, sql: str, form: str = "table") -> None:
        self._fields = {"rawSql": dedent(sql).strip(), "format": form}

    def build(self) -> UnknownDataquery:
        return UnknownDataquery(
            {"refId": "A", "editorMode": "code", "rawQuery": True} | self._fields
        )


def rate(series: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(stream_engine_{series}[$__rate_interval]))"


def graph(title: str, unit: str, lines: dict[str, str], note: str = "") -> timeseries.Panel:
    """`lines` has each query by its legend."""
    legend = common.VizLegendOptions().show_legend(True)
    panel = timeseries.Panel().title(title).description(note).datasource(PROMETHEUS)
    for ref_id, (name, query) in zip("ABCD", lines.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(ref_id).expr(query).legend_format(name))
    return panel.unit(unit).min(0).legend(legend).span(8).height(8)


def figure(title: str, query: str, unit: str = "short", **colours_from: float) -> stat.Panel:
    """The value is green, and takes each other colour from its threshold on."""
    steps = [model.Threshold(value, colour) for colour, value in colours_from.items()]
    thresholds = board.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    return (
        stat.Panel()
        .title(title)
        .datasource(PROMETHEUS)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(thresholds.steps([model.Threshold(None, "green"), *steps]))
        .color_scheme(board.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .unit(unit)
        .span(4)
        .height(4)
    )


def coloured(panel: timeseries.Panel) -> timeseries.Panel:
    """Each series that is named after an assessment."""
    for name, colour in COLOURS.items():
        fixed = model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})
        panel.override_by_name(name, [fixed])
    return panel


def state(title: str, query: str, when_0: str, when_1: str) -> stat.Panel:
    """1 is bad."""
    texts = {"0": model.ValueMappingResult(when_0), "1": model.ValueMappingResult(when_1)}
    return figure(title, query, red=1).mappings([model.ValueMap(texts)])


def dashboard(uid: str, title: str, panels: list[Any]) -> board.Dashboard:
    link = board.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS)
    built = board.Dashboard(f"stream-engine: {title}").uid(f"stream-engine-{uid}")
    built.tags(["stream-engine"]).link(link.tags(["stream-engine"]).keep_time(True))
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built.refresh("30s").time("now-3h", "now").tooltip(model.DashboardCursorSync.CROSSHAIR)


def health() -> board.Dashboard:
    no_detector = '(sum(stream_engine_units{kind="detector"}) or vector(0)) == bool 0'
    no_alerts = "(sum(stream_engine_alerts_active) or vector(0)) == bool 0"
    tick_seconds = f"histogram_quantile(0.95, {rate('tick_seconds_bucket', 'kind, le')})"
    panels = [
        state("Feed", "min(stream_engine_feed_silent)", "Flowing", "Silent"),
        state("Detector", no_detector, "Running", "Not running"),
        state("Alerts worker", no_alerts, "In charge", "None"),
        figure("Behind the clock", DELAY, "s", orange=300, red=600),
        figure("Objects", "max(stream_engine_objects)"),
        figure("Hooks failing", "sum(stream_engine_alerts_hook_failing)", red=1),
        graph("Pings a second", "short", {"{{outcome}}": rate("pings_total", "outcome")}),
        graph("Rejects a second", "short", {"{{reason}}": rate("pings_rejected_total", "reason")}),
        graph("Events a second", "short", {"{{type}}": rate("events_total", "type")}),
        graph(
            "Behind the clock",
            "s",
            {"{{unit}}": "time() - max by (unit) (stream_engine_tick_timestamp_seconds)"},
            "The age of each stage's last tick. One or two snapshot intervals is normal.",
        ),
        graph(
            "Consumer lag, in offsets",
            "short",
            {"{{unit}}": "max by (unit) (stream_engine_consumer_lag_offsets)"},
        ),
        graph(
            "Work per tick, 95th percentile",
            "s",
            {"{{kind}}": tick_seconds},
            "A stage falls behind when this passes the snapshot interval.",
        ),
        graph("Units", "short", {"{{instance}}": "sum by (instance) (stream_engine_units)"}),
        graph(
            "Processor cores",
            "short",
            {"{{instance}}": 'rate(process_cpu_seconds_total{job=~"stream-engine.*"}[5m])'},
        ),
        graph(
            "Memory",
            "bytes",
            {"{{instance}}": 'process_resident_memory_bytes{job=~"stream-engine.*"}'},
        ),
        graph(
            "Checkpoint size",
            "bytes",
            {"{{unit}}": "max by (unit) (stream_engine_checkpoint_bytes)"},
        ),
        graph(
            "Notices a minute",
            "short",
            {"{{hook}}: {{outcome}}": "60 * " + rate("alerts_notices_total", "hook, outcome")},
        ),
        graph(
            "Alerts not yet sent",
            "short",
            {
                "waiting for {{hook}}": "sum by (hook) (stream_engine_alerts_waiting)",
                "held": "sum(stream_engine_alerts_held)",
            },
            "Incidents are held until a backfill has caught up.",
        ),
    ]
    return dashboard("health", "health", panels)


def incident_map(title: str, source: model.DataSourceRef, query: Any) -> geomap.Panel:
    """The query gives `latitude`, `longitude`, `size` and `assessment`."""
    colours = {name: model.ValueMappingResult(color=colour) for name, colour in COLOURS.items()}
    style = {
        "size": {"field": "size", "fixed": 8, "min": 6, "max": 22},
        "color": {"field": "assessment", "fixed": COLOURS["muted"]},
        "symbol": {"mode": "fixed", "fixed": "img/icons/marker/circle.svg"},
        "opacity": 0.7,
    }
    location = common.FrameGeometrySource().mode(common_model.FrameGeometrySourceMode.COORDS)
    markers = (
        common.MapLayerOptions()
        .type("markers")
        .name("Incidents")
        .location(location.latitude("latitude").longitude("longitude"))
        .config({"style": style, "showLegend": False})
        .tooltip(True)
    )
    return (
        geomap.Panel()
        .title(title)
        .description("Red is unusual, amber learning, green routine and grey muted.")
        .datasource(source)
        .with_target(query)
        .mappings([model.ValueMap(colours)])
        .view(geomap.MapViewConfig().id("fit").all_layers(True).padding(20).zoom(14))
        .controls(geomap.ControlsOptions().show_zoom(True).show_attribution(True).show_scale(True))
        .basemap(common.MapLayerOptions().type("osm-standard").name("Base map"))
        .layers([markers])
        .tooltip(geomap.TooltipOptions().mode(TooltipMode.DETAILS))
        .span(12)
        .height(14)
    )


def incidents() -> board.Dashboard:
    def per_outcome(name: str, labels: str = "") -> str:
        scored = rate('prediction_outcomes_total{ticks="$horizon"}')
        return rate(f'prediction_{name}_total{{ticks="$horizon"{labels}}}') + f" / {scored}"

    listing = table.Panel().title("Most urgent first").datasource(MAP).with_target(IncidentQuery())
    # The data source sorts the columns by name.
    order = {"indexByName": {name: index for index, name in enumerate(INCIDENT_COLUMNS)}}
    listing.with_transformation(model.DataTransformerConfig("organize", options=order))
    by_assessment = "sum by (assessment) (stream_engine_incidents_open)"
    counts = graph("Open incidents", "short", {"{{assessment}}": by_assessment}).decimals(0)
    errors = {
        "engine": per_outcome("error_meters", ', predictor="engine"'),
        "constant velocity": per_outcome("error_meters", ', predictor="constant_velocity"'),
    }
    panels = [
        incident_map("Open incidents and forecasts", MAP, IncidentQuery()),
        listing.span(12).height(14),
        coloured(counts),
        graph(
            "Mean prediction error, $horizon ticks ahead",
            "lengthm",
            errors,
            "Moving objects' predictions, scored against the pings that followed.",
        ).interval("5m"),
        graph(
            "Outcomes within the predicted radius",
            "percentunit",
            {"covered": per_outcome("covered"), "aim": "vector(0.8)"},
        )
        .interval("5m")
        .max(1),
    ]
    horizon = (
        board.QueryVariable("horizon")
        .label("Ticks ahead")
        .datasource(PROMETHEUS)
        .query("label_values(stream_engine_prediction_outcomes_total, ticks)")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NUMERICAL_DESC)
    )
    fleet = (
        board.TextBoxVariable("fleet")
        .label("Fleet")
        .description("With input.fleet, the fleet whose incidents the map and the table show.")
        .default_value("")
    )
    built = dashboard("incidents", "incidents and predictions", panels)
    return built.with_variable(horizon).with_variable(fleet)


def sql_table(title: str, note: str, sql: str) -> table.Panel:
    panel = table.Panel().title(title).description(note).datasource(POSTGIS)
    duration = [model.DynamicConfigValue("unit", "s"), model.DynamicConfigValue("decimals", 0)]
    panel.override_by_regexp("/^(median|90th percentile|longest)$/", duration)
    return panel.with_target(SqlQuery(sql)).span(12).height(9)


def sql_bars(title: str, note: str, sql: str) -> timeseries.Panel:
    """The query gives `time`, `metric` and a value, in time order."""
    return (
        timeseries.Panel()
        .title(title)
        .description(note)
        .datasource(POSTGIS)
        .with_target(SqlQuery(sql, "time_series"))
        .interval("10m")
        .max_data_points(100)
        .draw_style(common_model.GraphDrawStyle.BARS)
        .fill_opacity(70)
        .legend(common.VizLegendOptions().show_legend(True))
        .min(0)
        .span(12)
        .height(9)
    )


def history() -> board.Dashboard:
    def incidents_by(column: str) -> timeseries.Panel:
        sql = f"""
            SELECT $__timeGroupAlias(start, $__interval, 0), {column} AS metric, count(*) AS number
            FROM stream_engine.incidents WHERE $__timeFilter(start) GROUP BY 1, 2 ORDER BY 1"""
        panel = sql_bars(f"Incidents by {column}", "Each counts once, at its start.", sql)
        stacked = common.StackingConfig().mode(common_model.StackingMode.NORMAL)
        return panel.stacking(stacked).decimals(0)

    def waits(title: str, source: str) -> table.Panel:
        sql = f"""
            SELECT coalesce(zone, 'No zone') AS zone, count(*) AS waits,
              percentile_cont(0.5) WITHIN GROUP (ORDER BY dwell_s) AS median,
              percentile_cont(0.9) WITHIN GROUP (ORDER BY dwell_s) AS "90th percentile",
              max(dwell_s) AS longest
            FROM stream_engine.{source} WHERE $__timeFilter(time) AND reason = 'left'
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1000"""
        return sql_table(title, complete, sql)

    complete = "Of the objects that were seen to leave, so that the whole wait is known."
    places = """
        SELECT assessment, kind, summary, start, zone, place, shared, peak_size AS size,
          lat AS latitude, lon AS longitude
        FROM stream_engine.incidents WHERE $__timeFilter(start) ORDER BY score DESC LIMIT 2000"""
    by_zone = """
        SELECT coalesce(zone, 'No zone') AS zone, count(*) AS incidents,
          count(*) FILTER (WHERE was_unusual OR assessment = 'unusual') AS unusual,
          max(peak_size) AS "largest size",
          max(extract(epoch FROM coalesce("end", time) - start))::float AS longest
        FROM stream_engine.incidents WHERE $__timeFilter(start)
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1000"""
    wait_over_time = """
        WITH waits AS (
          SELECT time, zone, dwell_s FROM stream_engine.visit_ended
          WHERE $__timeFilter(time) AND reason = 'left')
        SELECT $__timeGroupAlias(time, $__interval), zone AS metric,
          percentile_cont(0.5) WITHIN GROUP (ORDER BY dwell_s) AS median
        FROM waits
        WHERE zone IN (SELECT zone FROM waits GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 10)
        GROUP BY 1, 2 ORDER BY 1"""
    panels = [
        coloured(incidents_by("assessment")),
        incidents_by("kind"),
        incident_map("Incidents: the 2,000 with the highest score", POSTGIS, SqlQuery(places)),
        sql_table("Incidents by zone", "Those that began in this time.", by_zone).height(14),
        waits("Waits by zone: visits", "visit_ended"),
        waits("Waits by zone: stops", "stop_ended"),
        sql_bars("Median visit, in the ten busiest zones", complete, wait_over_time)
        .draw_style(common_model.GraphDrawStyle.LINE)
        .fill_opacity(0)
        .unit("s")
        .span(24),
    ]
    return dashboard("history", "history", panels).time("now-24h", "now").refresh("5m")


def render() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    boards = {"health.json": health(), "history.json": history(), "incidents.json": incidents()}
    return {name: encoder.encode(built.build()) + "\n" for name, built in boards.items()}


if __name__ == "__main__":
    for name, text in render().items():
        (FOLDER / name).write_text(text)
