"""The queries of the history dashboard, on a real PostGIS and as the role that Grafana has."""

import re
import statistics
from collections import Counter

import pytest
import yaml

from stream_engine.configuration import validate_settings
from tests.deploy.tools import DEPLOY, dashboards
from tests.support.exports import city_events, query, write_directly


def expanded(sql, since, until):
    """Grafana's macros, as its PostgreSQL data source writes them."""
    sql = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN '{since}' AND '{until}'", sql)
    group = r"\$__timeGroupAlias\((\w+), \$__interval(, 0)?\)"
    return re.sub(group, r'floor(extract(epoch from \1)/600)*600 AS "time"', sql)


@pytest.fixture(scope="module")
def ask(postgis):
    name = postgis.new_database()
    events = [event for event in city_events() if event.name != "prediction"]
    write_directly(postgis.url(name, "writer"), validate_settings({}), events)
    provisioned = yaml.safe_load(
        (DEPLOY / "grafana/provisioning/datasources/stream-engine.yml").read_text()
    )
    (user,) = (source["user"] for source in provisioned["datasources"] if "user" in source)
    url = postgis.url(name, user.removeprefix("stream_engine_"))
    (board,) = (each for each in dashboards() if each["uid"] == "stream-engine-history")
    queries = {panel["title"]: panel["targets"][0]["rawSql"] for panel in board["panels"]}
    return lambda *span: {title: query(url, expanded(sql, *span)) for title, sql in queries.items()}


def test_every_panel_has_rows_within_its_time_and_none_outside(ask):
    assert [title for title, rows in ask("2026-03-01", "2026-03-04").items() if not rows] == []
    assert [title for title, rows in ask("2026-03-04", "2026-03-05").items() if rows] == []


def test_the_panels_agree_with_the_events(ask):
    panels, events = ask("2026-03-01", "2026-03-04"), city_events()
    ended = [
        e.data for e in events if e.name == "incident.ended" and e.data["reason"] != "withdrawn"
    ]
    for column in ("kind", "assessment"):
        shown = Counter()
        for row in panels[f"Incidents by {column}"]:
            shown[row["metric"]] += row["number"]
        assert shown == Counter(data[column] for data in ended)
    by_zone = {row["zone"]: row["incidents"] for row in panels["Incidents by zone"]}
    assert by_zone == Counter(data["zone"] or "No zone" for data in ended)
    (on_map,) = (rows for title, rows in panels.items() if "highest score" in title)
    places = sorted([row["longitude"], row["latitude"]] for row in on_map)
    assert places == sorted(data["center"] for data in ended)
    waits = [
        e.data["dwell_s"] for e in events if e.name == "visit.ended" and e.data["reason"] == "left"
    ]
    (row,) = panels["Waits by zone: visits"]
    assert (row["zone"], row["waits"], row["longest"]) == ("Centre", len(waits), max(waits))
    assert row["median"] == pytest.approx(statistics.median(waits))
