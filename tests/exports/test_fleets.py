"""Exports of fleets whose events have the same subjects."""

import polars as pl
import pytest

from stream_engine.cli.commands.export import command
from stream_engine.configuration import validate_settings
from stream_engine.core.errors import InputError
from stream_engine.core.fleets import in_fleet
from tests.support.exports import (
    ExportProcess,
    Publisher,
    differences,
    huge_gathering,
    query,
    replayed_rows,
    write_directly,
)
from tests.support.kafka import wait_until
from tests.support.pipeline import Pipeline

FLEETS = ("a", "b'); DROP TABLE incidents; --")


@pytest.fixture(scope="module")
def incidents(events):
    return [event for event in events if event.name.startswith("incident")]


def in_turns(events):
    return [own for event in events for fleet in FLEETS for own in in_fleet([event], fleet)]


def test_a_database_from_before_fleets_keeps_its_rows_and_gains_each_fleets(postgis, incidents):
    url = postgis.url(postgis.new_database(), "writer")
    settings = validate_settings({"input": {"fleet": "operator"}, "export": {"object_ids": True}})
    write_directly(url, validate_settings({"export": {"object_ids": True}}), incidents)
    write_directly(url, settings, incidents + in_turns(incidents), in_turns(incidents))
    assert differences(url, replayed_rows(settings, incidents + in_turns(incidents))) == (0, 0)
    counts = query(url, "SELECT fleet, count(*) FROM stream_engine.incidents GROUP BY 1 ORDER BY 1")
    assert [row["fleet"] for row in counts] == [*FLEETS, None]
    assert len({row["count"] for row in counts}) == 1


def test_a_file_has_the_column_or_one_fleet_and_never_a_mixture(bootstrap, incidents, tmp_path):
    pipeline, out = Pipeline(bootstrap, {}), tmp_path / "events.parquet"
    Publisher(pipeline).publish(in_turns([*incidents, huge_gathering()]))
    with pytest.raises(InputError, match="several fleets"):
        command(out, overrides=pipeline.overrides())
    command(out, overrides=[*pipeline.overrides(), "input.fleet=operator"])
    both = pl.read_parquet(out)
    assert sorted(both["fleet"]) == sorted(FLEETS * (len(incidents) + 1))
    command(out, fleet="a", overrides=pipeline.overrides())
    assert pl.read_parquet(out).equals(both.filter(fleet="a"))


def test_each_fleet_can_have_an_exporter_and_a_database(bootstrap, postgis, incidents, tmp_path):
    urls = {fleet: postgis.url(postgis.new_database(), "writer") for fleet in FLEETS}
    ended = [event for event in incidents if event.name == "incident.ended"]

    def fleets_in(url):
        if query(url, "SELECT 1 WHERE to_regclass('stream_engine.incident_ended') IS NOT NULL"):
            return [row["fleet"] for row in query(url, "TABLE stream_engine.incident_ended")]
        return []

    with Pipeline(bootstrap, {}) as pipeline:
        Publisher(pipeline).publish(in_turns(ended))
        for fleet, url in urls.items():
            own = {"export.database_url": url, "input.only_fleet": fleet}
            ExportProcess(pipeline, tmp_path, own)
        wait_until(lambda: all(len(fleets_in(url)) >= len(ended) for url in urls.values()), "rows")
    assert all(fleets_in(url) == [fleet] * len(ended) for fleet, url in urls.items())
