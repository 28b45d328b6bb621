"""Judges raw columns, from any source, and gives valid pings and rejects."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_engine.core.arrays import Bools, Bytes, Floats, Ints, Texts
from stream_engine.core.errors import InputError
from stream_engine.core.identity import keys_of
from stream_engine.core.packed_texts import sizes_of
from stream_engine.core.pings import FLEET, Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.times import NO_TIME
from stream_engine.feeds.fields.mapping import quoted
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.limits import MAX_ATTRIBUTE_BYTES, MAX_ID_BYTES, MAX_VALUE_CHARS
from stream_engine.feeds.values.conversion import NOT_TEXT, to_numbers, to_text, to_utf8
from stream_engine.feeds.values.fleet_names import with_fleet_names
from stream_engine.feeds.values.marks import (
    PLACEHOLDERS,
    are_missing,
    are_placeholders,
    are_seconds_of_a_minute,
    marked_as_no_ping,
    marked_invalid,
)
from stream_engine.feeds.values.positions import (
    AIS_NO_LAT,
    AIS_NO_LON,
    PositionReader,
    fit_degrees_minutes,
)
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.times import DATE_ALONE, day_month_votes, read_times
from stream_engine.feeds.values.wall_clock import Arrivals, WallClock, is_folded

DAY_MONTH_ADVICE = (
    "Dates like 03/04/2021 can be read two ways. Set input.time_format to day_first or month_first."
)
_DATE_ALONE_ADVICE = (
    "Times are dates with no time of day. If that is in another field, set input.time=DATE+CLOCK. "
    "Otherwise set input.time_format: %Y%m%d or the like for midnight, or s for seconds."
)
_SECONDS_ADVICE = (
    "These numbers are no times: AIS reports carry only the second of the minute. Set input.time "
    "to the field that has the time of reception."
)
_FOLDED_ADVICE = (
    "These local times are ambiguous: the clocks showed that hour twice, and the order of the rows "
    "mixes the two. Export the times in UTC or with their offset, or the rows as they arrived."
)
_NULL_ISLAND_DEGREES = 0.0005
"""About 55 m. A default position that is further out is left to the feed's health rules."""
_SKIPPED = 255
"""In place of a reason."""
_NO_REJECTS = Rejects.concat([])
_BASE64_DECIMAL = r"^[A-Za-z0-9+/]{2,14}(?:=|==|[A-Za-z+/][A-Za-z0-9+/]*)$"


class Decoded(NamedTuple):
    """The valid pings, and a pointer to each record that held an invalid one."""

    pings: Pings
    rejects: Rejects
    skipped: int = 0
    """Records that were never meant to be a ping, such as tombstones and status messages."""


class Validator:
    def __init__(self, settings: InputSettings, findings: Findings) -> None:
        self._settings = settings
        self._findings = findings
        self._clock = WallClock(settings.timezone) if settings.timezone else None
        self._positions = PositionReader(settings)
        self.time_format = settings.time_format
        # A format or zone that the library refuses should stop the start, and not a batch.
        read_times(pl.Series(["0"]), self.time_format)
        try:
            pl.Series([0]).cast(pl.Datetime("us")).dt.replace_time_zone(settings.timezone)
        except pl.exceptions.PolarsError:
            raise InputError("Setting input.timezone: should be like Europe/Warsaw.") from None

    def validate(self, raw: RawPings, source: int, arrivals: Arrivals | None = None) -> Decoded:
        """`arrivals` is None for a file."""
        raw = with_fleet_names(raw, self._settings, self._findings)
        ids = self._ids(raw)
        attributes = {
            name: to_utf8(to_text(column), MAX_ATTRIBUTE_BYTES)
            for name, column in raw.attributes.items()
        }
        fleets = attributes.get(FLEET, np.zeros(len(ids), "S1"))
        lon, lat = self._positions.read(raw, fleets, is_file=arrivals is None)
        time_us = self._times(raw, ids, fleets, arrivals, (lon, lat))
        reason = self._judge_positions(lon, lat)
        reason[time_us == NO_TIME] = Reason.BAD_TIME
        pings = Pings.of(
            ids, time_us, lon, lat, source=source, offset=raw.offset, attributes=attributes
        )
        reason[(sizes_of(ids) == 0) | are_placeholders(pings.key)] = Reason.BAD_ID
        if raw.qualifiers or reason.any():
            self._heed_marks(raw, reason, lon, lat)
        if FLEET in attributes:
            reason[(sizes_of(fleets) == 0) & (reason != _SKIPPED)] = Reason.BAD_FLEET
        if not (raw.refused or reason.any()):
            return Decoded(pings, _NO_REJECTS, raw.skipped)
        is_skipped = reason == _SKIPPED
        bad = np.flatnonzero((reason != 0) & ~is_skipped)
        refused = np.array(raw.refused, np.int64).reshape(-1, 2)
        sources = np.full(len(refused), source, np.int32)
        unread = Rejects(refused[:, 0].astype(np.uint8), sources, refused[:, 1])
        rejects = Rejects.concat([unread, pings.judged(reason * ~is_skipped)])
        rejects = rejects[np.argsort(rejects.offset, kind="stable")]
        if len(bad):
            self._explain(raw, reason)
            self._explain_ranges(reason, lon, lat)
        kept = pings[reason == 0] if reason.any() else pings
        return Decoded(kept, rejects, raw.skipped + int(is_skipped.sum()))

    def _heed_marks(self, raw: RawPings, reason: Bytes, lon: Floats, lat: Floats) -> None:
        """What a record says about itself goes before what is wrong with it."""
        reason[marked_as_no_ping(raw)] = _SKIPPED

        def mark_no_fix(rows: Ints, cause: str) -> None:
            if len(rows) and len(rows := rows[~np.isin(reason[rows], (_SKIPPED, Reason.NO_FIX))]):
                reason[rows] = Reason.NO_FIX
                self._findings.note_cause(Reason.NO_FIX, cause, len(rows))

        if len(rows := np.flatnonzero(np.isnan(lon) & np.isnan(lat))):
            is_empty = are_missing(raw.lon.gather(rows)) & are_missing(raw.lat.gather(rows))
            mark_no_fix(rows[is_empty], "Both coordinates are empty, or like NA.")
        mark_no_fix(
            np.flatnonzero(marked_invalid(raw)),
            "The records say that they are not valid. If their field means something else, "
            "use --set input.valid= with no value.",
        )
        if (accuracy := raw.qualifiers.get("accuracy")) is not None:
            radius_m = self._settings.cluster_radius_m
            cause = (
                f"Fixes whose stated accuracy is coarser than cluster.radius_m, {radius_m:g} m, "
                "are rejected as no_fix. To keep them, use --set input.accuracy= with no value."
            )
            mark_no_fix(rows := np.flatnonzero(to_numbers(accuracy) > radius_m), cause)
            if len(rows) and cause not in self._findings.remarks:
                self._findings.remarks.append(cause)

    def _ids(self, raw: RawPings) -> Texts:
        """Empty where the id is not valid."""
        text = to_text(raw.id)
        if (spare := raw.qualifiers.get("spare_id")) is not None:
            text = to_text(spare).zip_with(pl.Series(are_missing(text)), text)
        if self._settings.id_pattern:
            text = _extract(text.fill_null(""), self._settings.id_pattern)
        return to_utf8(text, MAX_ID_BYTES)

    def _times(
        self,
        raw: RawPings,
        ids: Texts,
        fleets: Texts,
        arrivals: Arrivals | None,
        place: tuple[Floats, Floats],
    ) -> Ints:
        us, is_local = read_times(raw.time, self.time_format)
        for notation, rows in raw.notations.items():
            if notation.time_format and not self.time_format:
                us[rows], is_local[rows] = read_times(raw.time.gather(rows), notation.time_format)
        if "mmsi" in raw.qualifiers and not self.time_format:
            self._refuse_times(
                us, np.flatnonzero(are_seconds_of_a_minute(raw, us)), _SECONDS_ADVICE
            )
        rows = np.flatnonzero(is_local & (us != NO_TIME))
        self._findings.zoneless_times += len(rows)
        if self._clock and len(rows):
            of_rows = (lambda some: arrivals(rows[some])) if arrivals else None
            us[rows], repeated = self._clock.to_utc(us[rows], ids[rows], fleets[rows], of_rows)
            cause = "The clocks of input.timezone skipped these times. Check the zone."
            self._refuse_times(us, rows[us[rows] == NO_TIME], cause)
            for own in (rows[each] for each in repeated if arrivals is None):
                self._findings.repeated_hour_times += len(own)
                if is_folded(keys_of(ids[own]), us[own], place[0][own], place[1][own]):
                    self._refuse_times(us, own, _FOLDED_ADVICE)
        return np.where(us == NO_TIME, NO_TIME, us + raw.delay_us)

    def _refuse_times(self, us: Ints, rows: Ints, cause: str) -> None:
        if len(rows):
            us[rows] = NO_TIME
            self._findings.note_cause(Reason.BAD_TIME, cause, len(rows))

    def _judge_positions(self, lon: Floats, lat: Floats) -> Bytes:
        reason = np.zeros(len(lon), np.uint8)
        if self._settings.area:
            reason[~self._is_wanted(lon, lat)] = Reason.OUTSIDE_AREA
        lon_size, lat_size = np.abs(lon), np.abs(lat)
        reason[(lon_size > 180) | (lat_size > 90)] = Reason.OUT_OF_RANGE
        reason[np.maximum(lon_size, lat_size) < _NULL_ISLAND_DEGREES] = Reason.NULL_ISLAND
        self._findings.positions += len(lon)
        reason[~(np.isfinite(lon) & np.isfinite(lat))] = Reason.BAD_POSITION
        return reason

    def _is_wanted(self, lon: Floats, lat: Floats) -> Bools:
        west, south, east, north = self._settings.area or (-180, -90, 180, 90)
        # As in GeoJSON, a box whose west is greater than its east crosses the antimeridian.
        between = (west <= lon) & (lon <= east) if west <= east else (west <= lon) | (lon <= east)
        return between & (np.abs(lon) <= 180) & (south <= lat) & (lat <= north)

    def _explain_ranges(self, reasons: Bytes, lon: Floats, lat: Floats) -> None:
        rows = np.flatnonzero(np.isin(reasons, (Reason.OUT_OF_RANGE, Reason.OUTSIDE_AREA)))
        lon, lat, is_beyond = lon[rows], lat[rows], reasons[rows] == Reason.OUT_OF_RANGE
        is_unavailable = (lat == AIS_NO_LAT) | (lon == AIS_NO_LON)
        self._findings.swapped += int((self._is_wanted(lat, lon) & ~is_unavailable).sum())
        could_be_minutes = (np.abs(lat) > 180) & fit_degrees_minutes(lon, lat)
        for is_so, cause in (
            (is_unavailable, 'A latitude of 91 or a longitude of 181 is AIS\'s "not available".'),
            (
                could_be_minutes,
                "Positions look like degrees and minutes, with 4818.6 for 48°18.6'. If so, set "
                "input.position_format=degrees_minutes.",
            ),
            (
                (lon > AIS_NO_LON) & (lon <= 360) & (np.abs(lat) <= 90),
                "Longitudes are past 180. If they run from 0 to 360, and are not just damaged, "
                "set input.position_format=0_360.",
            ),
        ):
            if count := int((is_so & is_beyond).sum()):
                self._findings.note_cause(Reason.OUT_OF_RANGE, cause, count)

    def _explain(self, raw: RawPings, reasons: Bytes) -> None:
        for reason, columns in (
            (Reason.BAD_TIME, (raw.time,)),
            (Reason.BAD_POSITION, (raw.lon, raw.lat)),
            (Reason.OUT_OF_RANGE, (raw.lon, raw.lat)),
        ):
            if reason not in self._findings.examples and (reasons == reason).any():
                row = int(np.argmax(reasons == reason))
                texts = (quoted(to_text(column.slice(row, 1))[0] or "") for column in columns)
                self._findings.examples[reason] = f"One is {', '.join(texts)}."
        for reason, column in (
            (Reason.BAD_ID, raw.id),
            (Reason.BAD_TIME, raw.time),
            (Reason.BAD_POSITION, raw.lat),
        ):
            if len(rows := np.flatnonzero(reasons == reason)):
                values = to_text(column.gather(rows)).fill_null("")
                cause, count = self._particular_cause(reason, values)
                if count:
                    self._findings.note_cause(reason, cause, count)

    def _particular_cause(self, reason: Reason, values: pl.Series) -> tuple[str, int]:
        if reason == Reason.BAD_ID:
            if placeholders := int(values.is_in(list(PLACEHOLDERS)).sum()):
                return "Ids are placeholders, like N/A. Check input.id.", placeholders
            cause = "Ids are not UTF-8. Set a file's input.encoding, such as cp1252 or utf-16-le."
            return cause, int(values.str.contains_any([NOT_TEXT, "\0"]).sum())
        if reason == Reason.BAD_TIME:
            if dates := int(values.str.contains(DATE_ALONE).sum()):
                return _DATE_ALONE_ADVICE, dates
            return DAY_MONTH_ADVICE, 0 if self.time_format else sum(day_month_votes(values))
        cause = "Positions look like base64. In Debezium, set decimal.handling.mode=double."
        is_base64 = values.str.contains(_BASE64_DECIMAL) & (values.str.len_bytes() % 4 == 0)
        return cause, int(is_base64.sum())


def _extract(ids: pl.Series, pattern: str) -> pl.Series:
    """What the pattern's groups match, joined by slashes."""
    parts = {}
    for whole in ids.unique().to_list():
        match = re.search(pattern, whole) if len(whole) <= MAX_VALUE_CHARS else None
        parts[whole] = "/".join(filter(None, match.groups())) if match else ""
    return ids.replace(parts)
