"""Inputs of several fleets, as frames with the columns fleet, id, time, lon and lat."""

from datetime import UTC, datetime, timedelta

import polars as pl

from stream_engine.simulation.city import City
from tests.support.data import real_file

BY_FLEET = {"input": {"fleet": "fleet"}}
START = datetime(2024, 5, 20, 15, tzinfo=UTC)

_REAL = {
    "harbor": ("ais_ny_harbor", "*.csv.gz", "2020-12-03T15:00Z"),
    "san-francisco": ("cabspotting_sf", "2008-05-20.csv.gz", "2008-05-20T07:00Z"),
    "warsaw": ("warsaw_buses", "*.csv.gz", "2024-02-19T14:42Z"),
}


def three_real_fleets(minutes=100, objects=None):
    """So many minutes of each, from `START` and in time order. Each one's ids are 0, 1, 2...

    Warsaw has 108 minutes, and the others a whole day. `objects` limits each fleet.
    """
    parts = []
    for fleet, (folder, name, first) in _REAL.items():
        shift = START - datetime.fromisoformat(first)
        rows = pl.read_csv(real_file(f"data/{folder}") / name, infer_schema=False).select(
            fleet=pl.lit(fleet),
            id=pl.col("id").rank("dense") - 1,
            time=pl.col("time").str.to_datetime(time_zone="UTC", time_unit="us"),
            lon=pl.col("lon").cast(pl.Float64),
            lat=pl.col("lat").cast(pl.Float64),
        )
        parts.append(
            rows.filter(pl.col("id") < (objects or len(rows)))
            .with_columns(pl.col("id").cast(pl.String), time=pl.col("time") + shift)
            .filter(pl.col("time").is_between(START, START + timedelta(minutes=minutes)))
        )
    return pl.concat(parts).sort("time", maintain_order=True)


def city_fleet(fleet, objects=200, minutes=40, **options):
    """The simulated city as one fleet. All such fleets share their ids and their streets."""
    batches = City(objects, duration_s=minutes * 60, **options).batches()
    return pl.concat(
        pl.DataFrame(
            {"id": pings.id, "time": pings.time_us, "lon": pings.lon, "lat": pings.lat}
        ).select(
            pl.lit(fleet).alias("fleet"),
            pl.col("id").cast(pl.String),
            pl.col("time").cast(pl.Datetime("us", "UTC")),
            "lon",
            "lat",
        )
        for pings in batches
    )


def without_fleet(events, fleet):
    """One fleet's CloudEvents as it would give them alone. Their ids hash the data, and go."""
    return [
        (each["type"], each["subject"], each["time"], data)
        for each in events
        if (data := dict(each["data"])).pop("fleet", "") == fleet
    ]
