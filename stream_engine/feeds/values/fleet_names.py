"""Reads the names of fleets, and keeps the rows of `input.only_fleet`."""

from dataclasses import replace

import polars as pl

from stream_engine.core.pings import FLEET
from stream_engine.core.settings.input import MAX_FLEET_BYTES, NOT_IN_A_FLEET_NAME, InputSettings
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.values.conversion import to_text
from stream_engine.feeds.values.marks import PLACEHOLDERS
from stream_engine.feeds.values.raw import RawPings

_NO_NAMES = sorted(PLACEHOLDERS - {"NA", "na"})  # Regions have that name.


def with_fleet_names(raw: RawPings, settings: InputSettings, findings: Findings) -> RawPings:
    """The attribute `FLEET` is then each row's fleet, or empty text if it has no valid one."""
    if not settings.fleet:
        return raw
    if settings.fleet_path and FLEET in raw.attributes:
        names = _valid_names(to_text(raw.attributes[FLEET]))
    else:
        name = "" if settings.fleet_path else settings.only_fleet
        names = pl.repeat(name, len(raw.id), dtype=pl.String, eager=True)
    raw = replace(raw, attributes={**raw.attributes, FLEET: names})
    if settings.only_fleet is None or (is_kept := (names == settings.only_fleet).to_numpy()).all():
        return raw
    findings.of_other_fleets += int((~is_kept).sum())
    return raw.kept(is_kept)


def _valid_names(texts: pl.Series) -> pl.Series:
    given = texts.unique()
    names = given.str.strip_chars()
    is_bad = (
        (names.str.len_bytes() > MAX_FLEET_BYTES)
        | names.str.contains(NOT_IN_A_FLEET_NAME)
        | names.is_in(_NO_NAMES)
    )
    names = names.set(is_bad.fill_null(True), "")
    return texts if names.equals(given) else texts.replace_strict(given, names)
